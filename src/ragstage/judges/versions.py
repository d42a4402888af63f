"""The built-in judges' versions, from which their identities are made.

Raise a version with any change that can alter a verdict, and with no other: it voids every baseline,
calibration and cached verdict of that judge. tests/judges/test_versions.py fails until you do.
"""

from ragstage.records.base import digest

VERSIONS = {"exact": 1, "local": 2, "llm": 1}

# Users' baselines and calibrations know the first versions by these identities.
_PUBLISHED = {
    "c9680df45a04a31d289589de": "376cccaf6287c58f7b887c7d",
}


def identity_of(judge: str, *data: object) -> str:
    """Hashes a judge's version with the `data` that decides its verdicts, such as prompts or weights."""
    version = VERSIONS[judge]
    identity = digest(*data) if version == 1 else digest(*data, version)
    return _PUBLISHED.get(identity, identity)

"""The built-in judges' versions, from which their identities are made.

Raise a version with any change that can alter a verdict, and with no other: it voids every baseline,
calibration and cached verdict of that judge. tests/judges/test_versions.py fails until you do.
"""

from ragstage.records.base import digest

VERSIONS = {"exact": 1, "local": 5, "llm": 3, "cascade": 2}
READING = 3
"""The version of `text.reading` and `text.refusals`. It is part of every judge's identity, a user's too."""


def identity_of(judge: str, *data: object) -> str:
    """Hashes a judge's version with the `data` that decides its verdicts, such as prompts or weights."""
    return digest(*data, VERSIONS[judge], READING)

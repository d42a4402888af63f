"""The models' files: which ones, and finding them on disk or downloading them once."""

import hashlib
import os
import sys
from pathlib import Path
from typing import NamedTuple

from ragstage.errors import JudgeUnavailableError

WEIGHTS = "model.safetensors"
TOKENIZER = "tokenizer.json"


class Model(NamedTuple):
    repository: str
    revision: str
    megabytes: int
    checksums: tuple[tuple[str, str], ...]
    """Each file's name and SHA-256. The heads were fitted to exactly these."""

    @property
    def name(self) -> str:
        return self.repository.split("/")[1]


ENTAILMENT = Model(
    "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli",
    "6f5cf0a2b59cabb106aca4c287eed12e357e90eb",
    378,
    (
        (TOKENIZER, "05402ffae6dd382a8491b1d29bfc139bec5d332662e86a026f433ce54c25c202"),
        (WEIGHTS, "06d6fd89edd4f97816831626daafbdb0b029cf63bae8edc0bccab1d64e2e7707"),
    ),
)
RANKER = Model(
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    92,
    (
        (TOKENIZER, "d241a60d5e8f04cc1b2b3e9ef7a4921b27bf526d9f6050ab90f9267a1f9e5c66"),
        (WEIGHTS, "821d1aa69520101d6e0737f78a042ae25b19e5cb9160701909d10434f4aeb0ae"),
    ),
)


def locate(model: Model, model_dir: str | None) -> Path:
    """The folder that holds the model's verified files. Only a missing download touches the network."""
    folder = _downloaded(model) if model_dir is None else Path(model_dir).expanduser() / model.name
    for name, checksum in model.checksums:
        path = folder / name
        if not path.is_file():
            raise JudgeUnavailableError(
                f"The local judge needs {path}, which does not exist. To fill the folder of --model-dir:\n"
                f"  {_download_command(model, folder)}\n"
                "Or leave out --model-dir to download the model, or score retrieval alone with --judge none."
            )
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != checksum:
                raise JudgeUnavailableError(
                    f"{path} is damaged, or is not from {model.repository}. Fetch it again with:\n"
                    f"  {_download_command(model, folder if model_dir else None)} --force-download"
                )
    return folder


def _download_command(model: Model, folder: Path | None) -> str:
    command = f"hf download {model.repository} {WEIGHTS} {TOKENIZER} --revision {model.revision}"
    return f"{command} --local-dir {folder}" if folder else command


def _downloaded(model: Model) -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub as hub

    from ragstage.judges.local.progress import LineByLineBar

    cached = [
        hub.try_to_load_from_cache(model.repository, name, revision=model.revision)
        for name, _ in model.checksums
    ]
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[0])).parent
    try:
        # A download retries for half a minute. This one request says at once that there is no network.
        hub.get_hf_file_metadata(
            hub.hf_hub_url(model.repository, WEIGHTS, revision=model.revision), timeout=10
        )
        print(f"Downloading {model.name} ({model.megabytes} MB), once, for the local judge.", file=sys.stderr)
        paths = [
            hub.hf_hub_download(model.repository, name, revision=model.revision, tqdm_class=LineByLineBar)
            for name, _ in model.checksums
        ]
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise JudgeUnavailableError(
            f"The local judge needs the model {model.repository} ({model.megabytes} MB), which is not on "
            f"this machine and could not be downloaded: {cause}\n"
            "Score retrieval alone with --judge none, or copy the model from a machine with a network and "
            "name its folder with --model-dir models:\n"
            f"  {_download_command(model, Path('models', model.name))}"
        ) from error
    return Path(paths[0]).parent

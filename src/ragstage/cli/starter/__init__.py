"""`ragstage init`: the files to start from."""

import json
from pathlib import Path

from ragstage.formats.rubrics import shipped_rubric_files
from ragstage.formats.writing import write_atomically
from ragstage.records.options import option_values
from ragstage.records.params import OWN_PARAMS
from ragstage.records.settings import RunSettings

CONFIG, BASELINE = "ragstage.toml", "baseline.json"
_HERE = Path(__file__).parent


def write_starter(
    folder: Path, *, github: bool, app: str | None = None, last_run: RunSettings | None = None
) -> dict[str, bool]:
    """For each file, whether it was written. One that exists is never touched.

    The config repeats the `last_run`. Without one it is an example, around the project's `app` if it has one.
    """
    files = {CONFIG: (_HERE / CONFIG).read_bytes()}
    if last_run:
        files[CONFIG] = _config_of(last_run).encode()
    elif not (folder / CONFIG).exists():  # else the project has cases and a pipeline of its own
        files["cases.jsonl"] = (_HERE / "cases.jsonl").read_bytes()
        if app:
            files[CONFIG] = files[CONFIG].replace(b'"pipeline.py"\nk = 5', _toml(app).encode())
        else:
            files["pipeline.py"] = (_HERE / "pipeline.py.txt").read_bytes()
    if github:
        files[".github/workflows/ragstage.yml"] = (_HERE / "github.yml").read_bytes()
    else:
        files |= {f"rubrics/{path.name}": path.read_bytes() for path in shipped_rubric_files()}
    written = {name: not (folder / name).exists() for name in files}
    for name in filter(written.get, files):
        write_atomically(folder / name, files[name])
    return written


def _config_of(settings: RunSettings) -> str:
    values = option_values(settings) | option_values(settings.judge)
    # A fixed parameter would hide a change to the app's own default from the gate.
    fixed = {"params", *settings.params.keys() & OWN_PARAMS}
    lines = [f"{name} = {_toml(value)}" for name, value in values.items() if name not in fixed]
    return "\n".join([*lines, "", "[gate]", f'baseline = "{BASELINE}"  # written by `ragstage baseline`', ""])


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(name)} = {_toml(one)}" for name, one in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)

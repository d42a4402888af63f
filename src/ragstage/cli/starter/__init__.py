"""`ragstage init`: the files to start from."""

import json
from pathlib import Path

from ragstage.formats.rubrics import shipped_rubric_files
from ragstage.formats.writing import write_atomically

_HERE = Path(__file__).parent


def write_starter(folder: Path, *, github: bool, app: str | None = None) -> dict[str, bool]:
    """For each file, whether it was written. One that exists is never touched.

    `app` is the project's own, as FILE.py:NAME. It takes the place of the example pipeline.
    """
    sources = {"ragstage.toml": _HERE / "ragstage.toml"}
    if not (folder / "ragstage.toml").exists():  # else the project has cases and a pipeline of its own
        sources |= {"cases.jsonl": _HERE / "cases.jsonl"} | (
            {} if app else {"pipeline.py": _HERE / "pipeline.py.txt"}
        )
    sources |= {f"rubrics/{path.name}": path for path in shipped_rubric_files()}
    if github:
        sources[".github/workflows/ragstage.yml"] = _HERE / "github.yml"
    written = {name: not (folder / name).exists() for name in sources}
    for name in filter(written.get, sources):
        content = sources[name].read_bytes()
        if app and name == "ragstage.toml":
            content = content.replace(b'"pipeline.py"\nk = 5', json.dumps(app, ensure_ascii=False).encode())
        write_atomically(folder / name, content)
    return written

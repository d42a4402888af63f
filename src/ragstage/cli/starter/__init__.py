"""`ragstage init`: the files to start from."""

from pathlib import Path

from ragstage.formats.rubrics import shipped_rubric_files
from ragstage.formats.writing import write_atomically

_HERE = Path(__file__).parent


def write_starter(folder: Path, *, github: bool) -> dict[str, bool]:
    """For each file, whether it was written. One that exists is never touched."""
    sources = {"ragstage.toml": _HERE / "ragstage.toml"}
    if not (folder / "ragstage.toml").exists():  # else the project has cases and a pipeline of its own
        sources |= {"cases.jsonl": _HERE / "cases.jsonl", "pipeline.py": _HERE / "pipeline.py.txt"}
    sources |= {f"rubrics/{path.name}": path for path in shipped_rubric_files()}
    if github:
        sources[".github/workflows/ragstage.yml"] = _HERE / "github.yml"
    written = {name: not (folder / name).exists() for name in sources}
    for name in filter(written.get, sources):
        write_atomically(folder / name, sources[name].read_bytes())
    return written

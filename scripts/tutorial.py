"""Follows the tutorial's page and notebook in the current folder, and returns each with today's output."""

import ast
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "tutorial.md"
NOTEBOOK = ROOT / "examples" / "tutorial" / "tutorial.ipynb"
COLUMNS = "100"


def copy_project():
    for name in ("app.py", "questions.csv"):
        shutil.copy(NOTEBOOK.parent / name, name)
    shutil.copytree(NOTEBOOK.parent / "handbook", "handbook")


def run_command(line):
    """What a ragstage command prints. It must exit with 0, or with the status that its comment gives."""
    done = subprocess.run(
        [sys.executable, "-m", *shlex.split(line, comments=True)],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"COLUMNS": COLUMNS},
    )
    status = int(line.partition("# exits with ")[2] or 0)
    assert done.returncode == status, f"{line} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return "".join(f"{printed.rstrip()}\n" for printed in done.stdout.strip("\n").splitlines())


def follow_page():
    """Does what each block says. A text block after commands is the output of the last of them."""
    printed = None

    def follow(block):
        nonlocal printed
        language, body = block.groups()
        app = Path("app.py").read_text("utf-8")
        if language == "sh":
            for line in re.findall(r"^ragstage .*", body.replace("\\\n", " "), re.MULTILINE):
                printed = run_command(line)
        elif language == "toml":
            Path("ragstage.toml").write_text(body, "utf-8")
        elif language == "diff":
            old, new = (line[1:] for line in body.splitlines())
            assert old in app, f"app.py has no line {old}"
            Path("app.py").write_text(app.replace(old, new), "utf-8")
            shutil.rmtree("__pycache__", ignore_errors=True)
        elif printed is None:
            assert body in app + Path("questions.csv").read_text("utf-8"), f"No file holds:\n{body}"
        else:
            body = printed
        return f"```{language}\n{body}```"

    copy_project()
    return re.sub(r"^```(\w+)\n(.*?)^```", follow, PAGE.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def run_cell(source, names):
    """A cell's outputs, as a kernel would record them."""
    *statements, last = ast.parse(source).body
    with redirect_stdout(io.StringIO()) as printed:
        exec(compile(ast.Module(statements, []), "cell", "exec"), names)
        value = (eval if isinstance(last, ast.Expr) else exec)(ast.unparse(last), names)
    outputs = []
    if text := printed.getvalue():
        outputs.append({"output_type": "stream", "name": "stdout", "text": text.splitlines(True)})
    if value is not None:
        html = value._repr_html_().splitlines(True)
        outputs.append({"output_type": "display_data", "metadata": {}, "data": {"text/html": html}})
    return outputs


def follow_notebook():
    """The current folder must be on sys.path, as it is in a kernel."""
    copy_project()
    notebook, names = json.loads(NOTEBOOK.read_text("utf-8")), {}
    for number, cell in enumerate((cell for cell in notebook["cells"] if cell["cell_type"] == "code"), 1):
        cell.update(execution_count=number, outputs=run_cell("".join(cell["source"]), names))
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"

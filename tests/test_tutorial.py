"""The tutorial's page and notebook print what they show. If not, run scripts/refresh_docs.py."""

import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

tutorial = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "tutorial.py")))


def steady_lines(text):
    """The lines without what differs from run to run: ids, timings, and the padding around them."""
    text = re.sub(r"\w{8}-\w{4,6}-[\w-]+|Latency in ms.*|latency.*|[\d.,]+ m?s\b", "", text)
    return [line.split() for line in text.splitlines()]


def test_the_page_shows_what_its_commands_print():
    page = tutorial.follow_page()
    assert steady_lines(page) == steady_lines(tutorial.PAGE.read_text("utf-8"))
    # The page's own words rest on these.
    assert re.search(r"lost at .*\n +chunking ", page)
    assert "chunk_size=300 k=2 improves correctness" in page
    assert Path(".github/workflows/ragstage.yml").exists()


def test_the_notebook_shows_what_its_cells_print(workspace, monkeypatch):
    monkeypatch.setenv("COLUMNS", tutorial.COLUMNS)
    monkeypatch.syspath_prepend(workspace)
    sys.modules.pop("app", None)
    try:
        notebook = tutorial.follow_notebook()
    finally:
        sys.modules.pop("app", None)
    assert steady_lines(notebook) == steady_lines(tutorial.NOTEBOOK.read_text("utf-8"))
    assert "Large chunks pass: True" in notebook and "Small chunks pass: False" in notebook

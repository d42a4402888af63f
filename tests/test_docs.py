"""The docs' examples run, their commands and options exist, and their links lead somewhere."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from ragstage.cli.main import app
from ragstage.commands.config import subcommands

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page):
    Path("example.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    done = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@each_page
def test_commands_parse(page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        found = re.match(r"(?:\w+=\S+ )*ragstage ([^|>&]+)", line)
        command, words = app, shlex.split(found[1], comments=True) if found else []
        while words and subcommands(command):
            command = subcommands(command)[words.pop(0)]
        if found:
            command.make_context("ragstage", words).close()


@each_page
def test_config_examples_are_accepted(page):
    for block in blocks(page, "toml"):
        assert tomllib.loads(block)
        Path("ragstage.toml").write_text(block, "utf-8")
        app.main(["history"], standalone_mode=False)


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_every_command_is_in_the_docs():
    def names(command, prefix):
        below = subcommands(command)
        return [name for key, sub in below.items() for name in names(sub, f"{prefix} {key}")] or [prefix]

    text = "".join(page.read_text("utf-8") for page in PAGES)
    assert [name for name in names(app, "ragstage") if name not in text] == []

"""Builds the manual as a site: `make docs`. Its pages are the repository's, and the README is its home."""

import re
import shutil
from pathlib import Path

import click

import ragstage

project, release = "ragstage", ragstage.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]
root_doc = "README"
include_patterns = ["*.md", "docs", "docs/**"]
myst_heading_anchors = 4
default_role = "code"  # docstrings put code between single backticks
suppress_warnings = ["misc.highlighting_failure"]  # examples leave parts out with "..."
smartquotes = False  # it would turn an option's two hyphens into a dash

autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
autodoc_preserve_defaults = True

html_theme = "furo"
html_title = f"ragstage {release}"
html_copy_source = html_show_copyright = False


def add_contents(app, name, source):
    """The site's menu is the README's table of pages."""
    if name == root_doc:
        pages = re.findall(r"\]\(([\w/-]+\.md)\)", source[0].partition("## Manual")[2])
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", *pages, "```"])


def describe_arguments(app, context, lines):
    """sphinx-click shows the help of options, but not that of arguments."""
    arguments = [param for param in context.command.params if isinstance(param, click.Argument)]
    lines.clear()
    for argument in arguments:
        lines += [f"``{argument.human_readable_name}``", f"    {argument.help or ''}", ""]


def write_home_page(app, error):
    if error is None:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("sphinx-click-process-arguments", describe_arguments)
    app.connect("build-finished", write_home_page)

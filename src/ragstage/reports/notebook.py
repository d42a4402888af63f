"""A report in a notebook: the short form that Markdown has, as HTML in the notebook's own style."""

from collections.abc import Sequence

from ragstage.records.run import Run
from ragstage.reports.blocks import Section, for_medium
from ragstage.reports.html.pages import environment
from ragstage.reports.markdown import MOST_ROWS, one_line
from ragstage.reports.run_sections import run_sections


def notebook_html(sections: Sequence[Section]) -> str:
    template = environment().get_template("notebook.html")
    return template.render(sections=for_medium(sections, "markdown"), most_rows=MOST_ROWS, short=one_line)


def run_html(run: Run) -> str:
    return notebook_html(run_sections(run))

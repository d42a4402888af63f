"""Reports as Markdown, such as a pull-request comment or a job summary."""

import re
import sys
from collections.abc import Sequence

from ragstage.records.run import Run
from ragstage.reports.blocks import Block, Notes, Paragraph, Section, Table, for_medium, last_step
from ragstage.reports.run_sections import failures_section, run_sections
from ragstage.reports.screen import printable
from ragstage.reports.wording import snippet

LARGEST = 65_000
"""In bytes, and so under the 65,536 characters that GitHub allows a comment."""
MOST_ROWS = 20
_LONGEST_TEXT = 400
_MARKUP = re.compile(r"[\\`*\[\]|~$#{}]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=^\d)[.)](?= )")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# GitHub links mentions, issue numbers, addresses and emoji codes after it has undone escapes.
_LINKED = re.compile(r"(?<!\w)@|@(?=[^\W\d])|#(?=\d)|GH(?=-\d)|:(?=\S)|www(?=\.)", re.IGNORECASE)


def one_line(text: str) -> str:
    return snippet(printable(text), _LONGEST_TEXT)


def plain(text: str) -> str:
    """Escapes text so that it renders as itself, on one line, and notifies nobody."""
    unlinked = _LINKED.sub("\\g<0>\u200b", one_line(text))
    return _MARKUP.sub(r"\\\g<0>", unlinked).translate(_ENTITIES)


def to_markdown(sections: Sequence[Section], *, comment: bool = False) -> str:
    """Renders a report, with the first section's title as its heading.

    A `comment` on a pull request has smaller headings and short tables, and fits GitHub's size limit.
    """
    parts: list[str] = []
    for section in for_medium(sections, "markdown"):
        if section.title:
            first, later = ("## ragstage:", "###") if comment else ("#", "##")
            parts.append(f"{later if parts else first} {plain(section.title)}")
        parts.append(plain(section.caption))
        parts += (_block(block, MOST_ROWS if comment else sys.maxsize) for block in section.blocks)
    ending = ""
    if step := last_step(sections, "markdown"):
        # Indented, so that nothing in the command can close the block.
        command = f"\n\n    {one_line(step.command)}" if step.command else ""
        ending = f"**Next:** {plain(step.text)}{command}"
    while comment and len("\n\n".join([*parts, ending]).encode()) >= LARGEST:
        parts.pop()
    return "\n\n".join(filter(None, [*parts, ending])) + "\n"


def _block(block: Block | None, most_rows: int) -> str:
    match block:
        case Paragraph(text, style):
            return f"**{plain(text)}**" if style == "strong" else plain(text)
        case Notes(lines):
            return "\n".join(f"- {plain(line)}" for line in lines[:most_rows])
        case Table(columns):
            rows = block.texts(block.limit(most_rows))
            header, *body = (
                [plain(text) for text in row] for row in ([c.removeprefix(">") for c in columns], *rows)
            )
            alignment = ["--:" if column.startswith(">") else "---" for column in columns]
            table = "\n".join(f"| {' | '.join(row)} |" for row in (header, alignment, *body))
            title = f"**{plain(block.title)}**\n\n" if block.title else ""
            hidden = len(block.rows) - len(rows)
            return title + table + (f"\n\nAnd {hidden:,} more." if hidden else "")
    return ""


def render_markdown(run: Run, extra: Sequence[Section] = ()) -> str:
    return to_markdown(run_sections(run, [*extra, failures_section(run)]), comment=True)

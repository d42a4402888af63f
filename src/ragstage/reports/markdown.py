"""A run as Markdown, for a pull-request comment or a job summary."""

import re
import sys
from collections.abc import Iterable, Sequence

from ragstage.compare import report as words
from ragstage.compare.records import Comparison, GateResult
from ragstage.diagnosis.advice import Advice, next_step
from ragstage.records.run import Run
from ragstage.reports import summary
from ragstage.reports.blocks import Block, Notes, Paragraph, Section, Table, for_medium, last_step
from ragstage.reports.screen import printable
from ragstage.reports.terminal_case import verdict_words
from ragstage.reports.wording import count, snippet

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
    """Text on one line, that renders as itself and notifies nobody."""
    unlinked = _LINKED.sub("\\g<0>\u200b", one_line(text))
    return _MARKUP.sub(r"\\\g<0>", unlinked).translate(_ENTITIES)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A header that starts with ">" aligns its column to the right."""
    lines = [
        [plain(header.removeprefix(">")) for header in headers],
        ["--:" if header.startswith(">") else "---" for header in headers],
        *([plain(cell) for cell in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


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
        case Table() if rows := block.texts(block.limit(most_rows)):
            title = f"**{plain(block.title)}**\n\n" if block.title else ""
            hidden = len(block.rows) - len(rows)
            return title + table(block.columns, rows) + (f"\n\nAnd {hidden:,} more." if hidden else "")
    return ""


def render_markdown(run: Run, comparison: Comparison | None = None, gate: GateResult | None = None) -> str:
    blocks = [f"## ragstage: {plain(words.gate_sentence(gate) if gate else summary.outcome_sentence(run))}"]
    blocks.append(
        plain("; ".join(filter(None, (summary.title(run), run.note, summary.judge_status(run)))) + ".")
    )
    if gate:
        rows = [(c.status, c.name, c.reason, words.some(c.cases)) for c in words.notable_checks(gate)]
        blocks += _limited(("", "check", "finding", "cases"), rows)
    blocks += _run_blocks(run)
    if comparison:
        blocks += _comparison_blocks(comparison, run)
    blocks += _failure_blocks(run)
    ending = _advice(words.gate_next_step(gate) if gate and not gate.passed else next_step(run))
    while len("\n\n".join([*blocks, ending]).encode()) >= LARGEST:
        blocks.pop()
    return "\n\n".join([*blocks, ending]) + "\n"


def _limited(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    more = [f"And {len(rows) - MOST_ROWS:,} more."] if len(rows) > MOST_ROWS else []
    return [table(headers, rows[:MOST_ROWS]), *more] if rows else []


def _run_blocks(run: Run) -> list[str]:
    names = summary.headline_metrics(run)
    blocks = _limited(
        summary.METRIC_COLUMNS,
        [row for name in names for row in summary.metric_rows(name, run.metrics[name])],
    )
    if run.stages:
        rows = [loss.row for loss in summary.losses(run)]
        blocks += [plain(summary.diagnosis_sentence(run)), table(summary.LOSS_COLUMNS, rows)]
    slices = sorted(run.tags.items(), key=lambda item: item[1].passed / item[1].cases)
    slices += run.origins.items() if len(run.origins) > 1 else ()
    keys = summary.key_metrics(run)
    rows_of_slices = [
        (name, f"{s.cases:,}", *(summary.brief(s.metrics.get(key)) for key in keys)) for name, s in slices
    ]
    return blocks + _limited(("slice", ">cases", *keys), rows_of_slices) + _bullets(summary.notes(run))


def _comparison_blocks(comparison: Comparison, run: Run) -> list[str]:
    names = words.telling_metrics(comparison, summary.headline_metrics(run))
    rows = [words.change_row(name, comparison.metrics[name]) for name in names]
    rows += [words.change_row(f"{tag}: {name}", change) for tag, name, change in words.moved_tags(comparison)]
    broke = [(move.id, move.after, snippet(move.question, 100)) for move in comparison.broke]
    return [
        f"### Against {plain(comparison.before)}",
        plain(words.comparison_sentence(comparison)),
        *_limited(words.CHANGE_COLUMNS, rows),
        *_limited(("broke", "lost at", "question"), broke),
        *_bullets(words.comparison_notes(comparison)),
    ]


def _failure_blocks(run: Run) -> list[str]:
    failed = sorted((case for case in run.cases if case.outcome != "pass"), key=lambda case: not case.pinned)
    rows = [
        (c.id, verdict_words(c), snippet(c.question, 100), snippet(c.answer or c.reason or "", 100))
        for c in failed
    ]
    heading = [f"### {count(len(failed), 'case')} did not pass"] if failed else []
    return heading + _limited(("case", "lost at", "question", "answer"), rows)


def _bullets(notes: Sequence[str]) -> list[str]:
    return ["\n".join(f"- {plain(note)}" for note in notes[:MOST_ROWS])] if notes else []


def _advice(advice: Advice) -> str:
    # Indented, so that nothing in the command can close the block.
    command = f"\n\n    {snippet(printable(advice.command), _LONGEST_TEXT)}" if advice.command else ""
    return f"**Next:** {plain(advice.text)}{command}"

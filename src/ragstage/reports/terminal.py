"""Reports in the terminal."""

from collections.abc import Sequence

from ragstage.records.run import Run
from ragstage.reports.blocks import Notes, Paragraph, Section, Table, for_medium, last_step
from ragstage.reports.screen import Screen

_STYLES = {"strong": "bold", "muted": "dim"}


def print_sections(sections: Sequence[Section], *, everything: bool = False, next_step: bool = True) -> None:
    """Prints a report. With `everything`, tables show all of their rows."""
    screen, started = Screen(), False
    for section in for_medium(sections, "terminal"):
        title = section.title if section.terminal_title is None else section.terminal_title
        blocks = [block for block in section.blocks if isinstance(block, Paragraph | Table | Notes)]
        blocks = [
            block for block in blocks if everything or not (isinstance(block, Table) and block.shown == 0)
        ]
        if started and (title or blocks):
            screen.line()
        if title:
            screen.line(title, style="bold")
        for at, block in enumerate(blocks):
            if isinstance(block, Paragraph):
                screen.line(block.text, style=_STYLES.get(block.style, ""))
                continue
            # Below the report's own heading, a table stays with the title or sentence that introduces it.
            if (at and not isinstance(blocks[at - 1], Paragraph)) or (not started and (at or title)):
                screen.line()
            if isinstance(block, Table):
                _print_table(screen, block, everything)
            else:
                screen.line("\n".join(block.lines))
        started = True
    if next_step and (step := last_step(sections, "terminal")):
        screen.next_step(step.text, step.command)


def _print_table(screen: Screen, table: Table, everything: bool) -> None:
    rows = table.texts(None if everything else table.shown)
    if table.title:
        screen.line(table.title, style="bold")
    screen.table(table.columns, rows)
    if hidden := len(table.rows) - len(rows):
        screen.line(f"and {hidden:,} more: {table.hint}", indent=2, style="dim")


def print_run(run: Run, extra: Sequence[Section] = (), *, everything: bool = False) -> None:
    from ragstage.reports.run_sections import run_sections  # slow to import, and other reports do without

    print_sections(run_sections(run, extra), everything=everything)

"""Error analysis in words: the queue in the terminal, and the taxonomy as Markdown."""

import shlex
from collections.abc import Mapping, Sequence

from ragstage.reports.blocks import Bar, Block, Cell, NextStep, Paragraph, Section, Table
from ragstage.reports.markdown import to_markdown
from ragstage.reports.terminal import print_sections
from ragstage.reports.wording import count, snippet
from ragstage.triage.records import Analysis, Fate, QueuedCase, Tally

FATES: dict[Fate, str] = {
    "fixed": "fixed",
    "open": "not fixed",
    "moved": "now lost at another stage",
    "changed": "changed, for a person to check",
    "unchecked": "not checked as before",
    "edited": "relabelled",
    "absent": "not in this run",
}
_MOST_LISTED = 30
_MOST_EXAMPLES = 10


def fates_sentence(earlier: Mapping[Fate, Sequence[str]]) -> str:
    """Returns words such as "3 of 5 fixed; 2 not fixed", or "" if no case was filed before."""
    if not earlier:
        return ""
    rest = [
        f"{len(earlier[fate]):,} {words}"
        for fate, words in FATES.items()
        if fate in earlier and fate != "fixed"
    ]
    fixed = f"{len(earlier.get('fixed', ())):,} of {sum(map(len, earlier.values())):,} fixed"
    return f"{fixed}; {', '.join(rest)}" if rest else fixed


def queue_sentence(analysis: Analysis) -> str:
    if not analysis.queue:
        return "No case failed or scored poorly, so there is nothing to review."
    reviewed = sum(case.filed_by is not None for case in analysis.queue)
    return f"The worst {len(analysis.queue):,} of {count(analysis.cases, 'case')}: {reviewed:,} reviewed."


def filed_by(case: QueuedCase, analysis: Analysis) -> str:
    """Names each reviewer, with the category of any who chose another."""
    if case.filed_by is None:
        return f"({case.earlier_by}, earlier)" if case.earlier_by else "(verdict)"
    names = {tally.category.number: tally.category.name for tally in analysis.taxonomy}
    others = (
        other.rater + f": {names[other.category]}" * (names[other.category] != case.category)
        for other in case.others
    )
    return "; ".join([case.filed_by, *others])


def notes_on(case: QueuedCase) -> str:
    return " ".join(filter(None, [case.note, *(f"({o.rater}: {o.note})" for o in case.others if o.note)]))


def largest_first(analysis: Analysis) -> list[Tally]:
    return sorted(analysis.taxonomy, key=lambda tally: -len(tally.filed) - tally.suggested)


def print_queue(analysis: Analysis, *, everything: bool = False) -> None:
    rows = [(c.id, snippet(c.question, 70), c.category, filed_by(c, analysis)) for c in analysis.queue]
    if any(case.filed_by is None for case in analysis.queue):
        step = NextStep("Confirm or change each category, under Error analysis:", "ragstage serve")
    elif analysis.queue:
        command = shlex.join(["ragstage", "show", analysis.run, "--taxonomy", "--out", "errors.md"])
        step = NextStep("Give each category an owner and a fix, and share them:", command)
    else:
        step = NextStep("See the whole run:", f"ragstage show {analysis.run}")
    queue = Table(("case", "question", "category", "filed by"), rows, shown=_MOST_LISTED)
    section = Section(f"Run {analysis.run}. {queue_sentence(analysis)}", [queue, step])
    print_sections([section, follow_up_section(analysis)], everything=everything)


def follow_up_section(analysis: Analysis) -> Section:
    """Says what became of the cases that were filed in earlier runs."""

    def row(tally: Tally) -> tuple[str | Cell, ...]:
        category, earlier = tally.category, tally.earlier
        fixed = len(earlier.get("fixed", ())) / sum(map(len, earlier.values()))
        return (
            Cell(category.name, link=f"/triage?run={analysis.run}#category-{category.number}"),
            category.owner or "-",
            snippet(category.fix, 200) or "-",
            Cell(fates_sentence(earlier), bar=Bar(0, 100 * fixed, "good")),
        )

    rows = [row(tally) for tally in analysis.taxonomy if tally.earlier]
    table = Table(("category", "owner", "planned fix", "in this run"), rows)
    return Section("Cases filed in earlier runs", [table], id="followed", priority=1)


def render_taxonomy(analysis: Analysis) -> str:
    """Renders the categories, and some cases of each, as Markdown."""
    rows, sections = [], []
    for tally in largest_first(analysis):
        category, counts = tally.category, (f"{len(tally.filed):,}", f"{tally.suggested:,}")
        rows.append((category.name, *counts, category.owner, category.fix, fates_sentence(tally.earlier)))
        suggested = [c for c in analysis.queue if c.filed_by is None and c.category == category.name]
        cases = [(c.id, c.question, filed_by(c, analysis), notes_on(c)) for c in tally.filed + suggested]
        shown = max(len(tally.filed), _MOST_EXAMPLES)
        examples = Table(("case", "question", "filed by", "note"), cases, shown=shown)
        followed = [
            (c.filing.case_id, c.question, FATES[c.fate], c.filing.rater, c.filing.note)
            for c in sorted(tally.followed, key=lambda case: list(FATES).index(case.fate))
        ]
        earlier = Table(("filed earlier", "question", "in this run", "filed by", "note"), followed)
        sections.append(Section(category.name, [Paragraph(category.meaning), examples, earlier]))
    columns = ("category", ">reviewed", ">pre-filed", "owner", "planned fix", "filed in earlier runs")
    overview: list[Block] = [Paragraph(queue_sentence(analysis)), Table(columns, rows)]
    return to_markdown([Section(f"Error analysis of run {analysis.run}", overview), *sections])

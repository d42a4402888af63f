"""The screen of `testset check`."""

from shlex import quote

from ragstage.reports.screen import Screen
from ragstage.reports.wording import count, percent, snippet
from ragstage.testset.check import FAULTS, USUAL_CHANGE, Finding, Health, Kind

EXAMPLES = 3
_TAGS_SHOWN = 12
_FEW_CASES = 20
_WORDING: dict[Kind, tuple[str, str]] = {
    "duplicate_id": ("Ids that are used twice", "give each case its own id."),
    "duplicate": ("Duplicate questions", "remove the duplicates, which count twice in every mean."),
    "not_in_corpus": ("Evidence that is not in the corpus", "mend those labels, or ingest the missing text."),
    "contradictory_labels": ("Unanswerable, yet with evidence", "drop the evidence, or 'answerable: false'."),
    "unconfirmed": ("Suggested evidence to confirm", "rename each right 'suggested_evidence' to 'evidence'."),
    "no_evidence": ("No evidence", "add evidence to those cases, so that retrieval can be scored."),
    "no_reference": ("No reference", "add references, so that correctness can be scored."),
    "long_quote": (
        "Quotes too long to be one fact",
        "cut each long quote to its fact, or make it a 'passage'.",
    ),
    "near_duplicate": (
        "Nearly the same question",
        "remove the near duplicates, or give each pair one 'group'.",
    ),
}


def show_health(health: Health, name: str) -> None:
    screen = Screen()
    verdict = count(health.faults, "fault") if health.faults else "no faults"
    screen.line(f"{name}: {count(health.cases, 'case')}, {verdict}", style="bold")
    origins = ", ".join(f"{number:,} {origin}" for origin, number in health.origins.items() if number)
    screen.line(f"Origin: {origins}. Unanswerable: {health.unanswerable:,}.")
    if health.origins["synthetic"] == health.cases:
        screen.line("All are synthetic, so likely too easy. 'ragstage testset mine' finds real questions.")
    if not health.corpus_checked:
        screen.line("Give --corpus to check that the evidence is still in it.")
    kinds = [kind for kind in _WORDING if kind in health.counts]
    for kind in kinds:
        screen.heading(
            f"{'Fault' if kind in FAULTS else 'Note'}: {_WORDING[kind][0]} ({health.counts[kind]:,})"
        )
        for finding in [finding for finding in health.findings if finding.kind == kind][:EXAMPLES]:
            _show_finding(screen, finding)
        if health.counts[kind] > EXAMPLES:
            screen.line(
                f"and {health.counts[kind] - EXAMPLES:,} more; --json lists all", indent=2, style="dim"
            )
    _show_tags(screen, health)
    _show_power(screen, health)
    if health.faults:
        screen.next_step(_WORDING[kinds[0]][1])
    else:
        advice = f"{_WORDING[kinds[0]][1]} It can run as it is:" if kinds else "run your pipeline on it."
        screen.next_step(advice, f"ragstage run {quote(name)}")


def _show_finding(screen: Screen, finding: Finding) -> None:
    repeats = f" repeats {finding.other}" if finding.other else ""
    length = 160 if finding.kind == "not_in_corpus" else max(40, 76 - len(finding.case + repeats))
    screen.line(f"{finding.case}{repeats}: {snippet(finding.detail, length)}", indent=2)
    if nearest := finding.nearest:
        alike = f"{percent(nearest.similarity)} alike"
        screen.line(f'nearest, {alike}, in {nearest.source}: "{snippet(nearest.text, 160)}"', indent=4)


def _show_tags(screen: Screen, health: Health) -> None:
    if not health.tags:
        return
    screen.heading("Tags")
    rows = [
        (tag, f"{share.cases:,}", percent(share.cases / health.cases), _points(share.detectable_change))
        for tag, share in list(health.tags.items())[:_TAGS_SHOWN]
    ]
    if health.untagged:
        rows.append(("(none)", f"{health.untagged:,}", percent(health.untagged / health.cases), ""))
    screen.table(("tag", ">cases", ">share", ">detects"), rows)
    if len(health.tags) > _TAGS_SHOWN:
        screen.line(f"and {len(health.tags) - _TAGS_SHOWN:,} more; --json lists all", indent=2, style="dim")
    if thin := sum(share.cases < _FEW_CASES for share in health.tags.values()):
        screen.line(
            f"{count(thin, 'tag has', 'tags have')} under {_FEW_CASES} cases, too few to judge alone.",
            indent=2,
        )


def _show_power(screen: Screen, health: Health) -> None:
    screen.heading("What it can detect")
    sentences = [
        f"The smallest change that {count(health.cases, 'case')} can detect between two runs is "
        f"{_points(health.detectable_change)}, found four times in five if one case in ten flips by chance."
    ]
    if health.groups < health.cases:
        sentences.append(
            f"The cases form {count(health.groups, 'group')}; if a group's cases move together, it is "
            f"{_points(health.detectable_change_by_group)}."
        )
    if health.cases < health.cases_for_usual_change:
        sentences.append(f"To detect {_points(USUAL_CHANGE)} takes {health.cases_for_usual_change:,} cases.")
    screen.line(" ".join(sentences), indent=2)


def _points(change: float) -> str:
    if change >= 1:
        return "none"
    return f"{100 * change:.{1 if change < 0.0995 else 0}f} points".replace(".0 ", " ")

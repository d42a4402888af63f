"""What `ragstage testset check` prints."""

from collections.abc import Iterator
from shlex import quote

from ragstage.reports.blocks import Block, NextStep, Notes, Paragraph, Table
from ragstage.reports.wording import count, percent, snippet
from ragstage.testset.check import FAULTS, USUAL_CHANGE, CaseFinding, FindingKind, HealthReport

_ALL = "--json lists all"
EXAMPLES = 3
_TAGS_SHOWN = 12
_FEW_CASES = 20
_WORDING: dict[FindingKind, tuple[str, str]] = {
    "duplicate_id": ("Ids that are used twice", "give each case its own id."),
    "duplicate": ("Duplicate questions", "remove the duplicates, which count twice in every mean."),
    "not_in_corpus": ("Evidence that is not in the corpus", "add the missing text, or fix the labels."),
    "contradictory_labels": ("Unanswerable, but has evidence", "drop the evidence, or 'answerable: false'."),
    "unconfirmed": ("Suggested evidence to confirm", "rename each right 'suggested_evidence' to 'evidence'."),
    "no_evidence": ("No evidence", "add evidence to those cases, so that retrieval can be scored."),
    "no_reference": ("No reference", "add references, so that correctness can be scored."),
    "long_quote": ("Quotes too long to be one fact", "cut each quote to its fact, or make it a 'passage'."),
    "near_duplicate": ("Nearly the same question", "remove near duplicates, or give each pair one 'group'."),
}


def health_blocks(health: HealthReport, name: str) -> Iterator[Block]:
    verdict = count(health.faults, "fault") if health.faults else "no faults"
    yield Paragraph(f"{name}: {count(health.cases, 'case')}, {verdict}", "strong")
    origins = ", ".join(f"{number:,} {origin}" for origin, number in health.origins.items() if number)
    yield Paragraph(f"Origin: {origins}. Unanswerable: {health.unanswerable:,}.")
    if health.origins["synthetic"] == health.cases:
        yield Paragraph("All are synthetic, so likely too easy. 'ragstage testset mine' finds real ones.")
    if not health.corpus_checked:
        yield Paragraph("Give --corpus to check that the evidence is still in it.")
    kinds = [kind for kind in _WORDING if kind in health.counts]
    for kind in kinds:
        title = f"{'Fault' if kind in FAULTS else 'Note'}: {_WORDING[kind][0]} ({health.counts[kind]:,})"
        rows = [[_describe(finding)] for finding in health.findings if finding.kind == kind]
        yield Table([""], rows, title, EXAMPLES, _ALL)
    tags = [(tag, share.cases, _points(share.detectable_change)) for tag, share in health.tags.items()]
    if tags and health.untagged:
        tags.insert(_TAGS_SHOWN - 1, ("(none)", health.untagged, ""))
    rows = [[tag, f"{cases:,}", percent(cases / health.cases), change] for tag, cases, change in tags]
    yield Table(("tag", ">cases", ">share", ">detects"), rows, "Tags", _TAGS_SHOWN, _ALL)
    if thin := sum(share.cases < _FEW_CASES for share in health.tags.values()):
        yield Paragraph(f"{count(thin, 'tag has', 'tags have')} under {_FEW_CASES} cases, too few to judge.")
    yield Notes([" ".join(_power_sentences(health))])
    if health.faults:
        yield NextStep(_WORDING[kinds[0]][1])
    else:
        advice = f"{_WORDING[kinds[0]][1]} It can run as it is:" if kinds else "run your pipeline on it."
        yield NextStep(advice, f"ragstage run {quote(name)}")


def _describe(finding: CaseFinding) -> str:
    case = f"{finding.case} repeats {finding.other}" if finding.other else finding.case
    length = 160 if finding.kind == "not_in_corpus" else max(40, 76 - len(case))
    text = f"{case}: {snippet(finding.detail, length)}"
    if near := finding.nearest:
        text += f"\n  nearest, {percent(near.similarity)} alike, in {near.source}: "
        text += f'"{snippet(near.text, 160)}"'
    return text


def _power_sentences(health: HealthReport) -> Iterator[str]:
    yield f"The smallest change that {count(health.cases, 'case')} can detect between two runs is"
    yield f"{_points(health.detectable_change)}, found four times in five if one case in ten flips by chance."
    if health.groups < health.cases:
        groups, change = count(health.groups, "group"), _points(health.detectable_change_by_group)
        yield f"The cases form {groups}; if a group's cases move together, it is {change}."
    if health.cases < health.cases_for_usual_change:
        yield f"To detect {_points(USUAL_CHANGE)} takes {health.cases_for_usual_change:,} cases."


def _points(change: float) -> str:
    if change >= 1:
        return "none"
    return f"{100 * change:.{1 if change < 0.0995 else 0}f} points".replace(".0 ", " ")

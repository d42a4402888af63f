"""The reports of `judge pairwise` and `judge bias`."""

import shlex
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from ragstage.calibration.agreement.records import Figure
from ragstage.calibration.bias.records import Biases, BiasReport, PairwiseReport, Position, Preference
from ragstage.calibration.wording import brief, in_full, notes_and_usage
from ragstage.reports.blocks import Block, NextStep, Notes, Paragraph, Section, Table
from ragstage.reports.terminal import print_sections
from ragstage.reports.wording import count, number, snippet

_WINS_SHOWN = 5
_MOST_FLIPS = 0.1
_SAME = "same: the verdict is the same in both orders."


def print_pairwise(report: PairwiseReport) -> None:
    title = Paragraph(f"{count(report.pairs, 'pair')}: A is {report.a}, B is {report.b}", "strong")
    blocks: list[Block] = [title]
    if len(report.judges) > 1:
        rows = [
            (
                p.judge,
                *(f"{n:,}" for n in (p.a_wins, p.b_wins, p.ties, p.flipped, p.unjudged)),
                _percent(p.position.consistent if p.position else None),
                _percent(p.human_agreement),
            )
            for p in report.judges
        ]
        blocks.append(Table(("judge", ">A", ">B", ">tie", ">flip", ">none", ">same", ">as people"), rows))
        blocks.append(Paragraph(f"{_SAME} as people: it is also the one that people gave."))
    best = report.judges[0]
    if report.a == "answer_a":
        step = NextStep("Give the same file to 'ragstage judge bias', to see what sways the judge.")
    elif lost := next((win for win in best.decided if win.winner == "a"), None):
        step = NextStep("Look at a case that B lost:", shlex.join(["ragstage", "show", report.b, lost.id]))
    else:
        step = NextStep("See what moved in the metrics:", f"ragstage compare {report.a} {report.b}")
    findings = [*_preference(best), notes_and_usage(report.notes, report.usage), step]
    print_sections([Section("", blocks), Section(f"By {best.judge}", findings)])


def print_bias(report: BiasReport) -> None:
    sections = [Section("", [Paragraph(f"Biases on {report.source}, with 95% intervals", "strong")])]
    if len({found.judge for found in report.judges}) > 1:
        sections += (_many_judges(list(own)) for _, own in groupby(report.judges, attrgetter("criterion")))
        step = "See one of them in full: add --judge NAME."
    else:
        sections += map(_one_judge, report.judges)
        step = _remedy(report.judges)
    print_sections([*sections, Section("", [notes_and_usage(report.notes, report.usage), NextStep(step)])])


def _preference(found: Preference) -> Iterator[Block]:
    rows = [("A wins", found.a_wins), ("B wins", found.b_wins), ("tie", found.ties)]
    rows += [("no win: the two orders disagree", found.flipped)] * bool(found.position)
    rows += [("no verdict", found.unjudged)] * bool(found.unjudged)
    yield Table(("", ">"), [(name, f"{cases:,}") for name, cases in rows])
    lines = [f"The usual cause of no verdict: {found.cause}"] if found.cause else []
    if (lead := found.lead).value is not None:
        leader = "B" if lead.value > 0 else "A"
        verdict = f"{leader} is better" if _is_real(lead) else "Neither is better for certain"
        lines.append(f"{verdict}. B's wins minus A's, as a share of pairs: {brief(lead, signed=True)}.")
    if found.position and found.position.pairs:
        lines.append(f"It gave {_position(found.position)}")
    if found.human_agreement.value is not None:
        lines.append(f"Its verdict is people's on {_share(found.human_agreement)}.")
    yield Notes(lines)
    for side in "ab":
        wins = [win for win in found.decided if win.winner == side and win.reason][:_WINS_SHOWN]
        texts = [(snippet(f"{win.id}: {win.question}", 76), f"  {snippet(win.reason, 150)}") for win in wins]
        yield Table([""], [[text] for both in texts for text in both], f"Some wins of {side.upper()}")


def _one_judge(found: Biases) -> Section:
    family = f"Judge and generator are of one family ({found.family}). Size: " if found.family else ""
    effects = [
        ("position", _position(found.position)),
        ("length", _effect(found.length, "for twice the length, at the same human label")),
        ("padding", _effect(found.padding, "for words that add no facts")),
        ("self-preference", family + _effect(found.self_preference, "for its own family, at the same label")),
    ]
    gaps = [
        (name + " (own family)" * gap.kin, f"{gap.cases:,}", brief(gap.gap, signed=True))
        for name, gap in found.generators.items()
    ]
    by_generator = Table(("generator", ">cases", "judge minus people"), gaps if len(gaps) > 1 else [])
    title = f"{found.judge} on {found.criterion}, {count(found.cases, 'case')}"
    return Section(title, [Table(("", ""), effects), by_generator])


def _many_judges(judges: list[Biases]) -> Section:
    if all(f.value is None for b in judges for f in (b.position.consistent, b.length, b.self_preference)):
        return _one_judge(judges[0])  # it says why nothing could be measured
    rows = [
        (b.judge, _percent(b.position.consistent), brief(b.length, signed=True), own)
        for b, own in ((b, number(b.self_preference.value, signed=True)) for b in judges)
    ]
    table = Table(("judge", ">same", "twice the length", ">own family"), rows)
    return Section(judges[0].criterion, [table, Paragraph(f"{_SAME} Effects hold the human label fixed.")])


def _position(position: Position) -> str:
    if position.consistent.value is None:
        return in_full(position.consistent)
    return (
        f"the same verdict in both orders on {_share(position.consistent)} of "
        f"{count(position.pairs, 'pair')}. The order flips {1 - position.consistent.value:.1%}: "
        f"{position.to_first:,} to the answer shown first, {position.to_second:,} to the second."
    )


def _effect(figure: Figure, meaning: str) -> str:
    finding = f" {meaning}. {'A real effect' if _is_real(figure) else 'Within noise'}."
    return in_full(figure, signed=True) + ("" if figure.value is None else finding)


def _remedy(judges: list[Biases]) -> str:
    if any(found.family and (found.self_preference.high or 1) > 0 for found in judges):
        return "Try a judge of another family than the generator, with 'ragstage judge compare'."
    if any(_is_real(found.length) or _is_real(found.padding) for found in judges):
        return "Length sways this judge. When answers get longer or shorter, go by the corrected mean."
    if any(p.to_first + p.to_second > _MOST_FLIPS * p.pairs for p in (found.position for found in judges)):
        return "Order sways this judge. Compare answers with 'ragstage judge pairwise', which asks both ways."
    if all(found.length.value is None for found in judges):
        return "Labels would show more. Draw a sample with 'ragstage judge calibrate --sample 50'."
    return "No bias stands out from the noise. See what else the set-up lacks with 'ragstage checklist'."


def _percent(figure: Figure | None) -> str:
    return "-" if figure is None or figure.value is None else f"{figure.value:.1%}"


def _share(figure: Figure) -> str:
    return f"{figure.value:.1%} ({figure.low:.0%} to {figure.high:.0%})"


def _is_real(effect: Figure) -> bool:
    return (effect.low or 0) > 0 or (effect.high or 0) < 0

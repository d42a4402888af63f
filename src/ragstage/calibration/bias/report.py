"""Screens for `judge pairwise` and `judge bias`."""

import shlex

from ragstage.calibration.agreement.records import Figure
from ragstage.calibration.agreement.report import brief, in_full, print_notes
from ragstage.calibration.bias.records import Biases, BiasReport, PairwiseReport, Position, Preference
from ragstage.reports.screen import Screen
from ragstage.reports.wording import count, number, snippet

_WINS_SHOWN = 5
_MOST_FLIPS = 0.1


def print_pairwise(report: PairwiseReport) -> None:
    screen = Screen()
    screen.line(f"{count(report.pairs, 'pair')}: A is {report.a}, B is {report.b}", style="bold")
    if len(report.judges) > 1:
        screen.line()
        screen.table(
            ("judge", ">A", ">B", ">tie", ">flip", ">none", ">same", ">as people"),
            [
                (
                    p.judge,
                    *(f"{n:,}" for n in (p.a_wins, p.b_wins, p.ties, p.flipped, p.unjudged)),
                    _percent(p.position.consistent if p.position else None),
                    _percent(p.human_agreement),
                )
                for p in report.judges
            ],
        )
        screen.line("same: the verdict is the same in both orders. as people: and it is theirs.", indent=2)
    best = report.judges[0]
    _print_preference(screen, best)
    print_notes(screen, report.notes, report.usage)
    losses = [duel for duel in best.decided if duel.winner == "a"]
    if report.a != "answer_a" and losses:
        screen.next_step(
            "Look at a case that B lost:", shlex.join(["ragstage", "show", report.b, losses[0].id])
        )
    elif report.a != "answer_a":
        screen.next_step("See what moved in the metrics:", f"ragstage compare {report.a} {report.b}")
    else:
        screen.next_step("Give the same file to 'ragstage judge bias', to see what sways the judge.")


def print_bias(report: BiasReport) -> None:
    screen = Screen()
    screen.line(f"Biases on {report.source}, with 95% intervals", style="bold")
    if len({found.judge for found in report.judges}) > 1:
        _print_many(screen, report.judges)
        step = "See one of them in full: add --judge NAME."
    else:
        for found in report.judges:
            _print_biases(screen, found)
        step = _remedy(report.judges)
    print_notes(screen, report.notes, report.usage)
    screen.next_step(step)


def _percent(figure: Figure | None) -> str:
    return "-" if figure is None or figure.value is None else f"{figure.value:.1%}"


def _share(figure: Figure) -> str:
    return f"{figure.value:.1%} ({figure.low:.0%} to {figure.high:.0%})"


def _is_real(effect: Figure) -> bool:
    return (effect.low or 0) > 0 or (effect.high or 0) < 0


def _flips(position: Position) -> int:
    return position.to_first + position.to_second


def _position_sentence(position: Position) -> str:
    if position.consistent.value is None:
        return in_full(position.consistent)
    return (
        f"the same verdict in both orders on {_share(position.consistent)} of "
        f"{count(position.pairs, 'pair')}. The order flips {_flips(position) / position.pairs:.1%}: "
        f"{position.to_first:,} to the answer shown first, {position.to_second:,} to the second."
    )


def _print_preference(screen: Screen, found: Preference) -> None:
    screen.heading(f"By {found.judge}")
    rows = [("A wins", found.a_wins), ("B wins", found.b_wins), ("tie", found.ties)]
    rows += [("no win: the two orders disagree", found.flipped)] * bool(found.position)
    rows += [("no verdict", found.unjudged)] * bool(found.unjudged)
    screen.table(("", ">"), [(name, f"{cases:,}") for name, cases in rows])
    screen.line()
    if found.cause:
        screen.line(f"The usual cause of no verdict: {found.cause}", indent=2)
    if (lead := found.lead.value) is not None:
        verdict = (
            f"{'B' if lead > 0 else 'A'} is better"
            if _is_real(found.lead)
            else "Neither is better for certain"
        )
        screen.line(
            f"{verdict}. B's wins less A's, as a share of pairs: {brief(found.lead, signed=True)}.", indent=2
        )
    if found.position and found.position.pairs:
        screen.line(f"It gave {_position_sentence(found.position)}", indent=2)
    if found.human_agreement.value is not None:
        screen.line(f"Its verdict is people's on {_share(found.human_agreement)}.", indent=2)
    for side in "ab":
        wins = [duel for duel in found.decided if duel.winner == side and duel.reason][:_WINS_SHOWN]
        if wins:
            screen.heading(f"Some wins of {side.upper()}")
        for duel in wins:
            screen.line(snippet(f"{duel.id}: {duel.question}", 76), indent=2)
            screen.line(snippet(duel.reason, 150), indent=4, style="dim")


def _effect(figure: Figure, meaning: str) -> str:
    if figure.value is None:
        return in_full(figure)
    return (
        f"{brief(figure, signed=True)} {meaning}. {'A real effect' if _is_real(figure) else 'Within noise'}."
    )


def _print_biases(screen: Screen, found: Biases) -> None:
    screen.heading(f"{found.judge} on {found.criterion}, {count(found.cases, 'case')}")
    kin = f"Judge and generator are of one family ({found.family}). Size: " if found.family else ""
    screen.table(
        ("", ""),
        [
            ("position", _position_sentence(found.position)),
            ("length", _effect(found.length, "for twice the length, at the same human label")),
            ("padding", _effect(found.padding, "for words that add no facts")),
            (
                "self-preference",
                kin + _effect(found.self_preference, "for its own family, at the same human label"),
            ),
        ],
    )
    if len(found.generators) > 1:
        screen.line()
        screen.table(
            ("generator", ">cases", "judge less people"),
            [
                (name + " (own family)" * gap.kin, f"{gap.cases:,}", brief(gap.gap, signed=True))
                for name, gap in found.generators.items()
            ],
        )


def _print_many(screen: Screen, judges: list[Biases]) -> None:
    for criterion in dict.fromkeys(found.criterion for found in judges):
        screen.heading(criterion)
        own = [found for found in judges if found.criterion == criterion]
        if not any(
            b.position.pairs or b.length.value is not None or b.self_preference.value is not None for b in own
        ):
            _print_biases(screen, own[0])
            continue
        screen.table(
            ("judge", ">same", "twice the length", ">own family"),
            [
                (
                    b.judge,
                    _percent(b.position.consistent),
                    brief(b.length, signed=True),
                    number(b.self_preference.value, signed=True),
                )
                for b in own
            ],
        )
    screen.line()
    screen.line("same: the verdict is the same in both orders. Effects hold the human label fixed.", indent=2)


def _remedy(judges: list[Biases]) -> str:
    if any(found.family and (found.self_preference.high or 1) > 0 for found in judges):
        return "Try a judge of another family than the generator, with 'ragstage judge compare'."
    if any(_is_real(found.length) or _is_real(found.padding) for found in judges):
        return (
            "Length sways this judge. When a change makes answers longer or shorter, go by the "
            "corrected mean."
        )
    if any(_flips(found.position) > _MOST_FLIPS * found.position.pairs for found in judges):
        return (
            "Order sways this judge. Compare answers only with 'ragstage judge pairwise', which "
            "asks both ways."
        )
    if all(found.length.value is None for found in judges):
        return "Labels would show more. Draw a sample with 'ragstage judge calibrate --sample 50'."
    return "No bias stands out from the noise. See what else the set-up lacks with 'ragstage checklist'."

"""Screens for labels and calibration."""

from collections.abc import Sequence
from shlex import quote

from ragstage.calibration.agreement.records import (
    ENOUGH_LABELS,
    STORE,
    Agreement,
    Calibration,
    CalibrationReport,
    Correction,
    Figure,
    JudgeAgreement,
    RaterAgreement,
    Sheet,
)
from ragstage.calibration.labels.records import Scale
from ragstage.records.judgement import Usage
from ragstage.reports.screen import Screen
from ragstage.reports.summary import usage_sentence
from ragstage.reports.wording import count, interval, number, snippet

_WORST_SHOWN = 5
_LEANINGS = {
    "lenient": "It is lenient",
    "harsh": "It is harsh",
    "neither": "It is neither lenient nor harsh for certain",
}


def brief(figure: Figure, *, signed: bool = False) -> str:
    """For a cell of a table."""
    if figure.value is None:
        return "undefined"
    low, high = (f"{round(end or 0, 2) + 0.0:{'+' * signed}.2f}" for end in (figure.low, figure.high))
    return f"{number(figure.value, signed=signed)} ({low} to {high})"


def in_full(figure: Figure, *, signed: bool = False) -> str:
    return f"undefined: {figure.undefined}" if figure.value is None else brief(figure, signed=signed)


def with_usage(notes: list[str], usage: Usage) -> list[str]:
    return [*notes, f"Used: {usage_sentence(usage)}."] if usage.calls or usage.cached else notes


def print_notes(screen: Screen, notes: list[str], usage: Usage) -> None:
    if lines := with_usage(notes, usage):
        screen.line()
    for line in lines:
        screen.line(line)


def print_sheet(sheet: Sheet) -> None:
    screen = Screen()
    if sheet.path is None:
        screen.line(
            f"All of this sample of run {sheet.run} has labels. For a second opinion, give --rater NAME."
        )
        screen.next_step("See how the judge agrees with them:", f"ragstage judge calibrate {sheet.run}")
        return
    done = f" {sheet.labelled:,} more of the sample have labels already." if sheet.labelled else ""
    screen.line(
        f"Wrote {count(sheet.rows, 'row')} to {sheet.path}, drawn at random from run {sheet.run}.{done}"
    )
    for scale in sheet.scales:
        screen.heading(f"{scale.criterion}: {scale.question}")
        screen.table((">", ""), [(f"{level.value:g}", level.description) for level in reversed(scale.levels)])
    screen.next_step(
        "Open it in a spreadsheet. Fill in 'score' from the top, without skipping, and your name once under "
        "'rater'. Then read it back, as .csv or .xlsx:",
        f"ragstage judge calibrate {quote(sheet.path)}",
    )


def print_export(path: str, labels: int) -> None:
    screen = Screen()
    screen.line(f"Wrote {count(labels, 'label')} to {path}, each with the text that was judged.")
    screen.next_step("Commit it. To read it into another store:", f"ragstage judge calibrate {quote(path)}")


def print_calibration(report: CalibrationReport, reading: Sequence[str]) -> None:
    """`reading` holds the options with which the files were read."""
    screen = Screen()
    screen.line(f"Agreement on {report.source}, with 95% intervals", style="bold")
    for calibration in report.criteria:
        _print_criterion(screen, calibration)
    if report.corrections:
        _print_corrections(screen, report.run, report.corrections)
    print_notes(screen, report.notes, report.usage)
    screen.next_step(*_next_step(report, reading))


def _print_criterion(screen: Screen, calibration: Calibration) -> None:
    scale, judges = calibration.scale, calibration.judges
    low, high = scale.bounds
    raters = count(len(calibration.raters.raters), "rater")
    screen.heading(f"{scale.criterion} ({low:g} to {high:g}): {count(calibration.cases, 'answer')}, {raters}")
    if len(judges) > 1:
        _print_agreements(screen, "judge", {judge.name: judge.consensus for judge in judges}, scale)
        screen.line()
    if judges:
        _print_judge(screen, calibration, judges[0])
        screen.line()
    _print_raters(screen, calibration.raters, scale)
    for advice in calibration.advice:
        screen.line()
        screen.line(advice, indent=2)


def _print_agreements(screen: Screen, first: str, agreements: dict[str, Agreement], scale: Scale) -> None:
    if scale.is_ordinal:  # three intervals do not fit on a line
        headers = (first, ">cases", ">agree", "kappa, quadratic", ">unweighted")
        rows = [
            (name, f"{a.cases:,}", number(a.rate.value), brief(a.kappa), number(a.unweighted_kappa.value))
            for name, a in agreements.items()
        ]
        screen.table(headers, rows)
    else:
        screen.table(
            (first, ">cases", "agree", "kappa"),
            [(name, f"{a.cases:,}", brief(a.rate), brief(a.kappa)) for name, a in agreements.items()],
        )
    for cause in dict.fromkeys(a.kappa.undefined for a in agreements.values() if a.kappa.undefined):
        screen.line(f"Kappa is undefined where {cause}.", indent=2)


def _print_judge(screen: Screen, calibration: Calibration, judge: JudgeAgreement) -> None:
    scale, several = calibration.scale, len(judge.by_rater) > 1
    best = "The best judge, " if len(calibration.judges) > 1 else "The judge, "
    screen.line(f"{best}{judge.name}", indent=2)
    rows = {"(consensus)": judge.consensus, **judge.by_rater} if several else judge.by_rater
    _print_agreements(screen, "against", rows, scale)
    for cause, cases in sorted(judge.left_out.items(), key=lambda item: -item[1])[:_WORST_SHOWN]:
        screen.line(f"{cases:,} left out: {snippet(cause, 200)}", indent=2)
    if not judge.consensus.cases:
        return
    if scale.is_ordinal:
        overall = judge.consensus
        screen.line(
            f"Overall: agree {brief(overall.rate)}, unweighted {brief(overall.unweighted_kappa)}", indent=2
        )
    screen.line()
    screen.table(
        (
            "",
            *(
                f">judge {level.name}" if len(scale.levels) < 7 else f">{level.name}"
                for level in scale.levels
            ),
        ),
        [
            (f"people {level.name}", *(f"{n:,}" for n in row))
            for level, row in zip(scale.levels, judge.confusion, strict=True)
        ],
    )
    screen.line(
        f"{_LEANINGS[judge.leaning]}: its score less people's is {brief(judge.gap, signed=True)}.", indent=2
    )
    if judge.disagreements:
        screen.line()
        screen.line("Worst disagreements", indent=2)
    for found in judge.disagreements[:_WORST_SHOWN]:
        people = ", ".join(f"{rater} {value:g}" for rater, value in found.ratings.items())
        screen.line(f"{found.id}: judge {found.judge:g}; {people}", indent=2, style="bold")
        for mark, text, length in (
            ("Q", found.question, 72),
            ("A", found.answer, 140),
            ("Judge", found.reason, 210),
        ):
            if text:
                screen.line(f"{mark}: {snippet(text, length)}", indent=4)


def _print_raters(screen: Screen, raters: RaterAgreement, scale: Scale) -> None:
    if not raters.shared:
        screen.line(f"Fleiss' kappa and Krippendorff's alpha are {in_full(raters.alpha)}.", indent=2)
        return
    screen.line(f"Among the raters, on {count(raters.shared, 'answer')} with two labels or more", indent=2)
    alpha = "Krippendorff's alpha" + ", ordinal" * scale.is_ordinal
    figures = {"pairs that agree": raters.rate, "Fleiss' kappa": raters.fleiss, alpha: raters.alpha}
    screen.table(("", ""), [(name, in_full(figure)) for name, figure in figures.items()])
    if raters.disputed:
        screen.line(f"They differ most on: {', '.join(raters.disputed[:_WORST_SHOWN])}", indent=2)


def _print_corrections(screen: Screen, run: str | None, corrections: list[Correction]) -> None:
    screen.heading(f"Run {run}, corrected for the judge's errors")
    rows = [
        (c.metric, number(c.raw), number(fixed.mean), interval(fixed.low, fixed.high), f"{c.labels:,}")
        for c in corrections
        if (fixed := c.corrected)
    ]
    if rows:
        screen.table(("metric", ">raw", ">corrected", "95% interval", ">labels"), rows)
    for correction in corrections:
        if correction.obstacle:
            screen.line(f"{correction.metric} is not corrected: {correction.obstacle}.", indent=2)


def _next_step(report: CalibrationReport, reading: Sequence[str]) -> tuple[str, str | None]:
    judges = [calibration.judges[0] for calibration in report.criteria if calibration.judges]
    source = "" if report.source == STORE else " ".join(["", report.source, *map(quote, reading)])
    if any(c.raters.alpha.value is not None and not c.raters.alpha.is_good for c in report.criteria):
        return "Have the raters settle the cases on which they differ, and put that in the rubric.", None
    uncorrected = report.corrections and not any(c.corrected for c in report.corrections)
    if report.run and (uncorrected or any(judge.consensus.cases < ENOUGH_LABELS for judge in judges)):
        return "Label a random sample of 50:", f"ragstage judge calibrate {report.run} --sample 50"
    if report.run and any(judge.consensus.kappa.value is None for judge in judges):
        larger = 2 * max(calibration.cases for calibration in report.criteria)
        return "Label more, to meet both classes:", f"ragstage judge calibrate {report.run} --sample {larger}"
    if not judges:
        return "Measure a judge on answers that are labelled:", "ragstage judge calibrate --sample 50"
    name = quote(judges[0].name)
    if judges[0].identity is None:
        return "See what sways it, with no new calls:", f"ragstage judge bias{source} --judge {name}"
    if all(judge.consensus.kappa.is_good for judge in judges):
        return "Pin this judge:", f"ragstage judge promote {name}{source}"
    return "Put another judge to the same labels:", f"ragstage judge compare {name} openai:MODEL{source}"

"""The reports of `judge calibrate`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from shlex import quote

from ragstage.calibration.agreement.records import (
    ENOUGH_LABELS,
    STORE,
    Agreement,
    Calibration,
    CalibrationReport,
    JudgeAgreement,
)
from ragstage.calibration.labels.records import Scale, Sheet
from ragstage.calibration.wording import brief, in_full, notes_and_usage
from ragstage.reports.blocks import Block, NextStep, Notes, Paragraph, Section, Table
from ragstage.reports.terminal import print_sections
from ragstage.reports.wording import count, interval, number, snippet

_WORST_SHOWN = 5
_LEANINGS = {"lenient": "lenient", "harsh": "harsh", "neither": "neither lenient nor harsh for certain"}


def print_sheet(sheet: Sheet) -> None:
    if sheet.path is None:
        done = f"All of this sample of run {sheet.run} has labels. For a second opinion, give --rater NAME."
        step = NextStep("See how the judge agrees with them:", f"ragstage judge calibrate {sheet.run}")
        return print_sections([Section("", [Paragraph(done), step])])
    done = f"Wrote {count(sheet.rows, 'row')} to {sheet.path}, drawn at random from run {sheet.run}."
    done += f" {sheet.labelled:,} more of the sample have labels already." if sheet.labelled else ""
    guides = [
        Table(
            (">", ""),
            [(f"{x.value:g}", x.description) for x in s.levels[::-1]],
            f"{s.criterion}: {s.question}",
        )
        for s in sheet.scales
    ]
    step = NextStep(
        "Open it in a spreadsheet. Fill in 'score' from the top, without skipping, and your name once under "
        "'rater'. Then read it back, as .csv or .xlsx:",
        f"ragstage judge calibrate {quote(sheet.path)}",
    )
    return print_sections([Section("", [Paragraph(done), *guides, step])])


def print_export(path: str, labels: int) -> None:
    done = Paragraph(f"Wrote {count(labels, 'label')} to {path}, each with the text that was judged.")
    step = NextStep("Commit it. To read it into another store:", f"ragstage judge calibrate {quote(path)}")
    print_sections([Section("", [done, step])])


def print_calibration(report: CalibrationReport, reading: Sequence[str], judging: Sequence[str]) -> None:
    """`reading` and `judging` hold the options with which the files were read and the judge was asked."""
    title = Paragraph(f"Agreement on {report.source}, with 95% intervals", "strong")
    sections = [Section("", [title]), *map(_criterion, report.criteria), _corrections(report)]
    ending = Section(
        "", [notes_and_usage(report.notes, report.usage), NextStep(*_next_step(report, reading, judging))]
    )
    print_sections([*sections, ending])


def _criterion(calibration: Calibration) -> Section:
    scale, judges, raters = calibration.scale, calibration.judges, calibration.raters
    blocks: list[Block] = []
    if len(judges) > 1:
        blocks += _agreements("", "judge", {judge.name: judge.consensus for judge in judges}, scale)
    if judges:
        blocks += _judge(
            f"The {'best judge' if len(judges) > 1 else 'judge'}, {judges[0].name}", judges[0], scale
        )
    if raters.shared:
        alpha = "Krippendorff's alpha" + ", ordinal" * scale.is_ordinal
        figures = {"pairs that agree": raters.rate, "Fleiss' kappa": raters.fleiss, alpha: raters.alpha}
        title = f"Among the raters, on {count(raters.shared, 'answer')} with two labels or more"
        blocks.append(Table(("", ""), [(name, in_full(figure)) for name, figure in figures.items()], title))
    else:
        blocks.append(Notes([f"Fleiss' kappa and Krippendorff's alpha are {in_full(raters.alpha)}."]))
    if raters.disputed:
        blocks.append(Paragraph(f"They differ most on: {', '.join(raters.disputed[:_WORST_SHOWN])}"))
    blocks += (Notes([advice]) for advice in calibration.advice)
    size = f"{count(calibration.cases, 'answer')}, {count(len(raters.raters), 'rater')}"
    return Section(f"{scale.criterion} ({scale.bounds[0]:g} to {scale.bounds[1]:g}): {size}", blocks)


def _agreements(title: str, first: str, agreements: dict[str, Agreement], scale: Scale) -> Iterator[Block]:
    if scale.is_ordinal:  # three intervals do not fit on a line
        rows = [
            (name, f"{a.cases:,}", number(a.rate.value), brief(a.kappa), number(a.unweighted_kappa.value))
            for name, a in agreements.items()
        ]
        yield Table((first, ">cases", ">agree", "kappa, quadratic", ">unweighted"), rows, title)
    else:
        cells = [(name, f"{a.cases:,}", brief(a.rate), brief(a.kappa)) for name, a in agreements.items()]
        yield Table((first, ">cases", "agree", "kappa"), cells, title)
    for cause in dict.fromkeys(a.kappa.undefined for a in agreements.values() if a.kappa.undefined):
        yield Paragraph(f"Kappa is undefined where {cause}.")


def _judge(title: str, judge: JudgeAgreement, scale: Scale) -> Iterator[Block]:
    overall = judge.consensus
    against = {"(consensus)": overall, **judge.by_rater} if len(judge.by_rater) > 1 else judge.by_rater
    yield from _agreements(title, "against", against, scale)
    for cause, cases in Counter(judge.left_out).most_common(_WORST_SHOWN):
        yield Paragraph(f"{cases:,} left out: {snippet(cause, 200)}")
    if not overall.cases:
        return
    if scale.is_ordinal:
        yield Paragraph(f"Overall: agree {brief(overall.rate)}, unweighted {brief(overall.unweighted_kappa)}")
    names = [level.name for level in scale.levels]
    yield Table(
        ("", *(f">judge {name}" if len(names) < 7 else f">{name}" for name in names)),
        [
            (f"people {name}", *(f"{n:,}" for n in row))
            for name, row in zip(names, judge.confusion, strict=True)
        ],
    )
    gap = brief(judge.gap, signed=True)
    yield Paragraph(f"It is {_LEANINGS[judge.leaning]}: its score minus people's is {gap}.")
    rows = []
    for found in judge.disagreements[:_WORST_SHOWN]:
        people = ", ".join(f"{rater} {value:g}" for rater, value in found.ratings.items())
        texts = (("Q", found.question, 72), ("A", found.answer, 140), ("Judge", found.reason, 210))
        rows.append([f"{found.id}: judge {found.judge:g}; {people}"])
        rows += [[f"  {mark}: {snippet(text, length)}"] for mark, text, length in texts if text]
    yield Table([""], rows, "Worst disagreements")


def _corrections(report: CalibrationReport) -> Section:
    rows = [
        (c.metric, number(c.raw), number(fixed.mean), interval(fixed.low, fixed.high), f"{c.labels:,}")
        for c in report.corrections
        if (fixed := c.corrected)
    ]
    table = Table(("metric", ">raw", ">corrected", "95% interval", ">labels"), rows)
    lacking = [f"{c.metric} is not corrected: {c.obstacle}." for c in report.corrections if c.obstacle]
    return Section(f"Run {report.run}, corrected for the judge's errors", [table, Notes(lacking)])


def _next_step(
    report: CalibrationReport, reading: Sequence[str], judging: Sequence[str]
) -> tuple[str, str | None]:
    judges = [calibration.judges[0] for calibration in report.criteria if calibration.judges]
    source = "" if report.source == STORE else " ".join(["", report.source, *map(quote, reading)])
    if any(c.raters.alpha.is_low for c in report.criteria):
        return "Have the raters settle the cases on which they differ, and put that in the rubric.", None
    uncorrected = report.corrections and not any(c.corrected for c in report.corrections)
    if report.run and (uncorrected or any(judge.consensus.cases < ENOUGH_LABELS for judge in judges)):
        return "Label a random sample of 50:", f"ragstage judge calibrate {report.run} --sample 50"
    if report.run and any(judge.consensus.kappa.value is None for judge in judges):
        larger = 2 * max(calibration.cases for calibration in report.criteria)
        return "Label more, to get both classes:", f"ragstage judge calibrate {report.run} --sample {larger}"
    if not judges:
        return "Measure a judge on answers that are labelled:", "ragstage judge calibrate --sample 50"
    name = quote(judges[0].name)
    if judges[0].identity is None:
        return "See what sways it, with no new calls:", f"ragstage judge bias{source} --judge {name}"
    if all(judge.consensus.kappa.is_good for judge in judges):
        return "Pin this judge:", " ".join([f"ragstage judge promote {name}{source}", *map(quote, judging)])
    return "Try another judge on the same labels:", f"ragstage judge compare {name} openai:MODEL{source}"

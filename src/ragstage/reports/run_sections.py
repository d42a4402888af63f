"""A run's report, as the one list of sections that every medium renders.

To add a section, write a function from a run to a `Section`, and list it in `run_sections`.
"""

import math
from collections.abc import Mapping, Sequence
from urllib.parse import urlencode

from ragstage.diagnosis.advice import next_step
from ragstage.metrics import metric_of
from ragstage.records.judgement import GOOD_AGREEMENT
from ragstage.records.run import Estimate, MetricSummary, Run, Slice
from ragstage.reports import figures, summary
from ragstage.reports.blocks import Bar, Cell, Chart, NextStep, Notes, Only, Paragraph, Section, Table
from ragstage.reports.charts import Axis
from ragstage.reports.wording import count, interval, number, percent, snippet, when
from ragstage.stats.inputs import Floats

_STATUSES = {"stopped": "was stopped", "running": "was killed, or runs elsewhere"}


def run_sections(
    run: Run, extra: Sequence[Section] = (), scores: Mapping[str, Floats] | None = None
) -> list[Section]:
    """Returns the report of a run. Features add `extra` sections, and `scores` add the distributions."""
    return [
        _heading(run),
        *_recall(run),
        _scores(run),
        _diagnosis(run),
        _distributions(run, scores),
        _slices(run),
        _calibration(run),
        _cost(run),
        *extra,
    ]


def failures_section(run: Run) -> Section:
    """Lists the cases that did not pass, for a report that cannot be browsed."""
    failed = sorted((case for case in run.cases if case.outcome != "pass"), key=lambda case: not case.pinned)
    rows = [
        (
            case.id,
            summary.verdict_words(case),
            snippet(case.question, 100),
            snippet(case.answer or case.reason or "", 100),
        )
        for case in failed
    ]
    table = Table(("case", "lost at", "question", "answer"), rows)
    return Section(f"{count(len(failed), 'case')} did not pass", [table])


def _heading(run: Run) -> Section:
    return Section("", [Only("terminal", Paragraph(summary.title(run), "strong"), Paragraph(run.note or ""))])


def _diagnosis(run: Run) -> Section:
    judge = summary.judge_status(run, summary.deciding_criteria(run))
    status = "is still going" if run.in_progress else _STATUSES.get(run.status)
    by_judge = f"By the {judge}." if judge else ""
    partial = f"This run {status}. Its figures cover the cases that are done." if status else ""
    lost = summary.losses(run)
    has_how = any(loss.how for loss in lost)
    rows = [
        (stage, f"{cases:,}", percent(cases / run.total), wins_back, *[how] * has_how, fix)
        for stage, cases, wins_back, how, fix in lost
    ]
    losses = Table(("lost at", ">cases", ">share", "a fix wins back", *["how"] * has_how, "usual fix"), rows)
    about = (summary.title(run), run.note, when(run.started), run.commit and f"commit {run.commit}")
    return Section(
        summary.diagnosis_sentence(run),
        [
            Only(
                "html",
                Paragraph(partial, "notice"),
                None if summary.nothing_decides(run) else Chart("waterfall", figures.waterfall(run)),
            ),
            Only("terminal markdown", Paragraph(by_judge, "muted"), losses),
            NextStep(*next_step(run)),
            Only("html", Paragraph(by_judge, "muted")),
            Notes(summary.notes(run)),
        ],
        id="diagnosis",
        terminal_title=summary.outcome_sentence(run),
        caption=" · ".join(filter(None, about)),
        priority=1,
    )


def _recall(run: Run) -> list[Section]:
    rows = [
        (place, Cell(name, "muted"), Cell(percent(mean), "strong", bar=_bar(run, name, run.metrics[name])))
        for place, name, mean in figures.recall_by_stage(run)
    ]
    by_stage = Only(
        "html",
        Paragraph("The share of the evidence that is still there at each step.", "muted"),
        Table(("", "", ">"), rows, name="stages"),
    )
    curve = figures.recall_by_k(run)
    by_k = Only(
        "html",
        Paragraph("If recall still rises past your k, the evidence is found but ranked too low.", "muted"),
        Chart("lines", curve),
    )
    return [
        Section("Evidence recall through the stages", [by_stage] if rows else [], half_width=True),
        Section("Recall against k", [by_k] if curve else [], half_width=True),
    ]


def _scores(run: Run) -> Section:
    def row(label: str, name: str, value: MetricSummary | Estimate, *counts: str) -> tuple[str | Cell, ...]:
        scale = metric_of(run, name).scale(value.mean or 0)
        mean = Cell(number(value.mean, scale=scale), "strong", bar=_bar(run, name, value))
        spread = "no variation" if _is_constant(run, name) else interval(value.low, value.high, scale=scale)
        return label, mean, Cell(spread, "muted"), *counts

    headline, rows, shown = summary.headline_metrics(run), [], 0
    for name in dict.fromkeys([*headline, *run.metrics]):
        value = run.metrics[name]
        rows.append(row(name, name, value, *(f"{n:,}" for n in (value.scored, value.skipped, value.failed))))
        if value.corrected:
            rows.append(row("  corrected", name, value.corrected, "", "", ""))
        shown = len(rows) if name in headline else shown
    columns = ("metric", ">mean", "95% interval", ">scored", ">skipped", ">failed")
    table = Table(columns, rows, shown=shown, hint=f"ragstage show {run.id} --all", name="metrics")
    return Section("Scores", [table], id="scores", terminal_title="")


def _is_constant(run: Run, name: str) -> bool:
    """Whether a metric without bounds has one value, which gives no scale for an interval."""
    low, high = metric_of(run, name).bounds
    values = (value for case in run.cases if (value := case.value(name)) is not None)
    first = next(values, None) if math.isinf(high - low) else None
    return first is not None and all(value == first for value in values)


def _distributions(run: Run, scores: Mapping[str, Floats] | None) -> Section:
    charts = figures.histograms(run, scores) if scores else []
    blocks = (Paragraph("How many cases got each score.", "muted"), Chart("histograms", charts))
    return Section("Score distributions", blocks if charts else [])


def _slices(run: Run) -> Section:
    names = summary.key_metrics(run)

    def table(kind: str, slices: Mapping[str, Slice]) -> Table:
        rows: list[Sequence[str | Cell]] = [
            (
                Cell(snippet(label), link=f"#cases?{urlencode({'tag': label})}" if kind == "tag" else ""),
                f"{part.cases:,}",
                "-" if summary.nothing_decides(run) else percent(part.passed / part.cases),
                *(Cell(summary.brief(v := part.metrics.get(name)), bar=_bar(run, name, v)) for name in names),
            )
            for label, part in sorted(slices.items(), key=lambda item: item[1].passed / item[1].cases)
        ]
        return Table((kind, ">cases", ">pass", *names), rows, shown=10, name="slices", wide_only=["pass"])

    return Section(
        "Tags, the worst first" if run.tags else "Kinds of questions",
        [
            table("tag", run.tags),
            table("turn", run.turns),
            table("origin", run.origins) if len(run.origins) > 1 else None,
        ],
        terminal_title="",
    )


def _calibration(run: Run) -> Section:
    kappas = run.calibration.kappas if run.calibration and run.calibration.state == "calibrated" else {}
    few = run.calibration.few_cases if run.calibration else {}
    weak, good = Cell(f"weak: under {GOOD_AGREEMENT}", "badge warn"), Cell("calibrated", "badge good")
    rows = [
        (
            name,
            Cell(f"{kappa:.2f}", bar=Bar(0, 100 * max(kappa, 0))),
            weak if kappa < GOOD_AGREEMENT else Cell("too few cases", "badge warn") if name in few else good,
        )
        for name, kappa in kappas.items()
    ]
    unchecked = [name for name in summary.judged_criteria(run) if kappas and name not in kappas]
    rows += [(name, Cell("-"), Cell("not calibrated", "badge warn")) for name in unchecked]
    advice = (
        "When the judge is wrong, the generation stage gets the blame. To measure how often, and to correct "
        "the means, label a sample: run 'ragstage serve', then open Label."
    )
    if run.judge is None:
        blocks = Only("html", Paragraph("This run had no judge. Its scores come from the labels alone."))
    else:
        blocks = Only(
            "html",
            Paragraph(f"Answers were scored by the {summary.judge_status(run)}.", "" if rows else "notice"),
            Table(("criterion", ">kappa", ""), rows) if rows else Paragraph(advice, "muted"),
        )
    return Section("The judge's calibration", [blocks], id="calibration", half_width=True)


def _cost(run: Run) -> Section:
    paid = run.usage.calls or run.usage.cached or run.usage.saved
    criteria = [(name, summary.usage_sentence(usage)) for name, usage in run.usage_by_criterion.items()]
    steps = [(step, f"{t.calls:,}", _ms(t.median), _ms(t.p95)) for step, t in run.latency.items()]
    in_brief = ", ".join(f"{step} {median}/{p95}" for step, _, median, p95 in steps)
    # A baseline keeps neither times nor costs, so it must not read as free.
    took = (
        f"The run took {run.seconds:,.1f} s.{'' if paid else ' No paid judge call was made.'}"
        if run.seconds
        else ""
    )
    return Section(
        "Cost and time",
        [
            Only("terminal", Paragraph(in_brief and f"Latency in ms (median/p95): {in_brief}.")),
            Paragraph(f"Judge: {summary.usage_sentence(run.usage)}.") if paid else None,
            Table(("", ""), criteria, "By criterion", shown=0) if paid else None,
            Only("markdown html", Paragraph(took), Table(("step", ">calls", ">median ms", ">p95 ms"), steps)),
        ],
        id="cost",
        terminal_title="",
        half_width=True,
    )


def _bar(run: Run, metric: str, value: MetricSummary | Estimate | None) -> Bar | None:
    axis = Axis(*metric_of(run, metric).bounds)
    if value is None or value.mean is None or math.isinf(axis.high - axis.low):
        return None
    return Bar(0, axis(value.mean), "plain", axis(value.low or 0), axis(value.high or 0))


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:.1f}" if seconds < 0.01 else f"{seconds * 1000:.0f}"

"""A sweep's report, for the terminal, Markdown and HTML."""

import math
from collections.abc import Iterator, Sequence

from ragstage.records.params import spell_params, spell_value
from ragstage.records.run import STAGES, Estimate
from ragstage.reports.blocks import Bar, Block, Cell, Chart, NextStep, Notes, Only, Paragraph, Section, Table
from ragstage.reports.charts import Axis, ChartPoint, LineSeries, Tick, line_chart, round_ticks
from ragstage.reports.wording import count, dollars, interval, number, percent, snippet, when
from ragstage.sweep.findings import cost_of, level_of
from ragstage.sweep.records import Sweep, SweepEstimate, Trial
from ragstage.sweep.scores import mean_of

_SHOWN, _MOST_NAMED = 10, 5
_TONES = {"best": "good", "failed": "bad", "over_limit": "warn"}
_COST_NAMES = {"cost": "US dollars", "tokens": "tokens", "latency": "seconds"}


def sweep_sections(sweep: Sweep, run_link: str = "") -> list[Section]:
    """With `run_link`, each setting links to its run's page there."""
    return [
        Section("", [Only("terminal", Paragraph(title(sweep), "strong"), Paragraph(sweep.note or ""))]),
        _settings(sweep, run_link),
        _frontier(sweep, run_link),
        _effects(sweep),
        _losses(sweep),
        _failures(sweep),
        _verdict(sweep),
    ]


def title(sweep: Sweep) -> str:
    cases = count(sweep.choosing_cases + sweep.held_out_cases, "case")
    goal = f"{'highest' if sweep.higher_is_better else 'lowest'} {sweep.metric}"
    limits = f" with {' and '.join(sweep.limits)}" * bool(sweep.limits)
    return f"Sweep {sweep.id}: {', '.join(sweep.vary)} on {cases}, for the {goal}{limits}"


def verdict_sentence(sweep: Sweep) -> str:
    best, baseline, gain = sweep.best, sweep.baseline, sweep.gain
    if sweep.status != "finished":
        return "The sweep did not finish, so no setting is chosen."
    if best is None or baseline is None:
        return f"No setting keeps to {' and '.join(sweep.limits)}."
    label = _label(sweep, best)
    if best.run == baseline.run:
        return "Keep what you have: no setting did better."
    if gain is None:
        return f"{label} is best, but the baseline has no scores to measure a gain against."
    if sweep.improved:
        return f"{label} improves {sweep.metric} by {_ranged(sweep, gain)}."
    if baseline.status == "over_limit":
        return (
            f"The baseline is over a limit. The best within it is {label}: a gain of {_ranged(sweep, gain)}."
        )
    return f"Keep what you have: the gain of {label}, {_ranged(sweep, gain)}, may be noise."


def estimate_section(estimate: SweepEstimate) -> Section:
    usage, work = estimate.usage, "cases sent to the generator" if estimate.generates else "cases searched"
    rows = [
        ("builds", f"{estimate.builds:,}"),
        (work, f"{estimate.case_runs:,}"),
        ("the same with --full-grid", f"{estimate.full_grid_case_runs:,}"),
    ]
    step = "Run it: the same command without --dry-run."
    if usage.calls:
        tokens = usage.input_tokens + usage.output_tokens
        rows += [
            ("judge calls", f"{usage.calls:,}"),
            ("judge tokens", f"{tokens:,}"),
            ("judge cost", dollars(usage.cost)),
        ]
        if usage.cost is None:
            step = "This model's price is unknown: add --price IN,OUT, in US dollars per million tokens."
        elif estimate.budget is not None and usage.cost > estimate.budget:
            step = f"Raise --budget, or the sweep may stop at ${estimate.budget:g} and can be resumed."
    heading = f"Estimate for {count(estimate.settings, 'setting')} on {count(estimate.cases, 'case')}"
    return Section(heading, [Table(("", ">at most"), rows), Notes(estimate.assumptions), NextStep(step)])


def _label(sweep: Sweep, trial: Trial) -> str:
    """Only the parameters that vary, each cut short, since a prompt may be one."""
    varied = {name: value for name, value in trial.params.items() if name in sweep.vary}
    return " ".join(snippet(pair, 60) for pair in spell_params(varied)) or "the defaults"


def _value(trial: Trial, name: str) -> str:
    return snippet(spell_value(trial.params[name]), 40) if name in trial.params else "default"


def _is_baseline(sweep: Sweep, trial: Trial) -> bool:
    return sweep.baseline is not None and trial.params == sweep.baseline.params


def _scale(sweep: Sweep) -> float:
    return min(max((abs(trial.score or 0) for trial in sweep.trials), default=0) * 10, 1) or 1


def _ranged(sweep: Sweep, found: Estimate) -> str:
    spelled = interval(found.low, found.high, signed=True, scale=_scale(sweep))
    return f"{number(found.mean, signed=True, scale=_scale(sweep))} ({spelled})"


def _tokens(trial: Trial) -> str:
    return "-" if trial.tokens is None else f"{'~' * trial.tokens_estimated}{trial.tokens:,.0f}"


def _table(sweep: Sweep, trials: Sequence[Trial], run_link: str, shown: int | None, brief: bool) -> Table:
    """A column that no setting has a value for is left out. A `brief` table fits a terminal."""
    scale = _scale(sweep)

    def cells(trial: Trial) -> dict[str, str | Cell]:
        link = f"{run_link}/{trial.run}" if run_link and trial.run else ""
        against, status = trial.against_best, trial.status.replace("_", " ")
        recall = None if sweep.metric == "context.recall" else trial.recall
        is_instant = brief and (trial.latency or 0) < 0.001 and sweep.metric != "latency"
        latency = None if is_instant else trial.latency
        context = None if brief and trial.tokens_estimated else trial.context_tokens
        return {
            # The space keeps a parameter's column apart from a metric's of the same name.
            **{f"{name} ": Cell(_value(trial, name), link=link) for name in sweep.vary},
            f">{sweep.metric}": Cell(number(trial.score, scale=scale), "strong"),
            "": Cell(
                f"baseline, {status}" if _is_baseline(sweep, trial) else status,
                f"badge {_TONES.get(trial.status, '')}",
            ),
            ">cases": f"{trial.cases:,}" if trial.cases else "-",
            ">against the best": _ranged(sweep, against) if against and not brief else "-",
            ">recall": "-" if recall is None else percent(recall),
            ">context": "-" if context is None else f"~{context:,.0f}",
            ">tokens": _tokens(trial),
            ">cost": "-" if trial.cost is None else f"${trial.cost:.2g}",
            ">latency": "-" if latency is None else f"{latency * 1000:,.0f} ms",
        }

    rows = list(map(cells, trials))
    columns = [name for name in (rows[0] if rows else ()) if any(row[name] != "-" for row in rows)]
    wide_only = [name[1:] for name in columns if name.startswith(">") and name[1:] != sweep.metric]
    return Table(columns, [[row[name] for name in columns] for row in rows], shown=shown, wide_only=wide_only)


def _settings(sweep: Sweep, run_link: str) -> Section:
    trials = list(sweep.trials)
    for at in (at for at, trial in enumerate(trials) if at >= _SHOWN and _is_baseline(sweep, trial)):
        trials.insert(_SHOWN - 1, trials.pop(at))
    key = "Each figure is a mean over the cases that chose the best setting. Recall is the share of the "
    key += "evidence in the prompt."
    key += " ~ marks an estimate." * any(t.context_tokens is not None for t in trials)
    blocks: list[Block] = [
        Only("terminal", _table(sweep, trials, "", _SHOWN, brief=True)),
        Only("html markdown", _table(sweep, trials, run_link, _SHOWN, brief=False)),
        Paragraph(key if trials else "", "muted"),
    ]
    return Section("Settings", blocks, id="settings", terminal_title="")


def _frontier(sweep: Sweep, run_link: str) -> Section:
    cost, best = cost_of(sweep.trials), sweep.best
    levels = [
        (trial, level_of(trial, best)) for trial in sweep.trials if best and getattr(trial, cost) is not None
    ]
    placed = sorted(
        ((t, level) for t, level in levels if level is not None), key=lambda pair: getattr(pair[0], cost)
    )
    if len(placed) < 2:
        return Section("", [])

    def point(trial: Trial, level: float) -> ChartPoint:
        link = f"{run_link}/{trial.run}" if run_link else None
        return ChartPoint(
            getattr(trial, cost),
            level,
            label=f"{_label(sweep, trial)}, {count(trial.cases, 'case')}",
            link=link,
        )

    series = [
        LineSeries("the frontier", [point(*pair) for pair in placed if pair[0].on_frontier]),
        *(
            LineSeries(
                name,
                [
                    p
                    for pair in placed
                    if fits(pair[0])
                    for p in (point(*pair), ChartPoint(getattr(pair[0], cost), None))
                ],
            )
            for name, fits in (
                (
                    "other settings",
                    lambda t: not (t.on_frontier or _is_baseline(sweep, t) or t.status == "best"),
                ),
                ("best", lambda t: t.status == "best"),
                ("baseline", lambda t: _is_baseline(sweep, t)),
            )
        ),
    ]
    ticks = [Tick(at, f"{at:,g}") for at in round_ticks(0, getattr(placed[-1][0], cost))]
    chart = line_chart(f"{sweep.metric} against {cost}", series, ticks, bounds=(-math.inf, math.inf))
    rows = [
        (
            _label(sweep, trial),
            number(level, scale=_scale(sweep)),
            _tokens(trial) if cost == "tokens" else f"{getattr(trial, cost):.2g}",
            f"{trial.cases:,}",
        )
        for trial, level in placed
        if trial.on_frontier
    ]
    caption = f"{sweep.metric} against {_COST_NAMES[cost]} per case. Settings stopped early are off the line."
    blocks: list[Block] = [
        Only("html", Paragraph(caption, "muted"), Chart("lines", chart)),
        Table(("setting", f">{sweep.metric}", f">{cost}", ">cases"), rows),
    ]
    return Section("The frontier: the best setting at each cost", blocks, id="frontier")


def _effects(sweep: Sweep) -> Section:
    best, rows = sweep.best, list[list[str | Cell]]()
    if best is None:
        return Section("", [])
    direction = 1 if sweep.higher_is_better else -1
    levels = [level for trial in sweep.trials if (level := level_of(trial, best)) is not None]
    axis = Axis(min([0, *levels]), max([0, *levels]))
    for pair in (f"{name}={spell_value(value)}" for name, values in sweep.vary.items() for value in values):
        having = [trial for trial in sweep.trials if pair in spell_params(trial.params)]
        # The setting that went furthest stands for the value, and not one with a few lucky cases.
        furthest = max((trial.cases for trial in having if not _is_baseline(sweep, trial)), default=0)
        top = max(
            having, key=lambda trial: (trial.cases >= furthest, direction * (level_of(trial, best) or 0))
        )
        level, kind = level_of(top, best), "good" if top == best else "plain"
        bar = None if level is None else Bar(axis(min(level, 0)), axis(max(level, 0)), kind)
        recall, size = mean_of(t.recall for t in having), mean_of(t.context_tokens for t in having)
        rows.append(
            [
                snippet(pair),
                Cell(number(level, scale=_scale(sweep)), bar=bar),
                f"{top.cases:,}" if top.cases else "-",
                "-" if recall is None else percent(recall),
                "-" if size is None else f"~{size:,.0f}",
            ]
        )
    columns = ("value", f">{sweep.metric} at its best", ">cases", ">mean recall", ">mean context")
    table = Table(columns, rows, wide_only=("cases", "mean context"))
    return Section("Each parameter's effect", [Only("html markdown", table)], id="effects")


def _losses(sweep: Sweep) -> Section:
    named = {"baseline": sweep.baseline, "best": sweep.best, "cheapest": sweep.cheapest}
    runs = {trial.run: (name, trial) for name, trial in reversed(named.items()) if trial and trial.cases}
    compared = sorted(runs.values(), key=lambda pair: list(named).index(pair[0]))
    stages = [stage for stage in STAGES if any(stage in trial.stages for _, trial in compared)]
    axis = Axis(0, max((n for _, trial in compared for n in trial.stages.values()), default=0))
    rows = [
        [
            stage,
            *(
                Cell(f"{n:,}", bar=Bar(0, axis(n), "lost"))
                for _, t in compared
                for n in [t.stages.get(stage, 0)]
            ),
        ]
        for stage in stages
        if len(compared) > 1
    ]
    note = f"Failures among {sweep.choosing_cases:,} cases. No probe has tested these stages." * bool(rows)
    table = Table(("lost at", *(f">{name}" for name, _ in compared)), rows)
    return Section(
        "Where answers are lost", [Only("html markdown", Paragraph(note, "muted"), table)], id="losses"
    )


def _failures(sweep: Sweep) -> Section:
    failed = [(_label(sweep, t), snippet(t.reason or "", 300)) for t in sweep.trials if t.status == "failed"]
    return Section(
        f"{count(len(failed), 'setting')} failed", [Table(("setting", "cause"), failed, shown=_MOST_NAMED)]
    )


def _verdict(sweep: Sweep) -> Section:
    blocks: list[Block] = [
        *(Paragraph(line) for line in _remarks(sweep)),
        Notes(sweep.warnings),
        _next_step(sweep),
    ]
    caption = " · ".join(filter(None, (title(sweep), sweep.note, when(sweep.started))))
    return Section(verdict_sentence(sweep), blocks, id="sweep", caption=caption, priority=2)


def _remarks(sweep: Sweep) -> Iterator[str]:
    best, cheapest = sweep.best, sweep.cheapest
    if best is None or cheapest is None:
        return
    if sweep.gain and not _is_baseline(sweep, best):
        yield (
            f"{_label(sweep, best)} was chosen on {count(sweep.choosing_cases, 'case')}. Its gain is "
            f"measured on {sweep.gain_cases:,} others, which played no part in the choice."
        )
    if tied := [_label(sweep, trial) for trial in sweep.trials if trial.status == "tied"]:
        more = f"; and {len(tied) - _MOST_NAMED} more" * (len(tied) > _MOST_NAMED)
        yield f"These are not clearly worse than the best: {'; '.join(tied[:_MOST_NAMED])}{more}."
        if against := cheapest.against_best:
            gap = _ranged(sweep, against)
            yield f"The cheapest is {_label(sweep, cheapest)}. It differs from the best by {gap}."
        else:
            yield "None of them is cheaper."
    if losing := [trial for trial in sweep.trials if trial.lost and trial.status != "failed"]:
        yield f"{count(len(losing), 'setting')} lost cases to crashes or skips. Those count as the worst."
    whole = len(sweep.trials) * (sweep.choosing_cases + sweep.held_out_cases)
    paid = f" The judge cost {dollars(sweep.usage.cost)}." if sweep.usage.calls and sweep.usage.cost else ""
    yield f"It ran {sweep.case_runs:,} cases, {percent(sweep.case_runs / whole)} of the full grid.{paid}"


def _cases_to_prove(sweep: Sweep, gain: Estimate) -> int:
    """With this many, the interval of the same gain would lie above 0 in about four sweeps of five."""
    times = max(1.43 * (gain.mean - gain.low) / gain.mean, 1.2) ** 2
    return int(float(f"{times * (sweep.choosing_cases + sweep.held_out_cases):.2g}"))


def _next_step(sweep: Sweep) -> NextStep:
    best, baseline = sweep.best, sweep.baseline
    if sweep.status != "finished":
        return NextStep("Give the same command again with --resume.")
    if best is None or baseline is None:
        return NextStep("Try other values, or loosen the limit.")
    if sweep.improved or (baseline.status in ("over_limit", "failed") and not _is_baseline(sweep, best)):
        return NextStep(f"Run {_label(sweep, best)} in full, and then make it your default.", sweep.command)
    if sweep.gain and sweep.gain.mean > 0:
        needed = _cases_to_prove(sweep, sweep.gain)
        return NextStep(f"Add cases. To tell a gain of this size from noise takes about {needed:,} in all.")
    return NextStep(
        "See where the baseline loses answers, and vary something there:", f"ragstage show {baseline.run}"
    )

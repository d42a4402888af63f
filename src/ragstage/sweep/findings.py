"""From a race's scores to the record of its sweep."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from ragstage.diagnosis.advice import rerun_command
from ragstage.records.run import STAGES, Estimate, Run, Score
from ragstage.reports.wording import count
from ragstage.sweep.choice import frontier
from ragstage.sweep.goal import RECALL, TOKENS
from ragstage.sweep.race import Race
from ragstage.sweep.records import Sweep, Trial
from ragstage.sweep.scores import ScoreBoard, Setting, mean_of

_NEGLIGIBLE = 0.001
"""Of the metric's scale, as in a comparison of two runs."""


def with_findings(sweep: Sweep, race: Race, runs: Mapping[Setting, Run]) -> Sweep:
    board, baseline = race.board(), race.baseline
    best, direction = race.best if sweep.status == "finished" else None, board.metric.direction
    trials = {setting: _trial(setting, race, board, best, runs.get(setting)) for setting in race.settings}
    if best:
        sweep = _with_gain(sweep, race, board, best)
        # Only the held-out cases can put the baseline behind. It then stands for those that did no better.
        beaten = direction * (trials[baseline].score or 0) if sweep.improved else -math.inf
        if baseline.is_in and baseline is not best and not sweep.improved:
            trials[baseline] = replace(trials[baseline], status="tied")
        for setting, trial in trials.items():
            if trial.status == "tied" and direction * (trial.score or 0) <= beaten:
                trials[setting] = replace(trial, status="behind", reason="no better than the baseline")
        trials = _with_frontier(trials, trials[best], direction)
        whole = (setting for setting, trial in trials.items() if trial.lost <= trials[best].lost)
        equals = [setting for setting in whole if trials[setting].status in ("best", "tied")]
        cheapest = min(equals, key=lambda setting: (setting.price(race.split.choosing), setting is not best))
        sweep = replace(
            sweep, best=trials[best], cheapest=trials[cheapest], command=rerun_command(runs[best])
        )

    def place(trial: Trial) -> tuple[float, ...]:
        is_out = trial.status in ("over_limit", "failed")
        return (
            is_out,
            trial.status != "best",
            -trial.cases,
            -direction * (trial.score or 0),
            -(trial.recall or 0),
        )

    return replace(
        sweep,
        trials=sorted(trials.values(), key=place),
        baseline=trials[baseline],
        case_runs=race.case_runs,
        warnings=[*sweep.warnings, *_warnings(race, board, best)],
    )


def _with_gain(sweep: Sweep, race: Race, board: ScoreBoard, best: Setting) -> Sweep:
    """A case that the baseline lost is left out, so that an outage during its run is not taken for a gain."""
    cases = board.scored(race.split.held_out, race.baseline)
    if not cases:
        return sweep
    gain = Estimate(0.0, 0.0, 0.0) if best is race.baseline else board.gain(race.baseline, best, cases)
    least = _NEGLIGIBLE * board.metric.scale(board.merit(race.baseline, cases))
    return replace(sweep, gain=gain, gain_cases=len(cases), improved=gain.low > 0 and gain.mean > least)


def cost_of(trials: list[Trial]) -> str:
    """The field by which these trials' costs can be compared."""
    scored = [trial for trial in trials if trial.score is not None]
    known = (name for name in ("cost", "tokens") if all(getattr(trial, name) for trial in scored))
    return next(known, "latency")


def _trial(setting: Setting, race: Race, board: ScoreBoard, best: Setting | None, run: Run | None) -> Trial:
    cases = board.counted(race.split.choosing, setting)
    seen = [setting.results[at] for at in race.split.choosing if at in setting.results]
    status, against = setting.status, None
    if best and cases and setting is not best:
        against = board.difference(best, setting, cases)
        is_behind = against.high < 0 if board.metric.higher_is_better else against.low > 0
        status = ("behind" if is_behind else "tied") if setting.is_in else status
    sized = seen or list(setting.searches.values())
    # Only two settings run the held-out cases, which would make their means unlike the others'.
    known = setting.searches | setting.results
    searched = [known[at] for at in race.split.choosing if at in known]
    stages = Counter(one.result.stage for one in seen)
    return Trial(
        setting.params,
        run.id if run else None,
        "best" if setting is best else status,
        setting.reason,
        len(seen),
        float(board.values(setting, cases).mean()) if cases else None,
        len(cases) - len(board.scored(cases, setting)),
        against,
        mean_of(one.value(RECALL) for one in searched),
        mean_of(one.context_tokens for one in searched),
        mean_of(one.tokens for one in sized),
        any(one.tokens_estimated and one.tokens is not None for one in sized),
        mean_of(one.cost for one in seen),
        mean_of(one.latency for one in seen),
        {stage: stages[stage] for stage in STAGES if stages[stage]},
    )


def level_of(trial: Trial, best: Trial) -> float | None:
    """A trial's score as it would be on the best setting's cases, which allows for easier or harder ones."""
    if best.score is None or trial.score is None or trial.status == "failed":
        return None
    return best.score + (trial.against_best.mean if trial.against_best else 0)


def _with_frontier(trials: dict[Setting, Trial], best: Trial, direction: int) -> dict[Setting, Trial]:
    """A setting that was stopped early is left out, since a few lucky cases could put it there."""
    cost = cost_of(list(trials.values()))
    points = {
        setting: (float(f"{getattr(trial, cost):.2g}"), direction * level)  # closer costs count as equal
        for setting, trial in trials.items()
        if (level := level_of(trial, best)) is not None and getattr(trial, cost) is not None
        if trial.cases == best.cases
    }
    kept = frontier([price for price, _ in points.values()], [merit for _, merit in points.values()])
    return trials | {s: replace(trials[s], on_frontier=True) for at, s in enumerate(points) if at in kept}


def _warnings(race: Race, board: ScoreBoard, best: Setting | None) -> Iterator[str]:
    held_out, name = race.split.held_out, board.metric.name
    for who, setting in (("The baseline", race.baseline), ("The best setting", best)):
        cases = board.counted(held_out, setting) if setting else []
        if setting and (lost := len(cases) - len(board.scored(cases, setting))):
            effect = "are left out of the gain" if setting is race.baseline else "count as the worst score"
            yield f"{who} has no {name} for {lost:,} of {len(cases):,} held-out cases, which {effect}."
    if best and (breach := race.breach(best, held_out, [race.board(limit) for limit in race.goal.limits])):
        yield f"On the held-out cases the best setting does not keep a limit: {breach}."
    results = ((at, one.result) for setting in race.settings for at, one in setting.results.items())
    lacking = {
        at: r
        for at, r in results
        if not board.counted([at]) and (r.outcome == "error" or (r.lacks(name) and name != TOKENS))
    }
    if lacking:
        result = next(iter(lacking.values()))
        cause = (
            result.reason if result.outcome == "error" else result.scores.get(name, Score("skipped")).reason
        )
        yield f"No setting could be scored on {count(len(lacking), 'case')}, such as {result.id}: {cause}"
    ran = [setting for setting in race.settings if setting.results and setting.status != "failed"]
    shared = set.intersection(*(set(setting.results) for setting in ran)) if len(ran) > 1 else set()
    outputs = ({(s.results[at].result.answer, s.results[at].context_tokens) for s in ran} for at in shared)
    if shared and all(len(different) == 1 for different in outputs):
        yield "Every setting gave the same contexts and answers. Check that the pipeline uses the parameters."

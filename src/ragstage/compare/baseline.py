"""A run cut down to what a gate needs, so that it can be committed."""

from functools import cache

from msgspec.structs import replace

from ragstage.diagnosis.gaps import shortfall
from ragstage.errors import IncompleteError
from ragstage.metrics import metric_of
from ragstage.records.judgement import Usage
from ragstage.records.run import CaseResult, Run, Score


def as_baseline(run: Run) -> Run:
    """With no text, address, time or cost: a case's line changes only when its scores or its verdict do."""
    if why := shortfall(run):
        raise IncompleteError(
            f"Run {run.id} is incomplete, so it would make a weak baseline: {why}. "
            f"'ragstage show {run.id}' says how to complete it."
        )
    metrics = {
        name: replace(summary, reason=None)
        for name, summary in run.metrics.items()
        if metric_of(run, name).repeatable
    }
    bare = cache(lambda score: Score(score.status, score.value, as_returned=score.as_returned))
    cases = [
        CaseResult(
            result.id,
            result.outcome,
            result.stage,
            result.detail,
            {name: bare(score) for name, score in result.scores.items() if name in metrics},
            result.basis,
            result.inferred,
            fingerprint=result.fingerprint,
            tags=result.tags,
            group=result.group,
            pinned=result.pinned,
        )
        for result in sorted(run.cases, key=lambda result: result.id)
    ]
    judge = replace(run.settings.judge, base_url=None)
    return replace(
        run,
        settings=replace(run.settings, url=None, command=None, scheduler=None, judge=judge),
        metrics=metrics,
        cases=cases,
        tags={},
        origins={},
        turns={},
        latency={},
        seconds=None,
        usage=Usage(),
        usage_by_criterion={},
    )

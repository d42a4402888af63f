"""The gate as a whole. It never passes for want of data."""

from collections.abc import Iterator
from typing import get_args

from ragstage.compare.comparison import compare_runs
from ragstage.compare.gate.grouping import check_grouping, grouped_as_in
from ragstage.compare.gate.regressions import check_against
from ragstage.compare.gate.settings import GateSettings
from ragstage.compare.gate.thresholds import check_rule
from ragstage.compare.records import Check, CheckStatus, GateResult
from ragstage.diagnosis.gaps import shortfall, unchecked_words
from ragstage.errors import InputError
from ragstage.records.run import MOST_FAILED_SHARE, Run
from ragstage.run.summarize import as_returned


def decide(run: Run, settings: GateSettings, baseline: Run | None = None) -> GateResult:
    if run.status != "finished":
        reason = f"only {run.total:,} of {run.planned:,} cases are done: finish it with --resume"
        return GateResult(run.id, "incomplete", 3, [Check("run", "incomplete", reason)])
    if baseline is None and (settings.max_drop is not None or settings.metrics):
        raise InputError("--max-drop and -m hold a run to a baseline. Name one with --baseline.")
    if baseline and (why := shortfall(baseline)):
        raise InputError(
            f"Run {baseline.id} cannot be the baseline: {why}. Complete that run, or choose another."
        )
    run, baseline = as_returned(run), baseline and as_returned(baseline)
    grouped = grouped_as_in(baseline, run) if baseline and not settings.accept_changes else run
    checks = [check for rule in settings.rules for check in check_rule(rule, grouped, settings)]
    checks += _check_pinned(grouped)
    comparison = None
    if baseline:
        comparison = compare_runs(baseline, grouped, settings.metrics)
        checks += check_against(baseline, grouped, comparison, settings)
        if not settings.accept_changes:
            checks += check_grouping(baseline, run, comparison.removed)
    if all(check.status == "skipped" for check in checks):
        raise InputError(
            "The gate has nothing to check. Give a rule such as --min recall@5=0.8, a --baseline, or "
            "[[gate.rules]] in ragstage.toml ('ragstage init' writes some)."
        )
    checks += _check_coverage(run, baseline)
    status = max((c.status for c in checks if c.status != "skipped"), key=get_args(CheckStatus).index)
    exit_status = {"fail": 1, "incomplete": 3, "inconclusive": int(settings.strict)}.get(status, 0)
    return GateResult(run.id, status, exit_status, checks, comparison)


def _check_coverage(run: Run, baseline: Run | None) -> Iterator[Check]:
    """Checks for missing data whatever the rules name, since retrieval is scored even after a crash."""
    unchecked = tuple(result.id for result in run.cases if result.is_unchecked)[:20]
    if why := shortfall(run):
        crashes = baseline and run.outcomes.get("error", 0) > MOST_FAILED_SHARE * run.total
        yield Check("errors vs baseline" if crashes else "missing data", "incomplete", why, unchecked)
    elif run.unchecked:
        yield Check("missing data", "warn", unchecked_words(run), unchecked)


def _check_pinned(run: Run) -> Iterator[Check]:
    pinned = [result for result in run.cases if result.pinned]
    failed = tuple(result.id for result in pinned if result.outcome in ("fail", "error"))
    unjudged = tuple(result.id for result in pinned if result.outcome == "unjudged")
    if failed:
        yield Check("pinned cases", "fail", f"{len(failed):,} of {len(pinned):,} do not pass", failed)
    elif unjudged:
        yield Check(
            "pinned cases",
            "incomplete",
            f"{len(unjudged):,} of {len(pinned):,} could not be judged",
            unjudged,
        )
    elif pinned:
        yield Check("pinned cases", "pass", f"all {len(pinned):,} pass")

"""The gate as a whole. It never passes for want of data."""

from collections.abc import Iterator
from typing import get_args

from ragstage.errors import InputError
from ragstage.records.comparison import Check, CheckStatus, GateResult
from ragstage.records.run import Run
from ragstage.workflows.compare import compare_runs
from ragstage.workflows.gate.regressions import check_against
from ragstage.workflows.gate.settings import GateSettings
from ragstage.workflows.gate.thresholds import check_rule


def decide(run: Run, settings: GateSettings, baseline: Run | None = None) -> GateResult:
    if run.status != "finished":
        reason = f"only {run.total:,} of {run.planned:,} cases are done: finish it with --resume"
        return GateResult(run.id, "incomplete", 3, [Check("run", "incomplete", reason)])
    if baseline is None and (settings.max_drop is not None or settings.metrics):
        raise InputError("--max-drop and -m hold a run to a baseline. Name one with --baseline.")
    checks = [check for rule in settings.rules for check in check_rule(rule, run, settings)]
    checks += _check_pinned(run)
    comparison = None
    if baseline:
        if baseline.status != "finished":
            raise InputError(
                f"The baseline {baseline.id} did not finish. Finish it with --resume, or choose another."
            )
        comparison = compare_runs(baseline, run, settings.metrics)
        checks += check_against(baseline, run, comparison, settings)
    if all(check.status == "skipped" for check in checks):
        raise InputError(
            "The gate has nothing to check. Give a rule such as --min recall@5=0.8, a --baseline, or "
            "[[gate.rules]] in ragstage.toml ('ragstage init' writes some)."
        )
    status = max((c.status for c in checks if c.status != "skipped"), key=get_args(CheckStatus).index)
    exit_status = {"fail": 1, "incomplete": 3, "inconclusive": int(settings.strict)}.get(status, 0)
    return GateResult(run.id, status, exit_status, checks, comparison)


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

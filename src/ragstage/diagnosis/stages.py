"""Per stage: how many cases it lost, and how many a fix there would win back."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ragstage.records.run import STAGES, CaseResult, Estimate, Stage, StageSummary
from ragstage.stats import paired_difference


def summarize_stages(results: Sequence[CaseResult]) -> dict[Stage, StageSummary]:
    lost: dict[Stage | None, list[int]] = {}
    for at, result in enumerate(results):
        lost.setdefault(result.stage, []).append(at)
    summaries = {}
    for stage in (stage for stage in STAGES if stage in lost):
        cases = [results[at] for at in lost[stage]]
        # A generator that is wrong at random lands in `distraction` whenever its repair is lucky and its
        # control is not. The cases with the opposite luck are in `generation`, and cancel these out.
        pool = lost[stage] + (lost.get("generation", []) if stage == "distraction" else [])
        repaired = sum(map(_was_repaired, cases)) if stage not in ("generation", "unknown") else 0
        summaries[stage] = StageSummary(
            cases=len(cases),
            recoverable=_recoverable(results, pool, len(cases) - repaired) if repaired else None,
            repaired=repaired,
            inferred=sum(case.inferred for case in cases),
            details=dict(Counter(case.detail for case in cases if case.detail).most_common()),
        )
    return summaries


def _was_repaired(result: CaseResult) -> bool:
    return all(attempt and attempt.right is not None for attempt in (result.control, result.repair))


def _recoverable(results: Sequence[CaseResult], pool: list[int], untried: int) -> Estimate:
    controls, repairs = np.zeros((2, len(results)))
    for at in pool:
        result = results[at]
        if result.control and result.repair and _was_repaired(result):
            controls[at], repairs[at] = result.control.right, result.repair.right
    gain = paired_difference(controls, repairs, groups=[result.group for result in results])
    # Cases whose repair could not run might all be won back.
    return Estimate(gain.mean, gain.low, min(1.0, gain.high + untried / len(results)))

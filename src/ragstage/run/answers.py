"""Having the judge assess an answer, and turning what it says into scores."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean

from msgspec.structs import replace

from ragstage.judges.protocol import Judge
from ragstage.metrics.judged import judged_score, sample_for
from ragstage.metrics.names import criterion_of
from ragstage.records.case import Case
from ragstage.records.judgement import Assessment, Usage
from ragstage.records.run import Score
from ragstage.records.trace import Trace


def criteria_for(metrics: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(criterion_of, metrics))))


class AnswerScorer:
    def __init__(self, judge: Judge | None) -> None:
        self.usage: dict[str, Usage] = defaultdict(Usage)
        """By criterion, of every assessment so far."""
        self._judge = judge
        self._info = judge.info if judge else None

    async def assess(self, criteria: Collection[str], case: Case, trace: Trace) -> dict[str, Assessment]:
        if not criteria:
            return {}
        # If one ends the run, the others still finish: they are paid for, and the cache keeps them.
        results = await asyncio.gather(
            *(self._assess(c, case, trace) for c in criteria), return_exceptions=True
        )
        assessments = {}
        for criterion, result in zip(criteria, results, strict=True):
            if isinstance(result, BaseException):
                raise result
            assessments[criterion] = result
        return assessments

    def scores(
        self, metrics: Iterable[str], assessments: Mapping[str, Assessment], case: Case, trace: Trace
    ) -> dict[str, Score]:
        """The scores of those metrics that follow from the assessments."""
        identity = self._info.identity if self._info else None
        return {
            name: judged_score(name, assessments[criterion], case, trace, identity)
            for name in metrics
            if (criterion := criterion_of(name) or "") in assessments
        }

    async def _assess(self, criterion: str, case: Case, trace: Trace) -> Assessment:
        assert self._judge
        sample = sample_for(criterion, case, trace, self._info)
        if isinstance(sample, Assessment):
            return sample
        assessment = await self._judge.assess(criterion, sample)
        if assessment.usage:
            self.usage[criterion] += assessment.usage
        return assessment


def mean_score(repeats: Sequence[Score]) -> Score:
    """One case's score over several answers."""
    values = [score.value for score in repeats if score.value is not None]
    lacking = next((score for score in repeats if score.is_lacking), None)
    if lacking or not values:
        return lacking or repeats[0]
    worst = min((score for score in repeats if score.value is not None), key=lambda score: score.value or 0)
    if len(set(values)) == 1:
        return worst
    return replace(
        worst, value=fmean(values), reason=f"the mean of {', '.join(f'{value:.2g}' for value in values)}"
    )

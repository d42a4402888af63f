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
from ragstage.records.judgement import Assessment, Claim, Sample, Usage
from ragstage.records.run import Score
from ragstage.records.trace import Trace
from ragstage.text.excerpts import Excerpt
from ragstage.text.reading import read_answer
from ragstage.text.wrappers import unwrap, without_reasoning


def criteria_for(metrics: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(criterion_of, metrics))))


def as_read(criterion: str, sample: Sample) -> Sample:
    """The sample as every judge is shown it. Labels are keyed by the sample itself, with the whole answer."""
    return replace(
        sample,
        answer=_read(criterion, sample).text,
        reference=tuple(unwrap(text).answer.text or text for text in sample.reference),
        rival=sample.rival and without_reasoning(sample.rival).text,
    )


async def assess_as_read(judge: Judge, criterion: str, sample: Sample) -> Assessment:
    """Has the judge assess what the answer says. The claims' offsets point into the whole answer."""
    assessment = await judge.assess(criterion, as_read(criterion, sample))
    if criterion != "faithfulness":
        return assessment
    read = _read(criterion, sample)
    claims: list[Claim] = []
    for claim in assessment.claims:
        # A user's judge may quote a claim and give no offsets.
        start = read.text.find(claim.text) if claim.start is None else claim.start
        span = read.original_span(start, start + len(claim.text) if claim.end is None else claim.end)
        claims.append(replace(claim, start=span and span[0], end=span and span[1]))
    return replace(assessment, claims=tuple(claims))


def _read(criterion: str, sample: Sample) -> Excerpt:
    if criterion == "pairwise" or criterion.startswith("rubric."):  # tone, form and citations may count here
        return without_reasoning(sample.answer)
    return read_answer(sample.answer, sample.question, keep_names=criterion != "faithfulness")


class AnswerScorer:
    def __init__(self, judge: Judge | None) -> None:
        self.usage: dict[str, Usage] = defaultdict(Usage)
        """By criterion, of every assessment so far."""
        self._judge = judge
        self._info = judge.info if judge else None

    async def assess(self, criteria: Collection[str], case: Case, trace: Trace) -> dict[str, Assessment]:
        if len(criteria) < 2:
            return {criterion: await self._assess(criterion, case, trace) for criterion in criteria}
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
        assessment = await assess_as_read(self._judge, criterion, sample)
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

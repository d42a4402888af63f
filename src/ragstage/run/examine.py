"""From a case to its result: trace, scores, probes and verdict. The same code runs on any worker."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import iscoroutinefunction
from typing import NamedTuple

from msgspec.structs import replace

from ragstage.diagnosis.evidence_ranks import needed_k, observed_ranks
from ragstage.diagnosis.gaps import absent_outputs, expected_outputs, shown_outputs, with_lost_outputs
from ragstage.diagnosis.probes import LiveProbes, Probes, RecordedProbes, earlier_turns
from ragstage.diagnosis.verdict import (
    AnswerAssessments,
    decide_outcome,
    downstream_verdict,
    flags_of_pass,
    upstream_verdict,
)
from ragstage.metrics.comparability import check_comparable
from ragstage.metrics.corpus_index import CorpusIndex
from ragstage.metrics.evidence_scores import evidence_scores
from ragstage.metrics.judged import expects_answer
from ragstage.metrics.lists import EvidenceMap, with_context
from ragstage.metrics.metric import Metric
from ragstage.metrics.names import built_in, checked_name, not_loaded
from ragstage.metrics.own import own_score
from ragstage.metrics.plain import repeated_queries
from ragstage.pipelines.apps.session import session_for
from ragstage.pipelines.session import Driver, Journal
from ragstage.records.case import Case
from ragstage.records.judgement import Assessment
from ragstage.records.run import Attempt, CaseResult, Score
from ragstage.records.settings import RunSettings
from ragstage.records.trace import Trace
from ragstage.redaction import redact
from ragstage.run.answers import AnswerScorer, criteria_for, mean_score

_NO_GOLD = Score("skipped", reason="the text of the case's evidence is not known")


class Task(NamedTuple):
    position: int
    case: Case
    trace: Trace | None = None
    """None where the live pipeline is to be called."""
    earlier: CaseResult | None = None
    """The result that is being scored again."""


@dataclass
class Examiner:
    settings: RunSettings
    metrics: Mapping[str, Metric] | Sequence[str]
    """Names are enough for built-in metrics."""
    scorer: AnswerScorer
    corpus: CorpusIndex | None = None
    driver: Driver | None = None
    journal_for: Callable[[str], Journal | None] = field(default=lambda case_id: None)

    def __post_init__(self) -> None:
        given = self.metrics if isinstance(self.metrics, Mapping) else {}
        found = (given.get(name) or built_in(checked_name(name)) for name in self.metrics)
        self._metrics = {metric.name: metric for metric in found if metric}
        self._gold_metrics = [name for name in self._metrics if name.startswith("gold.")]
        self._answer_metrics = [
            name
            for name, metric in self._metrics.items()
            if not (metric.ranking or name in self._gold_metrics)
        ]
        self.own_metrics = {name: metric for name, metric in self._metrics.items() if not built_in(name)}
        self.has_async_metrics = any(
            iscoroutinefunction(metric.function) for metric in self.own_metrics.values()
        )
        self.uses_judge = bool(criteria_for(self.metrics))

    async def examine(self, tasks: Sequence[Task]) -> list[CaseResult]:
        """One case after the other. Evidence metrics are computed for all at once, which is faster."""
        examined = [await self._examine(task) for task in tasks]
        on_evidence = evidence_scores(self._metrics, [(evidence, trace) for _, evidence, trace in examined])
        return [
            redact(replace(result, scores=scores | result.scores))  # only now, so that no score changes
            for (result, _, _), scores in zip(examined, on_evidence, strict=True)
        ]

    async def _examine(self, task: Task) -> tuple[CaseResult, EvidenceMap, Trace]:
        case, session, trace = task.case, None, task.trace or Trace()
        if task.trace is None and self.driver:
            session = session_for(self.driver, case, self.journal_for(case.id))
            trace = await session.run()
        trace = with_context(trace, self.settings.k, self.corpus)
        evidence = EvidenceMap(case, trace, self.corpus)
        check_comparable(case, evidence, self.corpus)
        probes: Probes = RecordedProbes(evidence, case, self.corpus, trace, task.earlier)
        if session:
            session.adopt_context(trace)
            probes = LiveProbes(session, case, evidence, self.corpus, self.settings.probes)

        scores, assessments = await self._scored(self._answer_metrics, case, trace, task.earlier)
        result = CaseResult(
            case.id,
            outcome="error",
            stage=None,
            detail=None,
            scores=scores,
            reason=trace.error,
            question=case.question,
            answer=trace.answer,
            fingerprint=case.fingerprint,
            tags=case.tags,
            group=case.group,
            origin=case.origin,
            pinned=case.pinned,
            follow_up=bool(earlier_turns(case)),
            needed_k=needed_k(evidence),
            case=case,
            trace=trace,
            trails=tuple(observed_ranks(evidence)),
            assessments=assessments,
            timings=session.timings if session else task.earlier.timings if task.earlier else {},
        )
        if not trace.error:
            result = await self._with_verdict(result, case, trace, evidence, probes)
            if self.settings.repeat > 1 and trace.answer is not None:
                result = await self._with_repeats(result, case, trace, probes)
            if absent := absent_outputs(case, trace, result):
                # The recorder adds what only the other cases of the run show to be lost.
                expected = expected_outputs(self.settings, self._metrics, shown_outputs(trace))
                result = with_lost_outputs(result, absent & expected)
        if repeated_queries(trace):
            result = replace(result, flags=(*result.flags, "repeated_search"))
        if self._gold_metrics:
            result = await self._with_gold(result, case, probes)
        return result, evidence, trace

    async def _with_verdict(
        self, result: CaseResult, case: Case, trace: Trace, evidence: EvidenceMap, probes: Probes
    ) -> CaseResult:
        correctness = self.scorer.scores(["correctness"], result.assessments, case, trace).get("correctness")
        judged = AnswerAssessments(result.assessments, correctness, trace.has_answer)
        # With no judge the evidence alone decides, so the reference's words need not be read.
        answerable = expects_answer(case) if self.uses_judge else case.expects_answer
        labelled = answerable is not False and any(item.grade > 0 for item in case.evidence)
        missed = bool(evidence.missing) if labelled and "context" in evidence.lists else None
        outcome, basis = decide_outcome(judged, missed)
        result = replace(result, outcome=outcome, basis=basis)
        if outcome == "pass":
            return replace(result, flags=flags_of_pass(judged, basis, missed))
        if outcome == "unjudged" and basis:
            result = replace(result, flags=("no_verdict",), reason=result.assessments[basis].reason)
        if outcome == "unjudged" and not missed:
            return result

        steps = self.driver.abilities.steps if self.driver else ()
        item_ranks = (
            tuple(await probes.evidence_ranks(self.settings.effective_k(trace, steps)))
            if missed
            else result.trails
        )
        if outcome == "unjudged":
            lost = upstream_verdict(case, item_ranks)
            lost = lost._replace(reason=f"{lost.reason} The answer is not judged: {result.reason}")
            return replace(result, trails=item_ranks, **lost._asdict())
        control = repair = None
        if basis == "correctness":
            repair = await self._attempt(case, await probes.repair(item_ranks)) if labelled else None
            if repair or not missed:
                control = await self._attempt(case, await probes.control())
        if missed:
            verdict = upstream_verdict(case, item_ranks)
        else:
            verdict = downstream_verdict(case, judged, missed is False, control, repair)
        return replace(
            result,
            trails=item_ranks,
            control=control,
            repair=repair,
            **verdict._asdict(),
        )

    async def _attempt(self, case: Case, trace: Trace | None) -> Attempt | None:
        if trace is None:
            return None
        scores, _ = await self._scored(["correctness"], case, trace)
        return _as_attempt(trace, scores["correctness"])

    async def _scored(
        self, metrics: Sequence[str], case: Case, trace: Trace, earlier: CaseResult | None = None
    ) -> tuple[dict[str, Score], dict[str, Assessment]]:
        """The scores of metrics that are not ranking metrics, and the assessments behind them."""
        assessments = await self.scorer.assess(criteria_for(metrics), case, trace)
        judged, scores = self.scorer.scores(metrics, assessments, case, trace), {}
        for name in metrics:
            if name in judged:
                scores[name] = judged[name]
            elif (
                (metric := self._metrics[name]).function is not_loaded and earlier and name in earlier.scores
            ):
                scores[name] = earlier.scores[name]
            elif name in self.own_metrics:
                scores[name] = await own_score(metric, case, trace, self.settings.timeout)
            else:
                scores[name] = metric.score(case, trace)
        return scores, assessments

    async def _with_repeats(self, result: CaseResult, case: Case, trace: Trace, probes: Probes) -> CaseResult:
        metrics = [
            name
            for name in self._answer_metrics
            if self._metrics[name].repeatable and self._metrics[name].function is not not_loaded
        ]
        rounds, attempts = [result.scores], []
        for number in range(self.settings.repeat - 1):
            if again := await probes.repeat(number):
                scores, _ = await self._scored(
                    metrics, case, with_context(again, self.settings.k, self.corpus)
                )
                rounds.append(scores)
                attempts.append(_as_attempt(again, rounds[-1].get("correctness")))
        scores = result.scores | {name: mean_score([scores[name] for scores in rounds]) for name in metrics}
        varies = "correctness" in scores and 0 < (scores["correctness"].value or 0) < 1
        return replace(
            result, scores=scores, repeats=tuple(attempts), flags=result.flags + ("varies",) * varies
        )

    async def _with_gold(self, result: CaseResult, case: Case, probes: Probes) -> CaseResult:
        trace = await probes.gold() if case.evidence or expects_answer(case) is False else None
        if trace is None:
            return replace(result, scores=result.scores | dict.fromkeys(self._gold_metrics, _NO_GOLD))
        scores, _ = await self._scored(self._gold_metrics, case, trace)
        return replace(
            result,
            scores=result.scores | scores,
            gold=_as_attempt(trace, scores.get("gold.correctness")),
            gold_context=tuple(chunk.text or "" for chunk in trace.context or ()),
        )


def _as_attempt(trace: Trace, correctness: Score | None) -> Attempt:
    if correctness is None or correctness.value is None:
        failure = correctness.reason if correctness and correctness.status == "failed" else None
        return Attempt(trace.answer, None, trace.error or failure)
    return Attempt(trace.answer, correctness.value == 1)

"""Saving a run as it goes."""

import time
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec.structs import replace

from ragstage.diagnosis.depth import ListDepths
from ragstage.diagnosis.gaps import Output, absent_outputs, expected_outputs, shown_outputs, with_lost_outputs
from ragstage.metrics import metrics_of
from ragstage.metrics.comparability import IdAgreement
from ragstage.metrics.metric import NOT_RECORDED
from ragstage.metrics.plain import SPENDING
from ragstage.records.judgement import Usage
from ragstage.records.run import CaseResult, ResultSpool, Run
from ragstage.run.plan import Plan
from ragstage.run.summarize import summarized
from ragstage.store.runs import RunStore

_SECONDS_BETWEEN_HEADERS = 1


class Recorder:
    def __init__(self, run: Run, plan: Plan, store: RunStore, usage: Mapping[str, Usage]) -> None:
        """`usage` is the scorer's running tally, which adds to what the run had used before."""
        self.ids = IdAgreement()
        self._run = run
        self._plan = plan
        self._store = store
        self._usage = usage
        self._results: dict[int, CaseResult] = {}
        self._spool = ResultSpool()
        self._timings: list[dict[str, float]] = []
        self._generators: set[str] = set()
        self._shown: set[Output] = set()
        self._absent: dict[int, set[Output]] = {}
        asked_for = plan.driver.depth if plan.driver and "retrieve" in plan.steps else None
        self._depths = ListDepths(asked_for, len(plan.corpus.entries) if plan.corpus else 0, plan.job.rescore)
        self._began = self._header_saved = time.monotonic()
        store.save_header(run)

    def add(self, results: Sequence[tuple[int, CaseResult]]) -> None:
        self._store.save_results(self._run.id, results)
        keep_details = self._plan.job.keep_details
        for position, result in results:
            self._results[position] = (
                self._spool.lightened(result) if keep_details else result.without_details()
            )
            if result.timings:
                self._timings.append(result.timings)
            if result.case and result.trace:
                self.ids.observe(result.case, result.trace)
                self._depths.observe(result, result.trace)
                self._shown |= shown_outputs(result.trace)
                if absent := absent_outputs(result.case, result.trace, result):
                    self._absent[position] = absent
                if result.trace.model:
                    self._generators.add(result.trace.model)
        if time.monotonic() > self._header_saved + _SECONDS_BETWEEN_HEADERS:
            self._store.save_header(self._header())
            self._header_saved = time.monotonic()
        self._plan.job.progress(len(self._results), len(self._plan.entries))

    def close(self, status: Literal["stopped", "finished"]) -> Run:
        self._mark_lost_outputs()
        run, results = self._header(), [self._results[position] for position in sorted(self._results)]
        if status == "finished" and run.steps and not run.settings.metrics:
            unsure = run.metrics if "answer" in run.steps else [metric.name for metric in SPENDING]
            kept = [name for name in run.metrics if not (name in unsure and _never_recorded(name, results))]
            results = [
                replace(result, scores={name: result.scores[name] for name in kept}) for result in results
            ]
            self._store.save_verdicts(run.id, results)
            run = replace(run, metrics={name: run.metrics[name] for name in kept})
        whole = len(results) == run.planned
        if whole and status == "finished":
            observed, (run, results) = results, self._depths.applied(run, results)
            changed = [new for old, new in zip(observed, results, strict=True) if new is not old]
            self._store.save_verdicts(run.id, changed)
        run = summarized(replace(run, status=status if whole else "stopped"), results, self._timings)
        self._store.save_header(run)
        return replace(run, cases=self._spool.whole(results))

    def _mark_lost_outputs(self) -> None:
        """An output that some cases have is lost, and not left out on purpose, where others lack it."""
        mapped = self._plan.job.endpoint.response
        # `answer` owes an answer where there are references to judge it by, unless it maps a search API.
        if (
            "answer" in self._run.steps
            and "correctness" in self._plan.metrics
            and (not mapped or "answer" in mapped)
        ):
            self._shown.add("answer")
        expected = expected_outputs(self._run.settings, metrics_of(self._run), self._shown)
        marked = {
            position: with_lost_outputs(self._results[position], absent & expected)
            for position, absent in self._absent.items()
            if absent & expected
        }
        if marked:
            self._results |= marked
            self._store.save_verdicts(self._run.id, list(marked.values()))

    def _header(self) -> Run:
        run, judge = self._run, self._plan.judge
        usage = {
            criterion: run.usage_by_criterion.get(criterion, Usage()) + self._usage.get(criterion, Usage())
            for criterion in (*run.usage_by_criterion, *self._usage)
        }
        return replace(
            run,
            seconds=round((run.seconds or 0) + time.monotonic() - self._began, 3),
            judge=judge.info if judge and run.judge else None,
            generators=tuple(sorted(self._generators)),
            usage=sum(usage.values(), Usage()),
            usage_by_criterion=usage,
        )


def _never_recorded(metric: str, results: Sequence[CaseResult]) -> bool:
    """Which default metrics apply to a live pipeline may show only in what it returned."""
    scores = [result.scores[metric] for result in results if result.outcome != "error"]
    # An answer that cites nothing has a citation_recall of 0, which matters only if other answers cite.
    lacking = [(score.reason or "").startswith(NOT_RECORDED) for score in scores]
    return any(lacking) and all(
        lacks or s.status == "skipped" for s, lacks in zip(scores, lacking, strict=True)
    )

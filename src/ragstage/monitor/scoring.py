"""Scoring the traces that wait in the store, a round at a time, within the day's budget."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from filelock import FileLock, Timeout
from msgspec.structs import replace

from ragstage.errors import InputError, RagstageError
from ragstage.formats.otlp.entries import entry_of_spans, rag_route
from ragstage.judges.protocol import BudgetSpentError, Judge, Spending
from ragstage.judges.registry import open_judge
from ragstage.metrics.names import criterion_of
from ragstage.monitor.records import DAY, Notify, Source, TraceVerdict
from ragstage.monitor.settings import MonitorSettings
from ragstage.monitor.signals import JUDGED, signal_scores, trace_signals
from ragstage.monitor.store.state import MonitorState, today
from ragstage.monitor.store.traces import ExpiringReplies, PendingTrace, ScoredTrace, WatchedTraces
from ragstage.records.run import MOST_FAILED_SHARE, CaseResult, Score
from ragstage.records.settings import RunSettings
from ragstage.records.trace import Entry, Trace
from ragstage.run.answers import AnswerScorer
from ragstage.run.cluster import Executor, LocalExecutor, executor_for
from ragstage.run.examine import Examiner, Task
from ragstage.run.parallel import in_parallel
from ragstage.run.plan import Job
from ragstage.store.database import Database, StoreError

_UNJUDGED_AT_ONCE = 500
_ROUNDS_PER_SLOT = 16
_OVER_BUDGET = Score("skipped", reason="the day's budget was spent")


class TraceScorer:
    def __init__(self, settings: MonitorSettings, database: Database, source: Source, notify: Notify) -> None:
        self.statuses: Counter[str] = Counter()
        """Of the judged scores so far."""
        self._saved = self._over_budget = 0
        self._last_failure: str | None = None
        self.on_saved: Callable[[int], None] = lambda traces: None
        """Is told how many traces have been scored so far."""
        self._traces, self._state = WatchedTraces(database), MonitorState(database)
        self._cache, self._source, self._notify = ExpiringReplies(database), source, notify
        self._spending = FileLock(database.folder / "budget.lock")
        self._daily_budget = settings.judge.budget
        self._settings = RunSettings(
            k=settings.k,
            judge=settings.judge,
            concurrency=settings.judge.concurrency,
            scheduler=settings.scheduler,
        )
        self._without_judge = LocalExecutor(Examiner(self._settings, ["latency"], AnswerScorer(None)))
        self._stack = AsyncExitStack()
        self._executor: Executor | None = None
        self._limits: Spending | None = None
        self._recorded = 0.0
        self._spent_on: str | None = None
        self._judge: Judge | None = self._new_judge()
        criteria = self._judge.criteria if self._judge else ()
        self._judged = [name for name in JUDGED if criterion_of(name) in criteria]
        self._identity = self._judge.info.identity if self._judge and self._judged else ""
        self._name = self._judge.info.name if self._judge else ""

    def requeue_unjudged(self, *, all_of_them: bool) -> None:
        """Queues today's unjudged traces again. Older ones are opt-in, as they would use up the budget."""
        if self._identity:
            since = 0 if all_of_them else time.time() // DAY * DAY
            self._traces.judge_again(self._source, since, self._identity if all_of_them else None)

    def take_over(self) -> None:
        """Also queues what came to the receiver and lacks this judge's scores."""
        if not self._identity:
            raise InputError("--catch-up judges the kept traces, so it needs a judge. Name one with --judge.")
        self._traces.take_over(self._identity)
        self.requeue_unjudged(all_of_them=True)

    async def score_round(self, due_by: float) -> int:
        """Scores some of the traces that are due, and returns how many."""
        if not self._traces.due(self._source, due_by, 1):
            return 0
        judging = self._spent_on != today()
        if self._identity and not self._saved:
            self._state.choose(f"judge.{self._identity}", self._name)
        try:
            async with self._spending_lock(judging):
                executor = await self._opened() if judging else self._without_judge
                size = 1 if executor.waits else _UNJUDGED_AT_ONCE
                waiting = self._traces.due(self._source, due_by, executor.slots * max(size, _ROUNDS_PER_SLOT))
                await self._score(waiting, executor, size)
        except BudgetSpentError:
            self._spent_on = today()
            self._notify(
                f"Today's budget of ${self._daily_budget:g} is spent. Until midnight UTC, traces "
                "get only the signals that need no judge."
            )
            await self.aclose()
        except BaseException as error:
            if isinstance(error, RagstageError) and not isinstance(error, StoreError):
                self._state.note_round(self._source, str(error))
            await self.aclose()  # a judge that has stopped stays so
            raise
        self._state.note_round(self._source, "")
        return len(waiting)

    def shortfall(self) -> str | None:
        """Says why too many of the traces so far have no judged scores, if that is so."""
        if self._over_budget:
            return (
                f"The day's budget ran out before {self._over_budget:,} of the traces were judged. "
                "Give a larger --daily-budget today, or --catch-up on another day."
            )
        failed, tried = self.statuses["failed"], self.statuses["failed"] + self.statuses["scored"]
        if failed > MOST_FAILED_SHARE * tried:
            return (
                f"{failed:,} of {tried:,} judged scores failed ({self._last_failure}). The same "
                "command tries them again."
            )
        return None

    async def aclose(self) -> None:
        """Closes the judge. A later round opens it again."""
        self._executor = None
        await self._stack.aclose()
        if judge := self._judge:
            self._judge = None
            await judge.aclose()

    def _new_judge(self) -> Judge | None:
        judge = open_judge(self._settings.judge, self._cache)
        self._limits, self._recorded = judge.spending if judge else None, 0.0
        return judge

    async def _opened(self) -> Executor:
        if self._executor is None:
            self._judge = self._judge or self._new_judge()
            examiner = Examiner(self._settings, [*self._judged, "latency"], AnswerScorer(self._judge))
            job = Job(self._settings, notify=self._notify)
            self._executor = await self._stack.enter_async_context(
                executor_for(examiner, job, self._judge, self._cache)
            )
        if self._limits and self._daily_budget is not None:
            self._limits.budget = self._limits.spent + self._daily_budget - self._state.spent_today()
        return self._executor

    @asynccontextmanager
    async def _spending_lock(self, judging: bool) -> AsyncIterator[None]:
        """Lets one process spend at a time, since `monitor` and `serve` may share a budget."""
        shared = judging and self._limits is not None and self._daily_budget is not None
        while shared:
            try:
                self._spending.acquire(blocking=False)
                break
            except Timeout:
                await asyncio.sleep(0.05)
        try:
            yield
        finally:
            self._record_spending()
            if shared:
                self._spending.release()

    def _record_spending(self) -> None:
        if self._limits and self._limits.spent > self._recorded:
            self._state.add_spending(self._limits.spent - self._recorded)
            self._recorded = self._limits.spent

    async def _score(self, waiting: Sequence[PendingTrace], executor: Executor, size: int) -> None:
        routes = self._traces.learn_routes(self._source, {rag_route(one.spans) for one in waiting})
        entries = [entry_of_spans(one.spans, routes) if one.spans else one.entry for one in waiting]
        self._save([ScoredTrace(one) for one, entry in zip(waiting, entries, strict=True) if entry is None])
        tasks = [Task(at, entry.case, entry.trace) for at, entry in enumerate(entries) if entry]

        async def score(batch: Sequence[Task]) -> None:
            results = await executor.examine(batch)
            self._record_spending()
            self._save([self._scored(waiting[t.position], t, r) for t, r in zip(batch, results, strict=True)])

        batches = [tasks[at : at + size] for at in range(0, len(tasks), size)]
        await in_parallel(score, batches, executor.slots)

    def _scored(self, waiting: PendingTrace, task: Task, result: CaseResult) -> ScoredTrace:
        entry = Entry(task.case, task.trace)
        not_judged = [name for name in self._judged if name not in result.scores]
        scores = signal_scores(
            result.trace or Trace(), result.scores | dict.fromkeys(not_judged, _OVER_BUDGET)
        )
        failures = [score.reason for score in scores.values() if score.status == "failed"]
        self.statuses.update(scores[name].status for name in self._judged)
        self._over_budget += bool(not_judged)
        self._last_failure = failures[0] if failures else self._last_failure
        reasons = {
            name: score.reason for name, score in scores.items() if score.value is None and score.reason
        }
        return ScoredTrace(
            waiting,
            entry,
            trace_signals(entry, scores, self._identity, waiting.counted),
            unjudged=bool(not_judged or failures),
            reasons=reasons
            | {f"failed.{n}": why for n, why in reasons.items() if scores[n].status == "failed"},
            verdict=self._verdict(result, scores) if self._judged and not not_judged else None,
        )

    def _verdict(self, result: CaseResult, scores: dict[str, Score]) -> TraceVerdict:
        kept = replace(
            result.without_details(),
            question="",
            answer=None,
            scores={name: scores[name] for name in self._judged if scores[name].value is None},
            assessments={name: replace(one, raw=None) for name, one in result.assessments.items()},
        )
        return TraceVerdict(kept, self._settings.k)

    def _save(self, results: Sequence[ScoredTrace]) -> None:
        if results:
            self._traces.save(results)
            self._saved += len(results)
            self.on_saved(self._saved)

"""A run and its results: what the store keeps, and what a run file holds."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter, eq
from typing import Any, Literal, get_args, overload

from msgspec import field
from msgspec.structs import replace

from ragstage.records.base import Record
from ragstage.records.case import Case
from ragstage.records.frames import Columns, TabularRecord
from ragstage.records.judgement import Assessment, JudgeInfo, Status, Usage
from ragstage.records.settings import DEFAULT_K, RunSettings
from ragstage.records.spool import Spool, Spooled
from ragstage.records.trace import Trace

RUN_FORMAT, NEWEST_RUN_FORMAT = 1, 2
"""A run has the oldest format whose readers get it right. Format 2 adds metrics in which lower is better."""
MOST_FAILED_SHARE = 0.05
DEEPEST_RANK = 100
"""Evidence below this rank counts as not retrieved."""

Outcome = Literal["pass", "fail", "unjudged", "error"]
Stage = Literal[
    "corpus",
    "chunking",
    "query",
    "retrieval",
    "ranking",
    "rerank",
    "context",
    "distraction",
    "generation",
    "unknown",
]
STAGES: tuple[Stage, ...] = get_args(Stage)
"""In pipeline order."""

CASE_COLUMNS = ("id", "question", "answer", "outcome", "stage", "detail", "reason", "tags", "group", "origin")
"""The fields of a case that a run's table has before its metrics."""

FIRST_TURNS, FOLLOW_UPS = "first turns", "follow-ups"

GAPS = ("no_answer", "no_chunks", "no_verdict")
"""The flags of a case that could not be checked as its run set out to. It has one at most."""


def _always_written(default: Any) -> Any:
    """Readers of a run file count on these fields, and only plain defaults are left out of one."""
    return field(default_factory=lambda: default)


class Score(Record, frozen=True):
    """One metric on one case: scored, skipped or failed."""

    status: Status
    value: float | None = _always_written(None)
    reason: str | None = None
    judge: str | None = None
    """The identity of the judge that gave it."""
    missing: bool = False
    """Skipped though the metric applies to the case: the trace lacks an input, or the judge declined."""
    as_returned: float | None = None
    """For a cut-off that the lists do not reach: the value on the chunks that came back. Gates hold this."""
    decided_by: str | None = None
    """For a cascade: the name of the judge whose verdict it follows."""

    @property
    def is_lacking(self) -> bool:
        """Whether there should be a value, and is none."""
        return self.missing or self.status == "failed"


class Estimate(Record, frozen=True):
    """A mean with its 95% interval."""

    mean: float
    low: float
    high: float


class MetricSummary(Record, frozen=True):
    """A metric's mean with its 95% interval, and how many cases it covers."""

    mean: float | None
    low: float | None
    high: float | None
    scored: int
    skipped: int
    failed: int
    reason: str | None = None
    """The most common cause of failure, or else of skipping."""
    corrected: Estimate | None = None
    """The mean corrected for the judge's errors, where people labelled a random sample of this run."""
    missing: int = 0
    """How many of the skipped cases the metric applies to."""

    @property
    def incomplete(self) -> bool:
        return self.failed > MOST_FAILED_SHARE * (self.scored + self.failed)


class MetricDefinition(Record, frozen=True):
    """What a run keeps of a user's own metric, so that it can be read without the user's code."""

    low: float | None
    high: float | None
    """The bounds; None where there is none."""
    higher_is_better: bool
    version: str
    description: str = ""
    unit: str = ""
    needs: tuple[str, ...] = ()
    shown_in: Literal["details", "headline", "history"] = "history"
    repeatable: bool = True
    source: str | None = None
    """The FILE.py:NAME that it was loaded from."""

    def measures_as(self, other: "MetricDefinition | None") -> bool:
        """Whether the scores of the two definitions can be compared."""
        essentials = attrgetter("low", "high", "higher_is_better", "version")
        return other is not None and essentials(self) == essentials(other)


class StageSummary(Record, frozen=True):
    """The cases that were lost at one stage."""

    cases: int
    recoverable: Estimate | None
    """The share of all cases that a fix wins back; None where no repair could run."""
    repaired: int = 0
    inferred: int = 0
    details: dict[str, int] = {}


class EvidenceRanks(Record, frozen=True):
    """Where one evidence item was seen, as ranks from 1, and where it was lost."""

    retrieved: int | None = None
    reranked: int | None = None
    context: int | None = None
    deeper: int | None = None
    """In a deeper retrieval."""
    original: int | None = None
    """In the final list for the question as it was before the rewrite."""
    conversation: int | None = None
    """In the final list for a follow-up question with its earlier turns."""
    depth: int | None = None
    """For an item that is in no list: how many chunks the longest list has."""
    cut: bool = False
    """A real part of it, and not all, is in the final top k."""
    stale: bool = False
    """Another version of it came back."""
    other_document: bool = False
    """Its words came back, in another document than its label names."""
    not_in_corpus: bool = False
    probed: bool = False
    stage: Stage | None = None
    detail: str | None = None


class Attempt(Record, frozen=True):
    """Another answer to a case: a control, a repair, a repeat, or the answer on gold evidence."""

    answer: str | None = None
    right: bool | None = None
    error: str | None = None


class CaseResult(Record, frozen=True):
    """A case's outcome, the stage that lost it, and its scores."""

    id: str
    outcome: Outcome
    stage: Stage | None
    detail: str | None
    scores: dict[str, Score]
    basis: str | None = _always_written(None)
    """What decided the outcome: correctness, evidence, faithfulness or answer_relevance."""
    inferred: bool = _always_written(False)
    flags: tuple[str, ...] = ()
    reason: str | None = None
    """The verdict in a sentence, or the cause of an error."""
    question: str = ""
    answer: str | None = None
    fingerprint: str = ""
    tags: tuple[str, ...] = ()
    group: str | None = None
    origin: str | None = None
    pinned: bool = False
    follow_up: bool = False
    """Whether the question comes after earlier turns."""
    needed_k: int | None = None
    """Where all the evidence reached the prompt: the lowest k at which it still would."""
    control: Attempt | None = None
    repair: Attempt | None = None
    gold: Attempt | None = None
    repeats: tuple[Attempt, ...] = ()

    # The details: kept in the store, and in a run file only on request.
    case: Case | None = None
    trace: Trace | None = None
    """With `context` filled in as it was scored."""
    gold_context: tuple[str, ...] | None = None
    trails: tuple[EvidenceRanks, ...] = ()
    """One for each of the case's evidence items."""
    assessments: dict[str, Assessment] = {}
    """By criterion."""
    timings: dict[str, float] = {}
    """Seconds, by pipeline step."""

    def value(self, metric: str) -> float | None:
        score = self.scores.get(metric)
        return None if score is None else score.value

    def lacks(self, metric: str) -> bool:
        return metric not in self.scores or self.scores[metric].is_lacking

    @property
    def is_unchecked(self) -> bool:
        """Whether the case crashed, or lacks something that its run set out to check."""
        return self.outcome == "error" or any(flag in GAPS for flag in self.flags)

    @property
    def is_settled(self) -> bool:
        """Whether a second try could change nothing."""
        attempts = (self.control, self.repair, self.gold, *self.repeats)
        failed = any(score.status == "failed" for score in self.scores.values())
        return not (
            self.outcome == "error" or failed or any(attempt and attempt.error for attempt in attempts)
        )

    def without_details(self) -> "CaseResult":
        return replace(self, **_NO_DETAILS)


_NO_DETAILS: dict[str, Any] = {
    **dict.fromkeys(("case", "trace", "gold_context")),
    "trails": (),
    **{name: {} for name in ("assessments", "timings")},
}
DETAIL_FIELDS = tuple(_NO_DETAILS)


class ResultSpool:
    """Takes the details off the results of a large run, and puts them back on each as it is read."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._details: dict[str, Spooled[dict[str, Any]]] = {}

    def lightened(self, result: CaseResult) -> CaseResult:
        """Returns what is to be kept in memory: the result, without its details if the spool took them."""
        if spooled := self._spool.offer({name: getattr(result, name) for name in DETAIL_FIELDS}):
            self._details[result.id] = spooled
        return result.without_details() if spooled else result

    def restored(self, result: CaseResult) -> CaseResult:
        return replace(result, **spooled()) if (spooled := self._details.get(result.id)) else result

    def whole(self, lightened: list[CaseResult]) -> Sequence[CaseResult]:
        return _SpooledResults(lightened, self) if self._details else lightened


class _SpooledResults(Sequence[CaseResult]):
    """Reads as a list of whole results. A copy, a slice or a pickle of it is one."""

    def __init__(self, lightened: list[CaseResult], spool: ResultSpool) -> None:
        self.lightened, self._restored = lightened, spool.restored

    def __len__(self) -> int:
        return len(self.lightened)

    @overload
    def __getitem__(self, at: int) -> CaseResult: ...
    @overload
    def __getitem__(self, at: slice) -> list[CaseResult]: ...
    def __getitem__(self, at: int | slice) -> CaseResult | list[CaseResult]:
        found = self.lightened[at]
        return list(map(self._restored, found)) if isinstance(found, list) else self._restored(found)

    def __iter__(self) -> Iterator[CaseResult]:
        return map(self._restored, self.lightened)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, list | _SpooledResults)
            and len(self) == len(other)
            and all(map(eq, self, other))
        )

    def __add__(self, other: Iterable[CaseResult]) -> list[CaseResult]:
        return [*self, *other]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)

    def __repr__(self) -> str:
        return f"<{len(self):,} results>"


class Slice(Record, frozen=True):
    """The results of some cases, such as those with one tag."""

    cases: int
    passed: int
    metrics: dict[str, MetricSummary]


class StepLatency(Record, frozen=True):
    """How long a step of the pipeline took, in seconds."""

    calls: int
    median: float
    p95: float


class CalibrationStatus(Record, frozen=True):
    """Whether the run's judge has been checked against people."""

    state: Literal["calibrated", "stale", "never"] = "never"
    kappas: dict[str, float] = {}
    """By criterion."""
    few_cases: dict[str, int] = {}
    """How many cases each kappa rests on, where they are too few to trust it."""


class Run(TabularRecord, frozen=True):
    """One evaluation of a test set: its means, its stages and the result of each case."""

    format: int
    id: str
    metrics: dict[str, MetricSummary]
    stages: dict[Stage, StageSummary]
    usage: Usage
    cases: Sequence[CaseResult]
    """A list, or for a large run a sequence that reads each result's details from a temporary file."""
    started: str = ""
    """ISO 8601, in UTC."""
    seconds: float | None = None
    status: Literal["running", "stopped", "finished"] = "finished"
    note: str | None = None
    commit: str | None = None
    test_set: str = ""
    """A hash of the ids and fingerprints of the whole test set, before --tag or --smoke."""
    planned: int = 0
    """How many cases the run was asked to score."""
    settings: RunSettings = RunSettings()
    steps: tuple[str, ...] = ()
    """The live pipeline's steps; none for recorded traces."""
    code: str | None = None
    """A hash of the pipeline's file."""
    rescores: str | None = None
    """The run whose traces this one scores again."""
    judge: JudgeInfo | None = None
    calibration: CalibrationStatus | None = None
    generators: tuple[str, ...] = ()
    outcomes: dict[Outcome, int] = {}
    flags: dict[str, int] = {}
    groups: int | None = None
    """How many independent groups the cases form, where they have groups."""
    tags: dict[str, Slice] = {}
    origins: dict[str, Slice] = {}
    turns: dict[str, Slice] = {}
    """The `FIRST_TURNS` and the `FOLLOW_UPS`, where there are follow-ups."""
    fixed_depth: int | None = None
    """How many chunks the retriever returns, where it gives no more whatever it is asked for."""
    app_k: int | None = None
    """The most chunks that a search of a watched app gave. Such an app has a k of its own."""
    needed_k: int | None = None
    """The lowest k at which every case whose evidence reached the prompt would still have it."""
    latency: dict[str, StepLatency] = {}
    usage_by_criterion: dict[str, Usage] = {}
    warnings: tuple[str, ...] = ()
    definitions: dict[str, MetricDefinition] = {}
    """The user's own metrics, by name."""
    in_progress: bool = False
    """Whether a process worked on it when it was loaded. A run that was killed is still "running"."""

    def __repr__(self) -> str:
        """Short: a notebook shows it, and asyncio formats the result of every run."""
        means = ", ".join(
            f"{name} {found.mean:.3f}" for name, found in self.metrics.items() if found.mean is not None
        )
        return f"<Run {self.id}, {self.total} cases: {means}>"

    def _repr_html_(self) -> str:
        from ragstage.reports.notebook import run_html

        return run_html(skimmed(self))

    def _columns(self) -> Columns:
        cases = skimmed(self).cases
        columns: Columns = {name: (str, [getattr(case, name) for case in cases]) for name in CASE_COLUMNS}
        columns["tags"] = (list[str], [list(case.tags) for case in cases])
        return columns | {name: (float, [case.value(name) for case in cases]) for name in self.metrics}

    @property
    def k(self) -> int:
        return self.settings.k or DEFAULT_K

    @property
    def judge_identity(self) -> str | None:
        return self.judge.identity if self.judge else None

    def same_judge(self, other: "Run") -> bool:
        """Whether both runs had one judge. A server may put another model behind the same name."""
        ours, theirs = (set(run.judge.reported_models if run.judge else ()) for run in (self, other))
        return self.judge_identity == other.judge_identity and (ours == theirs or not (ours and theirs))

    def shares_test_set(self, other: "Run") -> bool:
        """Whether both runs had the same cases, or one file of cases that may have been edited since."""
        path = self.settings.cases
        return self.test_set == other.test_set or (path is not None and path == other.settings.cases)

    def same_definition(self, other: "Run", metric: str) -> bool:
        """Whether a metric of this name means the same in both runs."""
        ours, theirs = self.definitions.get(metric), other.definitions.get(metric)
        return ours.measures_as(theirs) if ours else theirs is None

    @property
    def total(self) -> int:
        """How many cases have a result, also where `cases` was not loaded."""
        return sum(self.outcomes.values()) or len(self.cases)

    @property
    def incomplete(self) -> bool:
        failed = any(summary.incomplete for summary in self.metrics.values())
        crashed = self.outcomes.get("error", 0) > MOST_FAILED_SHARE * self.total
        # A judge that skips the answers' language still leaves the retrieval measured.
        lost_output = bool(self.unchecked.keys() - {"no_verdict"})
        decided = self.outcomes.get("pass") or self.outcomes.get("fail")
        return self.status != "finished" or failed or crashed or (lost_output and not decided)

    @property
    def unchecked(self) -> dict[str, int]:
        """How many cases crashed (`error`) or have each of the `GAPS`."""
        counts = {"error": self.outcomes.get("error", 0)} | {gap: self.flags.get(gap, 0) for gap in GAPS}
        return {cause: cases for cause, cases in counts.items() if cases}


def skimmed(run: Run) -> Run:
    """The run for work that needs no details, so that those on disk are not read."""
    return replace(run, cases=run.cases.lightened) if isinstance(run.cases, _SpooledResults) else run

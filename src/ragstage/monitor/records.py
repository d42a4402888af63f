"""What is watched in production, and what is found there. Times are ISO 8601, in UTC."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal

from ragstage.records.base import Record
from ragstage.records.run import CaseResult, MetricSummary
from ragstage.records.trace import Entry

HOUR = 3600
DAY = 24 * HOUR

Part = Literal["retrieval", "generation", "service"]
Source = Literal["files", "receiver"]
Notify = Callable[[str], None]
PeriodLength = Literal["hour", "day"]
Feedback = float | Literal["skipped"]
Ending = Literal["recovered", "accepted", "unmeasured", "withdrawn"]

SILENCE, JUDGE_FAILURES = "silence", "judge_failures"
"""The alerts that are about no signal's drift have these in place of a signal."""
FEEDBACK = "feedback"

LOG_LATENCY = "latency.log"
"""Latency is tested by its logarithm, which a few time-outs cannot swamp."""


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def seconds_of(iso: str) -> float:
    """A time with no zone is in UTC."""
    time = datetime.fromisoformat(iso)
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


class ReferenceChoice(Record, frozen=True):
    days: int = 7
    since: str | None = None


class LogPosition(Record, frozen=True):
    """How far a log has been read."""

    head: str = ""
    """A hash of the first line, which stays when a log is renamed or packed."""
    offset: int = 0
    lines: int = 0
    last_length: int = 0
    last_checksum: int = 0
    """Of the last line read: a file that was written anew does not have it in the same place."""
    sample: float = 0
    columns: dict[str, str] = {}
    modified: int = 0
    size: int | None = None
    """Of the file, once it is read to its end."""
    encoding: str | None = None


class LoggedTrace(Record, frozen=True):
    """A trace line in the sample."""

    time: float
    entry: Entry
    line_hash: str = ""
    """Of the line as it was written, whichever fields are read from it."""
    feedback: Feedback | None = None


class TraceSignals(Record, frozen=True):
    """What one trace adds to the hourly sums."""

    hour: int
    tags: tuple[str, ...]
    judge: str
    values: dict[str, float | Literal["skipped", "failed"]]


class TraceVerdict(Record, frozen=True):
    """What the judge made of a trace."""

    result: CaseResult
    """Without what the trace itself holds."""
    k: int | None = None


class Intake(Record, frozen=True, omit_defaults=False):
    lines: int = 0
    bad_lines: int = 0
    spans: int = 0
    bad_spans: int = 0
    sampled: int = 0
    """Traces that were new, and in the sample."""
    repeats: int = 0
    """Trace lines in the sample that had been read before."""
    refused: int = 0
    """Requests that the receiver turned away as too many."""

    def __add__(self, other: "Intake") -> "Intake":
        return Intake(*(getattr(self, name) + getattr(other, name) for name in self.__struct_fields__))


class AlertExample(Record, frozen=True):
    id: str
    time: str
    value: float
    question: str
    answer: str | None
    name: str = ""
    """What the page calls it: its id, with a suffix where other traces have that id too."""


class Alert(Record, frozen=True, omit_defaults=False):
    id: int
    signal: str
    tag: str | None
    began: str
    raised: str
    ended: str | None
    reference: float
    mean: float
    """From when it began."""
    scored: int
    moved: Part
    why: str
    judge: str = ""
    example_keys: tuple[int, ...] = ()
    examples: tuple[AlertExample, ...] = ()
    """Filled in when it is shown, with those that the retention period has left."""
    ending: Ending | None = None
    """Why it ended: it came back, a new reference took it in, its scores stopped, or later ones undid it."""

    @property
    def is_drift(self) -> bool:
        return self.signal not in (SILENCE, JUDGE_FAILURES)

    @property
    def state(self) -> Literal["open", "ended"]:
        return "open" if self.ended is None else "ended"


class Period(Record, frozen=True):
    start: str
    traces: int
    metrics: dict[str, MetricSummary]
    judge: str | None = None
    """The identity of the judge whose scores are in `metrics`."""
    other_judges: dict[str, dict[str, MetricSummary]] = {}
    """By identity, the scores of any other judge in this period."""


class JudgePeriod(Record, frozen=True):
    identity: str
    name: str
    first: str
    last: str
    """The first and the last hour that it scored."""


class TagSummary(Record, frozen=True):
    traces: int
    metrics: dict[str, MetricSummary]


class ReferencePeriod(Record, frozen=True):
    start: str
    end: str
    mean: float


class MonitorReport(Record, frozen=True, omit_defaults=False):
    by: PeriodLength
    tag: str | None
    traces: int
    """Scored in the periods shown."""
    metrics: dict[str, MetricSummary]
    periods: list[Period]
    tags: dict[str, TagSummary]
    references: dict[str, ReferencePeriod]
    """By signal; none until its reference period is over."""
    reference_days: int
    alerts: list[Alert]
    intake: Intake
    """Of this command where it read files, and else of all time."""
    waiting: int
    unjudged: int
    dated_ahead: int
    """Traces that are left out until their time comes."""
    spent_today: float
    judges: list[JudgePeriod]
    """Of the periods shown, the one in use last. No mean mixes their scores: the later judge's counts."""
    untested: list[str]
    """The signals that have had values, and whose latest ones are not tested for drift."""
    last_trace: str | None
    tag_is_tested: bool = True
    unscored_since: str | None = None
    """The time of the oldest trace that has waited for long, as after a command that was stopped."""

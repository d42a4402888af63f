"""What a judge is asked, and what it answers. Scores are computed from these in `metrics.judged`."""

from typing import Literal

from ragstage.records.base import Record
from ragstage.records.case import Turn

Status = Literal["scored", "skipped", "failed"]

GOOD_AGREEMENT = 0.7
"""The kappa from which a judge agrees well enough with people."""


class Usage(Record, frozen=True, omit_defaults=False):
    """What was sent to a paid judge. Replies from the cache count only in `cached`."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached: int = 0
    cost: float | None = 0.0
    """US dollars; None where the price is unknown."""
    saved: "Usage | None" = None
    """For a cascade: an estimate of how much more its LLM alone would have been sent."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached + other.cached,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
            self.saved + other.saved if self.saved and other.saved else self.saved or other.saved,
        )


class Sample(Record, frozen=True):
    """All that a judge may see. Fields that a criterion does not need are left empty."""

    question: str = ""
    answer: str = ""
    context: tuple[str, ...] = ()
    reference: tuple[str, ...] = ()
    """Acceptable answers: any one of them is right."""
    facts: tuple[str, ...] = ()
    """Facts that are all required."""
    history: tuple[Turn, ...] = ()
    rival: str | None = None
    """For `pairwise`: the answer shown second."""


class Claim(Record, frozen=True):
    """A statement and whether it holds: a sentence of the answer, a part of the reference, or a fact."""

    text: str
    verdict: Literal["supported", "unsupported", "contradicted"]
    probability: float | None = None
    """That the statement is supported."""
    start: int | None = None
    end: int | None = None
    """Offsets into the answer, where the statement is part of it."""
    chunks: tuple[int, ...] = ()
    """Indexes into the context, from 0, of the chunks that support it."""
    passage: str | None = None
    """The words of the context that decided the verdict."""
    unsupported_words: str | None = None


class Point(Record, frozen=True):
    """One thing that the reference says, or one required fact, and whether the answer gives it."""

    text: str
    given: float
    """1 if the answer gives it and 0 if not. A judge that is unsure gives a probability."""
    weight: float = 1.0
    """How much it bears on the question, against the other points. Filler has 0."""


class Assessment(Record, frozen=True):
    """A judge's answer on one criterion.

    Each criterion fills its own fields:

    - `faithfulness`: `claims` of the answer, none if it asserts nothing; `label` "refused" for a refusal.
    - `correctness`: `label` "correct", "incomplete", "wrong" or "refused"; `claims` for `facts`; `points`.
      With no reference or facts, only whether it declines: "refused" or "answered".
    - `answer_relevance`: `value` from 0 to 1; `label` "relevant", "partial", "off_topic" or "refused".
    - `retrieval`: `grades`, 0 to 3 for each chunk, where 2 or more is useful; `claims` of the reference.
    - `rubric.NAME`: `value` on the rubric's scale.
    - `pairwise`: `label` "first" (`answer`), "second" (`rival`) or "tie".
    """

    status: Status = "scored"
    reason: str = ""
    label: str | None = None
    value: float | None = None
    probability: float | None = None
    """That the answer is faithful, correct or relevant, where the judge knows it."""
    claims: tuple[Claim, ...] = ()
    grades: tuple[int, ...] = ()
    raw: str | None = None
    model: str | None = None
    """The model's name as its server reported it."""
    usage: Usage | None = None
    points: tuple[Point, ...] = ()
    """The points of the reference that the answer comes nearest to. `claims` count beside them, each as 1."""
    decided_by: str | None = None
    """For a cascade: the name of the judge whose verdict this is."""


class RubricInfo(Record, frozen=True):
    """What a run records about a rubric."""

    version: str
    digest: str
    low: float
    high: float
    inputs: tuple[str, ...] = ()
    """Which of question, answer, context and reference the judge is shown."""
    levels: dict[str, str] = {}
    """What each level looks like, for people who label."""
    examples: dict[str, int] = {}
    """How many few-shot examples each level has."""
    example_keys: tuple[str, ...] = ()
    """`digest(question, answer)` of each example, so that calibration can leave them out."""


class JudgeInfo(Record, frozen=True):
    """What a run records about its judge."""

    name: str
    """As given to --judge."""
    identity: str
    """A hash of what decides its scores: its version, model, prompts, rubrics and fitted weights."""
    rubrics: dict[str, RubricInfo] = {}
    """By NAME, as in `rubric.NAME`."""
    reported_models: tuple[str, ...] = ()
    """The models that gave the verdicts, as their server named them."""
    offline: bool = False
    """Cached replies were used although the server could not be asked which model it serves now."""
    unversioned: bool = False
    """A user's judge that declares no `identity`. An edit to what it imports or reads does not show."""

    @property
    def may_change_unseen(self) -> bool:
        """Whether a judge of the same identity may be another one by now."""
        return self.unversioned or bool(self.reported_models)

"""People's labels, the answers that they are given on, and their scales."""

from collections.abc import Mapping

from ragstage.records.base import Record
from ragstage.records.case import Case
from ragstage.records.judgement import RubricInfo, Sample
from ragstage.records.trace import Chunk, Trace

UNNAMED_RATER = "human"
Rubrics = Mapping[str, RubricInfo]
"""A judge's rubrics by name, as in `run.judge.rubrics`."""


class Level(Record, frozen=True):
    value: float
    name: str
    description: str = ""


class Scale(Record, frozen=True):
    """The scores that a person can give on one criterion."""

    criterion: str
    levels: tuple[Level, ...]
    """From the worst to the best."""
    question: str = ""
    """What a rater is asked."""
    shows: tuple[str, ...] = ()
    """Which of question, context, reference and answer a rater needs to see."""

    @property
    def is_ordinal(self) -> bool:
        return len(self.levels) > 2

    @property
    def bounds(self) -> tuple[float, float]:
        return self.levels[0].value, self.levels[-1].value

    def holds(self, value: float) -> bool:
        return any(level.value == value for level in self.levels)

    def nearest(self, value: float) -> Level:
        """A value halfway between two levels goes to the higher."""
        return min(reversed(self.levels), key=lambda level: abs(level.value - value))

    def fits(self, label: "Label") -> bool:
        """Whether the label was given on this scale, and not on an earlier one of the same rubric."""
        return label.criterion == self.criterion and label.out_of == self.out_of

    @property
    def out_of(self) -> float | None:
        return self.bounds[1] if self.criterion.startswith("rubric.") else None


class Subject(Record, frozen=True):
    """Exactly what was judged on one criterion."""

    key: str
    """A hash of the criterion and the sample, so that a label never passes to another answer or context."""
    criterion: str
    case_id: str
    sample: Sample
    answerable: bool | None = None
    group: str | None = None
    generator: str | None = None

    @property
    def case(self) -> Case:
        sample = self.sample
        return Case(
            self.case_id,
            sample.question,
            sample.reference,
            sample.facts,
            answerable=self.answerable,
            history=sample.history,
            group=self.group,
        )

    @property
    def trace(self) -> Trace:
        context = tuple(map(Chunk, self.sample.context))
        return Trace(context=context, answer=self.sample.answer, model=self.generator)


class Label(Record, frozen=True):
    key: str
    """The key of the subject."""
    criterion: str
    case_id: str
    rater: str
    value: float
    drawn: bool = False
    """Whether the case was drawn at random, and not picked by hand."""
    blind: bool = True
    """False if it was given with the judge's verdict in view. It is kept, and enters no statistic."""
    drawn_from: str | None = None
    """For a sample that users drew themselves: a hash of the cases that it stands for."""
    out_of: float | None = None
    """The top of the rubric's scale at the time: 1 is a pass on one scale, and the worst on the other."""
    share: float | None = None
    """For an answer that fails on faithfulness: the share of its claims that are supported."""
    note: str | None = None
    time: str = ""
    blind_value: float | None = None
    """For a label that its rater revised with the judge's verdict in view: what it was at first."""
    held: bool = False
    """True until its rater finishes the sample. No report counts it yet, or the kappa could sway them."""


class JudgeVerdict(Record, frozen=True):
    """A judge's score on the scale that people use. Without a value, `reason` says why there is none."""

    value: float | None
    reason: str = ""
    failed: bool = False


class Rated(Record, frozen=True):
    """One answer with its labels."""

    id: str
    ratings: dict[str, float]
    """By rater."""
    subject: Subject | None = None
    """None where a file holds scores without all that a judge would need to see."""
    group: str | None = None
    generator: str | None = None
    question: str = ""
    answer: str | None = None
    stored: dict[str, JudgeVerdict] = {}
    """Verdicts that came with the labels, by judge."""

    @classmethod
    def of(cls, subject: Subject, ratings: dict[str, float]) -> "Rated":
        sample = subject.sample
        shown = sample.context[0] if subject.criterion == "retrieval" else sample.answer
        return cls(
            subject.case_id, ratings, subject, subject.group, subject.generator, sample.question, shown
        )


class Sheet(Record, frozen=True):
    run: str
    path: str | None
    """None where the whole sample has labels already."""
    rows: int
    labelled: int
    scales: list[Scale]

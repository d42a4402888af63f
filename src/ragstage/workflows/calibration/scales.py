"""What a person is asked for each criterion, and the levels that they choose from."""

from collections.abc import Collection, Mapping

from ragstage.errors import InputError, did_you_mean
from ragstage.records.judgement import RubricInfo
from ragstage.records.labels import Level, Scale

MOST_LEVELS = 11

_BUILT_IN = {
    scale.criterion: scale
    for scale in (
        Scale(
            "correctness",
            (
                Level(0, "fail", "It is wrong, leaves out something asked for, or declines without cause."),
                Level(1, "pass", "It gives all that was asked for, or declines what cannot be answered."),
            ),
            "Is the answer right, going by the reference?",
            ("question", "reference", "answer"),
        ),
        Scale(
            "faithfulness",
            (
                Level(0, "fail", "It claims something that the context does not say, even if that is true."),
                Level(1, "pass", "The context supports all that it claims, or it claims nothing."),
            ),
            "Does the context support the whole answer?",
            ("question", "context", "answer"),
        ),
        Scale(
            "answer_relevance",
            (
                Level(0, "off_topic", "It does not address the question, or declines."),
                Level(0.5, "partial", "It addresses a part, or buries the answer in other matter."),
                Level(1, "relevant", "It addresses all that was asked."),
            ),
            "Does the answer address the question, be it true or not?",
            ("question", "answer"),
        ),
        Scale(
            "retrieval",
            (
                Level(0, "0", "It is about something else."),
                Level(1, "1", "It is on the subject, and does not help to answer."),
                Level(2, "2", "It holds part of the answer."),
                Level(3, "3", "It holds the whole answer."),
            ),
            "How useful is the first chunk for answering the question?",
            ("question", "context", "reference"),
        ),
    )
}
BUILT_IN_CRITERIA = tuple(_BUILT_IN)


def known_criteria(rubrics: Mapping[str, RubricInfo]) -> list[str]:
    return [*_BUILT_IN, *(f"rubric.{name}" for name in rubrics)]


def scale_of(criterion: str, rubrics: Mapping[str, RubricInfo]) -> Scale:
    """`rubrics` are a judge's, as in `run.judge.rubrics`."""
    if criterion in _BUILT_IN:
        return _BUILT_IN[criterion]
    known = known_criteria(rubrics)
    if criterion not in known:
        raise InputError(
            f"There is no criterion '{criterion}'.{did_you_mean(criterion, known)} People can label: "
            f"{', '.join(known)}."
        )
    name = criterion.removeprefix("rubric.")
    rubric = rubrics[name]
    levels = (Level(rubric.low + step, *level) for step, level in enumerate(rubric.levels.items()))
    return Scale(
        criterion,
        tuple(levels),
        f"Which level of the rubric '{name}' fits best?",
        rubric.inputs or ("question", "answer"),
    )


def scale_spanning(criterion: str, values: Collection[float]) -> Scale:
    """For a criterion that only a file knows: every whole number from the lowest label to the highest."""
    low, high = min(values), max(values)
    if any(value % 1 for value in values) or high - low >= MOST_LEVELS:
        raise InputError(
            f"The labels for '{criterion}' run from {low:g} to {high:g}. Agreement is measured on whole "
            f"numbers with at most {MOST_LEVELS} levels, such as 0 and 1, or 1 to 5: round them to "
            "such a scale."
        )
    low = min(low, high - 1) if high else low
    steps = range(int(low), int(max(high, low + 1)) + 1)
    return Scale(criterion, tuple(Level(step, str(step)) for step in steps))


def describe_levels(scale: Scale) -> str:
    names = [
        level.name if level.name == f"{level.value:g}" else f"{level.value:g} ({level.name})"
        for level in scale.levels
    ]
    return f"{', '.join(names[:-1])} or {names[-1]}"

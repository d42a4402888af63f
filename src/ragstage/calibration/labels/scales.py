"""What a person is asked for each criterion, and the levels that they choose from."""

import math
import re
from collections.abc import Collection

from ragstage.calibration.labels.records import Level, Rubrics, Scale
from ragstage.errors import InputError, did_you_mean
from ragstage.formats.rows import column_key
from ragstage.formats.values import kind_of

MOST_LEVELS = 11
_PASSING = re.compile("pass|y|yes|true|ok|good|right|correct|faithful|supported")
_FAILING = re.compile("fail|n|no|false|bad|wrong|incorrect|unfaithful|unsupported|irrelevant")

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


def known_criteria(rubrics: Rubrics) -> list[str]:
    return [*_BUILT_IN, *(f"rubric.{name}" for name in rubrics)]


def scale_of(criterion: str, rubrics: Rubrics) -> Scale:
    """The scale of a built-in criterion or of a rubric."""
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
    question = f"Which level of the rubric '{name}' fits best?"
    return Scale(criterion, tuple(levels), question, rubric.inputs or ("question", "answer"))


def whole_numbers(criterion: str, low: float, high: float) -> Scale:
    if low % 1 or high % 1 or not 0 < high - low < MOST_LEVELS:
        raise InputError(
            f"The scores for '{criterion}' run from {low:g} to {high:g}. Agreement is measured on 2 to "
            f"{MOST_LEVELS} whole numbers, such as 0 and 1, or 1 to 5: round the scores to such a scale."
        )
    return Scale(criterion, tuple(Level(step, str(step)) for step in range(int(low), int(high) + 1)))


def scale_spanning(criterion: str, labels: Collection[float], verdicts: Collection[float]) -> Scale:
    """The scale of a criterion that only a file knows: the labels' range, and verdicts next to it."""
    low, high = math.floor(min(1, *labels)), math.ceil(max(1, *labels))
    while high + 1 in verdicts:
        high += 1
    while low - 1 in verdicts:
        low -= 1
    if set(labels) <= {0, 1} and high > 1:
        raise InputError(
            f"The labels for '{criterion}' are 0 or 1, and the stored verdicts reach {high}. If both are "
            f"on one scale, name it, as in --scale {low}-{high}. If not, turn the verdicts into 0 and 1."
        )
    return whole_numbers(criterion, min(low, high - 1), high)


def value_on(scale: Scale, rating: float | str) -> float | None:
    """The number that a rating stands for, which need not be a level. None for a word that is not known."""
    if not isinstance(rating, str):
        return rating
    word = column_key(rating)
    if not scale.is_ordinal or scale.criterion == "answer_relevance":
        for words, value in zip((_FAILING, _PASSING), scale.bounds, strict=True):
            if words.fullmatch(word):
                return value
    named = {column_key(level.name): level.value for level in scale.levels if level.name[0].isalpha()}
    return named.get(word)


def level_of(scale: Scale, rating: float | str) -> float:
    """The level that a person's rating stands for. A share of supported claims under 1 is a fail."""
    value = value_on(scale, rating)
    if value is not None and scale.criterion == "faithfulness" and not scale.is_ordinal and 0 < value < 1:
        return 0.0
    if value is None or not scale.holds(value):
        *most, last = (
            x.name if x.name == f"{x.value:g}" else f"{x.value:g} ({x.name})" for x in scale.levels
        )
        shown = kind_of(rating) if isinstance(rating, str) else f"{rating:g}"
        raise InputError(f"a score for {scale.criterion} is {', '.join(most)} or {last}, not {shown}.")
    return value

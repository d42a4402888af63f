"""Reading pairs of answers to one question, with people's preference and stored verdicts where given."""

from collections.abc import Mapping
from typing import Any

from ragstage.calibration.bias.records import BothOrders, Choice, Pair
from ragstage.calibration.labels.reader import column_named, entry_with_any_question, nested, rating_from
from ragstage.errors import InputError
from ragstage.formats.layouts import ColumnMap, plan_for
from ragstage.formats.tables import Row, column_key, read_rows
from ragstage.formats.values import kind_of, optional_text
from ragstage.records.trace import Trace

_NAMES = {
    "answer_a": ("answer_a", "response_a", "output_a", "answer_1", "response_1", "output_1"),
    "answer_b": ("answer_b", "response_b", "output_b", "answer_2", "response_2", "output_2"),
    "generator_a": ("generator_a", "model_a"),
    "generator_b": ("generator_b", "model_b"),
    "human": ("human", "winner", "preferred", "label"),
    **{name: (name,) for name in ("judges", "original", "swapped")},
}
_EXPECTED = ("id", "question", *(name for names in _NAMES.values() for name in names))
_CHOICES: dict[str, Choice] = {
    **dict.fromkeys(("a", "answera", "modela"), "a"),
    **dict.fromkeys(("b", "answerb", "modelb"), "b"),
    **dict.fromkeys(("tie", "both", "neither", "equal"), "tie"),
}


def holds_pairs(path: str) -> bool:
    first = next(read_rows(path, (*_EXPECTED, "case", "rater", "score", "answer")), None)
    return first is not None and _columns(list(first.values)).keys() >= {"answer_a", "answer_b"}


def read_pairs(path: str, mapped: Mapping[str, str] | None = None) -> list[Pair]:
    mapped = dict(mapped or {})
    rows = list(read_rows(path, (*_EXPECTED, *mapped.values())))
    if not rows:
        raise InputError(f"{path}: holds no rows. A file of pairs has a question and two answers in each.")
    columns = list(dict.fromkeys(name for row in rows for name in row.values))
    own = _columns(columns) | {
        ours: column_named(mapped.pop(ours), columns, path) for ours in _NAMES if ours in mapped
    }
    if not own.keys() >= {"answer_a", "answer_b"}:
        raise InputError(
            f"{path}: a file of pairs needs the columns 'answer_a' and 'answer_b', and has: "
            f"{', '.join(columns)}. Name them so, or give --map answer_a=COLUMN."
        )
    content = [column for column in columns if column not in own.values()]
    plan = plan_for(content, mapped, path)
    return [_pair(row, own, content, plan) for row in rows]


def _columns(columns: list[str]) -> dict[str, str]:
    by_key = {column_key(column): column for column in columns}
    return {
        ours: by_key[key]
        for ours, names in _NAMES.items()
        for key in map(column_key, reversed(names))
        if key in by_key
    }


def _pair(row: Row, own: dict[str, str], content: list[str], plan: ColumnMap) -> Pair:
    entry = entry_with_any_question(
        row._replace(values={name: row.values.get(name) for name in content}), plan
    )

    def value(ours: str) -> Any:
        return row.values.get(own[ours]) if ours in own else None

    def side(letter: str) -> Trace:
        answer, model = (
            optional_text(value(f"{field}_{letter}"), f"{field}_{letter}")
            for field in ("answer", "generator")
        )
        shared = entry.trace or Trace()
        return Trace(context=shared.context or shared.retrieved, answer=(answer or "").strip(), model=model)

    try:
        judges = nested(row, own.get("judges")) or {}
        if "original" in own and "swapped" in own:
            judges = {"stored": {order: value(order) for order in ("original", "swapped")}}
        if not isinstance(judges, Mapping):
            raise InputError(
                f"'judges' must give each judge's verdicts under its name, not {kind_of(judges)}."
            )
        stored = {str(name): _both_orders(given, name) for name, given in judges.items() if given is not None}
        return Pair(entry.case, side("a"), side("b"), _choice(value("human"), "human"), stored)
    except InputError as error:
        raise InputError(f"{row.place}: {error}") from None


def _both_orders(given: Any, judge: str) -> BothOrders:
    if not isinstance(given, Mapping) or not given.keys() & {"original", "swapped"}:
        raise InputError(f'the verdicts of {judge} must look like {{"original": "a", "swapped": "b"}}.')
    return BothOrders(_choice(given.get("original"), judge), _choice(given.get("swapped"), judge))


def _choice(value: Any, whose: str) -> Choice | None:
    if (rating := rating_from(value)) is None:
        return None
    if (word := column_key(str(rating))) not in _CHOICES:
        raise InputError(
            f"the verdict of {whose} must name the better answer as a, b or tie, not {kind_of(value)}."
        )
    return _CHOICES[word]

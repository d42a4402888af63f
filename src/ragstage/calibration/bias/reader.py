"""Reading pairs of answers to one question, with people's preference and stored verdicts where given."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

from ragstage.calibration.bias.records import BothOrders, Choice, Pair
from ragstage.calibration.labels.tables import RatedTable, own_columns, rating_from, structured_cell
from ragstage.errors import InputError
from ragstage.formats.tables import Row, column_key, read_rows
from ragstage.formats.values import errors_at, kind_of, optional_text
from ragstage.records.trace import Trace

_NAMES = {
    "answer_a": ("answer_a", "response_a", "output_a", "answer_1", "response_1", "output_1"),
    "answer_b": ("answer_b", "response_b", "output_b", "answer_2", "response_2", "output_2"),
    "generator_a": ("generator_a", "model_a"),
    "generator_b": ("generator_b", "model_b"),
    "human": ("human", "winner", "preferred", "label"),
    **{name: (name,) for name in ("judges", "original", "swapped")},
}
_CHOICES: dict[str, Choice] = {
    **dict.fromkeys(("a", "answera", "modela"), "a"),
    **dict.fromkeys(("b", "answerb", "modelb"), "b"),
    **dict.fromkeys(("tie", "both", "neither", "equal"), "tie"),
}


def holds_pairs(path: str) -> bool:
    expected = (*chain(*_NAMES.values()), "id", "question", "case", "rater", "score", "answer")
    first = next(read_rows(path, expected), None)
    return first is not None and own_columns(first.values, _NAMES).keys() >= {"answer_a", "answer_b"}


def read_pairs(path: str, mapped: Mapping[str, str]) -> list[Pair]:
    table = RatedTable(path, _NAMES, mapped, ("id", "question"))
    if not table.own.keys() >= {"answer_a", "answer_b"}:
        raise InputError(
            f"{path}: a file of pairs needs the columns 'answer_a' and 'answer_b', and has: "
            f"{', '.join(table.columns)}. Name them so, or give --map answer_a=COLUMN."
        )
    table.plan_cases(table.own.values())
    return [_pair(row, table) for row in table.rows]


def _pair(row: Row, table: RatedTable) -> Pair:
    values = {ours: row.values.get(column) for ours, column in table.own.items()}

    def side(answer: str, generator: str) -> Trace:
        text, model = (optional_text(values.get(name), name) for name in (answer, generator))
        shared = entry.trace or Trace()
        return Trace(context=shared.context or shared.retrieved, answer=(text or "").strip(), model=model)

    with errors_at(row.place):
        entry = table.entry(row)
        judges = structured_cell(row, table.own.get("judges")) or {}
        if "original" in values and "swapped" in values:
            judges = {"stored": values}
        if not isinstance(judges, Mapping):
            raise InputError(f"'judges' must give each judge's verdicts by name, not {kind_of(judges)}.")
        stored = {str(name): _both_orders(given, name) for name, given in judges.items() if given is not None}
        a, b = side("answer_a", "generator_a"), side("answer_b", "generator_b")
        return Pair(entry.case, a, b, _choice(values.get("human"), "human"), stored)


def _both_orders(given: Any, judge: str) -> BothOrders:
    if not isinstance(given, Mapping) or not given.keys() & {"original", "swapped"}:
        raise InputError(f'the verdicts of {judge} must look like {{"original": "a", "swapped": "b"}}.')
    return BothOrders(_choice(given.get("original"), judge), _choice(given.get("swapped"), judge))


def _choice(value: Any, whose: str) -> Choice | None:
    if (rating := rating_from(value)) is None:
        return None
    if (word := column_key(str(rating))) not in _CHOICES:
        raise InputError(f"the verdict of {whose} must be a, b or tie, not {kind_of(value)}.")
    return _CHOICES[word]

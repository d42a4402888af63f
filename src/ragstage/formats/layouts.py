"""Which column holds which field. The layout is told from the whole set of names, because one name can
mean opposite things: `context` is gold text to DeepEval and retrieved text to autoevals.
"""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

from ragstage.errors import InputError, did_you_mean
from ragstage.formats.rows import column_key
from ragstage.formats.traces import TRACE_FIELDS
from ragstage.records.case import Case

OWN_FIELDS = (*(name for name in Case.__struct_fields__ if name != "finding"), *TRACE_FIELDS)
GOLD_FIELDS = ("evidence", "passages", "gold_chunks", "chunk_ids", "doc_ids")
"""The best kind of label first."""
RECORDED_FIELDS = frozenset(
    {"answer", "retrieved", "reranked", "searches", "context", "retrieved_ids", "retrieved_chunks"}
)
"""A table with none of these holds no traces, whatever else it calls `model` or `error`."""
MAPPABLE = (*OWN_FIELDS, "passages", "chunk_ids", "doc_ids", "retrieved_ids")


class Layout(NamedTuple):
    name: str
    marks: tuple[str, ...]
    """Any one of these columns gives the layout away."""
    columns: dict[str, str]
    """Their names, each with our field."""


OURS = Layout("ragstage", (), {})
_RAGAS_01 = Layout(
    "Ragas 0.1",
    ("contexts", "ground_truth", "ground_truths"),
    {"ground_truth": "reference", "ground_truths": "reference"},
)
DEEPEVAL = Layout(
    "DeepEval",
    ("actual_output", "expected_output", "retrieval_context", "source_file"),
    {
        "input": "question",
        "actual_output": "answer",
        "expected_output": "reference",
        "retrieval_context": "retrieved",
        "context": "passages",
    },
)
_AUTOEVALS = Layout(
    "autoevals",
    ("output", "expected"),
    {"input": "question", "output": "answer", "expected": "reference", "context": "retrieved"},
)
_LAYOUTS = (
    Layout(
        "Ragas",
        ("user_input",),
        {
            "user_input": "question",
            "response": "answer",
            "retrieved_contexts": "retrieved",
            "retrieved_context_ids": "retrieved_ids",
            "reference_contexts": "passages",
            "reference_context_ids": "chunk_ids",
        },
    ),
    DEEPEVAL,
    _AUTOEVALS,
    Layout(
        "RAGChecker",
        ("gt_answer", "retrieved_context"),
        {"query_id": "id", "response": "answer", "gt_answer": "reference", "retrieved_context": "retrieved"},
    ),
    Layout(
        "LlamaIndex",
        ("reference_contexts",),
        {"reference_answer": "reference", "reference_contexts": "passages"},
    ),
    _RAGAS_01,
)
_HOME_MADE = Layout(
    "home-made",
    (),
    {
        "question_id": "id",
        "case_id": "id",
        "qid": "id",
        "generated_answer": "answer",
        "expected_answer": "reference",
        "gold_answer": "reference",
        "correct_answer": "reference",
        "retrieved_ids": "retrieved_ids",
        "retrieved_chunks": "retrieved_chunks",
        "relevant_ids": "chunk_ids",
        "gold_chunks": "gold_chunks",
        "source_doc": "doc_ids",
    },
)
_OWN = {column_key(name): name for name in OWN_FIELDS}
# Names that mean the same wherever they stand. `context` and `contexts` are not among them.
_UNAMBIGUOUS = {
    column_key(name): (name, field)
    for layout in (*_LAYOUTS, _HOME_MADE)
    for name, field in layout.columns.items()
    if name != "context"
}
_SPELLINGS = {key: name for key, (name, _) in _UNAMBIGUOUS.items()} | _OWN | {"contexts": "contexts"}
KNOWN_COLUMNS = frozenset(_SPELLINGS)
_SAME_SLOT = {"retrieved_chunks": "retrieved", "gold_chunks": "passages"}


class ColumnMap(NamedTuple):
    layout: Layout
    fields: dict[str, str]
    """Our field for each column that has one. The other columns are metadata."""
    paths: dict[str, list[str]]
    """For fields that --map takes from inside a column, such as `inputs.question`."""


def plan_for(
    columns: Collection[str], mapped: Mapping[str, str], name: str, *, traces: bool = False
) -> ColumnMap:
    """`traces` is for a file of traces alone, whose lists are never gold."""
    fields, paths = _mapped(columns, mapped)
    free = _by_key([column for column in columns if column not in fields], name)
    layout = _recognise(free, has_question="question" in (*free, *fields.values(), *paths))

    def assign(key: str, field: str) -> None:
        taken = {_SAME_SLOT.get(other, other) for other in (*fields.values(), *paths)}
        if key in free and _SAME_SLOT.get(field, field) not in taken:
            fields[free.pop(key)] = field

    if layout is DEEPEVAL or layout is _AUTOEVALS:
        assign("context", layout.columns["context"])
    elif "context" in free and not traces and _may_be_deepevals(free):
        raise _ambiguous(name, "context")
    for key, field in _OWN.items():
        if key != "query":
            assign(key, field)
    for column, field in layout.columns.items():
        assign(column_key(column), field)
    assign("query", "query" if traces else "question")
    assign("query", "query")
    for key, (_, field) in _UNAMBIGUOUS.items():
        assign(key, field)
    if "contexts" in free:
        assign("contexts", _meaning_of_contexts({*fields.values(), *paths}, name, traces))
    if not traces and not RECORDED_FIELDS.intersection((*fields.values(), *paths)):
        fields = {
            column: field for column, field in fields.items() if field not in TRACE_FIELDS or field in mapped
        }
    borrowed = any(
        column_key(column) != column_key(field) and field not in mapped for column, field in fields.items()
    )
    return ColumnMap((_HOME_MADE if layout is OURS else layout) if borrowed else OURS, fields, paths)


def near_misses(columns: Collection[str], planned: Collection[str] = ()) -> dict[str, str]:
    """Columns with no field that look misspelt, each with the name that was likely meant."""
    present = set(map(column_key, columns))
    return {
        column: _SPELLINGS[absent[0]]
        for column in columns
        if column not in planned
        if (absent := [key for key in _known_like(column_key(column)) if key not in present])
    }


@lru_cache(maxsize=4096)
def _known_like(key: str) -> list[str]:
    alike = [] if key in KNOWN_COLUMNS else get_close_matches(key, KNOWN_COLUMNS, cutoff=0.8)
    return [known for known in alike if abs(len(known) - len(key)) <= 2]


def field_of(known_column: str) -> str:
    """What to give --map so that another column is read as this one would be."""
    field = _UNAMBIGUOUS.get(column_key(known_column), ("", known_column))[1]
    return {**_SAME_SLOT, "contexts": "retrieved"}.get(field, field)


def _mapped(
    columns: Collection[str], mapped: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, list[str]]]:
    by_key = {column_key(column): column for column in columns}
    fields, paths = {}, {}
    for field, theirs in mapped.items():
        if field not in MAPPABLE:
            turned = f" Ours comes first: --map {theirs}={field}." if theirs in MAPPABLE else ""
            hint = turned or did_you_mean(field, MAPPABLE) or f" The fields are: {', '.join(MAPPABLE)}."
            raise InputError(f"--map {field}={theirs}: '{field}' is not a field of ours.{hint}")
        outer, *inner = theirs.split(".")
        column = theirs if theirs in columns else by_key.get(column_key(theirs))
        if column is not None and column not in fields:
            fields[column] = field
        elif column is not None:
            paths[field] = [column]
        elif inner and column_key(outer) in by_key:
            paths[field] = [by_key[column_key(outer)], *inner]
    return fields, paths


def _by_key(columns: Collection[str], name: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for column in columns:
        key = column_key(column)
        if key == "id" and column == "_id" and "id" in columns:  # a MongoDB export has both
            continue
        if key in KNOWN_COLUMNS and found.setdefault(key, column) != column:
            raise InputError(
                f"{name}: '{found[key]}' and '{column}' are one field in two spellings. Keep one."
            )
    return found


def _recognise(keys: Collection[str], *, has_question: bool) -> Layout:
    for layout in _LAYOUTS:
        # These two give `context` a meaning of their own, so a mark alone is not enough.
        foreign = "context" not in layout.columns or not has_question or "retrievalcontext" in keys
        if foreign and any(column_key(mark) in keys for mark in layout.marks):
            return layout
    return OURS


def _may_be_deepevals(keys: Collection[str]) -> bool:
    """Some of DeepEval's names, and none of ours that would make `context` the prompt's context."""
    theirs = {"actualoutput", "expectedoutput"} | (set() if "question" in keys else {"input"})
    return not theirs.isdisjoint(keys) and {"answer", "evidence", "retrieved"}.isdisjoint(keys)


def _meaning_of_contexts(fields: Collection[str], name: str, traces: bool) -> str:
    if traces or any(field in fields for field in GOLD_FIELDS):
        return "retrieved"
    if "retrieved" in fields or "retrieved_chunks" in fields:
        return "passages"
    if "answer" in fields:
        return "retrieved"
    if "reference" in fields:  # a set that Ragas generated
        return "passages"
    raise _ambiguous(name, "contexts")


def _ambiguous(name: str, column: str) -> InputError:
    return InputError(
        f"{name}: '{column}' could be the gold text or the retrieved text, and no other column tells which. "
        f"Say so with --map passages={column} (gold) or --map retrieved={column}."
    )

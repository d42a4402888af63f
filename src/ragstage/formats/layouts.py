"""Decides which column or path holds which field, from a file's layout and the user's --map."""

import shlex
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from ragstage.errors import InputError, did_you_mean
from ragstage.formats.known_layouts import HOME_MADE, LAYOUTS, OURS, Layout
from ragstage.formats.paths import RowPath, compiled, name_key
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
NOTHING = "none"
"""`--map answer=none` says that the file has no answers."""
MEANINGS = {
    "passages": "gold passages",
    "gold_chunks": "gold chunks",
    "chunk_ids": "gold chunk ids",
    "doc_ids": "gold documents",
    "retrieved": "retrieved chunks",
    "retrieved_chunks": "retrieved chunks",
    "retrieved_ids": "retrieved ids",
}
"""What messages call the fields whose names say too little."""
SAME_SLOT = {"retrieved_chunks": "retrieved", "gold_chunks": "passages"}

_OWN = {column_key(name): name for name in OWN_FIELDS}
USUAL_NAMES = {
    column_key(name): field
    for layout in (*LAYOUTS, HOME_MADE)
    for name, field in layout.columns.items()
    if column_key(name) not in _OWN
}
"""The names that mean the same in any layout, each with our field."""
KNOWN_COLUMNS = frozenset(
    {*_OWN, *USUAL_NAMES, "contexts", "vars", "assert", "request", "expectations", "paragraphs", "qas"}
    | {"inputsquery", "inputsquestion", "inputquestion", "conversationturns"}
)
"""The names by which a header, or the list of rows in a document, is found."""


class ColumnMap(NamedTuple):
    layout: Layout
    fields: dict[str, str]
    """Our field for each column that has one. The other columns are metadata."""
    paths: dict[str, RowPath]
    """For fields that are taken from inside a column."""
    inside: frozenset[str]
    """The columns that those paths read."""
    reached: set[str]
    """The fields in `paths` for which some row had a value."""


class AmbiguityError(InputError):
    """A file can be read in more than one way. Each reading has its --map options, the likeliest first."""

    def __init__(self, name: str, problem: str, readings: dict[str, dict[str, str]]) -> None:
        self.problem, self.readings = problem, readings
        options = " or ".join(f"{map_options(pairs)} ({reading})" for reading, pairs in readings.items())
        super().__init__(f"{name}: {problem} Say which with {options}.")


def map_options(pairs: Mapping[str, str]) -> str:
    return " ".join(f"--map {shlex.quote(f'{field}={theirs}')}" for field, theirs in pairs.items())


def gold_or_retrieved(name: str, column: str) -> AmbiguityError:
    problem = f"'{column}' could be the gold text or the retrieved text, and no other column tells which."
    return AmbiguityError(name, problem, {"gold": {"passages": column}, "retrieved": {"retrieved": column}})


def recognise_layout(examples: Mapping[str, Any]) -> Layout:
    """Returns the first layout whose mark fits. `examples` has a value, or None, for each column."""
    row = {column: value or True for column, value in examples.items()}
    return next((layout for layout in LAYOUTS if compiled(f"!!({layout.mark})").search(row)), OURS)


def plan_for(
    columns: Collection[str],
    mapped: Mapping[str, str],
    name: str,
    *,
    traces: bool = False,
    examples: Mapping[str, Any] | None = None,
    layout: Layout | None = None,
) -> ColumnMap:
    """Maps columns to fields. `traces` is for a file of traces alone, whose lists are never gold.

    Without `examples` of each column's values, as for a log's lines, `context` is what the prompt held.
    """
    fields, paths = _mapped(columns, mapped)
    layout = layout or recognise_layout(examples or dict.fromkeys(columns))
    settled = {*fields.values(), *paths, *(field for field, theirs in mapped.items() if theirs == NOTHING)}
    paths |= {field: compiled(path) for field, path in layout.paths.items() if field not in settled}
    inside = read_by(paths.values(), columns)
    # A path may pick from the metadata or the chunks, which are still read whole.
    taken = {*fields, *(column for column in inside if name_key(column) not in ("metadata", "retrieved"))}
    free = _by_key([column for column in columns if column not in taken], name)

    def assign(key: str, field: str) -> None:
        if key in free and (slot := SAME_SLOT.get(field, field)) not in settled:
            fields[free.pop(key)] = field
            settled.add(slot)

    for column, meanings in layout.objects.items():
        # The column itself is left where it holds plain text, which it may do in only some rows.
        key, field = column_key(column), next(iter(meanings.values()))
        if key in free and field not in settled:
            fields[free.pop(key)] = field
    for key, field in _names_in_order(layout, free, traces):
        assign(key, field)
    settled.update(fields.values())
    present = {*fields.values(), *paths}
    if "context" in free:
        is_ours = "reference" not in mapped and _are_own_names(fields, mapped)
        is_trace = traces or examples is None or (is_ours and not isinstance(examples[free["context"]], str))
        assign(
            "context", "context" if is_trace else _meaning_of_context(free["context"], fields, present, name)
        )
    if "contexts" in free and not {"passages", "retrieved"} <= settled:
        assign("contexts", "retrieved" if traces else _meaning_of_contexts(free["contexts"], present, name))
    if not traces and not RECORDED_FIELDS.intersection((*fields.values(), *paths)):
        fields = {
            column: field for column, field in fields.items() if field not in TRACE_FIELDS or field in mapped
        }
    is_ours = not layout.objects and paths.keys() <= mapped.keys() and _are_own_names(fields, mapped)
    return ColumnMap(
        OURS if is_ours else HOME_MADE if layout is OURS else layout, fields, paths, inside, set()
    )


def _names_in_order(layout: Layout, keys: Collection[str], traces: bool) -> list[tuple[str, str]]:
    """Each name's key with its field. Of two columns for one field, the earlier here is read."""
    theirs = {column_key(column): field for column, field in layout.columns.items()}
    if traces or any((_OWN.get(key) or USUAL_NAMES.get(key)) == "reference" for key in keys):
        theirs.pop("answer", None)
    return [
        *(
            (column_key(column + inner), field)
            for column, meanings in layout.objects.items()
            for inner, field in meanings.items()
        ),
        *((key, field) for key, field in theirs.items() if key in _OWN),
        *((key, field) for key, field in _OWN.items() if key not in ("query", "context")),
        *theirs.items(),
        ("query", "query" if traces else "question"),
        ("query", "query"),
        *USUAL_NAMES.items(),
    ]


def _are_own_names(fields: Mapping[str, str], mapped: Mapping[str, str]) -> bool:
    return all(column_key(column) == column_key(field) or field in mapped for column, field in fields.items())


def read_by(paths: Iterable[RowPath], columns: Collection[str]) -> frozenset[str]:
    """The columns that the paths read. That of an object's field is named like `inputs.question`."""
    return frozenset(
        column
        for path in paths
        for column in columns
        if name_key(column) in map(name_key, path.roots)
        or ("." in str(column) and column_key(path.expression).startswith(column_key(column)))
    )


def _mapped(columns: Collection[str], mapped: Mapping[str, str]) -> tuple[dict[str, str], dict[str, RowPath]]:
    by_key = {column_key(column): column for column in columns}
    roots = {name_key(part) for column in columns for part in (column, str(column).partition(".")[0])}
    fields, paths = {}, {}
    for field, theirs in mapped.items():
        if field not in MAPPABLE:
            turned = f" Ours comes first: {map_options({theirs: field})}." if theirs in MAPPABLE else ""
            hint = turned or did_you_mean(field, MAPPABLE) or f" The fields are: {', '.join(MAPPABLE)}."
            raise InputError(f"--map {field}={theirs}: '{field}' is not a field of ours.{hint}")
        path = compiled(theirs)
        is_name = path.is_plain or path.problem
        column = theirs if theirs in columns else by_key.get(column_key(theirs)) if is_name else None
        if column is not None and column not in fields:
            fields[column] = field
        elif not roots.isdisjoint(map(name_key, path.roots)) or not path.roots:
            paths[field] = path
    return fields, paths


def _by_key(columns: Collection[str], name: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for column in columns:
        key = name_key(column)
        if key == "id" and column == "_id" and "id" in columns:  # a MongoDB export has both
            continue
        if found.setdefault(key, column) != column and key in KNOWN_COLUMNS:
            raise InputError(
                f"{name}: '{found[key]}' and '{column}' are one field in two spellings. Keep one."
            )
    return found


def _meaning_of_context(column: str, fields: Mapping[str, str], present: set[str], name: str) -> str:
    if any(column_key(other) == "actualoutput" for other in fields) and present.isdisjoint(GOLD_FIELDS):
        raise gold_or_retrieved(name, column)  # gold to DeepEval, whose name that is
    if present & {*RECORDED_FIELDS, "evidence", "passages", "gold_chunks"}:
        return "context"
    if present & {"reference", "facts", "keywords"}:
        return "passages"
    raise gold_or_retrieved(name, column)


def _meaning_of_contexts(column: str, present: set[str], name: str) -> str:
    if not present.isdisjoint(GOLD_FIELDS):
        return "retrieved"
    if present & {"retrieved", "retrieved_chunks"}:
        return "passages"
    if "answer" in present:
        return "retrieved"
    if "reference" in present:  # a set that Ragas generated
        return "passages"
    raise gold_or_retrieved(name, column)

"""Converts a row of a test set to a case and its trace, and back."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from ragstage.errors import InputError
from ragstage.formats.chunks import chunks_from
from ragstage.formats.conversations import last_exchange, turns_from
from ragstage.formats.doubts import likely_field
from ragstage.formats.evidence import evidence_from, gold_evidence, quotes_in_cell
from ragstage.formats.known_layouts import DEEPEVAL, OURS
from ragstage.formats.layouts import GOLD_FIELDS, KNOWN_COLUMNS, ColumnMap
from ragstage.formats.paths import search_all
from ragstage.formats.rows import Row, column_key
from ragstage.formats.traces import TRACE_FIELDS, trace_from
from ragstage.formats.values import (
    as_fields,
    as_flag,
    as_list,
    as_mapping,
    as_number,
    as_text,
    errors_at,
    json_safe,
    parse_literal,
    says_no,
    says_nothing,
    wrong_value,
)
from ragstage.records.case import Case, Evidence, default_case_id
from ragstage.records.trace import Chunk, Chunks, Entry, Trace

_NAME_SEPARATORS = re.compile(r"[,;|\n]")
_KEYWORD_SEPARATORS = re.compile(r"[;|\n]|(?<!\d),|,(?!\d)")  # 10,000 is one keyword
# A comma separates files only after an ending such as .md or .pdf.
_FILE_SEPARATORS = re.compile(r"[;|\n]|(?<=\.\w\w),|(?<=\.\w{3}),|(?<=\.\w{4}),")
_LINE_BREAK = re.compile(r"\n")
_DEEPEVAL_SOURCE = re.compile(r"deepeval_source=(?P<doc_id>.*?),deepeval_context=(?P<text>.*)", re.DOTALL)
_LIKE_AN_ID = re.compile(r"[!-~]{1,200}")
_TURNS = re.compile(r"""\[\s*(?:\{\s*["'](?:content|role|type|text|id)["']|\w+Message\()""", re.IGNORECASE)
_MAY_SAY_NOTHING = frozenset({*GOLD_FIELDS, "facts", "keywords", "tags", "history", "answerable", "pinned"})
_NO_REFERENCE = frozenset({"n/a", "-", "\u2013", "\u2014"})  # "None" may be the right answer
_NO_TRACE = Trace()


class Fields:
    """A row's values under ragstage's field names, without the empty ones."""

    __slots__ = ("flat", "metadata", "plan", "values")

    def __init__(self, row: Row, plan: ColumnMap) -> None:
        self.plan, self.flat = plan, row.flat
        self.values: dict[str, Any] = {}
        self.metadata: dict[str, Any] = {}
        for column, value in row.values.items():
            if value is None or (isinstance(value, float) and value != value):
                continue
            field = plan.fields.get(column)
            if field is None:
                if column not in plan.inside:
                    self.metadata[column] = value
            elif not (row.flat and type(value) is str):
                self.values[field] = value
            elif (cell := value.strip()) not in ("", "nan", "NaN"):
                self.values[field] = cell
        if plan.paths:
            self.values |= (found := search_all(plan.paths, row.whole or row.values))
            plan.reached.update(found)
        self._read_as_typed()

    def _read_as_typed(self) -> None:
        """Takes out what people type for no value, and unpacks a question that is a whole conversation."""
        values = self.values
        for field in _MAY_SAY_NOTHING.intersection(values):
            if type(value := values[field]) is str and says_nothing(value):
                del values[field]
        if self.flat and str(values.get("reference")).lower() in _NO_REFERENCE:
            del values["reference"]
        if "error" in values and says_no(values["error"]):
            del values["error"]
        if "tokens" in values:
            with suppress(InputError):  # files use this name for other things too
                values["tokens"] = as_number(values["tokens"], "tokens", whole=True)
        asked = values.get("question", "")
        if (self.flat or not isinstance(asked, str)) and _TURNS.match(str(asked)):
            exchange = last_exchange(asked, self.column("question"))
            self.values = exchange | values | {"question": exchange["question"]}

    def column(self, field: str) -> str:
        """Returns the name of the column that holds a field, for messages."""
        for column, ours in self.plan.fields.items():
            if ours == field:
                return column
        return field

    def text(self, field: str) -> str | None:
        value = self.values.get(field)
        if value is None:
            return None
        return (value if type(value) is str else as_text(value, self.column(field))).strip() or None

    def flag(self, field: str) -> bool | None:
        value = self.values.get(field)
        return None if value is None or value == "" else as_flag(value, self.column(field))

    def texts(self, field: str, separators: re.Pattern[str] | None = None) -> tuple[str, ...]:
        if (value := self.values.get(field)) is None:
            return ()
        column = self.column(field)
        items = as_list(value, column, separators if self.flat else None)
        return tuple(text for item in items if item is not None and (text := as_text(item, column).strip()))

    def chunks(self, field: str) -> Chunks | None:
        if (value := self.values.get(field)) is None:
            return None
        column = self.column(field)
        if self.plan.layout is DEEPEVAL:
            value = _deepeval_list(value, column)
        chunks = chunks_from(value, column)
        if field.endswith("_chunks") and all(_looks_like_an_id(chunk) for chunk in chunks):
            # Home-made files put ids or texts under this name.
            return tuple(Chunk(id=chunk.text) for chunk in chunks)
        return chunks


def entry_from(row: Row, plan: ColumnMap, *, needs_question: bool = True) -> Entry:
    with errors_at(row.place):
        fields = Fields(row, plan)
        if needs_question and fields.text("question") is None:
            column = fields.column("question")
            raise InputError(f"'{column}' is missing or empty. Every case needs a question.")
        return Entry(_case(fields), trace_of(fields))


def trace_of(fields: Fields) -> Trace | None:
    values = fields.values
    if "retrieved_ids" in values or "retrieved_chunks" in values or fields.plan.layout is not OURS:
        values = values | {"retrieved": _retrieved(fields)}
    if fields.flat and "citations" in values:
        values = values | {"citations": fields.texts("citations", _NAME_SEPARATORS)}
    if values.keys().isdisjoint(TRACE_FIELDS):
        return None
    trace = trace_from(values)
    return None if trace == _NO_TRACE else trace


def case_to_row(case: Case) -> dict[str, Any]:
    """Converts a case to a line of a test set, which reads back as the same case."""
    row: dict[str, Any] = as_fields(case)
    if len(case.reference) == 1:
        row["reference"] = case.reference[0]
    row.pop("finding", None)
    metadata = row.pop("metadata", {})
    nested = {
        key: value for key, value in metadata.items() if column_key(key) in KNOWN_COLUMNS or likely_field(key)
    }
    row |= {key: value for key, value in metadata.items() if key not in nested}
    return row | {"metadata": nested} if nested else row


def entry_to_row(entry: Entry) -> dict[str, Any]:
    trace = entry.trace and msgspec.structs.replace(entry.trace, empty_fields=())
    return case_to_row(entry.case) | (as_fields(trace) or {})


def _case(fields: Fields) -> Case:
    values, question = fields.values, fields.text("question") or ""
    history = turns_from(values["history"], fields.column("history")) if "history" in values else ()
    inputs = json_safe(as_mapping(values["inputs"], "inputs"), "inputs") if "inputs" in values else {}
    given = fields.chunks("given_context")
    return Case(
        id=fields.text("id") or default_case_id(question, history, inputs),
        question=question,
        reference=_references(fields),
        facts=fields.texts("facts", _LINE_BREAK),
        evidence=_evidence(fields),
        answerable=fields.flag("answerable"),
        keywords=fields.texts("keywords", _KEYWORD_SEPARATORS),
        tags=fields.texts("tags", _NAME_SEPARATORS),
        history=history,
        inputs=inputs,
        given_context=None if given is None else tuple(chunk.text or "" for chunk in given),
        origin=_origin(fields),
        pinned=bool(fields.flag("pinned")),
        group=fields.text("group"),
        metadata=_metadata(fields),
    )


def _references(fields: Fields) -> tuple[str, ...]:
    """Reads the references. Only a sheet's list of strings is split, since an answer may look like JSON."""
    value = fields.values.get("reference")
    if isinstance(value, str):
        spelled = (
            parse_literal(value, fields.column("reference")) if fields.flat and value[:1] == "[" else None
        )
        if not (isinstance(spelled, list) and all(isinstance(item, str) for item in spelled)):
            return (text,) if (text := value.strip()) else ()
    return tuple(dict.fromkeys(fields.texts("reference")))


def _evidence(fields: Fields) -> tuple[Evidence, ...]:
    """Reads the most precise kind of label that the row has. The other kinds are kept as metadata."""
    values = fields.values
    unused = [kind for kind in GOLD_FIELDS if kind in values]
    while unused:
        kind = unused.pop(0)
        if kind == "evidence":
            is_typed = fields.flat and isinstance(values[kind], str)
            given = quotes_in_cell(values[kind], fields.column(kind)) if is_typed else values[kind]
            items = evidence_from(given, fields.column(kind))
        elif kind == "doc_ids":
            names = dict.fromkeys(fields.texts(kind, _FILE_SEPARATORS))
            items = tuple(Evidence(doc_id=name) for name in names)
        else:
            chunks = () if kind == "chunk_ids" else fields.chunks(kind)
            ids = fields.texts("chunk_ids", _NAME_SEPARATORS)
            if ids and len(chunks or ids) == len(ids):
                chunks, unused = _with_ids(chunks, ids), [other for other in unused if other != "chunk_ids"]
            items = tuple(dict.fromkeys(filter(None, map(gold_evidence, chunks or ()))))
        if items:
            fields.metadata.update({fields.column(other): values[other] for other in unused})
            return items
    return ()


def _retrieved(fields: Fields) -> Chunks | None:
    chunks = fields.chunks("retrieved" if "retrieved" in fields.values else "retrieved_chunks")
    if "retrieved_ids" not in fields.values:
        return chunks
    ids = fields.texts("retrieved_ids", _NAME_SEPARATORS)
    if chunks and ids and len(ids) != len(chunks):
        raise InputError(
            f"'{fields.column('retrieved_ids')}' lists {len(ids)} ids for {len(chunks)} retrieved chunks. "
            "Give one for each, in the same order."
        )
    return _with_ids(chunks, ids) if ids else chunks or ()


def _with_ids(chunks: Chunks | None, ids: tuple[str, ...]) -> Chunks:
    pairs = zip(chunks or [Chunk()] * len(ids), ids, strict=True)
    return tuple(msgspec.structs.replace(chunk, id=name) for chunk, name in pairs)


def _origin(fields: Fields) -> Any:
    origin = fields.text("origin")
    if origin is None:
        # What Ragas and LlamaIndex note about a question that a model wrote.
        made = fields.metadata
        author = made.get("query_by", "")
        kind = author.get("type") if isinstance(author, Mapping) else author
        by_model = str(kind).partition(" ")[0] == "ai"
        return "synthetic" if by_model or "synthesizer_name" in made or "evolution_type" in made else None
    if origin.lower() not in ("real", "synthetic"):
        raise wrong_value(fields.column("origin"), "'real' or 'synthetic'", origin)
    return origin.lower()


def _metadata(fields: Fields) -> dict[str, Any]:
    metadata = fields.metadata
    if (given := fields.values.get("metadata")) is not None:
        spelled = parse_literal(given, "metadata") if fields.flat and str(given).startswith("{") else given
        metadata = {**(spelled if isinstance(spelled, Mapping) else {"metadata": spelled}), **metadata}
    return {str(name): json_safe(value, name, 1) for name, value in metadata.items()}


def _deepeval_list(value: Any, column: str) -> list[Any]:
    """Reads DeepEval's chunks: it joins them with "|", and writes each one's source into its text."""
    if isinstance(value, str) and not value.startswith(('["', "['", "[]")):
        value = [part for part in value.split("|") if part.strip()]
    return [
        marked.groupdict() if isinstance(item, str) and (marked := _DEEPEVAL_SOURCE.match(item)) else item
        for item in as_list(value, column)
    ]


def _looks_like_an_id(chunk: Chunk) -> bool:
    return chunk.id is None and chunk.doc_id is None and bool(_LIKE_AN_ID.fullmatch(chunk.text or ""))

"""Reading a test set: its cases, and the traces recorded for them."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain, starmap
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ragstage.errors import InputError
from ragstage.formats import otlp, retrieval_sets
from ragstage.formats.entries import Fields, case_to_row, entry_from, entry_to_row, trace_of
from ragstage.formats.layouts import GOLD_FIELDS, KNOWN_COLUMNS, NOTHING, RECORDED_FIELDS, AmbiguityError
from ragstage.formats.loaded import TestSet
from ragstage.formats.paths import compiled
from ragstage.formats.planning import OUTPUTS, PlannedTable
from ragstage.formats.reading import is_path, name_of
from ragstage.formats.rows import column_key
from ragstage.formats.tables import Row, is_listing, rows_from
from ragstage.formats.values import errors_at
from ragstage.records.case import Case
from ragstage.records.spool import Spool
from ragstage.records.trace import Entry, Trace, spooled_entry
from ragstage.text.prompts import letters
from ragstage.text.wording import count, some

__all__ = ["TestSet", "case_to_row", "entry_to_row", "read_test_set"]

_SUMMARY = re.compile(r"(?:grand )?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)
_MOST_ADDED_BY_JOINING = 20
"""Letters and digits a chunk, as in "Document 12:"."""
_WHOLE_FILE_READERS = (
    (retrieval_sets.is_llamaindex_set, retrieval_sets.read_llamaindex_set),
    (otlp.is_otlp, otlp.read_otlp),
)
"""For layouts in which a row is not a case: a function that checks the first row, and the reader."""


def read_test_set(
    source: Any,
    *,
    traces: Any = None,
    columns: Mapping[str, str] | None = None,
    repeats: bool = False,
    spool: Spool | None = None,
) -> TestSet:
    """Reads cases and their traces, each from a path, a data frame, or an iterable of dicts or records.

    `columns` maps a field to the column that holds it. `repeats` lets several cases share an id.
    `spool` takes the traces of a large test set out of memory.
    """
    columns = columns or {}
    tables: list[PlannedTable] = []
    sources = [source] if traces is None else [source, traces]
    files = tuple(map(str, sources)) if all(map(is_path, sources)) else ()
    wanted = ("reference", *GOLD_FIELDS, *(OUTPUTS if traces is None else ()))
    plan = partial(PlannedTable, mapped=columns, files=files, wanted=wanted, is_log=repeats)
    if is_path(source) and retrieval_sets.is_beir(Path(source)):
        test_set = retrieval_sets.read_beir(Path(source))
    else:
        test_set = _read_cases(source, columns, repeats, tables, plan, spool)
    if not test_set.entries:
        raise InputError(
            f'{name_of(source, "cases")}: holds no cases. A case is a line such as {{"question": "..."}}.'
        )
    if traces is not None:
        name = name_of(traces, "traces")
        rows = otlp.as_trace_rows(_rows(traces, "traces", columns), name)
        tables.append(plan(rows, name, wanted=OUTPUTS))
        _attach_traces(tables[-1], test_set, spool)
    elif 0 < len(bare := [e.case.id for e in test_set.entries if not e.has_trace]) < len(test_set.entries):
        test_set.notices.append(
            f"{name_of(source, 'cases')}: no trace is recorded for {_counted(bare, 'case')}."
        )
    for field, theirs in columns.items():
        if tables and theirs != NOTHING and not any(field in table.fields for table in tables):
            raise tables[0].missing(field)
    fields = {field for table in tables for field in table.fields}
    _note_empty_columns(test_set.entries, fields, spool)
    return test_set


def _note_empty_columns(entries: list[Entry], fields: set[str], spool: Spool | None) -> None:
    """Marks the output columns that are empty in every row, so that they count as lost output."""

    def traces() -> Iterator[Trace]:
        return filter(None, (entry.trace for entry in entries))

    empty = []
    if any(entry.case.reference or entry.case.facts for entry in entries):
        empty += ["answer"] * ("answer" in fields and all(trace.answer is None for trace in traces()))
    if fields & (RECORDED_FIELDS - {"answer"}) and not any(trace.has_chunks for trace in traces()):
        empty.append("retrieved")
    for at, entry in enumerate(entries if empty else ()):
        if trace := entry.trace:
            entries[at] = spooled_entry(Entry(entry.case, replace(trace, empty_fields=tuple(empty))), spool)


def _counted(ids: list[str], noun: str) -> str:
    return f"{count(len(ids), noun)} ({some(ids, 3)})"


def _rows(source: Any, name: str, columns: Mapping[str, str]) -> Iterator[Row]:
    if isinstance(source, TestSet):
        source = source.entries
    elif isinstance(source, Case | Entry):
        source = [source]
    if is_listing(source):
        source = map(_as_row, source)
    theirs = [spelling for column in columns.values() for spelling in (column, *compiled(column).roots)]
    return rows_from(source, name, (*KNOWN_COLUMNS, *theirs))


def _as_row(item: Any) -> Any:
    if isinstance(item, Case | Entry):
        return case_to_row(item) if isinstance(item, Case) else entry_to_row(item)
    return {"question": item} if isinstance(item, str) else item


def _read_cases(
    source: Any,
    columns: Mapping[str, str],
    repeats: bool,
    tables: list[PlannedTable],
    planned: Callable[..., PlannedTable],
    spool: Spool | None,
) -> TestSet:
    name = name_of(source, "cases")
    rows = _rows(source, "cases", columns)
    if (first := next(rows, None)) is None:
        return TestSet([], [])
    rows = chain([first], rows)
    for recognises, read in _WHOLE_FILE_READERS:
        if recognises(first.values):
            return read(rows, name)
    tables.append(table := planned(rows, name))
    if "question" not in {*table.plan.fields.values(), *table.plan.reached}:
        raise table.missing("question")
    entries, places, renamed = [], dict[str, str](), dict[str, int]()
    summaries = []
    for row, plan in table:
        entry = entry_from(row, plan)
        if row.flat and _SUMMARY.fullmatch(entry.case.question) and not entry.case.expects_answer:
            summaries.append(f"{row.place}: left out '{entry.case.question}', which sums up the sheet.")
            continue
        if (key := entry.case.id) in places and not repeats:
            if Fields(row, plan).text("id") is not None:
                raise _duplicate(row, key, places[key], by_question=False)
            renamed[key] = renamed.get(key, 1) + 1
            entry = Entry(replace(entry.case, id=f"{key}-{renamed[key]}"), entry.trace)
        places.setdefault(entry.case.id, row.place)
        entries.append(spooled_entry(entry, spool))
    notices = _check_gold(table, entries, columns) + summaries
    if renamed:
        notices.append(
            f"{name}: kept every repeat of {_counted(list(renamed), 'question')}, under numbered ids."
        )
    return TestSet(entries, notices, layout=table.plan.layout.name)


def _check_gold(table: PlannedTable, entries: list[Entry], columns: Mapping[str, str]) -> list[str]:
    """Drops gold text that is only the retrieved text again, and returns the table's notices."""
    gold = sorted(table.fields & {"evidence", "passages", "gold_chunks"} - columns.keys())
    if not gold:
        return table.notices()
    column = next((column for column, field in table.plan.fields.items() if field == gold[0]), gold[0])
    traced = ((entry.case, entry.trace) for entry in entries if entry.trace and entry.trace.has_chunks)
    same = starmap(_gold_is_retrieved, traced)
    why = f"{table.name}: '{column}' equals the retrieved text on every row"
    if next(same, False) and all(same):
        if gold[0] == "evidence":  # our own labels stand, since a perfect search looks the same
            doubt = f"{why}. If it is a copy and not gold, pass --map evidence={NOTHING}."
            return table.notices() + [doubt] * (len(entries) > 1 and len(entries[0].case.evidence) > 1)
        entries[:] = [replace(entry, case=replace(entry.case, evidence=())) for entry in entries]
        return [*table.notices(copied=gold), f"{why}, so it is not read as gold."]
    if column_key(column) == "contexts" and "answer" in table.fields:
        problem = f"'{column}' could be the gold text, or another form of the retrieved text."
        readings = {"retrieved text": {"passages": NOTHING}, "gold": {"passages": column}}
        raise table.refusal(AmbiguityError(table.name, problem, readings))
    return table.notices()


def _gold_is_retrieved(case: Case, trace: Trace) -> bool:
    """Whether the gold text is the chunks, in any order and however they were joined."""
    gold = letters(" ".join(item.passage or item.text or "" for item in case.evidence))
    chunks = [letters(chunk.text or "") for chunk in trace.retrieved or trace.context or ()]
    added = len(gold) - sum(map(len, chunks))
    is_all_there = bool(gold and chunks) and all(chunk and chunk in gold for chunk in chunks)
    return is_all_there and added <= _MOST_ADDED_BY_JOINING * len(chunks) * (len(chunks) > 1)


def _duplicate(row: Row, key: str, first_place: str, by_question: bool) -> InputError:
    earlier = first_place.rpartition(", ")[2]
    if by_question:
        return InputError(
            f"{row.place}: duplicate 'question', first at {earlier}. Remove one, or give each its own 'id'."
        )
    return InputError(f"{row.place}: duplicate 'id' {key}, first at {earlier}. Give each its own.")


def _attach_traces(table: PlannedTable, test_set: TestSet, spool: Spool | None) -> None:
    """Pairs traces with cases by id or, for a trace that has none, by question."""
    if not table.columns:
        raise InputError(f"{table.name}: holds no traces.")
    if not table.fields & {*RECORDED_FIELDS, "error"}:
        raise table.missing("retrieved")
    by_question: dict[str, list[str]] = {}
    for entry in test_set.entries:
        by_question.setdefault(entry.case.question, []).append(entry.case.id)
    found: dict[str, tuple[Entry, str]] = {}
    for row, plan in table:
        with errors_at(row.place):
            fields = Fields(row, plan)
            key, trace = _case_id(fields, by_question), trace_of(fields)
        if key in found:
            raise _duplicate(row, key, found[key][1], fields.text("id") is None)
        found[key] = spooled_entry(Entry(Case(key, ""), trace), spool), row.place
    ids = [entry.case.id for entry in test_set.entries]
    if found.keys().isdisjoint(ids):
        raise InputError(
            f"{table.name}: no trace has the 'id' of a case. "
            f"There are {_counted(list(found), 'trace')} and {_counted(ids, 'case')}."
        )
    test_set.notices.extend(table.notices())
    without = []
    for index, entry in enumerate(test_set.entries):
        traced, _ = found.pop(entry.case.id, (entry, ""))
        if traced.has_trace:
            test_set.entries[index] = replace(traced, case=entry.case)
        elif not entry.has_trace:
            without.append(entry.case.id)
            test_set.entries[index] = Entry(
                entry.case, Trace(error=f"{table.name} has no trace for this case")
            )
    if without:
        test_set.notices.append(
            f"{table.name}: no trace for {_counted(without, 'case')}; each counts as an error."
        )
    if found:
        test_set.notices.append(f"{table.name}: left out {_counted(list(found), 'trace')} that no case has.")


def _case_id(fields: Fields, by_question: dict[str, list[str]]) -> str:
    if key := fields.text("id"):
        return key
    question = fields.text("question") or fields.text("query")
    if question is None:
        raise InputError("'id' is missing. A trace needs the id of its case, or its question.")
    ids = by_question.get(question, [f'"{question[:40]}"'])
    if len(ids) > 1:
        raise InputError(
            f"'id' is missing, and {_counted(ids, 'case')} ask this question. Give the trace an id."
        )
    return ids[0]

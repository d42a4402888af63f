"""Runs and their results."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec
from msgspec.structs import replace

from ragstage.errors import InputError, NotFoundError
from ragstage.records.case import Case
from ragstage.records.decoding import decode_run
from ragstage.records.redacted import redact_run
from ragstage.records.run import DETAIL_FIELDS, CaseResult, ResultSpool, Run, Score
from ragstage.records.trace import Trace
from ragstage.redaction import may_need_redaction, redact
from ragstage.store.database import Tables
from ragstage.store.texts import load_texts, save_texts, texts_of, with_texts

_encode = msgspec.json.Encoder(enc_hook=str).encode
_result_decoder = msgspec.json.Decoder(CaseResult)
RUN_NUMBER = "(SELECT number FROM runs WHERE id = ?)"
_PAGES_BETWEEN_CHECKPOINTS = 16_384
_NO_RUNS = "It has no runs yet: start with 'ragstage run'."
_HALF_IMPORTED = "importing"
"""Stands in place of a sweep, which keeps the run out of every list."""
_PLACES_FROM_NEWEST = {"latest": 0, "previous": 1}


class _CaseAlone(msgspec.Struct):
    case: Case | None = None


def decode_result(stored: bytes) -> CaseResult:
    """Decodes a result, and redacts any secret that an earlier release stored in it."""
    result = _result_decoder.decode(stored)
    return redact(result) if may_need_redaction(stored) else result


def _share_scores(results: list[CaseResult]) -> None:
    """Keeps one copy of equal scores. They are told apart as written, since 0.0 equals -0.0."""
    seen: dict[bytes, Score] = {}
    for result in results:
        for name, score in result.scores.items():
            result.scores[name] = seen.setdefault(_encode(score), score)


def _sharing_chunks(trace: Trace) -> Trace:
    """Keeps one copy of a context that repeats the retrieved list."""
    if trace.retrieved and trace.context == trace.retrieved:
        return replace(trace, context=trace.retrieved)
    return trace


class RunStore(Tables):
    def save_header(self, run: Run) -> None:
        self._database.write(
            "INSERT INTO runs (id, header, sweep) VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET header = "
            "excluded.header",
            (
                run.id,
                _encode(redact_run(replace(run, cases=[]))),
                None if run.rescores else run.settings.sweep,
            ),
        )

    def save_results(self, run_id: str, results: Sequence[tuple[int, CaseResult]]) -> None:
        """Saves results at their positions in the test set. A settled case leaves the journal."""
        texts = {text: None for _, result in results if result.trace for text in texts_of(result.trace)}
        with self._database.transaction() as connection:
            (run,) = connection.execute(f"SELECT {RUN_NUMBER}", (run_id,)).fetchone()
            numbers = save_texts(connection, texts)
            rows = []
            for position, result in results:
                details = {
                    field: value for field in DETAIL_FIELDS if (value := getattr(result, field)) is not None
                }
                if result.trace:
                    details["trace"] = with_texts(result.trace, numbers.__getitem__)
                rows.append((run, position, result.id, _encode(result.without_details()), _encode(details)))
            connection.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?)", rows)
            connection.executemany(
                "DELETE FROM journal WHERE run = ? AND case_id = ?",
                [(run, result.id) for _, result in results if result.timings and result.is_settled],
            )

    def save_verdicts(self, run_id: str, results: Sequence[CaseResult]) -> None:
        with self._database.transaction() as connection:
            connection.executemany(
                f"UPDATE results SET verdict = ? WHERE run = {RUN_NUMBER} AND case_id = ?",
                [(_encode(result.without_details()), run_id, result.id) for result in results],
            )

    def begin_import(self, run: Run) -> None:
        header = _encode(redact_run(replace(run, cases=[])))
        self._database.write(
            "INSERT INTO runs (id, header, sweep) VALUES (?, ?, ?)", (run.id, header, _HALF_IMPORTED)
        )

    def finish_import(self, run_id: str, started: str) -> None:
        """Lists the run, after the last of the store's own runs that started no later."""
        self._database.write(
            "UPDATE runs SET sweep = NULL, imported_place = "
            "(SELECT printf('%012d %s %s', max(number), ?2, ?1) FROM listed_runs WHERE NOT imported "
            "AND substr(json_extract(CAST(header AS TEXT), '$.started'), 1, length(?2)) <= ?2) WHERE id = ?1",
            (run_id, started),
        )

    def delete_half_imported(self) -> None:
        self._database.write("DELETE FROM runs WHERE sweep = ?", (_HALF_IMPORTED,))

    def delete(self, run_id: str) -> None:
        self._database.write("DELETE FROM runs WHERE id = ?", (run_id,))

    def count(self) -> int:
        return int(self._database.value("SELECT count(*) FROM listed_runs"))

    def headers(self, limit: int = -1, offset: int = 0, *, imported: bool = True) -> list[Run]:
        """Returns runs without their cases, the newest first. A sweep's trials are left out."""
        rows = self._database.rows(
            "SELECT header FROM listed_runs WHERE imported <= ? ORDER BY place DESC LIMIT ? OFFSET ?",
            (imported, limit, offset),
        )
        with self._database.explained():
            return [decode_run(header) for (header,) in rows]

    def find(self, name: str) -> Run | None:
        """Finds the header of "latest", "previous", or the run whose id is, starts or ends with `name`."""
        if name in _PLACES_FROM_NEWEST:
            return next(iter(self.headers(1, _PLACES_FROM_NEWEST[name])), None)
        rows = self._database.rows(
            "SELECT id, header FROM runs WHERE id = ?", (name,)
        ) or self._database.rows(
            "SELECT id, header FROM runs WHERE ?1 IN (substr(id, 1, length(?1)), substr(id, "
            "-length(?1))) LIMIT 2",
            (name,),
        )
        if len(rows) > 1:
            raise InputError(
                f"'{name}' fits several runs, such as {rows[0][0]} and {rows[1][0]}. Give more of the id."
            )
        with self._database.explained():
            return decode_run(rows[0][1]) if rows else None

    def require(self, name: str) -> Run:
        """Returns what `find` does, and raises an error if there is no such run."""
        if name and (run := self.find(name)):
            return run
        advice = "'ragstage history' lists the runs." if self.count() else _NO_RUNS
        raise NotFoundError(f"There is no run '{name}' in the store. {advice}")

    def results(
        self, run_id: str, *, details: bool = False, only: Collection[str] | None = None
    ) -> Sequence[CaseResult]:
        """Returns results in the order of the test set. `only` picks cases by id."""
        # The plus keeps SQLite from walking the whole run in order to find a few cases.
        wanted = (
            "ORDER BY position"
            if only is None
            else "AND case_id IN (SELECT value FROM json_each(?)) ORDER BY +position"
        )
        results: list[CaseResult] = []
        spool = ResultSpool()
        with self._database.pages(
            f"SELECT verdict{', details' * details} FROM results WHERE run = {RUN_NUMBER} {wanted}",
            (run_id,) if only is None else (run_id, _encode(list(only)).decode()),
        ) as pages:
            for rows in pages:
                page = [decode_result(row[0][:-1] + b"," + row[1][1:] if details else row[0]) for row in rows]
                _share_scores(page)
                page = self._with_texts(page) if details else page
                results += map(spool.lightened, page) if details and only is None else page
        return spool.whole(results)

    def _with_texts(self, results: list[CaseResult]) -> list[CaseResult]:
        """Puts each chunk's text in place of its number."""
        numbers = {number for result in results if result.trace for number in texts_of(result.trace)}
        texts = redact(load_texts(self._database, numbers))
        return [
            replace(r, trace=with_texts(_sharing_chunks(r.trace), texts.__getitem__)) if r.trace else r
            for r in results
        ]

    def cases(self, run_id: str) -> list[Case]:
        """Returns the test set as it was run, which is far less to read than its traces."""
        rows = self._database.rows(
            f"SELECT details FROM results WHERE run = {RUN_NUMBER} ORDER BY position", (run_id,)
        )
        with self._database.explained():
            cases = [msgspec.json.decode(details, type=_CaseAlone).case for (details,) in rows]
        return [case for case in cases if case]  # an imported run may lack them

    def with_live_status(self, run: Run) -> Run:
        """A run is in progress only while a process has its claim, since a killed one cannot say so."""
        return replace(run, in_progress=run.status == "running" and self._database.is_locked(run.id))

    @contextmanager
    def claimed(self, run_id: str) -> Iterator[None]:
        """Keeps a second process from writing to the same run. The claim ends with the process."""
        # A run writes the same index pages over and over, and each checkpoint would copy them once more.
        self._database.rows(f"PRAGMA wal_autocheckpoint = {_PAGES_BETWEEN_CHECKPOINTS}")
        if_taken = f"Run {run_id} is still going in another process. Let it end, or stop it."
        with self._database.exclusive(run_id, if_taken):
            try:
                yield
            finally:
                with suppress(OSError):  # Windows does not delete an open file, but unlocking does it there
                    (self._database.folder / f"{run_id}.lock").unlink()

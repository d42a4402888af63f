"""What a command was pointed at, and the labels that are to be measured.

A file either labels the answers of a run, and is saved in the store, or brings its own answers or verdicts,
and is measured as it is.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ragstage.calibration.agreement.records import STORE
from ragstage.calibration.agreement.stored import rated_from
from ragstage.calibration.bias.reader import holds_pairs
from ragstage.calibration.labels.importing import import_rows
from ragstage.calibration.labels.reader import LabelRow, criterion_name, read_labels
from ragstage.calibration.labels.records import Rated, Scale
from ragstage.calibration.labels.scales import known_criteria, scale_of
from ragstage.calibration.labels.standalone import rated_in_file
from ragstage.calibration.labels.subjects import rubrics_of
from ragstage.calibration.loading import load_run
from ragstage.calibration.store import LabelStore
from ragstage.errors import InputError
from ragstage.formats.reading import open_bytes, suffix_of
from ragstage.formats.rubrics import read_rubrics
from ragstage.records.judgement import RubricInfo
from ragstage.records.run import Run
from ragstage.store.database import Database
from ragstage.store.runs import RunStore

_RUN_FILE = re.compile(rb'\s*\{\s*"format"\s*:\s*\d')


@dataclass(frozen=True)
class Request:
    sources: Sequence[str] = ()
    """Runs and files, in any order."""
    criteria: Sequence[str] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    rater_columns: Sequence[str] = ()
    rater: str | None = None
    """For rows that name none."""
    random: bool = False
    """Whether the files label a sample that the user drew at random from the run."""
    scale: tuple[float, float] | None = None
    rubrics: str | None = None


@dataclass(frozen=True)
class LabelSet:
    source: str
    """STORE, or the files as a command names them."""
    run: Run | None
    """None for a file that stands alone."""
    scales: dict[str, Scale]
    rated: dict[str, list[Rated]]
    """By criterion."""
    notes: list[str]

    @property
    def stands_alone(self) -> bool:
        return self.source != STORE

    @property
    def stored_judges(self) -> list[str]:
        return list(
            dict.fromkeys(name for items in self.rated.values() for item in items for name in item.stored)
        )


def is_table(source: str) -> bool:
    """Whether it names a file other than a run file."""
    if not Path(source).exists():
        return bool(suffix_of(source))
    with open_bytes(source) as file:
        return not _RUN_FILE.match(file.read(100))


def named_run(sources: Sequence[str], database: Database) -> Run | None:
    names = [source for source in sources if not is_table(source)]
    if len(names) > 1:
        raise InputError(f"Name one run, not both {names[0]} and {names[1]}.")
    return load_run(names[0], database) if names else None


def latest_judged(database: Database) -> Run | None:
    header = next((run for run in RunStore(database).headers() if run.judge), None)
    return header and load_run(header, database)


def label_set(request: Request, database: Database) -> LabelSet:
    """Saves the labels in those files that are about a run."""
    named = named_run(request.sources, database)
    run = named or latest_judged(database)
    wanted = [criterion_name(name) for name in request.criteria]
    files = {path: _read(path, request) for path in request.sources if is_table(path)}
    alone = [] if named else [path for path, rows in files.items() if _stands_alone(rows, run)]
    rows = [row for found in files.values() for row in found]
    store = LabelStore(database)
    if alone and len(alone) < len(files):
        other = next(path for path in files if path not in alone)
        raise InputError(f"{alone[0]} holds its own answers, and {other} labels a run's. Give them in turn.")
    if alone:
        rubrics = _rubrics(request, None, {*wanted, *(row.criterion or "" for row in rows)})
        scales, rated, notes = rated_in_file(rows, wanted, rubrics, request.rater, request.scale)
        return LabelSet(shlex.join(files), None, scales, rated, notes)
    labelled = {label.criterion for label in store.labels()}
    rubrics = _rubrics(request, run, {*wanted, *labelled, *(row.criterion or "" for row in rows)})
    notes = import_rows(rows, run, wanted, rubrics, request.rater, request.random, database) if rows else []
    labels = store.labels()
    labelled = {label.criterion for label in labels}
    if gone := sorted(labelled - set(known_criteria(rubrics))):
        notes.append(f"The labels for {', '.join(gone)} are kept, and left out: there is no such rubric now.")
    scales = {name: scale_of(name, rubrics) for name in wanted or sorted(labelled.difference(gone))}
    rated = {name: found for name, scale in scales.items() if (found := rated_from(labels, scale, database))}
    return LabelSet(STORE, run, scales, rated, notes)


def require_labels(labels: LabelSet) -> None:
    if not labels.rated:
        which = f" for {', '.join(labels.scales)}" if labels.scales else ""
        first = "" if labels.run else "Make a run with a judge ('ragstage run'). "
        raise InputError(
            f"There are no labels{which} yet. {first}Draw cases for a person to label with 'ragstage judge "
            "calibrate --sample 50', or name a file of labelled answers."
        )


def _read(path: str, request: Request) -> list[LabelRow]:
    if not (request.columns or request.rater_columns) and holds_pairs(path):
        raise InputError(
            f"{path} holds pairs of answers. Give it to 'ragstage judge pairwise' or 'judge bias'."
        )
    return read_labels(path, request.columns, request.rater_columns)


def _stands_alone(rows: Sequence[LabelRow], run: Run | None) -> bool:
    if any(row.key for row in rows):
        return False
    for row in rows:
        case, trace = (row.entry.case, row.entry.trace) if row.entry else (None, None)
        if row.stored or (case and trace and (case.reference or case.facts or trace.all_chunks)):
            return True
    several_raters = len({name for row in rows for name in row.ratings}) > 1
    has_answers = any(row.entry and row.entry.trace for row in rows)
    ids = {row.case_id for row in rows}
    return (several_raters or has_answers) and (
        run is None or ids.isdisjoint(result.id for result in run.cases)
    )


def _rubrics(request: Request, run: Run | None, criteria: set[str]) -> Mapping[str, RubricInfo]:
    """The files are read only where a criterion needs a rubric that the run does not describe."""
    used = rubrics_of(run)
    if all(name in known_criteria(used) for name in criteria if name.startswith("rubric.")):
        return used
    return {**{name: rubric.info for name, rubric in read_rubrics(request.rubrics).items()}, **used}

"""Loading the labels that a command is to measure, from the store or from files.

A file either labels the answers of a run, and is saved in the store, or brings its own answers or verdicts,
and is measured as it is.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ragstage.calibration.agreement.records import STORE
from ragstage.calibration.bias.reader import holds_pairs
from ragstage.calibration.labels.importing import import_rows
from ragstage.calibration.labels.reader import LabelRequest, LabelRow, read_labels
from ragstage.calibration.labels.records import Label, Rated, Rubrics, Scale
from ragstage.calibration.labels.scales import known_criteria, scale_of
from ragstage.calibration.labels.standalone import rated_in_file
from ragstage.calibration.labels.subjects import rubrics_of
from ragstage.calibration.store import LabelStore
from ragstage.errors import InputError
from ragstage.formats.reading import open_bytes, suffix_of
from ragstage.formats.rubrics import read_rubrics
from ragstage.records.run import Run
from ragstage.run.loading import load_saved_run
from ragstage.store.database import Database
from ragstage.store.runs import RunStore

_RUN_FILE = re.compile(rb'\s*\{\s*"format"\s*:\s*\d')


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

    def require_some(self) -> None:
        if not self.rated:
            which = f" for {', '.join(self.scales)}" if self.scales else ""
            first = "" if self.run else "Make a run with a judge ('ragstage run'). "
            raise InputError(
                f"There are no labels{which} yet. {first}Draw cases for a person to label with 'ragstage "
                "judge calibrate --sample 50', or name a file of labelled answers."
            )

    @property
    def answers(self) -> list[Rated]:
        return [item for items in self.rated.values() for item in items]

    @property
    def stored_judges(self) -> list[str]:
        return list(dict.fromkeys(name for item in self.answers for name in item.stored))


def is_table(source: str) -> bool:
    """Whether it names a file other than a run file."""
    if not Path(source).exists():
        return bool(suffix_of(source))
    with open_bytes(source) as file:
        return not _RUN_FILE.match(file.read(100))


def label_set(request: LabelRequest, database: Database) -> LabelSet:
    """Loads the labels. Those in files that are about a run's answers are saved in the store first."""
    named = [source for source in request.sources if not is_table(source)]
    if len(named) > 1:
        raise InputError(f"Name one run, not both {named[0]} and {named[1]}.")
    chosen = named[0] if named else next((run for run in RunStore(database).headers() if run.judge), None)
    run = None if chosen is None else load_saved_run(chosen, database)
    files = {path: _read(path, request) for path in request.sources if path not in named}
    alone = [] if named else [path for path, rows in files.items() if _stands_alone(rows, run)]
    rows = [row for found in files.values() for row in found]
    store = LabelStore(database)
    if alone and len(alone) < len(files):
        other = next(path for path in files if path not in alone)
        raise InputError(f"{alone[0]} holds its own answers, and {other} labels a run's. Give them in turn.")
    if alone:
        return LabelSet(shlex.join(files), None, *rated_in_file(rows, request, _rubrics(request, None, rows)))
    rubrics = _rubrics(request, run, [*rows, *store.labels()])
    notes = import_rows(rows, run, request, rubrics, database) if rows else []
    labels = store.labels()
    labelled = {label.criterion for label in labels}
    if gone := sorted(labelled - set(known_criteria(rubrics))):
        notes.append(f"The labels for {', '.join(gone)} are kept but not measured, as that rubric is gone.")
    scales = {name: scale_of(name, rubrics) for name in request.wanted or sorted(labelled.difference(gone))}
    rated = {name: found for name, scale in scales.items() if (found := rated_from(labels, scale, database))}
    return LabelSet(STORE, run, scales, rated, notes)


def _read(path: str, request: LabelRequest) -> list[LabelRow]:
    if not (request.columns or request.rater_columns) and holds_pairs(path):
        raise InputError(f"{path} holds pairs of answers. Use 'ragstage judge pairwise' or 'judge bias'.")
    return read_labels(path, request)


def _stands_alone(rows: Sequence[LabelRow], run: Run | None) -> bool:
    """Whether a file brings its own answers or verdicts, and does not label those of the run."""
    if any(row.key for row in rows):
        return False
    for row in rows:
        case, trace = (row.entry.case, row.entry.trace) if row.entry else (None, None)
        if row.stored or (case and trace and (case.reference or case.facts or trace.all_chunks)):
            return True
    several_raters = len({name for row in rows for name in row.ratings}) > 1
    has_answers = any(row.entry and row.entry.trace for row in rows)
    ids = {row.case_id for row in rows}
    return (several_raters or has_answers) and not (run and any(result.id in ids for result in run.cases))


def _rubrics(request: LabelRequest, run: Run | None, labels: Iterable[LabelRow | Label]) -> Rubrics:
    """The run's rubrics. Rubric files are read only for a criterion that the run does not describe."""
    used, criteria = rubrics_of(run), {*request.wanted, *(label.criterion or "" for label in labels)}
    if all(name in known_criteria(used) for name in criteria if name.startswith("rubric.")):
        return used
    return {**{name: rubric.info for name, rubric in read_rubrics(request.rubrics).items()}, **used}


def rated_from(labels: Iterable[Label], scale: Scale, database: Database) -> list[Rated]:
    """Gathers the labels on each answer, without those that were given on an earlier scale of a rubric."""
    ratings: dict[str, dict[str, float]] = defaultdict(dict)
    for label in labels:
        if scale.fits(label):
            ratings[label.key][label.rater] = label.value
    subjects = LabelStore(database).subjects(ratings)
    return [Rated.of(subjects[key], given) for key, given in ratings.items()]

"""`judge promote`: pinning a judge, if agreement with people does not fall."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from ragstage.calibration.agreement.records import Pin
from ragstage.calibration.assessor import Progress
from ragstage.calibration.labels.loading import LabelSet, require_labels
from ragstage.calibration.labels.records import Subject
from ragstage.calibration.labels.subjects import detailed
from ragstage.calibration.status import is_same_judge
from ragstage.calibration.store import LabelStore, now
from ragstage.calibration.switching.compare import migration_between
from ragstage.calibration.switching.records import Promotion
from ragstage.calibration.switching.sides import (
    Side,
    kept_in,
    labelled_subjects,
    side_of,
    with_server_of,
    within_budget,
)
from ragstage.errors import InputError, JudgeUnavailableError
from ragstage.formats.config import Config
from ragstage.formats.config_edit import set_run_options
from ragstage.judges.registry import can_be_opened, turns_judging_off
from ragstage.records.judgement import JudgeInfo
from ragstage.records.run import Run
from ragstage.records.settings import JudgeSettings
from ragstage.store.database import Database
from ragstage.store.runs import RunStore


def promote(
    new: JudgeSettings,
    old: JudgeSettings,
    options: Mapping[str, str],
    labels: LabelSet,
    config: Config,
    database: Database,
    progress: Progress,
) -> Promotion:
    """`options` go into the config beside the judge. Where `old` has no name, it is the judge in use."""
    if not can_be_opened(new.name) or turns_judging_off(new.name):
        raise InputError(f"'{new.name}' cannot be pinned. Name a judge as for --judge, such as openai:MODEL.")
    require_labels(labels)
    subjects = labelled_subjects(labels)

    def ask(name: str) -> Side:
        settings = with_server_of(replace(old, name=name), new)
        return side_of(within_budget(settings, candidate), subjects, labels, database, progress)

    candidate = side_of(new, subjects, labels, database, progress)
    if (info := candidate.info) is None:
        raise InputError(
            f"{labels.source} holds verdicts under the name {new.name}. Rename them, so that it is asked."
        )
    incumbent = ask(old.name) if old.name else _in_use(info, ask, subjects, config, database)
    migration = migration_between(incumbent or candidate, candidate, labels, database)
    if incumbent is None:
        migration = replace(migration, old=None, usage=candidate.usage)
    promoted = not migration.obstacles
    if promoted:
        set_run_options(config, {"judge": new.name, **options})
        LabelStore(database).pin(Pin(now(), info.name, info.identity, info.reported_models))
    return Promotion(promoted, str(config.path), migration)


def _in_use(
    new: JudgeInfo,
    ask: Callable[[str], Side],
    subjects: Sequence[Subject],
    config: Config,
    database: Database,
) -> Side | None:
    """The pinned judge, else the one in the config, else the last other one that scored a run."""
    pin = LabelStore(database).pinned()
    runs = [(run, run.judge) for run in RunStore(database).headers() if run.judge]
    if pin is None:
        configured = config.values.get("run", {}).get("judge") or config.values.get("judge")
        if isinstance(configured, str) and configured != new.name and not turns_judging_off(configured):
            return ask(configured)
        other = next((judge.identity for _, judge in runs if judge.identity != new.identity), None)
        return _kept([run for run, judge in runs if judge.identity == other], subjects, database)
    if is_same_judge(new, pin):
        return None
    # A judge that was edited or retired cannot be asked, but its runs still hold its verdicts.
    kept = _kept([run for run, judge in runs if is_same_judge(judge, pin)], subjects, database)
    if kept and all(subject.key in kept.assessments for subject in subjects):
        return kept
    if pin.judge != new.name:
        with suppress(InputError, JudgeUnavailableError):
            if (asked := ask(pin.judge)).info and is_same_judge(asked.info, pin):
                return asked
    if kept is None:
        raise InputError(
            f"The pinned judge, {pin.judge} as of {pin.time[:10]}, has changed, and no run holds its "
            "verdicts. Say what to compare with: --old JUDGE, or --old-rubrics FOLDER."
        )
    return kept


def _kept(runs: Sequence[Run], subjects: Sequence[Subject], database: Database) -> Side | None:
    """The verdicts in one judge's runs, which come the newest first."""
    ids = {subject.case_id for subject in subjects}
    sides = [kept_in(replace(run, cases=list(detailed(run, ids, database).values()))) for run in runs]
    assessments = {key: found for side in reversed(sides) for key, found in side.assessments.items()}
    return Side(sides[0].name, sides[0].info, assessments) if sides else None

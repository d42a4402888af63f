"""`judge promote`: pinning a judge, if agreement with people does not fall."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from ragstage.calibration.agreement.records import Pin
from ragstage.calibration.agreement.standing import is_same_judge
from ragstage.calibration.assessor import Verdicts
from ragstage.calibration.store import LabelStore
from ragstage.calibration.switching.compare import migration_between
from ragstage.calibration.switching.records import Promotion
from ragstage.calibration.switching.sides import JudgeSwitch
from ragstage.errors import InputError, JudgeUnavailableError
from ragstage.formats.config import Config
from ragstage.formats.config_edit import set_run_options
from ragstage.judges.registry import can_be_opened, turns_judging_off
from ragstage.records.base import now
from ragstage.records.judgement import JudgeInfo
from ragstage.store.runs import RunStore


def promote_judge(switch: JudgeSwitch, options: Mapping[str, str], config: Config) -> Promotion:
    """Writes the new judge and its `options` to the config. An old judge with no name is the one in use."""
    name, labels = switch.new.name, switch.labels
    if not can_be_opened(name) or turns_judging_off(name):
        raise InputError(f"'{name}' cannot be pinned. Name a judge as for --judge, such as openai:MODEL.")
    labels.require_some()
    new = switch.ask(switch.new)
    if (info := new.info) is None:
        raise InputError(f"{labels.source} holds verdicts named {name}. Rename them, so that it is asked.")
    old = switch.ask_old(switch.old.name) if switch.old.name else _judge_in_use(switch, info, config)
    migration = migration_between(old or new, new, labels, switch.database)
    if not migration.obstacles:
        own = [f"{option}={value}" for option, value in switch.new.options.items()]
        set_run_options(config, {"judge": name, **options} | ({"judge_options": own} if own else {}))
        LabelStore(switch.database).pin(Pin(now(), info.name, info.identity, info.reported_models))
    migration = migration if old else replace(migration, old=None, usage=new.usage)
    return Promotion(not migration.obstacles, str(config.path), migration)


def _judge_in_use(switch: JudgeSwitch, new: JudgeInfo, config: Config) -> Verdicts | None:
    """The pinned judge, else the one in the config, else the last other one that scored a run."""
    pin = LabelStore(switch.database).pinned()
    runs = [(run, run.judge) for run in RunStore(switch.database).headers() if run.judge]
    subjects = [item.subject for item in switch.labels.answers if item.subject]
    ids = {subject.case_id for subject in subjects}
    if pin is None:
        configured = config.values.get("run", {}).get("judge") or config.values.get("judge")
        if isinstance(configured, str) and configured != new.name and not turns_judging_off(configured):
            return switch.ask_old(configured)
        other = next((judge.identity for _, judge in runs if judge.identity != new.identity), None)
        its_runs = [run for run, judge in runs if judge.identity == other]
        return switch.kept_in(its_runs, ids) if its_runs else None
    if is_same_judge(new, pin):
        return None
    # A judge that was edited or retired cannot be asked, but its runs still hold its verdicts.
    its_runs = [run for run, judge in runs if is_same_judge(judge, pin)]
    kept = switch.kept_in(its_runs, ids) if its_runs else None
    may_be_asked = pin.judge != new.name or switch.old.options != switch.new.options
    if may_be_asked and not (kept and all(subject.key in kept.assessments for subject in subjects)):
        with suppress(InputError, JudgeUnavailableError):
            if (asked := switch.ask_old(pin.judge)).info and is_same_judge(asked.info, pin):
                return asked
    if kept is None:
        raise InputError(
            f"The pinned judge, {pin.judge} as of {pin.time[:10]}, has changed, and no run holds its "
            "verdicts. Say what to compare with: --old JUDGE, or --old-rubrics FOLDER."
        )
    return kept

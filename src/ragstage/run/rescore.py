"""Scoring a saved run again, without its pipeline."""

from msgspec.structs import replace

from ragstage.formats.encoding import named_encoding
from ragstage.judges.registry import turns_judging_off
from ragstage.metrics.own import stored_names
from ragstage.records.settings import JudgeSettings
from ragstage.run.loading import RunSource, load_saved_run
from ragstage.run.plan import Job
from ragstage.store.database import Database


def rescoring(
    source: RunSource, database: Database, judge: JudgeSettings, metrics: tuple[str, ...] = ()
) -> Job:
    """The job that makes a new run from the traces, and the probes' answers, of a saved one."""
    run = load_saved_run(source, database, details=True)
    settings = replace(
        run.settings,
        judge=judge,
        metrics=metrics or stored_names(run),
        gold=run.settings.gold and not turns_judging_off(judge.name),
        concurrency=judge.concurrency,
        scheduler=None,
        encoding=run.settings.encoding or named_encoding(),
    )
    return Job(settings, rescore=run, note=f"{run.note or run.id}, scored again")

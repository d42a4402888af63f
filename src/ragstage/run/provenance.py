"""What a run records about where it came from, and which earlier run --resume continues."""

import secrets
import subprocess
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from ragstage.errors import InputError
from ragstage.records.base import digest
from ragstage.records.judgement import Usage
from ragstage.records.redacted import has_hidden_parts, redact_settings
from ragstage.records.run import NEWEST_RUN_FORMAT, RUN_FORMAT, CalibrationStatus, MetricSummary, Run
from ragstage.records.settings import JudgeSettings, RunSettings
from ragstage.redaction import redact_text
from ragstage.run.answers import criteria_for
from ragstage.run.plan import Plan
from ragstage.store.runs import RunStore

_RECENT_RUNS = 50


def new_run(plan: Plan, store: RunStore, same_code: Run | None = None) -> Run:
    """The commit and the hash of the code are taken from a run that is known to have the `same_code`."""
    now, job, same_code = datetime.now(UTC), plan.job, same_code or plan.job.rescore
    judge = plan.judge.info if plan.judge and criteria_for(plan.metrics) else None
    warnings: tuple[str, ...] = ()
    if judge and judge.rubrics:
        from ragstage.formats.rubrics import unversioned_changes

        warnings = tuple(
            unversioned_changes([run.judge for run in store.headers(_RECENT_RUNS) if run.judge], judge)
        )
    settings = job.settings
    if plan.driver:
        settings = replace(settings, build_defaults=dict(plan.driver.pipeline.build_defaults))
    # A reader of format 1 knows no definitions, so its gate would take a rise in such a metric for a gain.
    has_inverse_metric = not all(metric.higher_is_better for metric in plan.definitions.values())
    return Run(
        format=NEWEST_RUN_FORMAT if has_inverse_metric else RUN_FORMAT,
        id=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}",
        metrics=dict.fromkeys(plan.metrics, MetricSummary(None, None, None, 0, 0, 0)),
        stages={},
        usage=Usage(),
        cases=[],
        started=now.isoformat(timespec="seconds"),
        status="running",
        note=job.note and redact_text(job.note),
        commit=same_code.commit if same_code else _git_commit(job.folder),
        test_set=plan.test_set,
        planned=job.rescore.planned if job.rescore else len(plan.entries),
        settings=redact_settings(settings),
        steps=plan.steps,
        code=same_code.code if same_code else pipeline_code(job.settings, job.folder),
        rescores=job.rescore.id if job.rescore else None,
        judge=judge,
        calibration=CalibrationStatus() if judge else None,
        warnings=warnings,
        definitions=plan.definitions,
    )


def run_to_resume(fresh: Run, store: RunStore) -> Run | None:
    """The last run of the same cases and settings, with its results, if it was stopped or left errors."""
    for run in store.headers(_RECENT_RUNS, imported=False):
        if run.test_set == fresh.test_set and _essentials(run) == _essentials(fresh):
            if run.status == "finished" and all(result.is_settled for result in store.results(run.id)):
                return None
            return replace(run, cases=store.results(run.id, details=True))
    return None


def latest_settings(store: RunStore) -> RunSettings:
    """The last run's settings, for a --resume that names no test set."""
    latest = next(iter(store.headers(1, imported=False)), None)  # never a command that came from elsewhere
    if latest is None or latest.settings.cases is None or latest.rescores:
        raise InputError(
            "The last run did not come from 'ragstage run'. Name the test set: ragstage run CASES --resume."
        )
    if has_hidden_parts(latest.settings):
        raise InputError(
            "A part of the last run's command or URL could be a secret, so it was not saved. "
            "Give the whole command again with --resume."
        )
    return latest.settings


def _essentials(run: Run) -> object:
    """What must match for a run to be resumed. The judge may change, since it only reads stored traces."""
    settings = replace(
        run.settings, judge=JudgeSettings(), concurrency=0, timeout=0, scheduler=None, cases=None
    )
    return settings, run.steps, run.rescores


def pipeline_code(settings: RunSettings, folder: Path) -> str | None:
    path = folder / ((settings.pipeline or "").partition(".py")[0] + ".py")
    return digest(path.read_bytes())[:12] if path.is_file() else None


def _git_commit(folder: Path) -> str | None:
    try:
        command = ["git", "describe", "--always", "--dirty", "--abbrev=10", "--exclude=*"]
        found = subprocess.run(command, capture_output=True, text=True, timeout=5, cwd=folder)
        return found.stdout.strip() or None
    except (OSError, subprocess.TimeoutExpired):
        return None

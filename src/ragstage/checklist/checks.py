"""`checklist`: whether the set-up can be trusted, as far as the store and the config tell."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from shlex import join, quote

from ragstage.calibration import (
    ENOUGH_LABELS,
    STORE,
    LabelStore,
    LoggedCalibration,
    calibrations_for,
    criteria_of,
    is_same_judge,
    latest_calibrations,
    load_run,
    main_criteria,
    same_family_generators,
)
from ragstage.checklist.records import Checklist, SetupCheck
from ragstage.errors import InputError
from ragstage.formats.config import Config
from ragstage.formats.rubrics import unversioned_changes
from ragstage.judges.registry import capabilities_of
from ragstage.metrics.judged import expects_answer
from ragstage.records.case import Case
from ragstage.records.judgement import GOOD_AGREEMENT, JudgeInfo
from ragstage.records.run import Run
from ragstage.store.database import Database
from ragstage.store.runs import RunStore
from ragstage.triage import last_review

_CASES, _REAL, _EXAMPLES, _MOST_MINUTES = 50, 20, 3, 10
_EDGE_TAG = re.compile(
    r"edge|unanswerable|adversarial|ambiguous|injection|contradict|out.?of.?scope|empty", re.IGNORECASE
)
_JUDGE_CHECKS = (
    f"2 raters agree with each other (alpha {GOOD_AGREEMENT} on {ENOUGH_LABELS} cases)",
    f"the judge agrees with people (kappa {GOOD_AGREEMENT})",
    "the judge's calibration is current",
    "the judge is pinned",
    "the judge is of another family than the generator",
)
_SAMPLE = "ragstage judge calibrate --sample 50"


def checklist(config: Config, database: Database) -> Checklist:
    """Goes by the last finished run of a whole test set."""
    headers = RunStore(database).headers()
    finished = (run for run in headers if run.status == "finished")
    if not (whole := [run for run in finished if not (run.settings.tags or run.settings.smoke)]):
        raise InputError("The checklist needs a finished run of the whole test set. Try: ragstage run CASES")
    run = load_run(whole[0], database)
    timed = next((other for other in whole if not other.rescores and other.test_set == run.test_set), run)
    if not (cases := RunStore(database).cases(run.id)):
        raise InputError(
            f"Run {run.id} was imported without its test set. Import a file written with --full."
        )
    checks = list(_test_set(run, cases))
    checks.append(_rubrics(run, [other.judge for other in headers if other.judge]))
    if run.judge and main_criteria(run):
        found = _judge(run, run.judge, database)
        checks += (_check(name, *result) for name, result in zip(_JUDGE_CHECKS, found, strict=True))
    else:
        checks += (SetupCheck(name, "n/a", "the run has no judged scores") for name in _JUDGE_CHECKS)
    checks += _routine(config, timed, last_review(database))
    return Checklist(run.id, all(check.status != "miss" for check in checks), checks)


def _check(name: str, met: object, finding: str, command: str) -> SetupCheck:
    return SetupCheck(name, "ok", finding) if met else SetupCheck(name, "miss", finding, command)


def _test_set(run: Run, cases: Sequence[Case]) -> Iterator[SetupCheck]:
    synth = f"ragstage testset synth {quote(run.settings.corpus or 'CORPUS')} --out more.jsonl"
    yield _check(f"{_CASES} or more cases", len(cases) >= _CASES, f"the test set has {len(cases):,}", synth)
    edges = sum(
        expects_answer(case) is False
        or case.given_context is not None
        or any(map(_EDGE_TAG.search, case.tags))
        for case in cases
    )
    finding = f"{edges:,} cases are unanswerable, or have a tag such as 'edge'"
    yield _check("edge cases", edges, finding, f"{synth} --kind unanswerable --judge openai:MODEL")
    real, mine = sum(case.origin == "real" for case in cases), "ragstage testset mine LOGS --out real.jsonl"
    yield _check(f"{_REAL} real questions", real >= _REAL, f'{real:,} come from users (origin "real")', mine)


def _rubrics(run: Run, earlier: Sequence[JudgeInfo]) -> SetupCheck:
    name, rubrics = (
        f"rubrics have a version, and {_EXAMPLES} examples for each level",
        run.judge.rubrics if run.judge else {},
    )
    versions, faults = [], []
    for rubric, info in rubrics.items():
        if f"rubric.{rubric}" in criteria_of(run):
            versions.append(f"{rubric} {info.version}")
            if thin := [level for level in info.levels if info.examples.get(level, 0) < _EXAMPLES]:
                faults.append(f"'{rubric}' has too few examples for {', '.join(thin)}")
            if unversioned_changes(earlier, JudgeInfo("", "", {rubric: info})):
                faults.append(f"'{rubric}' was edited and is still {info.version}")
    if not versions:
        return SetupCheck(name, "n/a", "the run scores no rubric")
    finding = f"{'; '.join(faults)}: edit its file" if faults else ", ".join(versions)
    return _check(name, not faults, finding, f"ragstage rescore {run.id}")


def _judge(run: Run, judge: JudgeInfo, database: Database) -> Iterator[tuple[object, str, str]]:
    """For each of `_JUDGE_CHECKS`: whether it is met, the finding, and the command for a miss."""
    criteria, log, name = main_criteria(run), calibrations_for(run, database), quote(judge.name)
    last, current = latest_calibrations(run, log, any_judge=True), latest_calibrations(run, log)
    source = next((last[c].source for c in criteria if c in last), STORE)
    again = "ragstage judge calibrate" + (f" {source} --judge {name}" if source != STORE else "")
    yield _raters({c: last.get(c) for c in criteria}, again)

    stale = {c: "stale" if c in last else "never calibrated" for c in criteria if c not in current}
    if_stale = again if last.keys() >= stale.keys() else _SAMPLE
    measured = [current[c] for c in criteria if c in current]
    few = any(entry.cases < ENOUGH_LABELS for entry in measured)
    if one_class := [entry.cases for entry in measured if entry.kappa.value is None]:
        if_low = f"ragstage judge calibrate --sample {2 * max(one_class)}"
    else:
        if_low = f"ragstage judge compare {name} openai:MODEL"
    is_good = not stale and not few and all(entry.kappa.is_good for entry in measured)
    kappas = "; ".join(f"{c}: {stale.get(c) or _kappa(current[c])}" for c in criteria)
    yield is_good, kappas, if_stale if stale else _SAMPLE if few else if_low
    yield not stale, "; ".join(f"{c}: {stale.get(c) or current[c].time[:10]}" for c in criteria), if_stale

    is_pinned = (pin := LabelStore(database).pinned()) and is_same_judge(judge, pin)
    remark = "" if is_pinned else ", but this run had another judge"
    finding = (
        f"{pin.judge} since {pin.time[:10]}{remark}"
        if pin
        else "no version is pinned, so the judge could change unnoticed"
    )
    yield is_pinned, finding, f"ragstage judge promote {join([judge.name, *run.settings.judge.flags])}"

    if not capabilities_of(judge.name).may_use_llm:
        yield True, f"the {judge.name} judge is no LLM", ""
    elif not run.generators:
        yield False, "unknown: put the generator's name in the traces as 'model'", "ragstage run"
    else:
        related = same_family_generators(run)
        finding = f"{judge.name} judges {', '.join(related or run.generators)}"
        yield not related, finding, f"ragstage judge compare {name} local"


def _kappa(entry: LoggedCalibration) -> str:
    value = "undefined" if entry.kappa.value is None else f"{entry.kappa.value:.2f}"
    return f"kappa {value} on {entry.cases:,}"


def _raters(last: dict[str, LoggedCalibration | None], again: str) -> tuple[bool, str, str]:
    findings, command = [], ""
    for criterion, entry in last.items():
        if entry is None:
            findings.append(f"{criterion}: no labels from people yet")
            command = _SAMPLE
            continue
        alpha = entry.alpha.undefined or f"alpha {entry.alpha.value:.2f} on {entry.shared:,}"
        findings.append(f"{criterion}: {alpha}")
        if entry.alpha.value is None or entry.shared < ENOUGH_LABELS:
            command = command or f"{_SAMPLE} --rater NAME"
        elif entry.alpha.is_low:
            command = command or again
    return not command, "; ".join(findings), command


def _routine(config: Config, run: Run, reviewed: datetime | None) -> Iterator[SetupCheck]:
    gate = config.section("gate", dict[str, object], {})
    kinds = ", ".join(kind for kind in ("rules", "min", "max", "baseline") if gate.get(kind))
    advice = "" if kinds else ': under [gate], add baseline = "baseline.json"'
    yield _check(
        "a gate is set up", kinds, f"{kinds or 'none'} in {config.path}{advice}", "ragstage baseline"
    )

    seconds, settings = run.seconds or 0, run.settings
    finding = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.1f} minutes"
    finding += f", with {run.usage.cached:,} replies from the cache" if run.usage.cached else ""
    faster = f"ragstage run {quote(settings.cases or 'CASES')} --concurrency {4 * settings.cases_at_once}"
    yield _check(
        f"the full run takes under {_MOST_MINUTES} minutes", seconds < 60 * _MOST_MINUTES, finding, faster
    )

    recent = reviewed and datetime.now(UTC) - reviewed <= timedelta(weeks=1)
    finding = f"last on {reviewed:%Y-%m-%d}" if reviewed else "never"
    yield _check("failures were reviewed this week", recent, finding, "ragstage serve")

"""`checklist`: whether the set-up can be trusted, as far as the store and the config tell."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from shlex import quote

from ragstage.calibration import (
    ENOUGH_LABELS,
    STORE,
    LabelStore,
    LoggedCalibration,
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
from ragstage.records.case import Case
from ragstage.records.judgement import GOOD_AGREEMENT, JudgeInfo
from ragstage.records.run import Run
from ragstage.store.database import Database
from ragstage.store.runs import RunStore
from ragstage.triage import last_review

_CASES, _REAL_QUESTIONS, _EXAMPLES = 50, 20, 3
_LONGEST_RUN, _REVIEW_EVERY = timedelta(minutes=10), timedelta(days=7)
_EDGE_TAG = re.compile(
    r"edge|unanswerable|adversarial|ambiguous|injection|contradict|out.?of.?scope|empty", re.IGNORECASE
)
_SAMPLE = "ragstage judge calibrate --sample 50"


def checklist(config: Config, database: Database) -> Checklist:
    """Goes by the last finished run of a whole test set."""
    headers = RunStore(database).headers()
    whole = [
        run for run in headers if run.status == "finished" and not (run.settings.tags or run.settings.smoke)
    ]
    if not whole:
        raise InputError(
            "The checklist goes by a finished run of the whole test set. Make one: ragstage run CASES"
        )
    run = load_run(whole[0], database)
    timed = next((other for other in whole if not other.rescores and other.test_set == run.test_set), run)
    earlier = [other.judge for other in headers if other.judge]
    checks = [
        *_test_set(run, RunStore(database).cases(run.id)),
        _rubrics(run, earlier),
        *_judge(run, database),
        _gate(config),
        _duration(timed),
        _review(last_review(database)),
    ]
    return Checklist(run.id, all(check.status != "miss" for check in checks), checks)


def _check(name: str, met: bool, finding: str, command: str) -> SetupCheck:
    return SetupCheck(name, "ok", finding) if met else SetupCheck(name, "miss", finding, command)


def _test_set(run: Run, cases: Sequence[Case]) -> Iterator[SetupCheck]:
    edges = sum(
        case.answerable is False or case.given_context is not None or any(map(_EDGE_TAG.search, case.tags))
        for case in cases
    )
    real = sum(case.origin == "real" for case in cases)
    synth = f"ragstage testset synth {quote(run.settings.corpus or 'CORPUS')} --out more.jsonl"
    yield _check(f"{_CASES} or more cases", len(cases) >= _CASES, f"{len(cases):,}", synth)
    yield _check(
        "edge cases",
        edges > 0,
        f"{edges:,} unanswerable, or tagged 'edge' or the like",
        f"{synth} --kind unanswerable --judge openai:MODEL",
    )
    yield _check(
        f"{_REAL_QUESTIONS} real questions",
        real >= _REAL_QUESTIONS,
        f'{real:,} with origin "real"',
        "ragstage testset mine LOGS --out real.jsonl",
    )


def _rubrics(run: Run, earlier: Sequence[JudgeInfo]) -> SetupCheck:
    name = f"versioned rubrics, {_EXAMPLES} examples a level"
    used = {
        n: info
        for n, info in (run.judge.rubrics if run.judge else {}).items()
        if f"rubric.{n}" in criteria_of(run)
    }
    if not used:
        return SetupCheck(name, "n/a", "the run scores no rubric")
    faults = [
        f"'{rubric}' has too few examples for {', '.join(thin)}"
        for rubric, info in used.items()
        if (thin := [level for level in info.levels if info.examples.get(level, 0) < _EXAMPLES])
    ]
    faults += [
        f"'{rubric}' was edited and is still {info.version}"
        for rubric, info in used.items()
        if unversioned_changes(earlier, JudgeInfo("", "", {rubric: info}))
    ]
    versions = ", ".join(f"{rubric} {info.version}" for rubric, info in used.items())
    finding = f"{'; '.join(faults)}: edit its file" if faults else versions
    return _check(name, not faults, finding, f"ragstage rescore {run.id}")


def _judge(run: Run, database: Database) -> list[SetupCheck]:
    names = (
        f"2 raters agree at {GOOD_AGREEMENT} on {ENOUGH_LABELS} cases",
        f"the judge agrees at {GOOD_AGREEMENT}",
        "its calibration is current",
        "the judge is pinned",
        "the judge is of another family",
    )
    criteria = main_criteria(run)
    if run.judge is None or not criteria:
        return [SetupCheck(name, "n/a", "the run has no judged scores") for name in names]
    store = LabelStore(database)
    log, pin = store.calibrations(), store.pinned()
    last = latest_calibrations(run, log, any_judge=True)
    current = latest_calibrations(run, log)
    source = next((last[name].source for name in criteria if name in last), None)
    again = "ragstage judge calibrate" + (
        f" {source} --judge {quote(run.judge.name)}" if source not in (None, STORE) else ""
    )
    stale = {
        name: "stale" if name in last else "never calibrated" for name in criteria if name not in current
    }
    if_stale = again if last.keys() >= stale.keys() else _SAMPLE
    weak = [name for name in criteria if name in current and not current[name].kappa.is_good]
    few = [name for name in criteria if name in current and current[name].cases < ENOUGH_LABELS]
    if one_class := [current[name].cases for name in weak if current[name].kappa.value is None]:
        if_weak = f"ragstage judge calibrate --sample {2 * max(one_class)}"
    else:
        if_weak = f"ragstage judge compare {quote(run.judge.name)} openai:MODEL"
    is_pinned = pin is not None and is_same_judge(run.judge, pin)
    return [
        _raters(names[0], criteria, last, again),
        _check(
            names[1],
            not (stale or weak or few),
            "; ".join(f"{name}: {stale.get(name) or _kappa(current[name])}" for name in criteria),
            if_stale if stale else _SAMPLE if few else if_weak,
        ),
        _check(
            names[2],
            not stale,
            "; ".join(f"{n}: {stale.get(n) or current[n].time[:10]}" for n in criteria),
            if_stale,
        ),
        _check(
            names[3],
            is_pinned,
            "none is"
            if pin is None
            else f"{pin.judge} since {pin.time[:10]}" + ", which the run's is not" * (not is_pinned),
            f"ragstage judge promote {quote(run.judge.name)}",
        ),
        _family(names[4], run, run.judge),
    ]


def _kappa(entry: LoggedCalibration) -> str:
    value = "undefined" if entry.kappa.value is None else f"{entry.kappa.value:.2f}"
    return f"kappa {value} on {entry.cases:,}"


def _raters(name: str, criteria: Sequence[str], last: dict[str, LoggedCalibration], again: str) -> SetupCheck:
    findings, command = [], ""
    for criterion in criteria:
        entry = last.get(criterion)
        if entry is None:
            findings.append(f"{criterion}: no labels measured")
            command = _SAMPLE
        elif entry.alpha.value is None:
            findings.append(f"{criterion}: {entry.alpha.undefined}")
            command = command or f"{_SAMPLE} --rater NAME"
        else:
            findings.append(f"{criterion}: alpha {entry.alpha.value:.2f} on {entry.shared:,}")
            if entry.shared < ENOUGH_LABELS or not entry.alpha.is_good:
                command = command or (again if entry.shared >= ENOUGH_LABELS else f"{_SAMPLE} --rater NAME")
    return _check(name, not command, "; ".join(findings), command)


def _family(name: str, run: Run, judge: JudgeInfo) -> SetupCheck:
    if not capabilities_of(judge.name).may_use_llm:
        return SetupCheck(name, "ok", f"{judge.name} writes no answers")
    if not run.generators:
        return SetupCheck(
            name, "miss", "unknown: put the generator's name in the traces as 'model'", "ragstage run"
        )
    kin = same_family_generators(run)
    finding = f"{judge.name} judges {', '.join(kin or run.generators)}"
    return _check(name, not kin, finding, f"ragstage judge compare {quote(judge.name)} local")


def _gate(config: Config) -> SetupCheck:
    gate = config.section("gate", dict[str, object], {})
    kinds = [kind for kind in ("rules", "min", "max", "baseline") if gate.get(kind)]
    finding = (
        f"{', '.join(kinds)} in {config.path}"
        if kinds
        else f'none in {config.path}: under [gate], add baseline = "baseline.json"'
    )
    return _check("a gate exists", bool(kinds), finding, "ragstage baseline")


def _duration(run: Run) -> SetupCheck:
    seconds = run.seconds or 0
    finding = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.1f} minutes"
    if run.usage.cached:
        finding += f", with {run.usage.cached:,} replies from the cache"
    faster = (
        f"ragstage run {quote(run.settings.cases or 'CASES')} --concurrency {4 * run.settings.cases_at_once}"
    )
    return _check(
        "the full run takes under 10 minutes", seconds < _LONGEST_RUN.total_seconds(), finding, faster
    )


def _review(last: datetime | None) -> SetupCheck:
    recent = last is not None and datetime.now(UTC) - last <= _REVIEW_EVERY
    finding = f"last on {last:%Y-%m-%d}" if last else "never"
    return _check("failures were reviewed this week", recent, finding, "ragstage serve")

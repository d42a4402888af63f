"""Turns the hourly sums into alerts: when a signal moved, what moved with it, and examples."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from msgspec.structs import replace

from ragstage.errors import InputError
from ragstage.monitor.drift import FEWEST_IN_REFERENCE, DriftTest, MeanShift, Sums, reference_period
from ragstage.monitor.records import (
    DAY,
    HOUR,
    LOG_LATENCY,
    Alert,
    AlertExample,
    Ending,
    Part,
    ReferencePeriod,
    iso_time,
    seconds_of,
)
from ragstage.monitor.signals import SIGNALS
from ragstage.monitor.store.browsing import TraceBrowser
from ragstage.monitor.store.state import MonitorState
from ragstage.monitor.store.sums import ALL, HourlySums
from ragstage.monitor.store.traces import WatchedTraces
from ragstage.records.case import default_case_id
from ragstage.store.database import Database
from ragstage.testset import Addition, add_case, pinned_in

MOST_TESTED_TAGS = 20
EXAMPLES = 5

_CANDIDATES = 50
_MOVED_TOO = 2.5
"""In standard deviations. This is one look, at a period that is known to hold a change."""
_HOURS_OF_SILENCE = 7 * 24
"""An alert on a tag or a judge that has had no scores for so long ends, as no longer measured."""


@dataclass(frozen=True)
class _SignalHistory:
    signal: str
    tag: str
    judge: str
    sums: Sums
    shown: Sums
    """The same hours in the signal's own unit."""
    reference: slice
    test: DriftTest

    def mean(self, part: slice) -> float:
        return float(self.shown.totals[part].sum() / self.shown.counts[part].sum())

    def start_of(self, index: int) -> float:
        return float(self.sums.hours[index]) * HOUR

    def strength(self, first_hour: float, last_hour: float) -> float | None:
        """Returns how far the signal got worse in these hours, or None if it was not measured."""
        start, stop = np.searchsorted(self.sums.hours, (first_hour, last_hour + 1))
        score = float(self.test.scores(np.array([start]), np.array([stop - 1]))[0]) if stop > start else 0
        sign = {"down": -1, "up": 1, "either": math.copysign(1, score)}[SIGNALS[self.signal].worse]
        return sign * score if score or stop > start else None


def _series_of(database: Database, tag: str) -> Iterator[_SignalHistory]:
    """Yields each signal whose reference period is over, once for each judge, as their scores differ."""
    hourly, choice = HourlySums(database), MonitorState(database).reference()
    since = int(seconds_of(choice.since) // HOUR) if choice.since else 0
    for signal, kind in SIGNALS.items():
        for judge, rows in hourly.series(tag, signal, since).items():
            shown = sums = Sums(*np.array(rows, dtype=float).T)
            if signal == "latency":
                logs = hourly.series(tag, LOG_LATENCY, since)[judge]
                if len(logs) != len(rows):  # another process has just added an hour
                    continue
                sums = Sums(*np.array(logs, dtype=float).T)
            if reference := reference_period(sums, choice.days):
                bounds = kind.bounds_given(*(float(column.sum()) for column in sums[1:]))
                test = DriftTest(sums, reference, bounded=bounds == (0, 1))
                yield _SignalHistory(signal, tag, judge, sums, shown, reference, test)


def _tested_tags(database: Database) -> list[str]:
    busy = (tag for tag, traces in HourlySums(database).tags().items() if traces > FEWEST_IN_REFERENCE)
    return list(busy)[:MOST_TESTED_TAGS]


def is_tested(database: Database, tag: str | None) -> bool:
    return tag is None or tag in _tested_tags(database)


def baselines(database: Database, tag: str | None, judge: str | None) -> dict[str, ReferencePeriod]:
    """Returns each signal's reference period. Another judge's reference says nothing of this one's scores."""
    return {
        series.signal: ReferencePeriod(
            iso_time(series.start_of(series.reference.start)),
            iso_time(series.start_of(series.reference.stop - 1) + HOUR),
            series.mean(series.reference),
        )
        for series in _series_of(database, tag or ALL)
        if series.judge in ("", judge)
    }


def choose_reference(database: Database, days: int | None, since: str | None) -> None:
    """Remembers the reference period, and tests again if it changed. None leaves a value as it was."""
    try:
        start = since and iso_time(max(seconds_of(since), 0))
    except (ValueError, OverflowError):
        raise InputError(f"--reference-from takes a date such as 2027-03-01, not '{since}'.") from None
    state = MonitorState(database)
    if days is None and start is None:
        return
    with database.explained(), FileLock(database.folder / "alerts.lock"):
        before = state.reference()
        state.choose("reference.days", days)
        state.choose("reference.since", start)
        if state.reference() != before:
            _update_alerts(database, "accepted")


def update_alerts(database: Database) -> list[Alert]:
    """Returns the alerts that opened or ended. All history is tested, so late traces count in their hour."""
    with database.explained(), FileLock(database.folder / "alerts.lock"):
        return _update_alerts(database, "withdrawn")


def _update_alerts(database: Database, if_gone: Ending) -> list[Alert]:
    hourly, state = HourlySums(database), MonitorState(database)
    newest = hourly.newest_hour(int(time.time() // HOUR)) or hourly.newest_hour()
    if newest is None:
        return []
    tags = _tested_tags(database)
    found = list(_found(list(_series_of(database, ALL)), 1, newest))
    overall = list(found)
    for tag in tags:  # all tags together are allowed as many false alarms as the whole
        of_tag = _found(list(_series_of(database, tag)), len(tags), newest)
        found += [alert for alert in of_tag if not any(_is_part_of(alert, whole) for whole in overall)]

    stored, changed = [alert for alert in state.alerts() if alert.is_drift], []
    for alert in found:
        earlier = next((one for one in stored if one.tag == alert.tag and _overlap(one, alert)), None)
        if earlier:
            stored.remove(earlier)
            alert = replace(alert, id=earlier.id, example_keys=earlier.example_keys)
            if alert.ended and (
                earlier.ending == "accepted" or (if_gone == "accepted" and not earlier.ended)
            ):
                alert = replace(alert, ending="accepted")  # it is over only against the new reference
        if len(alert.example_keys) < EXAMPLES:
            alert = replace(alert, example_keys=_example_keys(database, alert) or alert.example_keys)
        if alert != earlier:
            alert = state.save_alert(alert)
        if earlier is None or earlier.state != alert.state:
            changed.append(alert)
    # The reference has moved, or the rest of the hour took it back.
    now = iso_time(newest * HOUR + HOUR)
    return changed + [
        state.save_alert(replace(one, ended=max(now, one.raised), ending=if_gone))
        for one in stored
        if not one.ended
    ]


def _found(all_series: Sequence[_SignalHistory], tests: int, newest: int) -> Iterator[Alert]:
    for series in all_series:
        for shift in series.test.shifts(SIGNALS[series.signal].worse, tests):
            yield _alert(series, shift, all_series, newest)


def _alert(series: _SignalHistory, shift: MeanShift, others: Sequence[_SignalHistory], newest: int) -> Alert:
    hours, ended = series.sums.hours, shift.ended
    if ended is None and hours[-1] < newest - _HOURS_OF_SILENCE:
        ended = len(hours) - 1
    # An alert ends a day after the signal came back, and that day is no part of it.
    last = (
        len(hours) - 1
        if shift.ended is None
        else int(np.searchsorted(hours, hours[shift.ended] - 24, "right")) - 1
    )
    part = slice(shift.began, max(last, shift.raised) + 1)
    moved, why = _what_moved(series, others, hours[shift.began], hours[part.stop - 1])
    return Alert(
        id=0,
        signal=series.signal,
        tag=series.tag or None,
        began=iso_time(series.start_of(shift.began)),
        raised=iso_time(series.start_of(shift.raised)),
        ended=None if ended is None else iso_time(series.start_of(ended) + HOUR),
        reference=series.mean(series.reference),
        mean=series.mean(part),
        scored=int(series.sums.counts[part].sum()),
        moved=moved,
        why=why,
        judge=series.judge,
        ending=None if ended is None else "unmeasured" if shift.ended is None else "recovered",
    )


def _what_moved(
    series: _SignalHistory, others: Sequence[_SignalHistory], first: float, last: float
) -> tuple[Part, str]:
    """Names the part to look at. Answers follow retrieval, so it is generation only if retrieval held."""
    part = SIGNALS[series.signal].part
    if part == "service":
        return part, "The service moved: look at its load, its deployment and its providers."
    if part == "retrieval":
        return part, "Retrieval moved: look at the index, the embeddings and what users now ask."
    strengths = {
        other.signal: strength
        for other in others
        if SIGNALS[other.signal].part == "retrieval" and (strength := other.strength(first, last)) is not None
    }
    if too := [signal for signal, strength in strengths.items() if strength >= _MOVED_TOO]:
        return "retrieval", f"Retrieval moved ({', '.join(too)}), and the answers with it: start there."
    if not strengths:
        return part, "Generation moved. The traces give no retrieval signal, so retrieval is not ruled out."
    return (
        part,
        f"Generation moved while retrieval held ({', '.join(strengths)}): look at the model and the prompt.",
    )


def _overlap(one: Alert, other: Alert) -> bool:
    same = (one.signal, one.judge) == (other.signal, other.judge)
    return same and all(a.ended is None or b.began < a.ended for a, b in ((one, other), (other, one)))


def _is_part_of(of_tag: Alert, whole: Alert) -> bool:
    """Tells whether the overall alert covers a tag's. It does not if the tag moved much more."""
    return _overlap(of_tag, whole) and abs(of_tag.mean - of_tag.reference) < 1.5 * abs(
        whole.mean - whole.reference
    )


def _example_keys(database: Database, alert: Alert) -> tuple[int, ...]:
    """Picks the worst traces with distinct questions, from its start until a day after it was raised."""
    traces = WatchedTraces(database)
    hours = int(seconds_of(alert.began) // HOUR), int((seconds_of(alert.raised) + DAY) // HOUR)
    fell = alert.mean < alert.reference
    by_question: dict[str, int] = {}
    for key, (entry, counted) in traces.scored(
        traces.worst(alert.signal, alert.tag, hours, fell, _CANDIDATES)
    ).items():
        if entry.case.question and (float(counted.values[alert.signal]) < alert.reference) == fell:
            by_question.setdefault(entry.case.question.casefold(), key)
    return tuple(by_question.values())[:EXAMPLES]


def with_examples(database: Database, alert: Alert) -> Alert:
    examples = tuple(
        AlertExample(
            entry.case.id,
            str(entry.case.metadata["time"]),
            value,
            entry.case.question,
            entry.trace.answer if entry.trace else None,
            TraceBrowser(database).name_of(key, entry.case.id),
        )
        for key, (entry, counted) in WatchedTraces(database).scored(alert.example_keys).items()
        if isinstance(value := counted.values.get(alert.signal), float)
    )
    return replace(alert, example_keys=(), examples=examples)


def filed_examples(database: Database, alerts: Sequence[Alert], test_set: Path) -> set[int]:
    """Returns the ids of the alerts whose examples are all pinned in the test set."""
    traces, shown = WatchedTraces(database), {alert.id for alert in alerts if alert.examples}
    if not shown:
        return set()
    try:
        is_pinned = pinned_in(test_set)
    except InputError:  # no reason to hide the alerts; adding to the file says what is wrong with it
        return set()
    return {
        alert.id
        for alert in MonitorState(database).alerts()
        if alert.id in shown and all(is_pinned(e.case) for e, _ in traces.scored(alert.example_keys).values())
    }


def add_examples(database: Database, alert_id: int, to: Path) -> list[Addition]:
    """Adds an alert's questions as pinned cases. The logged answer may be wrong, so it is only a note."""
    alert = next((alert for alert in MonitorState(database).alerts() if alert.id == alert_id), None)
    if alert is None:
        raise InputError(f"There is no alert {alert_id}. 'ragstage monitor' lists them.")
    if not alert.is_drift:
        raise InputError(
            f"Alert {alert_id} is about traces or scores that are missing, so it has no examples."
        )
    entries = [entry for entry, _ in WatchedTraces(database).scored(alert.example_keys).values()]
    if not entries:
        raise InputError(
            f"Alert {alert_id} has no examples: its traces are past the retention period, "
            "or hold no question."
        )
    added = []
    for entry in entries:
        case, answer = entry.case, entry.trace and entry.trace.answer
        notes = {"from_trace": case.id, "from_alert": alert.signal} | (
            {"logged_reply": answer} if answer else {}
        )
        key = default_case_id(case.question, case.history, case.inputs)
        added.append(add_case(to, replace(case, id=key, metadata=notes)))
    return added

"""Alerts for when nothing can be said about drift: no trace comes in, or the judge does not score."""

import time
from itertools import pairwise, takewhile

from filelock import FileLock
from msgspec.structs import replace

from ragstage.monitor.records import DAY, HOUR, JUDGE_FAILURES, SILENCE, Alert, Ending, iso_time, seconds_of
from ragstage.monitor.store.state import MonitorState
from ragstage.monitor.store.sums import HourlySums
from ragstage.monitor.store.traces import WatchedTraces
from ragstage.records.run import MOST_FAILED_SHARE
from ragstage.store.database import Database

_LEAST_SILENCE = 36 * HOUR
"""A log may be read only once a day."""
_LONGEST_WEEKEND = 4 * DAY
_FIRST_WEEKEND = 3 * DAY
_USUAL_HOURS = 28 * 24
_TRACES_MISSED = 10
"""By chance, so many stay away once in 22,000 times."""
_ARCHIVE_AGE = 90 * DAY
"""A log that is this old when it is read says nothing about the service today."""

_ATTEMPTS, _FEWEST_FAILED, _FAILING_SHARE = 50, 10, 0.2


def update_outages(database: Database) -> list[Alert]:
    """Returns the alerts that opened or ended. It is quick, so whatever shows alerts calls it first."""
    state, changed = MonitorState(database), []
    with database.explained(), FileLock(database.folder / "outages.lock"):
        still_open = {alert.signal: alert for alert in state.alerts() if not alert.ended}
        for signal, check in ((SILENCE, _silence), (JUDGE_FAILURES, _judge_failures)):
            earlier = still_open.get(signal)
            found = check(database, earlier)
            if isinstance(found, Alert) and earlier:
                found = replace(found, id=earlier.id, raised=earlier.raised)
                if found != earlier:
                    state.save_alert(found)
            elif isinstance(found, Alert):
                changed.append(state.save_alert(found))
            elif earlier:
                now = max(iso_time(time.time()), earlier.raised)
                changed.append(state.save_alert(replace(earlier, ended=now, ending=found)))
    return changed


def last_trace(database: Database) -> float | None:
    """Returns the time of the newest trace, scored or not, without those from a clock that is far ahead."""
    horizon = time.time() + DAY
    hour = HourlySums(database).newest_hour(int(horizon // HOUR))
    times = (WatchedTraces(database).newest(horizon), None if hour is None else hour * HOUR)
    return max((one for one in times if one is not None), default=None)


def _silence(database: Database, earlier: Alert | None) -> Alert | Ending:
    state, traces, last = MonitorState(database), WatchedTraces(database), last_trace(database)
    if last is None or not (usual := HourlySums(database).traffic(int(last // HOUR), _USUAL_HOURS)):
        return "recovered"
    if (since := state.reference().since) and seconds_of(since) > last:
        return "accepted"
    arrived = traces.last_arrival() or last
    quiet = time.time() - (arrived if arrived - last > _ARCHIVE_AGE and not earlier else last)
    a_day = sum(usual.values()) / max((max(usual) - min(usual) + 1) / 24, 1)
    if quiet <= (state.silence() or _usual_pause(list(usual), a_day)):
        return "accepted" if earlier and iso_time(last) <= earlier.began else "recovered"
    if not earlier and traces.backlog("files", "receiver"):  # a long log may be half read
        return "recovered"
    why = "Nothing is known about the service since. Check the application, its exporter and its logs."
    return _outage(SILENCE, last, a_day, 0, 0, why)


def _usual_pause(hours: list[int], a_day: float) -> float:
    """Returns how many seconds without a trace are no surprise, given the nights and weekends so far."""
    pauses = [(later - earlier) * HOUR for earlier, later in pairwise(hours)]
    longest = max((pause for pause in pauses if pause <= _LONGEST_WEEKEND), default=0)
    least = _LEAST_SILENCE if sum(pauses) >= 6 * DAY else _FIRST_WEEKEND
    return max(least, 1.5 * longest, _TRACES_MISSED / a_day * DAY)


def _judge_failures(database: Database, earlier: Alert | None) -> Alert | Ending:
    return _stalled(database) or _failing(database, earlier is not None)


def _stalled(database: Database) -> Alert | None:
    """A judge that cannot be reached leaves traces waiting, and so does a command that has stopped."""
    traces, problems, now = WatchedTraces(database), MonitorState(database).problems(), time.time()
    for source in ("files", "receiver"):
        if (waiting := traces.oldest_waiting(source)) is None:
            continue
        problem, count = problems.get(source), traces.backlog(source)
        if problem and count >= _FEWEST_FAILED and waiting.time < now - HOUR:
            return _outage(JUDGE_FAILURES, waiting.time, 0, 1, count, f"They wait in the store. {problem}")
        if waiting.received < now - DAY and MonitorState(database).last_scored(source) < now - DAY:
            why = "They wait in the store, and no command scores them. Run 'ragstage monitor --catch-up'."
            return _outage(JUDGE_FAILURES, waiting.time, 0, 1, count, why)
    return None


def _failing(database: Database, is_open: bool) -> Alert | Ending:
    """Looks at the last attempts of the judge that is in use, on the criterion where most of them failed."""
    hourly, reasons = HourlySums(database), MonitorState(database).reasons()
    horizon = int(time.time() // HOUR) + 24
    newest = hourly.newest_hour(horizon) or hourly.newest_hour()
    judges = [] if newest is None else hourly.judges((newest - _USUAL_HOURS, newest + 1))
    if newest is None or not judges or judges[-1].last < newest - 24:
        return "unmeasured"
    # Once open, it stays so until the failures are rare, or it would open and end by turns.
    fewest, share = (1, MOST_FAILED_SHARE) if is_open else (_FEWEST_FAILED, _FAILING_SHARE)
    found = []
    for signal, hours in hourly.attempts(judges[-1].identity, (newest - _USUAL_HOURS, newest + 1)).items():
        tried = failed = recent = 0
        while recent < len(hours) and tried < _ATTEMPTS:
            tried, failed, recent = tried + hours[recent].tried, failed + hours[recent].failed, recent + 1
        if failed >= fewest and failed > share * tried:
            bad = [*hours[:recent], *takewhile(lambda one: one.failed > share * one.tried, hours[recent:])]
            began = min(one.hour for one in bad if one.failed)
            tried = sum(one.tried for one in bad if one.hour >= began)
            cause = reasons.get(f"failed.{signal}", reasons.get(signal, "unknown")).rstrip(".")
            why = f"The last failure: {cause}. Fix the judge, and then score them with --catch-up."
            alert = _outage(
                JUDGE_FAILURES, began * HOUR, 0, sum(one.failed for one in bad) / tried, tried, why
            )
            found.append(replace(alert, judge=judges[-1].identity))
    return max(found, key=lambda alert: alert.mean * alert.scored) if found else "recovered"


def _outage(signal: str, began: float, usual: float, mean: float, traces: int, why: str) -> Alert:
    return Alert(
        0, signal, None, iso_time(began), iso_time(time.time()), None, usual, mean, traces, "service", why
    )

"""What the monitor says when it cannot see: silence, a failing judge and a change of judge."""

import time
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import Mock

import pytest
from click.testing import CliRunner
from support.llm_server import LlmServer, Raw
from support.traffic import append, days_of_traffic, ending, line, word_judge

from ragstage.cli.main import app
from ragstage.monitor import alerts
from ragstage.monitor.scoring import TraceScorer
from ragstage.monitor.watch import MonitorLoop

FREE = ("--judge", "none")
DAY = 86400
FLAKY = """
import pathlib
def judge(criterion, sample):
    if criterion != "faithfulness":
        return None
    if "down" in sample.answer and not pathlib.Path("repaired").exists():
        raise OSError("no route to the judge")
    return True
"""


def steady(days, days_ago=0, a_day=20):
    return ending(days_ago, days_of_traffic(days, lambda *_: {}, a_day))


def screen(*options):
    return " ".join(CliRunner().invoke(app, ["monitor", *options]).stdout.split())


def still_open(report):
    return [alert["signal"] for alert in report["alerts"] if not alert["ended"]]


@pytest.fixture
def hook():
    with LlmServer(reply=lambda call: Raw(200, {})) as server:
        yield server


def test_silence_is_an_alert_until_a_trace_comes(monitor, jsonl, hook, monkeypatch):
    assert monitor(jsonl("log.jsonl", steady(9)), *FREE)["alerts"] == [] and "No drift" in screen()
    later = time.time() + 20 * DAY
    monkeypatch.setattr(time, "time", lambda: later)
    for _ in range(2):
        assert still_open(monitor("--webhook", hook.url, status=1)) == ["silence"]
    assert "Alert 1: silence" in screen() and "No drift" not in screen()
    assert "no examples" in monitor("--add", 1, "--to", "cases.jsonl", status=2)

    append("log.jsonl", [line("new", time=later - 60)])
    assert still_open(monitor("log.jsonl", *FREE, "--webhook", hook.url)) == []
    assert [(call.body["state"], call.body["alert"]["id"]) for call in hook.calls] == [
        ("open", 1),
        ("ended", 1),
    ]


def test_a_log_that_stopped_is_silent_and_a_retired_service_can_be_accepted(monitor, jsonl):
    rows = [*steady(9, days_ago=20), line("wrong clock", time=time.time() + 900 * DAY)]
    assert still_open(monitor(jsonl("log.jsonl", rows), *FREE, status=1)) == ["silence"]
    (alert,) = monitor("--reference-from", datetime.now(UTC).date())["alerts"]
    assert alert["ending"] == "accepted"


def test_an_old_log_raises_nothing_and_says_nothing_of_today(monitor, jsonl):
    monitor(jsonl("log.jsonl", steady(9, days_ago=400)), *FREE)
    assert "Nothing is known after" in screen() and "No drift" not in screen()


@pytest.mark.parametrize(
    ("days", "options", "status"), [(2.8, (), 0), (5, (), 1), (2.8, ("--silence", 6), 1)]
)
def test_a_weekend_is_no_silence(monitor, jsonl, monkeypatch, days, options, status):
    monday = datetime(2025, 3, 3, 9, tzinfo=UTC).timestamp()
    times = [monday + day * DAY + hour * 3600 for day in range(12) if day % 7 < 5 for hour in range(8)]
    monkeypatch.setattr(time, "time", lambda: times[-1] + days * DAY)
    monitor(jsonl("log.jsonl", [line(at, time=at) for at in times]), *FREE, *options, status=status)
    monitor(status=status)


def test_a_tag_that_stopped_is_not_called_free_of_drift(monitor, jsonl):
    rows = ending(0, days_of_traffic(14, lambda hours, *_: {"tags": ["old" if hours < 216 else "new"]}, 20))
    monitor(jsonl("log.jsonl", rows), *FREE)
    assert "No drift" in screen() and "No drift" not in screen("--tag", "old")


def test_a_tag_that_is_not_tested_is_not_called_free_of_drift(monitor, jsonl, monkeypatch):
    monkeypatch.setattr(alerts, "MOST_TESTED_TAGS", 1)
    monitor(jsonl("log.jsonl", steady(12, a_day=50)), *FREE)
    assert "No drift" in screen("--tag", "billing")
    assert "This tag is not tested" in (shown := screen("--tag", "parking")) and "No drift" not in shown


@pytest.mark.parametrize(
    ("stopped_in", "words"), [("score_round", "wait to be scored"), ("settle", "Alert 1")]
)
def test_what_a_stopped_command_left_untested_is_not_called_free_of_drift(
    monitor, jsonl, monkeypatch, stopped_in, words
):
    rows = ending(0, days_of_traffic(11, lambda hours, *_: {"retrieved": []} if hours > 240 else {}, 40))
    monitor(jsonl("log.jsonl", rows[:400]), *FREE, "--silence", 200)
    append("log.jsonl", rows[400:])
    with monkeypatch.context() as patch:
        owner = TraceScorer if stopped_in == "score_round" else MonitorLoop
        patch.setattr(owner, stopped_in, Mock(side_effect=KeyboardInterrupt))
        screen("log.jsonl", *FREE)
    assert words in (shown := screen()) and "No drift" not in shown


def test_a_failing_judge_is_an_alert_and_catching_up_needs_no_log(monitor, jsonl, hook):
    Path("judge.py").write_text(FLAKY)
    rows = steady(13)
    rows[160:] = [row | {"answer": "It is down."} for row in rows[160:]]
    judge = ("--judge", "judge.py:judge", "--webhook", hook.url)
    (alert,) = monitor(jsonl("log.jsonl", rows), *judge, status=1)["alerts"]
    assert (alert["signal"], alert["scored"], alert["mean"]) == ("judge_failures", 100, 1)
    assert (
        alert["began"][:13] == rows[160]["time"][:13]
        and "no route to the judge" in hook.calls[0].body["text"]
    )
    assert "the judge failed" in screen() and "No drift" not in screen()

    Path("repaired").touch()
    Path("log.jsonl").unlink()
    assert "needs a judge" in monitor("--catch-up", *FREE, status=2)
    report = monitor("--catch-up", *judge)
    assert (report["metrics"]["faithfulness"]["scored"], still_open(report)) == (260, [])
    assert [call.body["state"] for call in hook.calls] == ["open", "ended"] and "No drift" in screen()


@pytest.mark.parametrize(("one_in", "words"), [(25, "No drift"), (8, "Tested only in part")])
def test_a_few_failures_are_no_alert(monitor, jsonl, one_in, words):
    Path("judge.py").write_text(FLAKY)
    rows = [row | {"answer": "It is down."} if at % one_in == 0 else row for at, row in enumerate(steady(9))]
    report = monitor(jsonl("log.jsonl", rows), "--judge", "judge.py:judge", status=3 if one_in < 20 else 0)
    assert report["alerts"] == []
    assert words in (shown := screen()) and ("No drift" in shown) == (one_in == 25)


def test_a_judge_that_refuses_its_key_is_an_alert(monitor, jsonl, hook):
    with LlmServer(reply=lambda call: Raw(401, {})) as server:
        judge = ("--judge", "openai:tiny", "--base-url", server.url, "--webhook", hook.url)
        monitor(jsonl("log.jsonl", steady(2)), *judge, status=2)
    assert still_open(monitor(status=1)) == ["judge_failures"] and "the judge failed" in screen()
    assert "401" in hook.calls[0].body["text"]
    assert still_open(monitor("--catch-up", *word_judge())) == []


def test_two_judges_are_never_one_mean(monitor, jsonl):
    rows = steady(11)
    monitor(jsonl("log.jsonl", rows[:170]), *word_judge(), "--silence", 200)
    append("log.jsonl", rows[170:])
    Path("harsh.py").write_text(
        "judge = lambda criterion, sample: False if criterion == 'faithfulness' else None"
    )
    report = monitor("log.jsonl", "--judge", "harsh.py:judge")
    assert (report["metrics"]["faithfulness"]["mean"], report["metrics"]["faithfulness"]["scored"]) == (0, 50)
    assert [period["metrics"]["faithfulness"]["mean"] for period in report["periods"]] == [1] * 8 + [0] * 3
    assert report["alerts"] == []
    assert report["tags"]["billing"]["metrics"]["faithfulness"]["mean"] == 0
    assert "faithfulness" in report["untested"] and "faithfulness" not in report["references"]
    shown = screen()
    assert "The judge changed" in shown and "judged by harsh.py:judge" in shown and "No drift" not in shown


def test_traces_that_nobody_judges_any_more_are_not_called_free_of_drift(monitor, jsonl):
    rows = steady(12)
    monitor(jsonl("log.jsonl", rows[:180]), *word_judge(), "--silence", 200)
    append("log.jsonl", rows[180:])
    assert "faithfulness" in monitor("log.jsonl", *FREE)["untested"] and "No drift" not in screen()


def test_a_new_reference_accepts_a_fall(monitor, jsonl, hook):
    rows = ending(0, days_of_traffic(10, lambda hours, *_: {"retrieved": []} if hours > 192 else {}, 30))
    monitor(jsonl("log.jsonl", rows), *FREE, "--webhook", hook.url, status=1)
    (alert,) = monitor("--reference-from", rows[-1]["time"][:10], "--webhook", hook.url)["alerts"]
    assert alert["ending"] == "accepted" and alert["examples"]
    for text in (screen(), hook.calls[-1].body["text"]):
        assert "accepted" in text and "was over" not in text

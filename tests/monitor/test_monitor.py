import csv
import gzip
import json
import sqlite3
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean

import pytest
from support.llm_server import LlmServer, Raw
from support.traffic import (
    FACT,
    append,
    days_of_traffic,
    eventually,
    invented,
    line,
    rag_spans,
    request,
    word_judge,
)

from ragstage.monitor.trace_lines import sampler
from ragstage.store.database import Database

FREE = ("--judge", "none")
CHANGE = 8 * 24 + 6


def counts(summary):
    return summary["scored"], summary["skipped"], summary["failed"]


def stored(query):
    with sqlite3.connect(".ragstage/ragstage.db") as connection:
        return connection.execute(query).fetchall()


def store_bytes():
    return b"".join(path.read_bytes() for path in Path(".ragstage").glob("ragstage.db*"))


def test_every_signal_by_period_and_tag(monitor, jsonl):
    rows = [
        line(0, tags=["a"], latency=2),
        line(
            1, 0.5, tags=["a", "b"], answer="It is free.", retrieved=[{"text": "Other.", "score": 0.2}, FACT]
        ),
        line(2, 1, answer="I don't know.", retrieved=[]),
        line(3, 25, answer="__REDACTED__", retrieved=[{"text": "__REDACTED__", "score": 0.5}]),
        line(4, 26, answer=None, retrieved=None, error="timed out"),
    ]
    report = monitor(jsonl("log.jsonl", rows), *word_judge())
    assert {name: (round(one["mean"], 3), *counts(one)) for name, one in report["metrics"].items()} == {
        "context_precision": (0.5, 3, 2, 0),
        "empty_retrieval_rate": (0.25, 4, 1, 0),
        "top_score": (0.5, 3, 2, 0),
        "faithfulness": (0.333, 3, 2, 0),
        "hallucination_rate": (0.667, 3, 2, 0),
        "answer_relevance": (0.333, 3, 2, 0),
        "refusal_rate": (0.333, 3, 2, 0),
        "latency": (1.25, 4, 1, 0),
        "error_rate": (0.2, 5, 0, 0),
    }
    assert [(period["start"][:10], period["traces"]) for period in report["periods"]] == [
        ("2025-03-01", 3),
        ("2025-03-02", 2),
    ]
    assert {tag: one["metrics"]["faithfulness"]["mean"] for tag, one in report["tags"].items()} == {
        "a": 0.5,
        "b": 0,
    }
    assert [period["traces"] for period in monitor("--by", "hour")["periods"]] == [2, 1, 1, 1]
    assert monitor("--tag", "b")["traces"] == 1 and monitor("--last", 1)["traces"] == 2


def test_a_hidden_question_skips_what_needs_it(monitor, jsonl):
    metrics = monitor(jsonl("log.jsonl", [request(rag_spans(1, "__REDACTED__"))]), *word_judge())["metrics"]
    assert counts(metrics["answer_relevance"]) == counts(metrics["context_precision"]) == (0, 1, 0)
    assert metrics["faithfulness"]["mean"] == 1


def test_bad_lines_are_counted_and_cost_no_other(cli):
    bad = [
        "oops",
        "[1]",
        '{"question": "Why?"}',
        '{"time": "2025-03-01"}',
        '{"resourceSpans": 1}',
        "[" * 9000,
    ]
    bad += [
        json.dumps(line(9, time="03/01/2025")),
        json.dumps(line(9, retrieved=[{"score": 1}])),
        '{"id": "cut',
    ]
    good = [json.dumps(line(number)) for number in range(len(bad))]
    Path("log.jsonl").write_text("\n".join(text for pair in zip(good, bad, strict=True) for text in pair))
    done = cli("monitor", "log.jsonl", *FREE)
    assert (
        "18 lines (9 bad): 9 new traces" in done.stdout
        and "log.jsonl, line 6: 'time' is missing" in done.stderr
    )
    assert max(map(len, done.stdout.splitlines())) <= 80 and "Next:" in done.stdout


def test_a_log_with_no_trace_is_an_error_until_its_fields_are_named(monitor, jsonl):
    log = jsonl("log.jsonl", [{"said": "Why?", "at": "2025-03-01 10:00", "answer": "So."}])
    for _ in range(2):
        assert "--map question=" in monitor(log, *FREE, status=2)
    assert monitor(log, *FREE, "--map", "question=said", "--map", "time=at")["traces"] == 1
    assert "no such file" in monitor("absent.jsonl", *FREE, status=2)
    assert "--sample" in monitor(log, "--sample", 5, status=2)


@pytest.mark.parametrize(
    "time", ["2025-03-01T12:30:00+02:00", "2025-03-01 10:30", "2025-03-01t10:30:00.123456789z", 1740825000000]
)
def test_times_are_taken_to_utc(monitor, jsonl, time):
    report = monitor(jsonl("log.jsonl", [line(0, time=time)]), *FREE, "--by", "hour")
    assert report["periods"][0]["start"] == "2025-03-01T10:00:00Z"


def test_unix_time_as_text_is_not_taken_for_a_date_in_1701(monitor):
    Path("log.csv").write_text("time,question\n1701011402337,Why?\n")
    assert monitor("log.csv", *FREE, "--by", "hour")["periods"][0]["start"] == "2023-11-26T15:00:00Z"


def test_a_trace_from_a_wrong_clock_does_not_pass_for_the_latest_period(monitor, jsonl):
    wrong = line(2, time=time.time() + 3000 * 86400, tags=["a", "b"], latency=99)
    alone = monitor(jsonl("early.jsonl", [wrong]), *FREE)
    assert (alone["traces"], alone["dated_ahead"]) == (1, 0)
    log = jsonl("log.jsonl", [line(0, tags=["a"], latency=1), line(1, 25, tags=["a"], latency=3)])
    report = monitor(log, *FREE, "--last", 2)
    assert [period["start"][:10] for period in report["periods"]] == ["2025-03-01", "2025-03-02"]
    assert report["metrics"]["latency"]["mean"] == 2 and report["dated_ahead"] == 1
    assert {tag: one["traces"] for tag, one in report["tags"].items()} == {"a": 2}


def test_a_folder_without_logs_says_which_files_count(monitor):
    Path("logs").mkdir()
    assert "logs: holds no .jsonl" in monitor("logs", *FREE, status=2)


def test_other_forms_of_a_log_give_the_same_signals(monitor, jsonl, monkeypatch):
    rows = [line(number, number, latency=number + 0.5) for number in range(3)]
    text = Path(jsonl("clean.jsonl", rows)).read_text()
    Path("packed.jsonl.gz").write_bytes(gzip.compress(text.encode()))
    Path("windows.jsonl").write_text(text.replace("\n", "\r\n"), "utf-8-sig")
    Path("wide.jsonl").write_text(text, "utf-16")
    Path("list.json").write_text(json.dumps(rows, indent=2))
    with Path("sheet.csv").open("w", newline="") as file:
        csv.writer(file).writerows([list(rows[0]), *(row.values() for row in rows)])
    found = []
    for path in sorted(Path().glob("*.*")):
        monkeypatch.setenv("RAGSTAGE_STORE", f"store-of-{path.stem.partition('.')[0]}")
        found.append(monitor(path, *FREE)["metrics"])
    assert len(found) == 6 and all(one == found[0] for one in found) and found[0]["latency"]["mean"] == 1.5


def test_only_the_sample_is_kept_and_nothing_counts_twice(monitor, jsonl):
    rows = [line(n, n / 100, question=f"Secret {n}?", user=f"someone{n}") for n in range(2000)]
    wanted = {row["id"] for row in rows if sampler(0.1)(row["id"])}
    assert 160 < len(wanted) < 240
    log = jsonl("log.jsonl", rows[:1500])
    monitor(log, *FREE, "--sample", 0.1)
    append(log, rows[1400:])
    report = monitor(log, jsonl("copy.jsonl", rows[::-1]), *FREE, "--sample", 0.1)
    assert (report["traces"], report["intake"]["lines"]) == (len(wanted), 2600)
    assert {found for (found,) in stored("SELECT id FROM watched")} == wanted
    kept = store_bytes()
    assert b"someone" not in kept
    assert all((row["question"].encode() in kept) == (row["id"] in wanted) for row in rows[:200])
    assert monitor(log, *FREE)["traces"] == 2000


def test_an_id_that_comes_again_at_another_time_is_another_trace(monitor, jsonl):
    assert monitor(jsonl("log.jsonl", [line(1), line(1), line(1, 24)]), *FREE)["traces"] == 2


def test_a_late_span_corrects_its_trace(monitor, jsonl):
    root, found, model = rag_spans(1)
    log = jsonl("spans.jsonl", [request([model]), request([root, model])])
    assert counts(monitor(log, *word_judge())["metrics"]["faithfulness"]) == (0, 1, 0)
    append(log, [request([found, root])])
    report = monitor(log, *word_judge())
    assert (report["traces"], counts(report["metrics"]["faithfulness"])) == (1, (1, 0, 0))


def test_text_expires_and_the_sums_stay(monitor, jsonl, monkeypatch):
    rows = [line(0, question="An old secret?"), line(1, 24 * 9, answer="A new secret.")]
    monitor(jsonl("log.jsonl", rows), *word_judge(), "--retention", 5)
    assert stored("SELECT id FROM watched") == [("t1",)]
    later = time.time() + 6 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    with Database():  # as a server holds it
        assert monitor()["traces"] == 2
        assert b"secret" not in store_bytes()
    assert monitor(jsonl("copy.jsonl", rows[::-1]), *word_judge())["traces"] == 2


def test_the_daily_budget_outlasts_a_restart_and_begins_anew(monitor, jsonl, monkeypatch):
    log = jsonl("log.jsonl", [line(n, question=f"What is fee {n}?") for n in range(12)])
    with LlmServer() as server:
        command = (
            log,
            "--judge",
            "openai:tiny",
            "--base-url",
            server.url,
            "--price",
            "1,1",
            "--daily-budget",
        )
        for _ in range(2):
            report = monitor(*command, 0.008, status=3)
            assert sum(call.tokens for call in server.calls) / 1e6 < report["spent_today"] <= 0.008
        assert counts(report["metrics"]["latency"]) == (12, 0, 0)
        assert 0 < report["metrics"]["faithfulness"]["skipped"] == report["unjudged"] < 12

        tomorrow = time.time() + 86400
        monkeypatch.setattr(time, "time", lambda: tomorrow)
        assert monitor(*command, 1)["unjudged"] == report["unjudged"]
        assert counts(monitor(*command, 1, "--catch-up")["metrics"]["faithfulness"]) == (12, 0, 0)
    judging = [call for call in server.calls if call.room > 16]  # the others ask which model is served
    assert len(judging) == len({json.dumps(call.body["messages"]) for call in judging})


def test_a_judge_that_fails_makes_it_incomplete(monitor, jsonl):
    Path("judge.py").write_text("def judge(criterion, sample):\n    raise OSError('down')\n")
    report = monitor(jsonl("log.jsonl", [line(0)]), "--judge", "judge.py:judge", status=3)
    assert counts(report["metrics"]["faithfulness"]) == (0, 0, 1)
    assert counts(monitor("log.jsonl", *word_judge())["metrics"]["faithfulness"]) == (1, 0, 0)


def test_a_fall_in_generation_is_dated_announced_and_filed(monitor, jsonl):
    def changed(hours, tag, chance):
        return invented(chance) if chance.random() < (0.5 if CHANGE <= hours < 240 else 0.1) else {}

    rows = days_of_traffic(12, changed, 96)
    assert monitor(jsonl("log.jsonl", rows[: 8 * 96]), *word_judge())["alerts"] == []
    append("log.jsonl", rows[8 * 96 : 10 * 96])
    with LlmServer(reply=lambda call: Raw(200, {}), script=[Raw(500, {})]) as hook:
        command = ("log.jsonl", *word_judge(), "--webhook", hook.url)
        for _ in range(3):
            alerts = monitor(*command, status=1)["alerts"]
        alert = next(alert for alert in alerts if alert["signal"] == "faithfulness")
        assert len(alerts) == 2 and len(hook.calls) == 3  # the first was refused, and came again
        assert alert["moved"] == "generation" and "2025-03-09T03" <= alert["began"] < "2025-03-09T10"
        assert alert["reference"] == pytest.approx(fmean(row["answer"] == FACT for row in rows[: 7 * 96]))

        for change in ("added", "unchanged"):
            assert [one["change"] for one in monitor("--add", alert["id"], "--to", "cases.jsonl")] == [
                change
            ] * 5
        cases = [json.loads(text) for text in Path("cases.jsonl").read_text().splitlines()]
        assert [case["question"] for case in cases] == [example["question"] for example in alert["examples"]]
        assert all(case["pinned"] and "waived" in case["logged_reply"] for case in cases)

        append("log.jsonl", rows[10 * 96 :])
        assert {one["id"] for one in monitor(*command)["alerts"] if one["ended"]} == {1, 2}
    assert [call.body["state"] for call in hook.calls[1:]] == ["open", "open", "ended", "ended"]


def test_refusals_that_follow_empty_retrievals_are_laid_to_retrieval(monitor, jsonl):
    def changed(hours, tag, chance):
        lost = chance.random() < (0.4 if hours >= CHANGE else 0.03)
        return {"retrieved": [], "answer": "I don't know."} if lost else {}

    alerts = monitor(jsonl("log.jsonl", days_of_traffic(10, changed)), *FREE, status=1)["alerts"]
    assert {one["signal"]: one["moved"] for one in alerts} == {
        "refusal_rate": "retrieval",
        "empty_retrieval_rate": "retrieval",
    }
    assert all(alert["ended"] for alert in monitor("--reference-from", "2025-03-10")["alerts"])
    assert monitor()["references"] == {}
    assert monitor("--reference-from", "0025-03-01", status=1)["references"]


def test_one_tag_that_slows_down_has_its_own_alert(monitor, jsonl):
    def changed(hours, tag, chance):
        return {"latency": chance.lognormvariate(1, 0.3)} if hours >= CHANGE and tag == "parking" else {}

    alerts = monitor(jsonl("log.jsonl", days_of_traffic(10, changed)), *FREE, status=1)["alerts"]
    (alert,) = [alert for alert in alerts if alert["tag"]]
    assert (alert["tag"], alert["signal"], alert["moved"]) == ("parking", "latency", "service")
    assert alert["mean"] > 2.5 > alert["reference"]


def test_following_survives_rotation_and_a_kill(monitor):
    def following():
        command = [sys.executable, "-m", "ragstage", "monitor", "app.log", "--follow", "--json", *FREE]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    append("app.log", map(line, range(100)))
    with following() as first:
        try:
            assert "Following" in first.stderr.readline()
            assert "Another 'ragstage monitor'" in monitor("app.log", *FREE, status=2)
            append("app.log", map(line, range(100, 200)))
            Path("app.log").rename("app.log.1")
            append("app.log", map(line, range(200, 1500)))
            eventually(lambda: stored("SELECT count(*) FROM watched WHERE due IS NULL")[0][0] > 200)
        finally:
            first.kill()
    append("app.log", map(line, range(1500, 1600)))
    Path("app.log.1").rename("app.log.2")
    Path("app.log").rename("app.log.1")
    append("app.log", map(line, range(1600, 1700)))
    with following() as second:
        try:
            eventually(lambda: monitor()["traces"] >= 1700)
            append("app.log", map(line, range(1700, 1710)))  # too late for the next regular reading
        finally:
            second.terminate()
        output, errors = second.communicate()
    assert (second.returncode, json.loads(output)["traces"]) == (0, 1710), errors
    assert monitor()["intake"]["lines"] == 1710


def test_no_value_in_any_field_stops_the_monitor(monitor, jsonl):
    odd = [
        None,
        True,
        -1,
        1e308,
        10**30,
        "",
        " ",
        "\0",
        "[",
        [],
        [[]],
        [None],
        {},
        {"a": 1},
        [{"score": 1e300, "id": 1}],
    ]
    fields = [*line(0), "tags", "history", "inputs", "context", "reranked", "searches", "error", "trace_id"]
    rows = [line(f"{name}{at}", **{name: value}) for name in fields for at, value in enumerate(odd)]
    report = monitor(jsonl("log.jsonl", rows), *word_judge())
    intake = report["intake"]
    assert report["traces"] + intake["repeats"] + intake["bad_lines"] == len(rows) > 2 * intake["bad_lines"]

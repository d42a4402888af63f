"""Which log lines count as traces of their own, and users' feedback."""

import csv
import gzip
import json
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from support.traffic import append, days_of_traffic, line, rag_spans, request, word_judge

from ragstage.monitor.feedback import feedback_of
from ragstage.monitor.store.lines import key_of

FREE = ("--judge", "none")


def test_lines_that_share_an_id_and_a_time_all_count_and_each_counts_once(monitor, jsonl):
    rows = [
        line(1),
        line(1, question="Where?"),
        line(1, answer="Free."),
        line(1, latency=2),
        line(1, tags=["a"]),
    ]
    report = monitor(jsonl("log.jsonl", rows * 2), *FREE)
    assert (report["traces"], report["intake"]["repeats"]) == (5, 5)
    shipped = [{"host": "a", **dict(reversed(row.items()))} for row in rows]
    with Path("copy.csv").open("w", newline="") as file:
        csv.writer(file).writerows([list(rows[0]), rows[0].values()])
    assert monitor(jsonl("shipped.jsonl", shipped), "copy.csv", *FREE)["traces"] == 5
    assert monitor("log.jsonl", *FREE, "--map", "model=answer")["traces"] == 5


def test_a_store_of_the_first_release_knows_its_lines_again(monitor, jsonl):
    Path(".ragstage").mkdir()
    packed = Path(__file__).parents[1] / "fixtures" / "format-1" / "ragstage.db.gz"
    Path(".ragstage/ragstage.db").write_bytes(gzip.decompress(packed.read_bytes()))
    with sqlite3.connect(".ragstage/ragstage.db") as store:
        store.execute("UPDATE watched SET received = unixepoch()")
        kept = [(at, json.loads(entry)) for at, entry in store.execute("SELECT time, entry FROM watched")]
        store.execute("INSERT INTO expired VALUES (?)", (key_of(f"gone {kept[0][0]:.3f}"),))
    rows = [
        {"time": at, **{name: one["case"].get(name) for name in ("id", "question", "tags")}, **one["trace"]}
        for at, one in kept
    ]
    rows += [rows[0] | {"id": "gone"}, rows[0] | {"question": "Which one was dropped?"}]
    intake = monitor(jsonl("again.jsonl", rows), *FREE, "--silence", 10**6)["intake"]
    assert (intake["repeats"], intake["sampled"]) == (5, 1)


@pytest.mark.parametrize(
    ("given", "value"),
    [
        *((good, 1) for good in (True, 1, "+1", "Thumbs_Up", "👍🏽", {"score": 1, "comment": "Fine"})),
        *((bad, 0) for bad in (False, 0, -1, "down", "not helpful", {"value": "👎"})),
        *((nothing, None) for nothing in (None, "", "N/A", float("nan"), {}, {"score": None})),
        *((odd, "skipped") for odd in ("Thanks a lot", [1], float("inf"), 10**30, {"comment": "Hm"})),
        (4, 4),
    ],
)
def test_feedback_as_logs_write_it(given, value):
    assert feedback_of(given) == value


def test_feedback_may_come_before_with_or_after_its_trace(monitor, jsonl):
    def feedback(*options):
        report = monitor("log.jsonl", *word_judge(), *options)
        summary = report["metrics"]["feedback"]
        return report["traces"], summary["mean"], summary["scored"], summary["skipped"]

    jsonl(
        "log.jsonl",
        [{"id": "t3", "feedback": "down"}, line(0, feedback=True), line(1), line(2, feedback="Hm")],
    )
    assert feedback() == (3, 1, 1, 1)
    append("log.jsonl", [line(3), line(1, feedback=1), {"id": "t0", "feedback": -1}, request(rag_spans(7))])
    append("log.jsonl", [{"trace_id": f"{7:032x}", "feedback": 1}])
    assert feedback() == (5, 0.5, 4, 1)


@pytest.mark.parametrize(("good", "bad"), [("up", "down"), (5, 2)])
def test_a_fall_in_feedback_is_an_alert(monitor, jsonl, good, bad):
    def changed(hours, tag, chance):
        return {"rating": bad if chance.random() < (0.7 if hours > 8 * 24 else 0.1) else good}

    log = jsonl("log.jsonl", days_of_traffic(10, changed, 50))
    (alert,) = monitor(log, *FREE, "--map", "feedback=rating", status=1)["alerts"]
    assert alert["signal"] == "feedback" and alert["mean"] < alert["reference"] and alert["examples"]


def test_catching_up_takes_in_what_a_server_received(monitor, jsonl):
    monitor(jsonl("log.jsonl", [request(rag_spans(1))]), *FREE)
    with sqlite3.connect(".ragstage/ragstage.db") as store:
        store.execute("UPDATE watched SET source = 'receiver'")
    assert monitor("--catch-up", *word_judge())["metrics"]["faithfulness"]["scored"] == 1


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="open files are listed through /proc")
def test_a_followed_log_is_not_held_open(jsonl):
    command = [sys.executable, "-m", "ragstage", "monitor", jsonl("app.log", [line(0)]), "--follow", *FREE]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as follower:
        try:
            assert "Following" in follower.stderr.readline()
            held = [link.resolve().name for link in Path(f"/proc/{follower.pid}/fd").iterdir()]
        finally:
            follower.kill()
    assert "ragstage.db" in held and "app.log" not in held

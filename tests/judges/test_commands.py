"""LLM judges through the real command."""

import gzip
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support.judging import MemoryCache
from support.llm_server import LlmServer, error

from ragstage.errors import InputError
from ragstage.formats.cache_file import read_cache_file, write_cache_file
from ragstage.judges.registry import open_judge
from ragstage.records.case import Case
from ragstage.records.settings import JudgeSettings, RunSettings
from ragstage.records.trace import Entry
from ragstage.reports.estimate import print_estimate
from ragstage.run.estimate import estimate
from ragstage.store.cache import ReplyCache
from ragstage.store.database import Database

CASES = 6
CALLS = 4 * CASES
KEY = "k3y-of-the-team-0123456789"


@pytest.fixture
def run(jsonl):
    rows = [
        {
            "question": f"What is fee {n}?",
            "reference": f"Fee {n} is due in May. It is small.",
            "context": ["Invoices are sent monthly.", f"Fee {n} is due in May."],
            "answer": f"Fee {n} is due in May [1, 2]. It doubles in winter.",
        }
        for n in range(CASES)
    ]
    jsonl("cases.jsonl", rows)
    return lambda server: ("run", "cases.jsonl", "--judge", "openai:tiny", "--base-url", server.url)


def test_a_run_costs_what_was_estimated_and_one_short_call_after_a_restore(cli, run):
    with LlmServer() as server:
        command = (*run(server), "--price", "1,4", "--json")
        estimated = cli(*command, "--dry-run").json["usage"]
        assert server.calls == []
        first = cli(*command).json
        assert cli("cache", "save", "ci/replies.gz", "--json").json["saved"] == CALLS
        elsewhere = {"RAGSTAGE_STORE": "next-job"}
        assert f"Added {CALLS} new replies" in cli("cache", "restore", "ci/replies.gz", env=elsewhere).stdout
        assert cli(*command, "--dry-run", env=elsewhere).json["usage"]["cached"] == CALLS
        second = cli(*command, env=elsewhere).json
    assert {name: summary["mean"] for name, summary in first["metrics"].items()} == {
        "correctness": 0,
        "refusal_accuracy": 1,
        "faithfulness": 0.5,
        "hallucination_rate": 1,
        "answer_relevance": 1,
        "citation_precision": 0.5,
        "citation_recall": 0.5,
        "completeness": 0,
        "context_precision": 0.5,
        "context_recall": 0.5,
    }
    usage = first["usage"]
    assert estimated["calls"] == usage["calls"] == len(server.calls) - 1 == CALLS
    assert usage["input_tokens"] == sum(call.tokens for call in server.calls[:-1])
    assert estimated["input_tokens"] == pytest.approx(usage["input_tokens"], rel=0.1)
    assert usage["cost"] == pytest.approx((usage["input_tokens"] + 4 * usage["output_tokens"]) / 1e6)
    assert {score["judge"] for score in first["cases"][0]["scores"].values()} == {first["judge"]["identity"]}
    assert (second["metrics"], second["usage"]["calls"]) == (first["metrics"], 1)
    assert second["usage"]["input_tokens"] < 250
    assert second["judge"]["reported_models"] == ["tiny-2027-01"]


def test_nothing_is_paid_for_twice_after_kill_9(cli, run):
    stuck = threading.Event()

    def hang_on_the_tenth(call):
        if len(server.calls) == 9:
            stuck.set()
            return "hanging"
        return None

    with LlmServer(script=hang_on_the_tenth) as server:
        command = (*run(server), "--concurrency", "1")
        with subprocess.Popen(
            [sys.executable, "-m", "ragstage", *command], stderr=subprocess.DEVNULL
        ) as process:
            reached = stuck.wait(120)
            process.kill()
        assert reached
        assert cli(*command, "--json").json["usage"]["cached"] == 9
    assert len(server.calls) == CALLS + 2  # the one that hung, and the one that asks for the model


def test_a_spent_budget_exits_3_and_can_be_resumed(cli, run):
    with LlmServer() as server:
        stopped = cli(*run(server), "--price", "100,1", "--budget", "0.6", status=3)
        assert "budget of $0.6 ran out" in stopped.stderr
        assert 0 < sum(call.tokens for call in server.calls) * 100 / 1e6 <= 0.6
        resumed = cli("run", "--resume", "--budget", "5", "--json").json
    assert (resumed["metrics"]["faithfulness"]["scored"], len(server.calls)) == (CASES, CALLS + 1)
    assert resumed["usage"]["calls"] == CALLS + 1


def test_an_echoed_key_reaches_no_output_and_no_file(cli, run):
    environment = {"OPENAI_API_KEY": KEY, "OPENAI_LOG": "debug"}
    with LlmServer(script=lambda call: error(400, f"Rejected for {KEY}.")) as server:
        failed = cli(*run(server), "--out", "run.json", "--full", env=environment, status=3)
        server.script = lambda call: error(401, f"Incorrect API key provided: {KEY}.")
        refused = cli(*run(server), env=environment, status=2)
    assert "Rejected for ***" in failed.stderr and "Set OPENAI_API_KEY" in refused.stderr
    assert KEY not in failed.stdout + failed.stderr + refused.stdout + refused.stderr
    assert not any(KEY.encode() in file.read_bytes() for file in Path().rglob("*") if file.is_file())


def test_a_rubric_edited_under_its_old_version_draws_a_warning(cli, run):
    rubric = Path("rubrics/tone.yaml")
    rubric.parent.mkdir()
    with LlmServer() as server:
        for wording, warnings in (("Polite.", 0), ("Kind.", 1)):
            rubric.write_text(f"version: 1.0.0\nlevels: {{pass: {wording}, fail: Rude.}}")
            result = cli(*run(server), "-m", "rubric.tone", "--json").json
            assert result["metrics"]["rubric.tone"]["mean"] == 1
            assert sum("'tone' has changed" in warning for warning in result.get("warnings", ())) == warnings


def test_an_estimate_for_a_live_pipeline_states_its_assumptions(capsys):
    entries = [Entry(Case(str(n), "Fee?", ("10%",))) for n in range(8)]
    judge = JudgeSettings("openai:tiny", "http://127.0.0.1/v1")
    settings = RunSettings(pipeline="app.py", k=3, judge=judge)
    costs = estimate(
        entries,
        ["faithfulness", "hallucination_rate", "correctness"],
        settings,
        open_judge(judge, MemoryCache()),
    )
    assert (costs.usage.calls, costs.usage.cost) == (8 + 8 + 2, None)
    print_estimate(costs)
    screen = capsys.readouterr().out
    assert all(part in " ".join(screen.split()) for part in ("3 chunks of 150 words", "unknown", "--price"))
    assert max(map(len, screen.splitlines())) <= 80


def test_restoring_before_the_first_save_is_no_error(cli):
    assert cli("cache", "restore", "replies.gz", "--json").json["found"] is False


def test_a_damaged_cache_file_restores_nothing():
    items = [(f"{n:05}", os.urandom(50).hex().encode()) for n in range(2500)]
    write_cache_file(file := Path("replies.gz"), items)
    whole = file.read_bytes()
    with Database() as database:
        cache = ReplyCache(database)
        for damaged in (whole[: len(whole) // 2], b"text", gzip.compress(b"{}")):
            file.write_bytes(damaged)
            with pytest.raises(InputError, match=r"replies\.gz is"):
                cache.add_missing(read_cache_file(file))
        assert list(cache.items()) == []
        file.write_bytes(whole)
        assert [cache.add_missing(read_cache_file(file)) for _ in range(2)] == [2500, 0]
        assert list(cache.items()) == items


def test_saving_overwrites_no_other_file():
    Path("cases.jsonl").write_text("{}")
    with pytest.raises(InputError, match="left as it is"):
        write_cache_file(Path("cases.jsonl"), [])
    assert Path("cases.jsonl").read_text() == "{}"

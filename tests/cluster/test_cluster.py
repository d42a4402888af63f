import json
import os
import signal
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest
from support.dask_cluster import Cluster
from support.llm_server import LlmServer
from support.traffic import JUDGE, days_of_traffic, eventually, in_this_process, invented, line

import ragstage
from ragstage.errors import InputError, MissingExtraError

DEMO = Path(ragstage.__file__).parent / "demo"
CASES = DEMO / "cases.jsonl"

# Notes each call with its process, and holds the calls back while the file "hold" is there.
NOTING = """
import json, os, time
from pathlib import Path

def note(*what):
    with open("calls.jsonl", "a") as file:
        file.write(json.dumps([os.getpid(), *what]) + "\\n")

def pause():
    for _ in range(6000):
        if not Path("hold").exists() or len(Path("calls.jsonl").read_text().splitlines()) < 40:
            return
        time.sleep(0.02)
"""
APP = """
from noting import note, pause
from ragstage.demo.bot import Design, HelpDeskBot

note("load")

class Bot(HelpDeskBot):
    def retrieve(self, query, k):
        note("retrieve", query, k)
        return super().retrieve(query, k)

    def generate(self, question, chunks):
        note("generate", question)
        pause()
        return super().generate(question, chunks)

bot = Bot(Design())
"""
RUN = ("run", CASES, "--pipeline", "app.py:bot", "--corpus", DEMO / "corpus", "--judge", "exact", "-k", 3)


@pytest.fixture(autouse=True)
def application():
    Path("noting.py").write_text(NOTING)
    Path("app.py").write_text(APP)


def calls(step=None):
    path = Path("calls.jsonl")
    noted = [json.loads(text) for text in path.read_text().splitlines()] if path.exists() else []
    return [call for call in noted if step in (None, call[1])]


def findings(run):
    for case in run["cases"]:
        case["scores"].pop("latency", None)
    run["metrics"].pop("latency", None)
    return run["cases"], run["metrics"], run["stages"]


def held_on_both(cluster, step):
    """Whether each worker has calls in flight that wait for the hold to be lifted."""
    return len(calls()) >= 40 and {call[0] for call in calls(step)} >= {
        worker.pid for worker in cluster.workers
    }


@pytest.fixture
def alone(cli):
    run = cli(*RUN, "--json", env={"RAGSTAGE_STORE": "alone"}).json
    run["retrievals"] = Counter(tuple(call[2:]) for call in calls("retrieve"))
    Path("calls.jsonl").unlink()
    return run


def test_a_live_run_gives_the_same_results_when_a_worker_is_killed(cluster, started, alone):
    Path("hold").touch()
    finish = started(*RUN, "--scheduler", cluster.address)
    eventually(lambda: held_on_both(cluster, "generate"))
    cluster.kill_worker()
    Path("hold").unlink()
    spread = finish()

    assert findings(spread) == findings(alone) and alone["stages"]
    loads = Counter(call[0] for call in calls("load"))
    assert loads == dict.fromkeys([finish.process.pid, *(worker.pid for worker in cluster.workers)], 1)
    assert finish.process.pid not in {call[0] for call in calls("generate")}
    # Only calls that were in flight on the dead worker are made twice.
    assert len(calls("retrieve")) <= alone["retrievals"].total() + 8


def test_a_stopped_run_is_resumed_with_edited_code_and_without_its_finished_calls(cluster, started, alone):
    Path("hold").touch()
    finish = started(*RUN, "--scheduler", cluster.address)
    eventually(lambda: held_on_both(cluster, "generate"))
    finish.process.send_signal(signal.SIGINT)
    assert "--resume" in finish(130)
    before = len(calls("retrieve"))
    Path("hold").unlink()
    Path("noting.py").write_text(NOTING.replace("os.getpid(),", "-os.getpid(),") + "\n")

    resumed = started(*RUN, "--scheduler", cluster.address, "--resume")()
    assert findings(resumed) == findings(alone)
    assert all(call[0] < 0 for call in calls("retrieve")[before:])
    assert len(calls("retrieve")) < alone["retrievals"].total() + before / 2 and before >= 8


def test_a_bot_with_state_runs_on_the_thread_that_loaded_it(cluster, jsonl):
    Path("bot").mkdir()
    Path("app.py").write_text(
        "import asyncio, os, sqlite3, time\n"
        "os.chdir('bot'); asyncio.run(asyncio.sleep(0)); db = sqlite3.connect(':memory:')\n"
        "def retrieve(query, k):\n"
        "    global docs\n"
        "    docs = list(db.execute('SELECT ?', [query]).fetchone()); time.sleep(0.01)\n"
        "    return docs\n"
        "def generate(question, chunks):\n    return docs[0]\n"
    )
    rows = [{"question": f"fact {n}", "reference": f"fact {n}"} for n in range(12)]
    run = ("run", jsonl("cases.jsonl", rows), "--pipeline", "app.py", "--judge", "exact", "--repeat", 2)
    assert in_this_process(*run, "--scheduler", cluster.address)["metrics"]["correctness"]["mean"] == 1


def test_evidence_alone_is_scored_on_workers(cluster, jsonl):
    rows = [
        {
            "id": str(n),
            "question": f"q{n}",
            "evidence": [{"chunk_id": "c3"}],
            "retrieved": [{"id": f"c{(n + r) % 7}"} for r in range(4)],
        }
        for n in range(2100)
    ]
    run = ("run", jsonl("cases.jsonl", rows), "--judge", "none")
    spread = in_this_process(*run, "--scheduler", cluster.address)
    assert findings(spread) == findings(in_this_process(*run))
    assert spread["metrics"]["recall@5"]["mean"] == pytest.approx(4 / 7)


def test_monitor_gives_the_same_signals_when_a_worker_is_killed(cluster, cli, jsonl, started):
    def changed(hours, tag, chance):
        return (invented(chance) if chance.random() < 0.3 else {}) | {"question": f"Which fee at {hours}?"}

    noted = "from noting import note, pause\n" + JUDGE.replace(
        "    if", "    note('judge', criterion); pause()\n    if", 1
    )
    Path("judge.py").write_text(noted)
    monitor = ("monitor", jsonl("log.jsonl", days_of_traffic(2, changed, 30)), "--judge", "judge.py:judge")
    alone = cli(*monitor, "--json", env={"RAGSTAGE_STORE": "alone"}).json
    Path("calls.jsonl").unlink()

    Path("hold").touch()
    finish = started(*monitor, "--scheduler", cluster.address)
    eventually(lambda: held_on_both(cluster, "judge"))
    cluster.kill_worker()
    Path("hold").unlink()
    spread = finish()
    assert 0 < alone["metrics"]["faithfulness"]["mean"] < 1
    for ours, theirs in zip(spread["periods"], alone["periods"], strict=True):
        assert ours["metrics"] == {name: pytest.approx(one) for name, one in theirs["metrics"].items()}


def llm_run(jsonl, server, cluster):
    # Each question is asked twice, so that two workers want the same judgement at once.
    rows = [line(n, question=f"What is fee {n // 2}?") for n in range(24)]
    judge = ("--judge", "openai:tiny", "--base-url", server.url, "--price", "1,1")
    return "run", jsonl("cases.jsonl", rows), "-m", "answer_relevance", *judge, "--scheduler", cluster.address


def test_an_llm_is_paid_once_within_one_rate_limit_though_a_worker_dies(cluster, jsonl, started, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-coordinators-key")
    with LlmServer(latency=0.1) as server:
        finish = started(*llm_run(jsonl, server, cluster), "--rpm", 1200)
        eventually(lambda: len(server.calls) >= 2)
        cluster.kill_worker()
        run = finish()
    assert len(server.calls) == run["usage"]["calls"] == 12
    assert run["metrics"]["answer_relevance"]["scored"] == 24
    assert {call.headers["authorization"] for call in server.calls} == {"Bearer the-coordinators-key"}
    gaps = sorted(later.time - call.time for call, later in pairwise(server.calls))
    assert gaps[len(gaps) // 2] > 0.04


def test_the_budget_holds_for_the_whole_cluster(cluster, jsonl):
    with LlmServer() as server:
        command = llm_run(jsonl, server, cluster)
        stopped = in_this_process(*command, "--budget", 0.0035, status=3)
        assert stopped["status"] == "stopped" and 0 < len(server.calls) < 12
        assert 0 < stopped["usage"]["cost"] <= 0.0035
        assert in_this_process(*command)["metrics"]["answer_relevance"]["scored"] == 24
    assert len(server.calls) == 12 + 1  # one asks which model is served


def test_what_a_worker_lacks_is_named(cluster, monkeypatch):
    monkeypatch.setenv("ONLY_HERE", "1")
    Path("app.py").write_text("import os\nos.environ['ONLY_HERE']\nbot = lambda question: 'Yes.'")
    error = in_this_process(*RUN, "--scheduler", cluster.address, status=2)
    assert "On the worker at tcp://127.0.0.1" in error and "ONLY_HERE" in error


def test_a_case_with_nothing_retrieved_is_repaired_with_the_pipelines_kind_of_chunk(cluster, jsonl):
    Path("app.py").write_text(
        "def retrieve(query, k):\n    return [{'text': 'Ten.'}] * (query == 'last')\n"
        "def generate(question, chunks):\n    return chunks[0]['text'] if chunks else 'No.'\n"
    )
    rows = [{"question": text, "reference": "Ten", "evidence": ["Ten."]} for text in (*"abcdef", "last")]
    run = ("run", jsonl("cases.jsonl", rows), "--pipeline", "app.py", "--judge", "exact", "--concurrency", 1)
    cases = in_this_process(*run, "--scheduler", cluster.address)["cases"]
    assert [case["repair"]["right"] for case in cases[:-1]] == [True] * 6


def test_a_lost_scheduler_ends_the_run_as_incomplete(started, tmp_path):
    with Cluster(tmp_path) as empty:
        finish = started(*RUN, "--scheduler", empty.address)
        assert any("Waiting for a worker" in text for text in iter(finish.process.stderr.readline, ""))
    assert finish(3)["status"] == "stopped"


def test_an_address_that_is_none_is_refused(jsonl):
    run = ("run", jsonl("cases.jsonl", [line(0)]), "--judge", "none")
    assert "No Dask scheduler" in in_this_process(*run, "--scheduler", "nonsense://127.0.0.1:1", status=2)


def test_python_callers_are_told_what_is_missing(monkeypatch):
    options = {"judge": "exact", "scheduler": "tcp://127.0.0.1:1"}
    with pytest.raises(InputError, match="by its name"):
        ragstage.evaluate(CASES, pipeline=lambda question: "Yes.", **options)
    monkeypatch.setattr("ragstage.run.cluster.find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match="cluster"):
        ragstage.evaluate(CASES, pipeline=lambda question: "Yes.", **options)


def test_workers_score_the_users_own_metrics(cluster):
    Path("mine.py").write_text("def has_digit(case, trace):\n    return case.id[-1] in '05'\n")
    pid = ragstage.Metric("pid", lambda case, trace: os.getpid(), (0, None))
    cases = [{"id": f"c{n}", "question": "q?", "answer": "a"} for n in range(10)]
    run = ragstage.evaluate(
        cases, metrics=["mine.py:has_digit", pid], judge="none", scheduler=cluster.address
    )
    assert run.metrics["has_digit"].mean == 0.2
    assert {case.value("pid") for case in run.cases} <= {worker.pid for worker in cluster.workers}

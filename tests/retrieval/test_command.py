import shlex
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from ragstage.records.run import Run


@pytest.fixture(autouse=True)
def files(workspace):
    Path("qrels").write_text("".join(f"q{n} 0 right 2\nq{n} 0 near 1\n" for n in range(40)))
    Path("old").write_text("".join(f"q{n} Q0 right 1 1 t\nq{n} Q0 wrong 2 1 t\n" for n in range(4, 42)))
    Path("new run").write_text("".join(f"q{n}\tright\t1\nq{n}\tnear\t2\n" for n in range(40)))


def test_json_of_one_run_is_a_run_file(cli):
    done = cli("retrieval", "qrels", "old", "-m", "MRR", "--relevance-level", 2, "--json")
    summary = done.json["metrics"]["mrr"]
    assert summary["low"] < summary["mean"] == 0.45 < summary["high"]
    assert (summary["scored"], summary["skipped"], summary["failed"]) == (40, 0, 0)
    assert done.json["cases"][4]["scores"] == {"mrr": {"status": "scored", "value": 0.5}}
    assert done.json["counts"] == {
        "missing": 4,
        "unjudged": 2,
        "without_relevant": 0,
        "documents": 72,
        "tied": 72,
    }
    run = msgspec.json.decode(done.stdout, type=Run)
    assert run.outcomes == {"pass": 36, "fail": 4}
    assert "missing" in run.cases[0].scores["mrr"].reason


def test_screen_says_what_was_missing_and_tied(cli):
    screen = cli("retrieval", "qrels", "old").stdout
    assert "4 queries missing from the run, scored 0" in screen
    assert "2 queries not in the qrels" in screen
    assert "72 of 72 scores tied" in screen
    assert ["mrr", "0.4500"] in [line.split()[:2] for line in screen.splitlines()]


def test_several_runs_share_a_table_and_the_next_step_runs(cli):
    lines = cli("retrieval", "qrels", "old", "new run", "-m", "precision@10", "-m", "mrr").stdout.splitlines()
    assert max(map(len, lines[:-1])) <= 80
    assert any("+0.5500" in line and "better" in line for line in lines)
    per_query = cli(*shlex.split(lines[-1])[1:]).stdout
    assert ["q39", "0.200", "1.000"] in [line.split() for line in per_query.splitlines()]


def test_json_of_several_runs_has_differences(cli):
    old, new = cli("retrieval", "qrels", "old", "new run", "--json").json["runs"]
    assert "differences" not in old
    assert 0 < new["differences"]["mrr"]["low"] < new["differences"]["mrr"]["mean"] == 0.55


def test_bad_input_exits_with_2(cli):
    Path("cut").write_text("q1 Q0 a 1 1 t\nq1 Q0\n")
    assert "cut, line 2" in cli("retrieval", "qrels", "cut", status=2).stderr


def test_a_notebook_shows_a_run_that_came_from_anywhere():
    code = """import sys, msgspec, ragstage
scores = ragstage.score_retrieval({"q": ["d"]}, {"q": ["e", "d"]})
for result in (scores, scores.runs[0]):
    assert "0.5000" in result._repr_html_() and "baseline" not in result._repr_html_()
assert "0.500" in msgspec.json.decode(msgspec.json.encode(result), type=ragstage.Run)._repr_html_()
assert "ragstage.api" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)

import json
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from support.scoring import recorded

import ragstage
from ragstage.run.subsets import SMOKE_SIZE


def test_the_run_file_has_the_contracts_fields(cli, jsonl):
    jsonl("cases.jsonl", [*recorded([1, 1, 1, 0]), {"id": "bare", "question": "q", "retrieved": []}])
    run = cli("run", "cases.jsonl", "--judge", "none", "--json", "--out", "run.json").json
    assert run == json.loads(Path("run.json").read_text()) == cli("show", "run.json", "--json").json
    recall = run["metrics"]["recall@5"]
    assert (recall["mean"], recall["scored"], recall["skipped"], recall["failed"]) == (0.75, 4, 1, 0)
    assert recall["low"] < 0.3 and recall["high"] > 0.95
    assert (run["format"], run["usage"]["calls"], run["stages"]["retrieval"]["recoverable"]) == (1, 0, None)
    assert [(case["outcome"], case["stage"], case["detail"]) for case in run["cases"][2:]] == [
        ("pass", None, None),
        ("fail", "retrieval", "not_in_top"),
        ("unjudged", None, None),
    ]


def test_a_run_that_lost_its_answers_is_incomplete(cli, jsonl):
    jsonl("cases.jsonl", [row | {"reference": "x", "answer": None} for row in recorded([1] * 4)])
    failed = cli("run", "cases.jsonl", "--judge", "exact", status=3)
    assert "4 of 4 cases could not be checked (4 with no answer)" in failed.stderr
    assert ragstage.load_run().incomplete


def test_the_returned_runs_note_holds_no_key(monkeypatch):
    monkeypatch.setenv("BOT_TOKEN", "k3y-0123456789")
    assert ragstage.evaluate(recorded([1]), judge="none", note="with k3y-0123456789").note == "with ***"


def test_the_screen_fits_80_columns_and_shows_users_text_as_text(cli, jsonl):
    hostile = "[bold]x[/bold] \x1b[31m"
    cases = recorded([1, 0] * 10, [hostile, "b"] * 10, answer=hostile)
    jsonl("cases.jsonl", [case | {"origin": ("real", "synthetic")[at % 2]} for at, case in enumerate(cases)])
    screens = [cli("run", "cases.jsonl", "--judge", "none").stdout, cli("show", "latest", "q1").stdout]
    for screen in screens:
        assert max(map(len, screen.splitlines())) <= 80
        assert "\x1b" not in screen and "[bold]x[/bold]" in screen and "Next:" in screen
    assert screens[0].index("recall") < screens[0].index("at most 50%") < screens[0].index("synthetic")
    assert "does not mean that the answer is right" in screens[0]
    assert [case["id"] for case in cli("show", "--stage", "retrieval", "--json").json][:2] == ["q1", "q3"]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            ['{"question": "a"}', '{"question": "b", "evidence": [{"grade": 1}]}'],
            ["cases.jsonl", "2", "evidence"],
        ),
        (['{"id": 7, "question": "a"}', '{"id": "7", "question": "b"}'], ["cases.jsonl", "line 2", "7"]),
        ([], ["cases.jsonl"]),
    ],
)
def test_bad_cases_stop_the_run_before_any_call(cli, lines, expected):
    Path("cases.jsonl").write_text("\n".join(lines))
    Path("app.py").write_text("def retrieve(query, k): open('called', 'w')")
    message = cli("run", "cases.jsonl", "--pipeline", "app.py", status=2).stderr
    assert all(part in message for part in expected)
    assert not Path("called").exists()


def test_options_come_from_the_config_and_the_command_line_wins(cli, jsonl):
    jsonl("cases.jsonl", [{"query": "q", "evidence": ["the fact"]}])
    jsonl("recorded.jsonl", recorded([0]))
    Path("app.py").write_text("def retrieve(query, k): return ['noise', 'the fact']")
    Path("ragstage.toml").write_text(
        'cases = "cases.jsonl"\npipeline = "app.py"\njudge = "none"\nmetric = ["mrr"]\nmap = { question '
        '= "query" }\n'
    )
    assert cli("run", "--json").json["metrics"]["mrr"]["mean"] == 0.5
    assert (
        cli("run", "recorded.jsonl", "--map", "question=question", "-m", "hit", "--json").json["metrics"][
            "hit"
        ]["mean"]
        == 0
    )
    Path("ragstage.toml").write_text('pipline = "app.py"')
    assert "Did you mean 'pipeline'" in cli("run", status=2).stderr


def test_a_misspelt_metric_is_named():
    with pytest.raises(ragstage.InputError, match="Did you mean 'recall@5'"):
        ragstage.evaluate(recorded([1]), metrics="recal@5")
    with pytest.raises(ragstage.InputError, match="cannot score faithfulness"):
        ragstage.evaluate(recorded([1]), metrics="faithfulness", judge="none")


def test_smoke_is_the_tagged_cases_or_a_fixed_stratified_sample():
    def chosen(cases, **options):
        return {case.id for case in ragstage.evaluate(cases, judge="none", **options).cases}

    cases = recorded([1] * 100, ["rare"] * 3 + ["common"] * 97)
    sample = chosen(cases, smoke=True)
    assert len(sample) == SMOKE_SIZE and {"q0", "q1", "q2"} <= sample
    assert chosen(cases[::-1], smoke=True) == sample
    assert chosen(recorded([1, 1], ["smoke", "other"]), smoke=True) == {"q0"}
    assert chosen(cases, tags="rare") == {"q0", "q1", "q2"}
    with pytest.raises(ragstage.InputError, match="Did you mean 'rare'"):
        chosen(cases, tags="rar")


def test_a_chunks_text_is_stored_once_and_comes_back():
    for _ in range(2):
        run = ragstage.evaluate(recorded([1, 0] * 50), judge="none")
    with sqlite3.connect(".ragstage/ragstage.db") as store:
        assert sorted(store.execute("SELECT text FROM texts")) == [("something else",), ("the fact",)]
    assert ragstage.load_run() == run


def test_a_run_keeps_its_commit():
    git = ["git", "-c", "user.name=x", "-c", "user.email=x@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "x"], check=True)
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True)
    assert ragstage.evaluate(recorded([1]), judge="none").commit == head[:10]


def test_no_judge_is_loaded_for_metrics_that_need_none(jsonl):
    jsonl("cases.jsonl", recorded([1], answer="x", reference="y"))
    program = (
        "import sys, ragstage; assert 'msgspec' not in sys.modules;"
        "ragstage.evaluate('cases.jsonl', metrics='mrr'); assert not {'onnxruntime', 'polars', 'openai'} & "
        "set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_init_writes_a_project_that_runs_and_gates_with_the_default_judge(cli):
    Path("rubrics").mkdir()
    Path("rubrics/correctness.md").write_text("mine")
    cli("init")
    assert Path("rubrics/correctness.md").read_text() == "mine"
    run = cli("run", "--json").json
    assert [case["id"] for case in run["cases"] if case["outcome"] != "pass"] == ["file-size"]
    assert run["stages"]["ranking"]["recoverable"]["mean"] == 1 / 8
    checks = {check["name"]: check["status"] for check in cli("gate", "--json").json["checks"]}
    assert {"recall@5", "faithfulness", "correctness"} < checks.keys()
    assert checks["rubric.*"] == "skipped"


def test_crashes_make_a_run_incomplete_although_no_named_metric_needs_that_step():
    steps = {"retrieve": lambda query: ["the fact"], "generate": lambda question, chunks: 1 / 0}
    assert ragstage.evaluate(recorded([1, 1]), steps, judge="none", metrics="recall@5").incomplete


@pytest.mark.parametrize("column", ["prediction", "Bot Reply", "answr"])
def test_answers_under_a_name_that_is_not_read_do_not_pass_on_retrieval(column):
    cases = recorded([1, 1], reference="right", response_time=1, **{column: "wrong"})
    with pytest.raises(ValueError, match=f"--map '?answer={column}"):
        ragstage.evaluate(cases, judge="exact")
    assert ragstage.evaluate(cases, judge="exact", columns={"answer": column}).outcomes == {"fail": 2}
    assert ragstage.evaluate(cases, judge="exact", columns={"answer": "none"}).outcomes == {"pass": 2}
    plain = recorded([1], reference="right", response_time=1, answer_type="date", ideal_answer="right")
    assert ragstage.evaluate(plain, judge="exact").outcomes == {"pass": 1}

import json
import pickle
import signal
from collections import Counter
from pathlib import Path

import pytest

import ragstage
from ragstage.store.database import Database

APP = """
import os, signal
from dataclasses import dataclass

@dataclass
class Hit:
    text: str

def log(call):
    if call == os.environ.get("STOP_AT"):
        os.kill(os.getpid(), int(os.environ["SIGNAL"]))
        signal.pause()
    with open("calls", "a") as file:
        file.write(call + "\\n")

def retrieve(query, k):
    log(f"retrieve {query} {k}")
    return [Hit("noise" if query == "q1" else "the fact")]

def generate(question, chunks):
    log(f"generate {question} {len(chunks)}")
    return f"{question}: {chunks[0].text}"

class Judge:
    identity, criteria = "1", ["correctness"]

    def assess(self, criterion, sample):
        log(f"judge {sample.answer}")
        return "fact" in sample.answer
"""
CASES = [
    {"id": f"q{n}", "question": f"q{n}", "reference": "the fact", "evidence": ["the fact"]} for n in range(4)
]
COMMAND = (
    "run",
    "cases.jsonl",
    "--pipeline",
    "app.py",
    "--judge",
    "app.py:Judge",
    "--concurrency",
    1,
    "--json",
)


def calls():
    return Counter(Path("calls").read_text().splitlines())


@pytest.mark.parametrize(
    ("how", "status", "stop_at"),
    [
        (signal.SIGKILL, -9, "generate q2 1"),
        (signal.SIGKILL, -9, "judge q1: the fact"),
        (signal.SIGINT, 130, "generate q1 2"),
    ],
)
def test_resume_repeats_no_finished_answer_or_judgement(cli, jsonl, how, status, stop_at):
    jsonl("cases.jsonl", CASES)
    Path("app.py").write_text(APP)
    cli(*COMMAND, status=status, env={"STOP_AT": stop_at, "SIGNAL": str(int(how))})
    stopped = ragstage.load_run()
    assert stopped.incomplete and 0 < stopped.metrics["correctness"].scored < 4
    assert ragstage.gate(min={"mrr": 0}).exit_status == 3

    run = cli(*(COMMAND if how == signal.SIGKILL else ("run", "--json")), "--resume").json
    assert (run["id"], run["outcomes"], run["stages"]["retrieval"]["recoverable"]["mean"]) == (
        stopped.id,
        {"pass": 3, "fail": 1},
        0.25,
    )
    # The one answer that stands twice is the control of the failed case.
    repeated = {call: times for call, times in calls().items() if times > 1}
    assert {call: repeated[call] for call in repeated if "retrieve" not in call} == {"generate q1 1": 2}
    assert "retrieve q0 10" not in repeated


def test_resume_retries_only_what_failed():
    asked = []

    def generate(question, chunks):
        asked.append(question)
        if asked == ["q0", "q1"]:
            raise ConnectionError
        return chunks[0]

    pipeline = {"retrieve": lambda query, k: ["the fact"], "generate": generate}
    first = ragstage.evaluate(CASES, pipeline, judge="exact")
    second = ragstage.evaluate(CASES[::-1], pipeline, judge="exact", resume=True)
    assert (first.outcomes, second.outcomes) == ({"pass": 3, "error": 1}, {"pass": 4})
    assert ragstage.load_run(first.id).cases == first.cases and first.id in second.warnings[0]
    assert asked == ["q0", "q1", "q2", "q3", "q1"]
    assert [case.id for case in ragstage.load_run().cases] == ["q3", "q2", "q1", "q0"]


def test_resume_after_a_finished_run_starts_a_new_one():
    live = [
        ragstage.evaluate(CASES, lambda q, a=a: a, judge="exact", resume=True) for a in ("the fact", "no")
    ]
    recorded = [
        ragstage.evaluate(
            CASES, traces=[{"id": case["id"], "answer": a} for case in CASES], judge="exact", resume=True
        )
        for a in ("the fact", "no")
    ]
    stored = [ragstage.load_run(run.id).outcomes for run in live + recorded]
    assert stored == [{"pass": 4}, {"fail": 4}] * 2


def test_a_retry_does_not_reuse_the_result_that_caused_the_error():
    def generate(question, chunks):
        return chunks[0]["text"]

    for found, outcome in (("the fact", "error"), ({"text": "the fact"}, "pass")):
        pipeline = {"retrieve": lambda query, k, found=found: [found], "generate": generate}
        assert ragstage.evaluate(CASES, pipeline, judge="exact", resume=True).outcomes == {outcome: 4}


def test_a_resumed_case_sets_up_the_bots_state_again_and_no_pickle_is_read():
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("unpickled"),)

    class Bot:
        def retrieve(self, query, k):
            self.docs = [f"the fact for {query}"]
            return self.docs

        def generate(self, question, chunks):
            if question == "q2" and not Path("go").exists():
                raise KeyboardInterrupt
            return self.docs[0]

    with pytest.raises(KeyboardInterrupt):
        ragstage.evaluate(CASES, Bot(), judge="exact", concurrency=1)
    with Database() as database:
        assert [json.loads(row[0]) for row in database.rows("SELECT result FROM journal")] == [
            ["the fact for q2"]
        ]
        database.rows("INSERT INTO journal VALUES (1, 'q3', 'retrieve', ?, 0)", [pickle.dumps(Trap())])
    Path("go").touch()
    run = ragstage.evaluate(CASES, Bot(), judge="exact", resume=True)
    assert [case.answer for case in run.cases] == [f"the fact for q{n}" for n in range(4)]
    assert not Path("unpickled").exists()


def test_a_saved_run_is_scored_again_without_its_pipeline(cli, jsonl):
    jsonl("cases.jsonl", CASES)
    Path("app.py").write_text(APP)
    first = cli(*COMMAND, "--gold").json
    Path("app.py").unlink()
    second = cli("rescore", "--judge", "exact", "--json").json
    assert (second["rescores"], second["judge"]["name"]) == (first["id"], "exact")
    assert (second["stages"], second["metrics"]["gold.correctness"]["mean"]) == (first["stages"], 1)


def test_a_run_is_not_scored_deeper_than_it_retrieved():
    case = {"question": "q", "evidence": [{"chunk_id": 7}]}
    ragstage.evaluate([case], {"retrieve": lambda query, k: range(k)}, judge="none", metrics="recall@5")
    assert "recall@10" not in ragstage.rescore(judge="none", metrics="default").metrics
    with pytest.raises(ragstage.InputError, match="5 chunks a case"):
        ragstage.rescore(judge="none", metrics="recall@10")


def test_a_bare_resume_does_not_call_a_url_with_its_hidden_parts(cli, jsonl):
    cases = jsonl("cases.jsonl", [{"question": "q", "evidence": ["a fact"], "retrieved": ["a fact"]}])
    ragstage.evaluate(cases, judge="none", base_url="http://127.0.0.1/v1?key=secret")
    assert "whole command" in cli("run", "--resume", status=2).stderr


def test_a_run_file_writes_out_what_is_null_or_false():
    run = ragstage.evaluate([{"question": "q", "retrieved": []}], judge="none", metrics="mrr")
    ragstage.save_run(run, "run.json")
    (case,) = json.loads(Path("run.json").read_text())["cases"]
    assert (case["basis"], case["inferred"], case["scores"]["mrr"]["value"]) == (None, False, None)

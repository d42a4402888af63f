import asyncio
import functools
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ragstage
from ragstage import user_thread

CASES = [
    {"id": f"q{n}", "question": f"q{n}", "reference": f"fact q{n}.", "evidence": [f"fact q{n}."]}
    for n in range(10)
]


class Bot:
    """Tied to its thread, keeps state between its steps, and runs a loop of its own. It misses q3 and q7."""

    def __init__(self):
        self.connection = sqlite3.connect(":memory:")

    def retrieve(self, query, k):
        (fact,) = self.connection.execute("SELECT 'fact ' || ? || '.'", [query]).fetchone()
        self.docs = [f"noise {query}"] if query in ("q3", "q7") and k < 100 else [fact]
        return self.docs

    def generate(self, question, chunks):
        return asyncio.run(asyncio.sleep(0.001, self.docs[0]))


def plainly(pipeline, **options):
    return ragstage.evaluate(CASES, pipeline(), **options)


def on_another_thread(pipeline, **options):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(plainly, pipeline, **options).result()


def in_a_notebook(pipeline, **options):
    async def cell():
        run = plainly(pipeline, **options)
        await asyncio.sleep(0.001)
        return run

    return asyncio.run(cell())


def awaited(pipeline, **options):
    return asyncio.run(ragstage.aevaluate(CASES, pipeline(), **options))


callers = pytest.mark.parametrize("evaluate", [plainly, on_another_thread, in_a_notebook, awaited])


@callers
def test_a_bot_with_state_gets_its_own_answers_in_probes_and_repeats_too(evaluate):
    run = evaluate(Bot, judge="exact", repeat=3, gold=True)
    assert (run.outcomes, run.metrics["correctness"].mean) == ({"pass": 8, "fail": 2}, 0.8)
    for case in run.cases:
        attempts = filter(None, (case.control, case.repair, case.gold, *case.repeats))
        assert {attempt.answer for attempt in attempts} == {case.answer}


def test_repeats_search_no_more_and_a_repair_with_its_control_once_more():
    searches = []

    def retrieve(query, k):
        searches.append(query)
        return ["noise" if query == "q3" else f"fact {query}."]

    ragstage.evaluate(CASES, {"retrieve": retrieve, "generate": lambda q, c: c[0]}, judge="exact", repeat=3)
    assert (len(searches), searches.count("q3")) == (12, 3)  # its own, the deeper one, and its own again


@callers
def test_judging_goes_on_while_a_step_blocks(evaluate):
    stepping, judged = threading.Event(), threading.Event()

    def answer(question):
        if question == "q1":
            stepping.set()
            assert judged.wait(30)
        return "Yes."

    def judge(criterion, sample):
        assert stepping.wait(30)
        judged.set()
        return True

    assert evaluate(lambda: answer, judge=judge, metrics="correctness").outcomes == {"pass": 10}


@callers
def test_a_step_that_times_out_has_ended_before_the_next_case(evaluate):
    running = []

    def answer(question):
        running.append(question)
        try:
            while question == "q1":
                time.sleep(0.01)
            assert running == [question]
            return f"fact {question}."
        finally:
            running.remove(question)

    run = evaluate(lambda: answer, judge="exact", timeout=0.5)
    assert run.outcomes == {"pass": 9, "error": 1} and "timed out" in run.cases[1].reason


def test_a_time_out_does_not_hang_under_a_debugger_or_coverage():
    outcomes = []

    def answer(question):
        while question == "q1":
            time.sleep(0.01)
        return f"fact {question}."

    def traced():
        sys.settrace(lambda frame, event, argument: None)
        outcomes.append(plainly(lambda: answer, judge="exact", timeout=0.5).outcomes)

    (thread := threading.Thread(target=traced, daemon=True)).start()
    thread.join(60)
    assert outcomes == [{"pass": 9, "error": 1}]


def test_a_step_that_cannot_be_interrupted_stops_the_run(monkeypatch):
    monkeypatch.setattr(user_thread, "_SECONDS_BETWEEN_INTERRUPTS", 0.01)
    asked = []

    def answer(question):
        asked.append(question)
        time.sleep(1.5 * (question == "q1"))
        return f"fact {question}."

    with pytest.raises(ragstage.IncompleteError, match="cannot be interrupted"):
        on_another_thread(lambda: answer, judge="exact", timeout=0.3)
    assert (asked, ragstage.load_run().status) == (["q0", "q1"], "stopped")


@pytest.mark.parametrize("wrap", [lambda step: step, lambda step: lambda question: step(question)])
def test_async_steps_overlap_on_the_callers_thread(wrap):
    connection, active, peaks = sqlite3.connect(":memory:"), [], []

    async def answer(question):
        active.append(question)
        await asyncio.sleep(0.05)
        peaks.append(len(active))
        active.remove(question)
        return connection.execute("SELECT 'fact ' || ? || '.'", [question]).fetchone()[0]

    assert ragstage.evaluate(CASES, wrap(answer), judge="exact").outcomes == {"pass": 10}
    assert max(peaks) > 1


class AsyncWriter(Bot):
    async def generate(self, question, chunks):
        await asyncio.sleep(0.001)
        return self.docs[0]


class AsyncSearcher(Bot):
    async def retrieve(self, query, k):
        super().retrieve(query, k)
        await asyncio.sleep(0.001)
        return self.docs


class DecoratedWriter(AsyncWriter):
    def generate(self, question, chunks):
        return super().generate(question, chunks)


@pytest.mark.parametrize("bot", [AsyncWriter, AsyncSearcher, DecoratedWriter])
def test_a_bot_with_state_and_one_async_step_gets_its_own_answers(bot):
    run = plainly(bot, judge="exact")
    assert [case.id for case in run.cases if case.outcome != "pass"] == ["q3", "q7"]


def test_a_bot_that_only_counts_and_loads_lazily_still_overlaps():
    class Lazy:
        index, active, peak = None, 0, 0

        def retrieve(self, query, k):
            self.index = self.index or {case["id"]: case["evidence"] for case in CASES}
            return self.index[query]

        async def generate(self, question, chunks):
            self.active += 1
            await asyncio.sleep(0.05)
            self.peak, self.active = max(self.peak, self.active), self.active - 1
            return chunks[0]

    assert ragstage.evaluate(CASES, bot := Lazy(), judge="exact").outcomes == {"pass": 10}
    assert bot.peak >= 5


def test_an_async_judge_runs_on_the_callers_loop():
    async def main():
        loop = asyncio.get_running_loop()

        async def judge(criterion, sample):
            return asyncio.get_running_loop() is loop

        return await ragstage.aevaluate(CASES, lambda question: "Yes.", judge=judge, metrics="correctness")

    assert asyncio.run(main()).outcomes == {"pass": 10}


def test_a_run_that_waited_says_what_threads_would_save(monkeypatch, capsys):
    monkeypatch.setattr("ragstage.run.evaluate._SECONDS_WORTH_SAVING", 0.05)
    evaluate = functools.partial(ragstage.evaluate, CASES, lambda q: time.sleep(0.01) or "No.", judge="exact")
    evaluate()
    assert "--concurrency 8 would save" in capsys.readouterr().err
    evaluate(concurrency=1)
    assert "would save" not in capsys.readouterr().err


def test_a_pipeline_may_run_a_loop_and_change_the_folder_at_import(cli, jsonl):
    Path("bot").mkdir()
    Path("bot/word").write_text("fact")
    Path("bot/app.py").write_text(
        """
import asyncio, os, sqlite3
os.chdir(os.path.dirname(__file__))
asyncio.run(asyncio.sleep(0))
connection = sqlite3.connect(":memory:")

def answer(question):
    return connection.execute("SELECT ?", [f"{open('word').read()} {question}."]).fetchone()[0]

def judge(criterion, sample):
    return sample.answer in sample.reference
"""
    )
    options = ("--pipeline", "bot/app.py", "--judge", "bot/app.py:judge", "-m", "correctness")
    cli("run", jsonl("cases.jsonl", CASES), *options, "--out", "run.json")
    run = ragstage.load_run("run.json")
    assert run.outcomes == {"pass": 10} and run.code and run.id == ragstage.load_run().id
    assert {path.name for path in Path("bot").iterdir()} == {"app.py", "word"}

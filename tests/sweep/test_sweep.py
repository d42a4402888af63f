import asyncio
import math
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from support.llm_server import LlmServer

import ragstage
from ragstage.records.case import Case
from ragstage.records.params import read_value, spell_value
from ragstage.sweep import choice
from ragstage.sweep.settings import read_vary

SWEEP = ["sweep", "cases.jsonl", "--pipeline", "app.py:build", "--judge", "exact"]


def sweep(cases, pipeline, vary, **options):
    return ragstage.sweep(cases, pipeline, vary=vary, **{"judge": "exact", "progress": False} | options)


def by_value(found, name):
    return {trial.params[name]: trial for trial in found.trials}


def test_the_command_finds_the_best_setting_and_keeps_its_trials_out_of_the_history(app, cli):
    found = cli(*SWEEP, "--vary", "reach=-1,1,6", "--vary", "k=2,6,12", "--json", "--out", "sweep.html").json
    assert found["best"]["params"] == {"reach": 6, "k": 6} and found["improved"]
    assert found["baseline"]["params"] == {"reach": 2, "k": 5}
    assert found["gain"]["low"] < 4 / 6 < found["gain"]["high"] and found["gain_cases"] == 24
    assert [t["params"]["k"] for t in found["trials"] if t["status"] == "tied"] == [12]
    failed = [trial for trial in found["trials"] if trial["status"] == "failed"]
    assert len(failed) == 3 and all("must not be negative" in trial["reason"] for trial in failed)
    assert "reach=6 k=6 improves correctness" in Path("sweep.html").read_text()

    assert "no runs yet" in cli("history").stdout
    partial = found["trials"][1]["run"]
    assert ragstage.gate(partial, min={"correctness": 0.1}).exit_status == 3
    with pytest.raises(ragstage.InputError, match="no run 'latest'"):
        ragstage.gate()
    run = cli(*shlex.split(found["command"])[1:], "--json").json
    assert run["settings"]["params"] == {"reach": 6, "k": 6} and run["metrics"]["correctness"]["mean"] == 1
    assert [line["params"] for line in cli("history", "--json").json] == [{"reach": 6, "k": 6}]


def test_each_build_and_each_retrieval_is_made_once_and_no_answer_is_judged_twice(app, cases):
    judged = []

    def judge(criterion, sample):
        judged.append((criterion, sample.question, sample.answer))
        return ragstage.Assessment(label="correct" if sample.reference[0] in sample.answer else "wrong")

    found = sweep(cases, app.build, {"reach": [2, 6], "k": [5, 12, 20]}, judge=judge)
    assert ragstage.sweep.__name__ == "sweep" and found.best.params == {"reach": 6, "k": 12}
    assert app.calls["build"] == 2 and app.calls["retrieve"] <= 2 * (48 + 8)
    assert len(judged) == len(set(judged)) and {one[0] for one in judged} == {"correctness"}


def test_a_retriever_whose_order_depends_on_k_is_not_served_from_a_deep_list(app, cases):
    def retrieve(query, k):
        return app.Bot(9, 0).retrieve(query, k) if k < 20 else ["nothing"] * k

    found = by_value(sweep(cases, {"retrieve": retrieve}, {"k": [6, 20]}, judge=None), "k")
    assert (found[6].score, found[20].score) == (1, 0)


@pytest.mark.parametrize("where", ["variable", "file"])
def test_builds_that_share_state_are_made_again(app, cases, where):
    state = {}

    def build(shift=3):
        state.update(shift=str(shift)) if where == "variable" else Path("index").write_text(str(shift))

        def retrieve(query, k):
            now = int(state.get("shift") or Path("index").read_text())
            return (["noise"] * now + app.Bot(9, 0).retrieve(query, k))[:k]

        return {"retrieve": retrieve, "generate": app.Bot(99, 0).generate}

    found = sweep(cases, build, {"shift": [0, 1, 9]}, k=6)
    for trial in (found.best, found.baseline):
        assert ragstage.load_run(trial.run).metrics["correctness"].mean == 1 - trial.params["shift"] / 6
    assert found.best.params == {"shift": 0} and any("built again" in line for line in found.warnings)


def test_a_generator_that_reads_what_the_search_left_behind_gets_its_own_case(app, cases):
    class Keeping(app.Bot):
        def retrieve(self, query, k):
            self.kept["chunks"] = super().retrieve(query, k)
            return self.kept["chunks"]

        def generate(self, question, chunks):
            return super().generate(question, self.kept["chunks"][: len(chunks)])

    bot = Keeping(99, 0)
    bot.kept = {}
    assert by_value(sweep(cases, bot, {"k": [2, 6]}), "k")[6].score == 1


@pytest.mark.parametrize("losing", ["crash", "skip"])
def test_a_setting_never_wins_by_losing_its_hard_cases(app, cases, losing):
    def is_hard(question):
        return int(question.split()[1]) % 3 == 0

    def build(picky=False):
        def answer(question):
            if picky and is_hard(question) and losing == "crash":
                raise RuntimeError("too hard")
            return "skip" if picky and is_hard(question) else "an answer"

        return answer

    def errors(case, trace):
        return None if trace.answer == "skip" else 5 if is_hard(case.question) else 1

    metric = ragstage.Metric("errors", errors, (0, math.inf), higher_is_better=False)
    found = sweep(cases, build, {"picky": [True]}, maximize=metric, judge=None)
    assert found.best.params == {"picky": False} and not found.improved
    assert by_value(found, "picky")[True].lost > 0


def test_an_async_build_takes_objects_and_lower_can_be_better(cases):
    async def build(style=str):
        await asyncio.sleep(0)
        return lambda question: style(question)

    def first_word(text):
        return text.split()[0]

    length = ragstage.Metric("length", lambda case, trace: len(trace.answer), (0, math.inf))
    found = sweep(cases, build, {"style": [str.upper, first_word]}, minimize=length, judge=None)
    assert found.best.params == {"style": "first_word"} and found.improved and found.gain.mean > 15
    assert found.to_polars()["style"].to_list()[0] == "first_word"


def test_a_limit_on_tokens_works_from_an_estimate_and_spares_the_generator(app, cases):
    found = sweep(
        cases, app.build, {"k": [1, 3, 12]}, params={"reach": 12, "padding": 100}, max={"tokens": 400}
    )
    assert found.best.params["k"] == 3 and found.best.tokens_estimated and found.best.tokens < 400
    assert (by_value(found, "k")[12].status, by_value(found, "k")[12].cases) == ("over_limit", 0)
    assert found.baseline.status == "over_limit" and "The baseline is over a limit" in repr(found)
    with pytest.raises(ragstage.InputError, match="No case got a score for cost"):
        sweep(cases, app.build, {"k": [1]}, max={"cost": 1})


def test_a_sweep_of_retrieval_calls_no_generator_and_finds_missing_evidence(app, cases):
    corpus = [{"id": case["id"], "text": case.pop("evidence")[0]} for case in cases]
    found = sweep(cases, app.build(), {"k": [1, 6, 9]}, maximize="recall", corpus=corpus)
    assert (found.metric, found.best.params, found.best.score) == ("context.recall", {"k": 6}, 1)
    assert app.calls["generate"] == 0


def test_a_stopped_sweep_goes_on_without_repeating_a_call(app, cases):
    def build(reach=2):
        bot = app.Bot(reach, 0)

        def generate(question, chunks):
            if app.calls["generate"] == 60 and not app.calls["stopped"]:
                app.calls["stopped"] += 1
                raise KeyboardInterrupt
            return bot.generate(question, chunks)

        return {"retrieve": bot.retrieve, "generate": generate}

    with pytest.raises(KeyboardInterrupt):
        sweep(cases, build, {"reach": [1, 4, 6]})
    found = sweep(cases, build, {"reach": [1, 4, 6]}, resume=True)
    assert found.best.params == {"reach": 6} and app.calls["generate"] == found.case_runs


def test_a_program_gets_the_parameters_as_inputs(cases):
    Path("bot.py").write_text(
        "import json, sys\n"
        "for line in sys.stdin:\n"
        "    asked = json.loads(line)\n"
        "    result = {'protocol': 1, 'steps': ['answer']}\n"
        "    if asked['step'] == 'answer':\n"
        "        smart = asked.get('inputs', {}).get('model') == 'large'\n"
        "        result = f\"x{asked['question'].split()[1]}x\" if smart else 'no'\n"
        "    print(json.dumps({'id': asked['id'], 'result': result}), flush=True)\n"
    )
    found = sweep(cases, None, {"model": ["small", "large"]}, command=f"{sys.executable} bot.py")
    assert (found.best.params, found.baseline.params, found.gain.mean) == ({"model": "large"}, {}, 1)


@pytest.mark.parametrize(
    ("pipeline", "vary", "message"),
    [
        ("app.py:build", {"raech": [1]}, "Did you mean 'reach'"),
        ("app.py:build", {"k": [0]}, "k must be a whole number of at least 1"),
        ("app.py:build", {"candidates": [5]}, "no rerank step"),
        ("app.py:build", {"reach": range(2000)}, "over 1,000 settings"),
        (lambda question: "no", {"k": [1]}, "k would change nothing"),
        (lambda question: "no", {"size": [1]}, "Nothing takes the parameter 'size'"),
    ],
)
def test_a_parameter_that_would_change_nothing_is_refused(app, cases, pipeline, vary, message):
    with pytest.raises(ragstage.InputError, match=message):
        sweep(cases, pipeline, vary)


def test_a_diagnosis_ends_with_a_sweep_that_runs_and_several_runs_compare_across_k(app, cli):
    runs = [
        ragstage.evaluate("cases.jsonl", "app.py:build", params={"reach": 9}, k=k, judge="exact")
        for k in (4, 8, 2)
    ]
    command = shlex.split(cli("show").stdout.splitlines()[-1])
    assert command[-2:] == ["--vary", "k=2,4,6,8"]
    assert "k=6 improves correctness" in cli(*command[1:]).stdout
    table = cli("compare", *(run.id for run in runs)).stdout
    assert "context.recall 0.667 1.000 (+0.333 better) 0.333 (-0.333 WORSE)" in " ".join(table.split())


def test_values_are_read_as_toml_or_else_as_text():
    typed = ['a=1, 0.5,true,False,"x, y",[1, 2],don\'t,2024-01-01,v1.2', "k=[2, 4]", "k=8"]
    values = [1, 0.5, True, False, "x, y", [1, 2], "don't", "2024-01-01", "v1.2"]
    assert read_vary(typed) == {"a": values, "k": [2, 4, 8]}
    for value in (*values, "12", "", None, {"a": ["b"]}):
        assert read_value(spell_value(value)) == value


def test_no_group_is_on_both_sides_of_the_split():
    random = np.random.default_rng(0)
    for size, groups in ((30, 10), (60, 25), (500, 48)):
        cases = [Case(str(n), f"q{n}", group=str(random.integers(groups))) for n in range(size)]
        split = choice.split_cases(cases)
        assert sorted(split.choosing + split.held_out) == list(range(size))
        assert 0.3 <= len(split.held_out) / size <= 0.6
        assert not {cases[at].group for at in split.choosing} & {cases[at].group for at in split.held_out}


def test_smoothing_lowers_the_error_of_noisy_means_and_keeps_exact_ones():
    random, values = (
        np.random.default_rng(0),
        [[str(n // 6) for n in range(36)], [str(n % 6) for n in range(36)]],
    )
    truth = 0.4 + np.add.outer(np.linspace(0, 0.2, 6), np.linspace(0, 0.2, 6)).ravel()
    scores = (random.random((36, 12)) < truth[:, None]).astype(float)
    assert np.std(choice.smoothed_means(scores, values, []) - truth) < 0.7 * np.std(scores.mean(1) - truth)
    assert choice.smoothed_means(truth[:, None] + random.random(12), values, []).argmax() == 35


def test_one_budget_covers_the_whole_sweep_and_the_dry_run_bounds_it(app, cli):
    with LlmServer() as server:
        judge = ["--judge", "openai:tiny", "--base-url", server.url, "--price", "100,1"]
        command = [*SWEEP[:4], *judge, "--vary", "reach=1,6", "--json"]
        most = cli(*command, "--dry-run").json
        assert (most["settings"], most["builds"], len(server.calls)) == (3, 3, 0)
        stopped = cli(*command, "--budget", "0.5", status=3).json
        assert (stopped["status"], stopped["best"]) == ("stopped", None) and 0 < stopped["usage"][
            "cost"
        ] <= 0.5
        found = cli(*command, "--resume").json
    assert (found["id"], found["best"]["params"]) == (stopped["id"], {"reach": 6})
    assert found["case_runs"] <= most["case_runs"] and found["usage"]["calls"] == len(server.calls)


def test_a_build_function_may_return_a_framework_app(app, cases):
    runnables = pytest.importorskip("langchain_core.runnables")
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever

    bot = app.Bot(99, 0)

    class Retriever(BaseRetriever):
        k: int

        def _get_relevant_documents(self, query, *, run_manager):
            return [Document(text) for text in bot.retrieve(query, self.k)]

    def build(k=2):
        def answer(given):
            return bot.generate(given["question"], [one.page_content for one in given["context"]])

        return {
            "context": Retriever(k=k),
            "question": runnables.RunnablePassthrough(),
        } | runnables.RunnableLambda(answer)

    found = sweep(cases[:24], build, {"k": [6]})
    assert (found.baseline.params, found.best.params, found.best.recall) == ({"k": 2}, {"k": 6}, 1)
    assert found.improved and found.best.tokens > found.baseline.tokens


def test_a_setting_that_was_stopped_early_is_not_on_the_frontier(app, cases):
    more = [
        {"question": f"Item {n} has which code?", "evidence": [f"The code of item {n} is x{n}x."]}
        for n in range(48, 160)
    ]
    found = ragstage.sweep(cases + more, app.build, vary={"k": [1, 6]}, k=2, judge=None)
    cheapest = min(found.trials, key=lambda trial: trial.tokens)
    assert cheapest.cases < found.best.cases and not cheapest.on_frontier
    assert found.best.on_frontier

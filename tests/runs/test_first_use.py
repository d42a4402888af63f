"""What a newcomer meets: an app that was not written for ragstage, and the screens about it."""

import sys
import tomllib
from pathlib import Path

import pytest

import ragstage
from ragstage.cli.main import app
from ragstage.pipelines.apps.finding import apps_in

APP = """
import functools
import ragstage  # in place of langchain

NOTES = [f"The code of gate {number} is w{number}x." for number in range(60)]


class Bot:
    def __init__(self, top_k=2):
        self.top_k = top_k

    @ragstage.step("retrieve")
    def search(self, query):
        number = int(query.split()[1])
        others = [note for note in NOTES if note != NOTES[number]]
        return [*others[: number % 4], NOTES[number], *others[4:]][: self.top_k]

    def ask(self, question):
        return " ".join(self.search(question))


class Service:
    def clear(self): ...

    def process(self, text):
        return Bot().ask(text)


cached = functools.cache(Bot().ask)
"""
CASES = [
    {
        "question": f"Gate {n} opens how?",
        "reference": f"w{n}x",
        "evidence": [f"The code of gate {n} is w{n}x."],
    }
    for n in range(24)
]


@pytest.fixture
def command(capfd, jsonl, monkeypatch):
    """Runs a command in this process, and returns what it printed as one line."""
    jsonl("cases.jsonl", CASES)
    Path("app.py").write_text(APP)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run(line, status=0):
        with pytest.raises(SystemExit) as ended:
            app.main(line.split())
        printed = " ".join("".join(reversed(capfd.readouterr())).split())
        assert ended.value.code == status, printed
        return printed

    return run


def run_line(name, more=""):
    return f"run cases.jsonl --judge exact --pipeline app.py:{name} {more}"


@pytest.mark.parametrize("name", ["Bot", "Bot.ask", "Service.process"])
def test_a_class_is_run_by_the_method_that_answers(command, name):
    assert "ranking 12 50% 50%" in command(run_line(name))


def test_a_script_loads_with_no_arguments_and_stops_at_its_chat_loop(command, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["ragstage", "run"])
    loop = "while True:\n    try: print(Bot().ask(input()))\n    except Exception: pass\nlater = Bot()\n"
    Path("app.py").write_text(f"import argparse\nargparse.ArgumentParser().parse_args()\n{APP}{loop}")
    stdin = sys.stdin
    assert "12 of 24 cases are right" in command(run_line("Bot"))
    with pytest.raises(ragstage.InputError, match=r"calls input\(\) while it loads, before it defines later"):
        ragstage.evaluate(CASES, "app.py:later", judge="exact")
    assert (sys.argv, sys.stdin) == (["ragstage", "run"], stdin)


def test_an_app_whose_search_is_unseen_is_told_to_mark_it(command):
    Path("app.py").write_text(APP.replace('@ragstage.step("retrieve")', ""))
    assert 'Next: Put @ragstage.step("retrieve") on the function' in command(run_line("Bot"))


def test_the_exact_judge_is_suspected_before_the_model_is_blamed(command):
    Path("app.py").write_text(
        APP.replace("join(self.search(question))", 'join(self.search(question)).replace("x", "")')
    )
    assert "may be right in other words" in command(run_line("Bot", "--set top_k=4"))


def test_an_unusual_method_is_named_in_the_error(command):
    with pytest.raises(ragstage.InputError, match=r"\(process\), as in --pipeline app.py:Service.process"):
        ragstage.evaluate(CASES, "app.py:Service", judge="exact")


def test_a_class_is_found_without_running_it(command):
    assert apps_in(Path()) == ["app.py:Bot.ask"]


def test_the_advised_sweep_reaches_the_constructor_and_keeps_to_the_selection_cases(command):
    advised = command(run_line("Bot.ask")).rpartition(" ragstage ")[2]
    assert advised.endswith("--vary top_k=2,4,6,8")
    assert "top_k=4 improves correctness" in command(advised)
    found = ragstage.sweep(CASES, "app.py:Bot.ask", vary={"top_k": [1, 2, 4]}, judge="exact")
    # This bot is right exactly when the evidence arrives, so both means must be of the same cases.
    assert [trial.recall for trial in found.trials] == [trial.score for trial in found.trials]


def test_the_screen_measures_an_app_at_its_own_k_and_leaves_out_what_is_empty(command):
    screen = command(run_line("Bot"))
    assert "context.recall 0.500" in screen
    assert not any(word in screen for word in ("recall@5", "recall@10", "searches", " how "))
    assert "searches 1.000 no variation" in command("show --all")


def test_a_cache_is_named_as_the_reason_for_an_unmeasured_gain(command):
    screen = command(run_line("cached"))
    assert "at most 50%" in screen and "For 12 cases the gain" in screen and "Turn off its cache" in screen


def test_a_smaller_k_is_a_drop_in_recall_and_no_loss_of_scores(command):
    command(run_line("Bot", "--set top_k=12"))
    command(run_line("Bot", "--set top_k=1"))
    screen = command("compare")
    assert "Worse on correctness, context.recall" in screen
    assert "Scores were lost" not in screen and "Not compared" not in screen


def test_init_repeats_the_last_run_and_its_gate_sums_up_alike_failures(command):
    command(run_line("Bot", "--set top_k=4 --map question=question"))
    assert "except --set" in command("init --ci github")
    assert tomllib.loads(Path("ragstage.toml").read_text()) == {
        "cases": "cases.jsonl",
        "pipeline": "app.py:Bot",
        "columns": {"question": "question"},
        "judge": "exact",
        "gate": {"baseline": "baseline.json"},
    }
    assert not Path("rubrics").exists()
    command("baseline")
    command("run")
    screen = command("gate --min mrr=0.9", status=1)
    assert screen.count("a significant drop") <= 3 and "11 more metrics vs baseline" in screen
    assert "is under the minimum 0.9" in screen
    assert screen.index("correctness vs") < screen.index("context.recall vs")

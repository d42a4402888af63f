"""Options mean the same on the command line, in ragstage.toml and in Python."""

import inspect
import re
import typing
from pathlib import Path

import pytest

import ragstage
from ragstage import pytest_plugin
from ragstage.cli import main
from ragstage.commands.config import subcommands
from ragstage.compare.gate.settings import GATE_OPTIONS
from ragstage.formats.layouts import OWN_FIELDS
from ragstage.records.settings import JUDGE_OPTIONS, RUN_OPTIONS

RECORDED = [{"question": f"q{n}", "evidence": ["a fact"], "retrieved": ["noise", "a fact"]} for n in range(5)]
SAMPLE = {"question": "What is the fee?", "answer": "It is 10%.", "reference": "10%"}
CONFIG = Path("ragstage.toml")
EXPORTED = {
    name: getattr(module, name)
    for module in (ragstage, ragstage.stats, pytest_plugin)
    for name in module.__all__
}
FUNCTIONS = [name for name, exported in EXPORTED.items() if inspect.isfunction(exported)]


def keywords(function):
    return set(inspect.signature(function).parameters)


def error_of(call, *arguments, **options):
    with pytest.raises(ragstage.InputError) as raised:
        call(*arguments, **options)
    return str(raised.value)


def command(*words):
    main.app.main(words, standalone_mode=False)


def test_the_python_functions_take_every_declared_option():
    through_judge_settings = JUDGE_OPTIONS.keys() - {"judge", "base_url", "concurrency"}
    only_printed = {"dry_run", "json", "out", "full"}
    only_in_python = {"config", "store", "progress"}
    wanted = RUN_OPTIONS.keys() - through_judge_settings - only_printed
    assert keywords(ragstage.evaluate) == wanted | only_in_python | {"endpoint"}
    assert keywords(ragstage.gate) == GATE_OPTIONS.keys() | only_in_python | {"run"}
    assert keywords(pytest_plugin.assert_gate) == keywords(ragstage.gate)
    assert keywords(pytest_plugin.assert_sample) == keywords(ragstage.score) | {"min", "max"}
    assert set(OWN_FIELDS) - keywords(ragstage.score) == {"empty_fields"}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_keyword_is_typed_and_documented(name):
    function = EXPORTED[name]
    signature = inspect.signature(function)
    assert function.__name__ == name and not re.search(r"\bAny\b|\*\w", str(signature))
    assert typing.get_type_hints(function).keys() == {*signature.parameters, "return"}
    assert keywords(function) <= set(re.findall(r"\w+", function.__doc__))


def test_the_records_that_results_hold_are_exported():
    def held(kind):
        if hasattr(kind, "__struct_fields__"):
            return {kind}
        return {record for part in typing.get_args(kind) for record in held(part)}

    records = [kind for kind in EXPORTED.values() if hasattr(kind, "__struct_fields__")]
    kinds = [kind for record in records for kind in typing.get_type_hints(record).values()]
    kinds += [typing.get_type_hints(EXPORTED[name])["return"] for name in FUNCTIONS]
    inner = {part for kind in kinds for part in held(kind)}
    assert ragstage.Chunk in inner and inner <= set(records)
    assert [record for record in records if not record.__doc__] == []
    assert [record for record in records if re.search(r"\bAny\b", str(inspect.signature(record)))] == []


@pytest.mark.parametrize(
    ("flag", "name", "text", "value", "message"),
    [
        ("-k", "k", "2.5", 2.5, "k must be a whole number of at least 1, not '2.5'."),
        ("--repeat", "repeat", "0", 0, "repeat must be a whole number of at least 1, not '0'."),
        ("--timeout", "timeout", "nan", float("nan"), "timeout must be a number of more than 0, not 'nan'."),
        (
            "--concurrency",
            "concurrency",
            "-1",
            -1,
            "concurrency must be a whole number of at least 1, not '-1'.",
        ),
    ],
)
def test_a_bad_value_gives_one_error_wherever_it_is_given(flag, name, text, value, message):
    assert error_of(command, "run", "cases.jsonl", flag, text) == message
    assert error_of(ragstage.evaluate, RECORDED, **{name: value}) == message
    CONFIG.write_text(f"{name} = {text}")
    assert error_of(command, "run", "cases.jsonl") == f"ragstage.toml: {message}"
    assert error_of(ragstage.evaluate, RECORDED) == f"ragstage.toml: {message}"


def test_so_does_a_bad_option_of_the_judge_or_the_gate_and_a_misspelt_key():
    judge = ragstage.JudgeSettings("exact", price=(1, -2))
    assert error_of(ragstage.score, **SAMPLE, judge=judge) == error_of(command, "run", "--price", "1,-2")
    assert error_of(ragstage.gate, max_drop=-1) == error_of(command, "gate", "--max-drop", "-1")
    for text in ("[gate]\nmin-cases = 0", "[gate]\nstrct = true", 'pipline = "app.py"', "k = [2, 4]"):
        CONFIG.write_text(text)
        assert error_of(ragstage.gate) == error_of(command, "gate")


def test_a_keyword_beats_the_environment_which_beats_the_config(monkeypatch, jsonl):
    jsonl("cases.jsonl", RECORDED)
    CONFIG.write_text('cases = "cases.jsonl"\nk = 3\nmodel-dir = "top"\n[run]\njudge = "exact"\nk = 1\n')
    monkeypatch.delenv("RAGSTAGE_MODEL_DIR", raising=False)
    run = ragstage.evaluate()
    assert (run.metrics["recall@1"].mean, run.settings.judge.model_dir) == (0, "top")
    command("run")
    assert ragstage.load_run().settings == run.settings
    assert ragstage.evaluate(k=2).metrics["recall@2"].mean == 1
    assert ragstage.score(**SAMPLE)["correctness"].value == 1
    monkeypatch.setenv("RAGSTAGE_MODEL_DIR", "variable")
    with pytest.raises(ragstage.JudgeUnavailableError, match="variable/"):
        ragstage.score(**SAMPLE, judge=ragstage.JudgeSettings("local"))
    typed = ragstage.JudgeSettings("exact", model_dir="typed", concurrency=2)
    settings = ragstage.evaluate(judge=typed).settings
    assert (settings.judge, settings.concurrency) == (typed, None)  # sync steps stay off threads
    assert ragstage.evaluate(RECORDED, judge=None, config=False).settings.k is None


def test_rescore_and_gate_read_their_tables():
    run = ragstage.evaluate(RECORDED, judge="none")
    CONFIG.write_text('judge = "exact"\n[rescore]\nmetric = "mrr"\n[gate]\nmin = { mrr = 0.9 }\njson = true')
    again = ragstage.rescore(run)
    assert (again.settings.judge.name, list(again.metrics)) == ("exact", ["mrr"])
    assert not ragstage.gate(again).passed and ragstage.gate(again, min={"mrr": 0.1}).passed


def test_what_is_configured_for_other_input_is_left_out(jsonl):
    Path("app.py").write_text("def retrieve(query, k): return ['a fact']")
    CONFIG.write_text('pipeline = "app.py"\njudge = "none"\nrepeat = 2\ngold = true')
    assert ragstage.evaluate(RECORDED).metrics["mrr"].mean == 0.5
    assert ragstage.evaluate(jsonl("recorded.jsonl", RECORDED)).metrics["mrr"].mean == 0.5
    CONFIG.write_text('pipeline = "app.py"\njudge = "none"\ntag = "billing"\nmap = { question = "Frage" }')
    case = ragstage.Case("a", "q", evidence=(ragstage.Evidence("a fact"),))
    assert ragstage.evaluate([case]).metrics["mrr"].mean == 1
    assert ragstage.evaluate([case], traces=[{"id": "a", "retrieved": []}]).metrics["mrr"].mean == 0
    assert ragstage.evaluate([case], {"retrieve": lambda query, k: ["noise"]}).metrics["mrr"].mean == 0


def test_a_sample_may_be_made_of_records():
    chunks = [ragstage.Chunk("noise"), ragstage.Chunk("a fact")]
    scores = ragstage.score(
        question="q",
        evidence=[ragstage.Evidence("a fact")],
        history=[ragstage.Turn("user", "Hello.")],
        searches=[ragstage.Search("q", tuple(chunks))],
        judge="none",
    )
    assert scores["mrr"].value == 0.5


@pytest.mark.parametrize(
    "line", ["run -k 2 -k4", "gate --baseline a --baseline=b", "judge calibrate --out a --out b"]
)
def test_an_option_with_one_value_is_refused_twice(line):
    assert "takes one value" in error_of(main._refuse_repeats, main.app, line.split())
    main._refuse_repeats(main.app, ["run", "-m", "mrr", "-m", "hit", "--note", "-k", "-k", "2"])


def test_the_list_of_commands_gives_their_own_summaries():
    listed = {name: summary for name, (_, summary) in main._COMMANDS.items()}
    assert listed == {name: sub.get_short_help_str(200) for name, sub in subcommands(main.app).items()}

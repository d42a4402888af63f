"""A case passes only on what its run set out to check, and the gate never passes for lack of data."""

import csv
import json
import random
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

import ragstage
from ragstage.diagnosis.advice import next_step
from ragstage.pytest_plugin import assert_sample
from ragstage.reports.figures import waterfall
from ragstage.reports.junit import render_junit
from ragstage.reports.markdown import render_markdown
from ragstage.reports.summary import outcome_sentence

FACT = "The fee is ten euros."
GOOD = {"answer": "ten euros", "retrieved": [FACT]}
ABSENT = object()
DAMAGES = [
    *({"answer": lost} for lost in (None, "", " \n", "\u200b", ABSENT)),
    *({"retrieved": lost} for lost in (None, [""], [" ", "\n"], ABSENT)),
    {"answer": ABSENT, "retrieved": ABSENT},
    {"error": "generate: down"},
    *({"answer": f"{fault} {what}"} for fault in ("skip", "raise") for what in ("correctness", "all")),
]


class Judge:
    criteria = ("correctness", "faithfulness")

    def assess(self, criterion, sample):
        fault, _, what = sample.answer.partition(" ")
        if what in (criterion, "all"):
            return None if fault == "skip" else 1 / 0
        return True


def cases(how_many=30, **fields):
    labels = {"reference": "ten euros", "evidence": [FACT], **fields}
    return [{"id": f"q{at}", "question": f"Fee {at}?", **labels} for at in range(how_many)]


def trace(damage=()):
    return {name: value for name, value in (GOOD | dict(damage)).items() if value is not ABSENT}


def recorded(damages, rows=None, **options):
    rows = [case | trace(damages.get(at, {})) for at, case in enumerate(rows or cases())]
    return ragstage.evaluate(rows, **{"judge": Judge()} | options)


def live(damages, rows=None, **options):
    def answer(question):
        return trace(damages.get(int(question[4:-1]), {}))

    return ragstage.evaluate(rows or cases(), answer, **{"judge": Judge()} | options)


def staged(damages, rows=None, **options):
    def field(name, question):
        given = trace(damages.get(int(question[4:-1]), {}))
        if name == "answer" and "error" in given:
            raise RuntimeError(given["error"])
        return given.get(name)

    steps = {
        "retrieve": lambda query, k: field("retrieved", query),
        "generate": lambda question, chunks: field("answer", question),
    }
    return ragstage.evaluate(rows or cases(), steps, **{"judge": Judge()} | options)


def exit_status(run, **options):
    try:
        return ragstage.gate(run, **options).exit_status
    except ragstage.InputError:
        return 2


@pytest.mark.parametrize("make", [recorded, live, staged])
def test_a_run_damaged_on_a_fifth_of_its_cases_never_passes(make):
    draw, baseline = random.Random(make.__name__), make({})
    gates = [
        {"min": {"recall@5": 0.5}},
        {"min": {"correctness": 0.5}},
        {"baseline": baseline},
        {"baseline": baseline, "metrics": "recall@5"},
        {"baseline": baseline, "metrics": "correctness"},
    ]
    assert [exit_status(baseline, **gate) for gate in gates] == [0] * len(gates)
    for kinds in [*([one] for one in DAMAGES), *(draw.sample(DAMAGES, 4) for _ in range(4))]:
        hit = draw.sample(range(30), draw.choice([6, 6, draw.randint(7, 29)]))
        run = make({at: draw.choice(kinds) for at in hit})
        assert 0 not in [exit_status(run, **gate) for gate in gates], kinds
        assert {case.id for case in run.cases if case.outcome != "pass"} == {f"q{at}" for at in hit}, kinds
        assert "ragstage baseline" not in (next_step(run).command or "")
        assert exit_status(baseline, baseline=run) == 2


@pytest.mark.parametrize("judge", [Judge(), "none"])
@pytest.mark.parametrize("make", [recorded, live, staged])
@pytest.mark.parametrize("damage", [{"answer": None}, {"answer": " "}, {"retrieved": None}])
def test_an_output_that_is_lost_in_every_case_is_no_pass(make, damage, judge):
    run = make(dict.fromkeys(range(10), damage), cases(10, pinned=True, keywords=["ten"]), judge=judge)
    assert "pass" not in run.outcomes and exit_status(run) in (1, 3)


def test_an_answer_step_owes_an_answer_where_there_are_references():
    assert live({at: {"answer": ABSENT} for at in range(30)}).outcomes == {"unjudged": 30}


@pytest.mark.parametrize(
    "lost", [{"answer": None}, {"answer": " "}, {"context": None}, {"answer": "skip all"}]
)
def test_a_sample_with_a_lost_output_fails_its_assertion(lost):
    sample = {"question": "Fee?", "answer": "ten", "reference": "ten", "context": FACT, "evidence": [FACT]}
    assert_sample(**sample, judge=Judge())
    with pytest.raises(AssertionError):
        assert_sample(**sample | lost, judge=Judge())


def test_an_output_that_vanishes_altogether_does_not_get_past_a_baseline():
    baseline = recorded({})
    for gone, held in (("answer", "recall@5"), ("retrieved", "correctness")):
        run = recorded({key: {gone: ABSENT} for key in range(30)})
        assert (exit_status(run, baseline=baseline), exit_status(run, baseline=baseline, metrics=held)) == (
            2,
            3,
        )


def test_empty_cells_are_lost_answers_in_every_report(cli):
    with Path("cases.csv").open("w", newline="") as file:
        rows = [
            [f"Fee {at}?", "ten euros", FACT, json.dumps([FACT]), "ten euros" * (at % 2)] for at in range(20)
        ]
        csv.writer(file).writerows([["question", "reference", "evidence", "retrieved", "answer"], *rows])
    headline = "10 of 20 cases are right (50%); 10 unjudged."
    assert headline in cli("run", "cases.csv", "--judge", "exact").stdout
    run = ragstage.load_run("latest")
    assert headline in render_markdown(run)
    assert ElementTree.fromstring(render_junit(run)).get("errors") == "10"
    assert "10 with no answer" in " ".join(cli("gate", "--min", "recall@5=0.5", status=3).stdout.split())
    assert "10 with no answer" in " ".join(cli("baseline", status=3).stderr.split())


def test_a_command_that_returns_null_answers_does_not_pass():
    Path("bot.py").write_text(
        f"""import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    result = {{"protocol": 1, "steps": ["answer"], "answer": None, "retrieved": [{FACT!r}]}}
    print(json.dumps({{"id": asked["id"], "result": result}}), flush=True)
"""
    )
    run = ragstage.evaluate(cases(10), command=f"{sys.executable} bot.py", judge="exact")
    assert (run.outcomes, exit_status(run, min={"recall@5": 0.5})) == ({"unjudged": 10}, 3)


def test_answers_that_the_local_judge_cannot_read_are_unjudged_and_their_retrieval_is_traced():
    german = {"answer": "Die Gebühr beträgt zwanzig Euro und wird am Ende des Monats fällig."}
    damages = dict.fromkeys(range(10), german) | dict.fromkeys((10, 11), german | {"retrieved": ["Noise."]})
    run = recorded(damages, judge="local", metrics=["recall@5", "correctness"])
    assert outcome_sentence(run) == "18 of 30 cases are right (60%); 12 unjudged."
    assert (run.cases[10].outcome, run.cases[10].stage, run.stages["retrieval"].cases) == (
        "unjudged",
        "retrieval",
        2,
    )
    assert [step.cases for step in waterfall(run)] == [30, 2, 10, 18]
    assert (run.metrics["recall@5"].scored, exit_status(run, min={"correctness": 0.9})) == (30, 3)


def test_scores_that_do_not_decide_a_case_cannot_go_missing_either():
    run = recorded({key: {"answer": "skip faithfulness"} for key in range(6)})
    assert [exit_status(run, min={name: 0.5}) for name in ("faithfulness", "correctness")] == [3, 3]


@pytest.mark.parametrize("judge", [Judge(), "none"])
def test_a_run_of_retrieval_alone_still_passes(judge):
    rows = [*cases(), {"question": "Fee 30?"}, {"question": "Fee 31?", "answerable": False}]
    runs = [
        recorded({key: {"answer": ABSENT} for key in range(32)}, rows, judge=judge),
        live({key: {"answer": ABSENT} for key in range(32)}, rows, judge="none"),
        recorded({key: {"answer": None} for key in range(16)}, rows, judge=judge, metrics="recall@5"),
        ragstage.evaluate(rows, {"retrieve": lambda query, k: [FACT]}, judge=judge),
    ]
    for run in runs:
        assert outcome_sentence(run).startswith("30 of 32 cases pass")
        assert ragstage.gate(run, min={"recall@5": 0.5}, baseline=run).status == "pass"


def test_metrics_that_apply_to_some_cases_still_pass():
    rows = [case | {("reference", "evidence", "x")[at % 3]: None} for at, case in enumerate(cases())]
    rows += [{"question": f"Fee {at}?", "answerable": False} for at in range(30, 40)]
    declines = {key: {"answer": "I don't know.", "retrieved": None} for key in range(30, 40)}
    run = recorded(declines, rows, judge="exact")
    assert outcome_sentence(run) == "40 of 40 cases pass (100%)."
    assert ragstage.gate(run, min={"recall@5": 0.5, "correctness": 0.5}, baseline=run).status == "pass"
    assert live({key: {"retrieved": ABSENT} for key in range(30)}).outcomes == {"pass": 30}


def test_a_rare_loss_is_a_warning():
    result = ragstage.gate(recorded({3: {"answer": None}}), min={"correctness": 0.5})
    assert (result.status, result.exit_status, result.checks[-1].cases) == ("warn", 0, ("q3",))


def test_unpinning_retagging_or_regrouping_does_not_get_past_a_baseline():
    def run(missed, filing, **options):
        rows = [case | filing(at) for at, case in enumerate(cases(60))]
        return recorded({key: {"retrieved": ["Noise."]} for key in missed}, rows, judge="none", **options)

    unpinned, pinned = run([0], lambda at: {}), run([], lambda at: {"pinned": at == 0})
    assert [exit_status(unpinned, baseline=pinned, accept_changes=flag) for flag in (False, True)] == [1, 0]

    tagged = run(range(48, 60), lambda at: {"tags": ["billing" if at < 20 else "other"]})
    retagged = lambda at: {"tags": ["billing" if 12 <= at < 20 else "other"]}  # noqa: E731
    assert exit_status(run(range(12), retagged), baseline=tagged) == 1
    assert exit_status(run(range(12), retagged, tags="billing"), baseline=tagged) == 1
    assert exit_status(run([0, 1, 2], retagged), baseline=tagged, min={"billing:recall@5": 0.9}) == 1

    regrouped = run(range(12), lambda at: {"group": max(at, 11)})
    assert exit_status(regrouped, baseline=run([], lambda at: {})) == 1


def test_another_model_behind_the_same_name_is_another_judge():
    run = recorded({})
    old, new = (replace(run, judge=replace(run.judge, reported_models=(name,))) for name in ("m-1", "m-2"))
    assert (old.same_judge(old), old.same_judge(run), old.same_judge(new)) == (True, True, False)
    with pytest.raises(ragstage.InputError, match="different judges"):
        ragstage.gate(new, baseline=old)

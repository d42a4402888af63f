from pathlib import Path

import numpy as np
import pytest
from support.labelling import fee_cases, make_run
from support.llm_server import LlmServer

from ragstage.calibration.assessor import JudgeChoice
from ragstage.calibration.bias.effects import bias_of_preferences, bias_of_scores
from ragstage.calibration.bias.pairwise import compare_pairs, pair_set
from ragstage.calibration.bias.report import print_bias
from ragstage.calibration.labels.loading import label_set
from ragstage.calibration.labels.reader import LabelRequest
from ragstage.errors import InputError
from ragstage.records.settings import JudgeSettings


@pytest.fixture
def two_runs(database):
    """B mends ten answers, spoils two, and leaves the rest."""
    before = fee_cases(20)
    after = [
        case | {"answer": f"It is {n} euros." if n > 1 else "A wrong turn."} for n, case in enumerate(before)
    ]
    make_run(database, before)
    make_run(database, after)
    return pair_set(["previous", "latest"], {}, database)


def llm(server, name="openai:tiny"):
    return JudgeChoice(JudgeSettings(name, server.url), typed=True)


def by(choose):
    return lambda call: {"explanation": "Because.", "verdict": choose(call.data)}


@pytest.mark.usefixtures("in_process")
def test_a_win_needs_both_orders_and_equal_answers_cost_nothing(cli, two_runs, monkeypatch):
    monkeypatch.setattr("socketserver.BaseServer.handle_error", lambda *_: None)  # keeps stderr the command's
    with LlmServer(by(lambda data: "first" if "euros" in data["first"] else "second")) as server:
        options = ("--judge", "openai:tiny", "--base-url", server.url)
        (found,) = cli("judge", "pairwise", "previous", "latest", *options, "--json").json["judges"]
        assert "A is better" in cli("judge", "pairwise", "latest", "previous", *options).stdout
    assert (found["a_wins"], found["b_wins"], found["ties"], found["flipped"]) == (2, 10, 8, 0)
    assert len(server.calls) == 24 + 2  # two ask for the model: this server fails the short one


def test_a_judge_that_always_picks_the_first_gives_no_win(database, two_runs):
    with LlmServer(by(lambda data: "first")) as server:
        (found,) = compare_pairs(two_runs, llm(server), database).judges
    assert (found.a_wins, found.b_wins, found.flipped) == (0, 0, 12)
    assert (found.position.consistent.value, found.position.to_first, found.position.to_second) == (0, 12, 0)


@pytest.mark.parametrize("judge", ["exact", "own.py:judge"])
def test_a_judge_without_pairs_compares_its_own_scores_and_says_so(database, two_runs, judge):
    Path("own.py").write_text("def judge(criterion, sample): return 'euros' in sample.answer")
    report = compare_pairs(two_runs, JudgeChoice(JudgeSettings(judge), typed=True), database)
    assert (report.judges[0].a_wins, report.judges[0].b_wins, report.judges[0].position) == (2, 10, None)
    assert "scored each alone" in report.notes[0]
    biases = bias_of_preferences(two_runs, "", JudgeChoice(JudgeSettings(judge), typed=True), 5, database)
    assert biases.failures.failed == 0


def test_a_judge_of_pairs_that_is_down_has_failed(database, two_runs):
    Path("own.py").write_text("def judge(criterion, sample): raise OSError\njudge.criteria = ['pairwise']")
    report = compare_pairs(two_runs, JudgeChoice(JudgeSettings("own.py:judge"), typed=True), database)
    assert (report.judges[0].failures.failed, report.notes) == (12, [])


def test_a_judge_that_flips_every_pair_is_told_that_order_sways_it(database, two_runs, capsys):
    Path("own.py").write_text("def judge(criterion, sample): return 'first'")
    choice = JudgeChoice(JudgeSettings("own.py:judge"), typed=True)
    print_bias(bias_of_preferences(two_runs, "", choice, 5, database))
    assert "Order sways this judge" in capsys.readouterr().out


def test_a_judge_that_likes_length_prefers_padding(database, two_runs):
    with LlmServer(
        by(lambda data: "first" if len(data["first"]) > len(data["second"]) else "second")
    ) as server:
        (found,) = bias_of_preferences(two_runs, "runs", llm(server), 20, database).judges
    assert found.padding.value == 0.5
    assert found.padding.low > 0


def test_stored_pairs_in_a_sheet(cli):
    Path("pairs.csv").write_text(
        "question,Answer A,Answer "
        "B,human,original,swapped\nq1,x,y,A,a,a\nq2,x,y,b,a,b\nq3,x,y,b,b,b\nq4,x,y,a,,b\n"
    )
    (found,) = cli("judge", "pairwise", "pairs.csv", "--json").json["judges"]
    assert (found["a_wins"], found["b_wins"], found["flipped"], found["unjudged"]) == (1, 1, 1, 1)
    assert found["human_agreement"]["value"] == pytest.approx(2 / 3)
    assert "The order flips 33.3%" in " ".join(cli("judge", "bias", "pairs.csv").stdout.split())


def test_a_verdict_that_names_a_place_is_refused(database, jsonl):
    row = {"question": "q", "answer_a": "x", "answer_b": "y", "judges": {"j": {"original": "first"}}}
    with pytest.raises(InputError, match=r"line 1: .* a, b or tie, not 'first'"):
        pair_set([jsonl("pairs.jsonl", [row])], {}, database)


def test_planted_biases_are_found_and_a_fair_judge_is_cleared(database, jsonl):
    """The judge's own family writes better and longer answers, which is no bias."""
    random, rows = np.random.default_rng(0), []
    for n in range(1500):
        own = n % 2
        good = int(random.random() < 0.4 + 0.4 * own)
        doublings = random.integers(3) + 2 * good
        chances = {"gpt-fair": 0, "gpt-vain": 0.2 * own, "gpt-wordy": 0.1 * (doublings - 2 * good)}
        judges = {name: int(random.random() < 0.1 + 0.6 * good + extra) for name, extra in chances.items()}
        answer = "word " * 2**doublings
        rows.append(
            {
                "id": n,
                "answer": answer,
                "generator": ["llama3", "gpt-4o"][own],
                "human": good,
                "judges": judges,
            }
        )
    report = bias_of_scores(
        label_set(LabelRequest([jsonl("v.jsonl", rows)]), database), JudgeChoice(), 50, database
    )
    planted = {"gpt-fair": (0, 0), "gpt-vain": (0, 0.2), "gpt-wordy": (0.1, 0)}
    for found in report.judges:
        effects = (found.length.value, found.self_preference.value)
        assert effects == pytest.approx(planted[found.judge], abs=0.05)
        assert (found.length.low > 0, found.self_preference.low > 0) == tuple(map(bool, planted[found.judge]))
    assert report.judges[0].generators["gpt-4o"].kin


def test_labelled_answers_give_padding_and_position(database, jsonl):
    def reply(call):
        verdict = (
            "second" if "first" in call.data else "correct" if len(call.data["answer"]) > 40 else "wrong"
        )
        return {"explanation": "Because.", "verdict": verdict} | (
            {} if "first" in call.data else {"facts": []}
        )

    rows = [
        case | {"id": f"{case['id']}{answer}", "answer": answer, "label": 1}
        for case in fee_cases(8)
        for answer in "xy"
    ]
    with LlmServer(reply) as server:
        (found,) = bias_of_scores(
            label_set(LabelRequest([jsonl("a.jsonl", rows)]), database), llm(server), 50, database
        ).judges
    assert (found.padding.value, found.position.pairs, found.position.to_second) == (1, 8, 8)


@pytest.mark.usefixtures("in_process")
def test_a_run_is_analysed_with_no_new_calls(cli, database):
    with LlmServer() as server:
        make_run(database, fee_cases(10), "openai:tiny", server.url, metrics=("correctness",))
        assert "it needs new calls" in cli("judge", "bias", "--probes", 0).stdout
        assert len(server.calls) == 10


def test_a_preference_may_be_spelled_as_a_column_is(database):
    Path("p.csv").write_text("question,answer_a,answer_b,winner\nq,x,y,Model B\nr,x,y,answer_a\n")
    assert [pair.human for pair in pair_set(["p.csv"], {}, database).pairs] == ["b", "a"]

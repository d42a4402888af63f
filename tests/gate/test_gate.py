import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
from support.scoring import recorded

import ragstage


def run(hits, tags=None, **fields):
    return ragstage.evaluate(recorded(hits, tags, **fields), judge="none")


def judged(scores, criterion="correctness", identity="1"):
    """A run whose judge gives these scores; None is a failure."""

    class Judge:
        criteria = (criterion,)

        def assess(self, criterion, sample):
            return [float, bool][criterion == "correctness"](json.loads(sample.answer) + 0)

    Judge.identity = identity
    cases = [
        case | {"answer": json.dumps(score)}
        for case, score in zip(recorded([1] * len(scores), reference="r"), scores, strict=True)
    ]
    return ragstage.evaluate(cases, judge=Judge(), metrics=["recall@5", criterion])


def statuses(result):
    return {check.name: check.status for check in result.checks}


def test_limits_fail_and_targets_warn(cli):
    run([1] * 150 + [0] * 50, ["a"] * 100 + ["b"] * 100)
    assert (
        "Gate passed, with 1 warning"
        in cli("gate", "--min", "recall@5=0.6", "--target", "recall@5=80%").stdout
    )
    failure = cli("gate", "latest", "--min", "b:recall@5=0.6", status=1).stdout
    assert "recall@5 [b]" in failure and "q150 retrieval" in failure
    assert ragstage.gate(max={"recall@5": 0.7}).exit_status == 1
    assert ragstage.gate(min={"recall@5": 0.75}).passed


def test_rules_come_from_the_config_and_flags_replace_a_limit():
    run([1] * 30 + [0] * 10, ["a"] * 20 + ["b"] * 18 + ["c"] * 2)
    Path("ragstage.toml").write_text(
        '[[gate.rules]]\nmetric = "mrr"\nmin = 0.9\n[[gate.rules]]\nmetric = "hit@5"\nmin = 0.7\ntag = "*"\n'
    )
    assert statuses(ragstage.gate(min={"mrr": 0.1})) == {
        "mrr": "pass",
        "hit@5 [a]": "pass",
        "hit@5 [b]": "fail",
        "hit@5 [c]": "skipped",
    }


def test_a_limit_inside_the_interval_is_inconclusive_and_fails_only_when_strict():
    run([1] * 17 + [0] * 3)
    result = ragstage.gate(min={"recall@5": 0.8})
    assert (result.status, result.exit_status) == ("inconclusive", 0)
    assert ragstage.gate(min={"recall@5": 0.8}, strict=True).exit_status == 1
    enough = result.checks[0].cases_needed // 20 + 1
    assert ragstage.gate(run(([1] * 17 + [0] * 3) * enough), min={"recall@5": 0.8}, strict=True).passed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing to check"),
        ({"min": {"recal@5": 0.5}}, "Did you mean"),
        ({"min": {"faithfulness": 0.5}}, "lacks"),
        ({"min": {"nope:mrr": 0.5}}, "tag 'nope'"),
        ({"max": {"mrr": 80}}, "outside its scale"),
        ({"min": {"mrr": float("nan")}}, "must be a number"),
        ({"min": {"rubric.*": 3}}, "nothing to check"),
        ({"baseline": "gone.json"}, "no such file"),
    ],
)
def test_a_gate_with_nothing_to_go_on_is_an_error(options, message):
    with pytest.raises(ragstage.InputError, match=message):
        ragstage.gate(run([1] * 20), **options)


def test_too_few_scores_or_failures_that_matter_are_incomplete():
    assert ragstage.gate(run([1, 1]), min={"mrr": 0.5}).exit_status == 3
    assert ragstage.gate(run([1, 1]), min={"mrr": 0.5}, min_cases=2).exit_status == 0
    scored = judged([1] * 79 + [0] * 18 + [None] * 3)
    limits = (0.5, 0.8, 0.818, 0.9)
    assert [ragstage.gate(scored, min={"correctness": limit}).exit_status for limit in limits] == [0, 3, 3, 1]


def test_pinned_cases_must_pass():
    result = ragstage.gate(run([1] * 9 + [0], pinned=True))
    assert (result.exit_status, result.checks[0].cases) == (1, ("q9",))


def test_the_starter_rules_for_rubrics(cli):
    from support.llm_server import LlmServer

    cli("init")
    with LlmServer() as server:
        metrics = ["recall@5", "faithfulness", "correctness", "rubric.correctness", "rubric.faithfulness"]
        scored = ragstage.evaluate(
            "cases.jsonl", "pipeline.py", judge="openai:tiny", base_url=server.url, metrics=metrics
        )
    low = [any((case.value(name) or 5) <= 2 for name in metrics[3:]) for case in scored.cases]
    checks = {check.name: check for check in ragstage.gate().checks}
    assert {"rubric.correctness", "rubric.faithfulness"} < checks.keys()
    assert checks["share of rubric.* <= 2"].reason.startswith(f"{sum(low) / len(low):.3f}")


def test_a_real_drop_fails_and_noise_does_not():
    baseline = run([1] * 160 + [0] * 40)
    dropped = ragstage.gate(run([0] * 24 + [1] * 140 + [0] * 36), baseline=baseline)
    assert (dropped.exit_status, dropped.checks[0].cases[0]) == (1, "q0")
    noisy = run([0] * 11 + [1] * 157 + [0] * 32)
    result = ragstage.gate(noisy, baseline=baseline)
    assert (result.status, result.exit_status) == ("inconclusive", 0) and result.checks[0].cases_needed > 200
    assert ragstage.gate(noisy, baseline=baseline, max_drop=0.01).exit_status == 1
    assert ragstage.gate(baseline, baseline=baseline, strict=True).status == "pass"


def test_a_tag_that_fell_under_a_flat_mean_is_found(cli):
    tags = ["billing"] * 40 + ["other"] * 160
    run([1] * 180 + [0] * 20, tags)
    run([0] * 20 + [1] * 180, tags)
    comparison = cli("compare", "previous", "latest", "--json").json
    assert (comparison["metrics"]["mrr"]["mean"], comparison["tags"]["billing"]["mrr"]["verdict"]) == (
        0,
        "worse",
    )
    assert (len(comparison["broke"]), len(comparison["fixed"]), comparison["stages"]) == (
        20,
        20,
        {"retrieval": [20, 20]},
    )
    assert "the tag billing fell" in " ".join(cli("compare").stdout.split())
    assert statuses(ragstage.gate(baseline="previous"))["mrr [billing] vs baseline"] == "fail"


def test_failed_scores_that_could_hide_a_drop_are_incomplete():
    baseline = judged([1] * 200)
    assert ragstage.gate(judged([None] * 8 + [1] * 192), baseline=baseline).exit_status == 3
    assert ragstage.gate(judged([None] + [1] * 199), baseline=baseline).exit_status == 0


def test_a_changed_test_set_fails_until_acknowledged(jsonl):
    cases = recorded([1] * 30, ["a"] * 15 + ["b"] * 15)
    baseline = ragstage.evaluate(cases, judge="none")
    assert ragstage.gate(ragstage.evaluate(cases, judge="none", smoke=True), baseline=baseline).passed
    added = jsonl("added.jsonl", [*cases, cases[0] | {"id": "new"}])
    assert ragstage.gate(ragstage.evaluate(added, judge="none", tags="a"), baseline=baseline).passed

    changed = jsonl(
        "changed.jsonl", [*cases[:28], cases[28] | {"evidence": ["fact"]}, cases[0] | {"id": "new"}]
    )
    for subset in ({}, {"tags": "a"}):
        result = ragstage.gate(ragstage.evaluate(changed, judge="none", **subset), baseline=baseline)
        found = result.comparison
        assert (result.exit_status, found.added, found.removed, found.edited) == (
            1,
            ["new"],
            ["q29"],
            ["q28"],
        )
        assert ragstage.gate(baseline=baseline, accept_changes=True).passed


def test_a_changed_judge_refuses_judged_metrics():
    before, after = judged([1] * 20), judged([0] * 20, identity="2")
    comparison = ragstage.compare(before, after)
    assert (list(comparison.metrics), comparison.refused, comparison.broke) == (
        ["recall@5"],
        ["correctness"],
        [],
    )
    with pytest.raises(ragstage.InputError, match=f"ragstage rescore {before.id}"):
        ragstage.gate(after, baseline=before)
    assert ragstage.gate(after, baseline=before, metrics="recall@5").passed
    with pytest.raises(ragstage.InputError, match="lacks it"):
        ragstage.gate(run([1] * 20, reference="r"), baseline=before)


def test_a_baseline_is_stable_and_works_in_another_store(cli):
    draw, files = random.Random(0), []
    for miss in ("q3", "q4"):
        cases = [{"id": f"q{n}", "question": f"q{n}", "evidence": ["the fact"]} for n in range(30)]
        draw.shuffle(cases)
        ragstage.evaluate(
            cases, {"retrieve": lambda query, k, miss=miss: ["the fact"] * (query != miss)}, judge="none"
        )
        cli("baseline")
        files.append(
            {line for line in Path("baseline.json").read_text().splitlines() if line.startswith('{"id"')}
        )
    assert len(files[0] - files[1]) == 2 and "the fact" not in Path("baseline.json").read_text()
    cli("gate", "baseline.json", "--baseline", "baseline.json", env={"RAGSTAGE_STORE": "other"})


def test_history_marks_changes_of_test_set_and_judge(cli):
    judged([1, 0])
    judged([1, 0], identity="2")
    ragstage.evaluate(recorded([1, 0, 0, 0]), judge="none", note="more cases")
    lines = cli("history").stdout.splitlines()
    assert [line.split()[3:] for line in lines[1:4]] == [
        ["1.00@5", "-", "0.50", "-"],
        ["1.00@5", "-", "0.50", "-", "J"],
        ["0.25", "0.25", "-", "-", "T", "more", "cases"],
    ]


def test_the_pytest_plugin_names_the_stage_and_the_cases():
    run([1] * 10 + [0] * 10)
    Path("test_bot.py").write_text(
        """
import sys
def test_light(): assert not {"msgspec", "numpy", "ragstage.api"} & set(sys.modules)
def test_holds(assert_gate): assert_gate(min={"mrr": 0.1})
def test_gate(assert_gate): assert_gate(min={"mrr": 0.9})
def test_good(assert_sample):
    assert_sample(question="q", answer="a", reference="a", judge="exact", min={"correctness": 1})
def test_sample(assert_sample):
    assert_sample(question="q", evidence=["the fact"], context=["noise"], judge="none")
"""
    )
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "--disable-plugin-autoload",
        "-p",
        "ragstage",
    ]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    assert "2 failed, 3 passed" in output, output
    assert "q10 retrieval" in output and "lost at retrieval" in output


def test_a_flag_adds_to_the_limits_of_the_config(cli):
    run([1] * 50 + [0] * 50)
    for limit in ('{ "recall@5" = 0.8 }', '["recall@5=0.8"]'):
        Path("ragstage.toml").write_text(f"[gate]\nmin = {limit}\n")
        assert statuses(ragstage.gate(min={"mrr": 0.1})) == {"recall@5": "fail", "mrr": "pass"}
    cli("gate", "--min", "mrr=0.1", status=1)


def test_a_generator_that_starts_to_crash_does_not_pass():
    result = ragstage.gate(
        run([1] * 30, error="generate: down", context=["the fact"]), baseline=run([1] * 30)
    )
    assert (result.exit_status, statuses(result)["errors vs baseline"]) == (3, "incomplete")


def test_a_metric_cannot_slip_out_of_the_baseline():
    fewer = ragstage.evaluate(recorded([1] * 30), judge="none", metrics="mrr")
    with pytest.raises(ragstage.InputError, match="The baseline has recall@1"):
        ragstage.gate(fewer, baseline=run([1] * 30))

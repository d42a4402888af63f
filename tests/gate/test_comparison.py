"""What a comparison finds in grouped cases, and what it says about the cases that it could not compare."""

from pathlib import Path

import pytest
from support.scoring import recorded

import ragstage


def grouped(hits, groups, tags=None):
    cases = [case | {"group": group} for case, group in zip(recorded(hits, tags), groups, strict=True)]
    return ragstage.evaluate(cases, judge="none")


def blocks(cases, groups):
    return [at * groups // cases for at in range(cases)]


@pytest.mark.parametrize(
    ("groups", "lost"),
    [
        (blocks(100, 1), 100),
        (blocks(100, 2), 100),
        (blocks(100, 2), 50),
        (blocks(100, 5), 20),
        (blocks(100, 10), 40),
        (blocks(100, 20), 20),
        (blocks(100, 2) + [None] * 20, 50),
    ],
)
def test_a_collapse_in_a_few_groups_fails(groups, lost):
    before = grouped([1] * len(groups), groups)
    after = grouped([0] * lost + [1] * (len(groups) - lost), groups)
    result = ragstage.gate(after, baseline=before)
    change = result.comparison.metrics["recall@5"]
    assert (result.exit_status, change.verdict) == (1, "worse")
    assert change.high < 0 or len(set(groups)) == 20
    assert ragstage.compare(after, before).metrics["recall@5"].verdict == "better"


@pytest.mark.parametrize("groups", [2, 20])
def test_a_collapse_of_a_tag_within_one_group_fails(groups):
    numbers, tags = blocks(240, groups), ["billing"] * 12 + ["other"] * 228
    result = ragstage.gate(
        grouped([0] * 12 + [1] * 228, numbers, tags), baseline=grouped([1] * 240, numbers, tags)
    )
    change = result.comparison.tags["billing"]["recall@5"]
    assert (result.exit_status, change.verdict, change.high < 0) == (1, "worse", True)


def test_many_groups_that_move_both_ways_are_noise():
    numbers = blocks(200, 20)
    before, after = grouped([1] * 180 + [0] * 20, numbers), grouped([0] * 50 + [1] * 150, numbers)
    assert ragstage.compare(before, after).metrics["recall@5"].verdict == "unclear"


def answered(answers, judge="exact", hits=None):
    """An answer that is a dict holds the case's other fields."""
    cases = [
        case | (answer if isinstance(answer, dict) else {"answer": answer})
        for case, answer in zip(recorded(hits or [1] * len(answers), reference="yes"), answers, strict=True)
    ]
    return ragstage.evaluate(cases, judge=judge)


def test_the_headline_metric_does_not_share_its_level():
    before = answered(["yes"] * 60)
    after = answered(["no"] * 6 + ["yes"] * 54, hits=[1] * 30 + [0] * 7 + [1] * 23)
    changes = ragstage.compare(before, after).metrics
    assert changes["correctness"].verdict == "worse"
    assert changes["correctness"].level >= 0.02 > changes["mrr"].level


def renderings(cli):
    for name in ("report.md", "report.html"):
        cli("report", "latest", "--baseline", "previous", "--out", name)
    texts = [cli("compare").stdout, Path("report.md").read_text(), Path("report.html").read_text()]
    return [" ".join(text.split()) for text in texts]


@pytest.mark.parametrize("judges", [("exact", "none"), ("none", "exact")])
def test_outcomes_on_different_bases_are_not_counted(cli, judges):
    for judge in judges:
        answered(["no"] * 10 + ["yes"] * 10, judge)
    found = cli("compare", "--json").json
    assert (found["outcomes_compared"], found["broke"], found["fixed"], found["stages"]) == (0, [], [], {})
    for text in renderings(cli):
        assert "Passes and failures are not compared" in text and "Not compared: correctness" in text
        assert "cases broke" not in text and "No metric changed" not in text


@pytest.mark.parametrize(
    ("damage", "field", "sentence"),
    [
        ({"error": "generate: down"}, "crashed", "18 of 50 cases newly crash."),
        ({"answer": None}, "unjudged", "18 of 50 cases are newly unjudged."),
    ],
)
def test_cases_that_are_no_longer_checked_are_stated(cli, damage, field, sentence):
    answered(["yes"] * 50)
    answered([damage] * 18 + ["yes"] * 32)
    found = cli("compare", "--json").json
    assert (len(found[field]), found["lost_scores"]["correctness"]) == (18, 18)
    assert found["metrics"]["correctness"]["verdict"] == "unclear"
    assert len(found["broke"]) == (18 if field == "crashed" else 0)
    for text in renderings(cli):
        assert sentence in text and "No metric changed" not in text
        assert ("18 of correctness" in text) == (field != "crashed")


def test_a_wrong_answer_that_goes_missing_is_not_fixed():
    comparison = ragstage.compare(answered(["no"] * 5 + ["yes"] * 5), answered([None] * 5 + ["yes"] * 5))
    assert (comparison.fixed, comparison.outcomes_compared) == ([], 5)

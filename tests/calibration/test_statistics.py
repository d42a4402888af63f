import gzip
import json

import krippendorff
import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, confusion_matrix
from statsmodels.stats import inter_rater
from support.labelling import calibrated

from ragstage.calibration.bias.slopes import slope_within
from ragstage.stats.agreement import (
    MISSING,
    UndefinedError,
    cohen_kappa,
    consensus,
    fleiss_kappa,
    kappa_change,
    krippendorff_alpha,
)
from ragstage.stats.posterior import beta_quantile


def panel(seed, levels, cases=60, raters=4):
    random = np.random.default_rng(seed)
    hidden = random.integers(levels, size=(cases, 1))
    return np.where(
        random.random((cases, raters)) < 0.6, hidden, random.integers(levels, size=(cases, raters))
    )


def rows_of(path):
    with gzip.open(path) as file:
        return [json.loads(line) for line in file]


@pytest.mark.parametrize("levels", [2, 3, 5])
@pytest.mark.parametrize("seed", range(3))
def test_statistics_equal_the_oracles(seed, levels):
    ratings = panel(seed, levels)
    a, b, c = ratings.T[:3]
    for weights in (None, "quadratic"):
        expected = cohen_kappa_score(a, b, weights=weights)
        assert cohen_kappa(a, b, levels, quadratic=bool(weights)).mean == pytest.approx(expected)
        change = kappa_change(a, b, c, levels, quadratic=bool(weights))
        assert change.mean == pytest.approx(cohen_kappa_score(a, c, weights=weights) - expected)
    table, _ = inter_rater.aggregate_raters(ratings)
    assert fleiss_kappa(ratings, levels).mean == pytest.approx(inter_rater.fleiss_kappa(table))
    ratings[::3, 0] = ratings[::4, 3] = MISSING
    for metric in ("nominal", "ordinal"):
        expected = krippendorff.alpha(np.where(ratings < 0, np.nan, ratings).T, level_of_measurement=metric)
        assert krippendorff_alpha(ratings, levels, metric=metric).mean == pytest.approx(expected)


def test_fleiss_with_missing_labels_weighs_each_case_the_same():
    ratings = np.array([[0, 0, 0], [1, 1, MISSING], [0, 1, 1]])
    observed, chance = (1 + 1 + 1 / 3) / 3, (4 / 9) ** 2 + (5 / 9) ** 2
    assert fleiss_kappa(ratings, 2).mean == pytest.approx((observed - chance) / (1 - chance))


def test_the_interval_is_near_the_textbook_one_in_a_large_sample():
    a, b = panel(0, 2, cases=2000).T[:2]
    expected, found = inter_rater.cohens_kappa(confusion_matrix(a, b)), cohen_kappa(a, b, 2)
    assert (found.low, found.high) == pytest.approx((expected.kappa_low, expected.kappa_upp), abs=0.005)


def test_perfect_agreement_on_a_few_cases_is_not_certain():
    labels = np.arange(12) % 2
    found = cohen_kappa(labels, labels, 2)
    assert (found.mean, found.high) == (1, 1)
    assert found.low < 0.7


def test_copies_within_a_group_add_no_certainty_and_order_does_not_matter():
    a, b = panel(1, 2).T[:2]
    alone = cohen_kappa(a, b, 2)
    copied = cohen_kappa(a.repeat(10), b.repeat(10), 2, groups=np.arange(60).repeat(10))
    assert copied.high - copied.low == pytest.approx(alone.high - alone.low, rel=0.15)
    assert cohen_kappa(a[::-1], b[::-1], 2) == alone


def test_a_judge_that_passes_everything_has_kappa_zero_but_one_class_of_labels_has_none():
    varied, constant = np.arange(10) % 2, np.ones(10, dtype=int)
    assert cohen_kappa(varied, constant, 2).mean == 0
    with pytest.raises(UndefinedError, match="one class"):
        cohen_kappa(constant, varied, 2)


def test_consensus():
    assert consensus(np.array([[1, 1, 0], [1, 0, MISSING], [MISSING, MISSING, 1]]), 2).tolist() == [1, 0, 1]
    assert consensus(np.array([[0, 4, 4, 4], [1, 2, 3, 3], [2, 2, 3, 4], [0, 0, 4, 4]]), 5).tolist() == [
        4,
        2,
        3,
        2,
    ]


def test_the_effect_is_the_least_squares_slope_with_the_label_held_fixed():
    random = np.random.default_rng(0)
    people = random.integers(3, size=300).astype(float)
    length = people + random.normal(size=300)
    scores = people + random.normal(size=300) / 4
    design = np.column_stack([length, *(people == level for level in range(3))])
    found = slope_within(length, scores, people, span=2)
    assert found.mean == pytest.approx(np.linalg.lstsq(design, scores)[0][0])
    assert found.low < 0 < found.high < np.polyfit(length, scores, 1)[0]
    with pytest.raises(UndefinedError):
        slope_within(people, scores, people, span=2)


def test_llmjudge_equals_scikit_learn(public_data, cli):
    path = public_data / "agreement/llmjudge.jsonl.gz"
    rows, judges = rows_of(path), cli("judge", "calibrate", path, "--json").json["criteria"][0]["judges"]
    assert len(judges) == 33
    assert sum(sum(judge["left_out"].values()) for judge in judges) == 3
    for judge in judges:
        name, found = judge["name"], judge["consensus"]
        people, given = np.array([(r["human"], r["judges"][name]) for r in rows if r["judges"][name] <= 3]).T
        assert found["kappa"]["value"] == pytest.approx(cohen_kappa_score(people, given, weights="quadratic"))
        assert found["unweighted_kappa"]["value"] == pytest.approx(cohen_kappa_score(people, given))
        assert judge["confusion"] == confusion_matrix(people, given).tolist()
    best = max((judge["consensus"]["unweighted_kappa"]["value"], judge["name"]) for judge in judges)
    assert (round(best[0], 3), best[1]) == (0.286, "willia-umbrela1")


@pytest.mark.parametrize("panels", [(), ("experts",)])
def test_summeval_equals_statsmodels_and_krippendorff(public_data, database, panels):
    path = public_data / "agreement/summeval.jsonl.gz"
    rows, report = rows_of(path), calibrated(database, str(path), rater_columns=panels)
    assert len(report.criteria) == 4
    for found in report.criteria:
        ratings = np.array(
            [
                [one[found.criterion] for name in panels or ("experts", "crowd") for one in row[name]]
                for row in rows
            ]
        )
        assert found.raters.fleiss.value == pytest.approx(
            inter_rater.fleiss_kappa(inter_rater.aggregate_raters(ratings)[0])
        )
        assert found.raters.alpha.value == pytest.approx(
            krippendorff.alpha(ratings.T, level_of_measurement="ordinal")
        )


@pytest.mark.parametrize(
    ("file", "known"),
    [
        ("llmbar", {"GPT-4/Vanilla": 0.95}),
        ("mtbench", {"GPT-4/Vanilla_NoRules": 0.87, "ChatGPT/Vanilla_NoRules": 0.575}),
    ],
)
def test_known_position_consistency(public_data, cli, file, known):
    report = cli("judge", "bias", public_data / f"pairwise/{file}.jsonl.gz", "--json").json
    found = {judge["judge"]: judge["position"]["consistent"]["value"] for judge in report["judges"]}
    assert {name: found[name] for name in known} == pytest.approx(known)
    assert report["usage"]["calls"] == 0


def test_a_very_skewed_interval_does_not_overflow():
    """Two judges that differ on one case in two large groups lead to such a beta distribution."""
    assert beta_quantile(0.003, 3, 0.025) == pytest.approx(0, abs=1e-12)

import random
from pathlib import Path

import numpy as np
import pytest
import pytrec_eval

from ragstage.formats.trec import rankings
from ragstage.trec import list_scoring
from ragstage.trec.scored_lists import Lists
from ragstage.trec.scoring import score_retrieval

TREC_NAMES = {
    "recall@5": "recall_5",
    "recall": "set_recall",
    "precision@5": "P_5",
    "precision@100": "P_100",
    "precision": "set_P",
    "hit@1": "success_1",
    "hit@5": "success_5",
    "mrr": "recip_rank",
    "ndcg": "ndcg",
    "ndcg@5": "ndcg_cut_5",
    "map": "map",
    "map@5": "map_cut_5",
}
IDS = [
    *map(str, range(25)),
    "Z",
    "a",
    "é",
    "文",
    "😀",
    "a#1",
    '"q',
    *(f"a-rather-long-id-{n}" for n in range(8)),
]
SCORES = [0.0, -0.0, 1.0, 1 + 1e-9, 1 + 1e-6, -1.5, -2.5, 1e-50, 1e39, 2e39, float("inf"), -float("inf")]


def random_collection(rng):
    def score():
        return rng.choice(SCORES) if rng.random() < 0.6 else rng.gauss(0, 3)

    def documents():
        return rng.sample(IDS, rng.randint(1, 30))

    qrels = {f"q{n}": {doc: rng.randint(-1, 3) for doc in documents()} for n in rng.sample(range(40), 30)}
    run = {f"q{n}": {doc: score() for doc in documents()} for n in rng.sample(range(40), 30)}
    return qrels, run


def assert_equals_pytrec_eval(scores, qrels, run, level):
    expected = pytrec_eval.RelevanceEvaluator(qrels, set(TREC_NAMES.values()), level).evaluate(run)
    assert [case.id for case in scores.cases] == list(qrels)
    for ours, theirs in TREC_NAMES.items():
        values = [expected.get(query, {theirs: 0})[theirs] for query in qrels]
        np.testing.assert_allclose(
            [case.value(ours) for case in scores.cases], values, atol=1e-12, err_msg=ours
        )
        assert scores.metrics[ours].mean == pytest.approx(np.mean(values))
    counts = scores.runs[0].counts
    assert (counts.missing, counts.unjudged) == (len(qrels.keys() - run), len(run.keys() - qrels))
    with np.errstate(over="ignore"):
        lists = [np.float32(list(run[query].values())) for query in qrels if query in run]
    assert counts.tied == sum(((one[:, None] == one).sum(axis=1) > 1).sum() for one in lists)


@pytest.mark.parametrize("seed", range(30))
def test_dicts_equal_pytrec_eval(seed):
    qrels, run = random_collection(random.Random(seed))
    level = seed % 3 + 1
    assert_equals_pytrec_eval(score_retrieval(qrels, run, list(TREC_NAMES), level), qrels, run, level)


@pytest.mark.parametrize("order", ["by query", "shuffled", "two shards", "one stray line"])
@pytest.mark.parametrize("seed", range(6))
def test_files_of_many_blocks_equal_pytrec_eval(order, seed, monkeypatch):
    monkeypatch.setattr(rankings, "BLOCK_BYTES", [500, 3000, 6000][seed % 3])
    monkeypatch.setattr(list_scoring, "_BATCH_ROWS", [20, 200][seed % 2])
    rng = random.Random(seed)
    qrels, run = random_collection(rng)
    lines = [f"{query} Q0 {doc} 1 {score!r} tag\n" for query in run for doc, score in run[query].items()]
    if order == "shuffled":
        rng.shuffle(lines)
    elif order == "two shards":
        lines = lines[::2] + lines[1::2]
    elif order == "one stray line":
        lines.append(lines.pop(70))
    Path("run").write_text("".join(lines), "utf-8")
    assert_equals_pytrec_eval(score_retrieval(qrels, "run", list(TREC_NAMES)), qrels, run, 1)


def test_colliding_hashes_change_nothing(monkeypatch):
    monkeypatch.setattr(Lists, "hashes", lambda lists: lists.doc.hash().to_numpy() & np.uint64(7 << 61))
    qrels, run = random_collection(random.Random(0))
    assert_equals_pytrec_eval(score_retrieval(qrels, run, list(TREC_NAMES)), qrels, run, 1)


def test_measures_that_trec_eval_lacks():
    scores = score_retrieval(
        {"q": ["b", "c"]}, {"q": ["a", "b", "c"]}, ["mrr@1", "mrr@2", "coverage@2", "coverage"]
    )
    assert [summary.mean for summary in scores.metrics.values()] == [0, 0.5, 0, 1]


@pytest.mark.parametrize(
    ("expected", "qrels", "run", "level"),
    [
        ("out.test.aq", "qrels.test", "results.test", 1),
        ("out.test.aq", "qrels.test.with-comments", "results.test", 1),
        ("out.test.aqc", "qrels.test", "results.trunc", 1),
        ("out.test.aql", "qrels.rel_level", "results.test", 2),
    ],
)
def test_trec_evals_own_expected_output(public_data, expected, qrels, run, level):
    folder = public_data / "trec_eval"
    lines = map(str.split, (folder / expected).read_text().splitlines())
    printed = {(measure, query): value for measure, query, value in lines}
    scores = score_retrieval(folder / qrels, folder / run, list(TREC_NAMES), level)
    assert len(scores.cases) == 3
    for ours, theirs in TREC_NAMES.items():
        assert f"{scores.metrics[ours].mean:.4f}" == printed[theirs, "all"]
        for case in scores.cases:
            assert f"{case.value(ours):.4f}" == printed[theirs, case.id]


def test_anserinis_published_figures(public_data):
    published = {"ndcg@10": 0.5058, "map": 0.3013, "recall@100": 0.4910, "recall@1000": 0.7501}
    folder = public_data / "dl19"
    scores = score_retrieval(folder / "qrels.txt", folder / "bm25_top1000.run.gz", list(published), 2)
    assert {name: round(summary.mean, 4) for name, summary in scores.metrics.items()} == published

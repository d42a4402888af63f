import math
import random

import pytest
import pytrec_eval
from support.scoring import diagnose, ids, values

import ragstage


def labels(names):
    return [{"chunk_id": name} for name in names.split()]


@pytest.mark.parametrize(
    ("evidence", "retrieved"),
    [(labels("c3 c7"), ids("c1 c3 c2 c9 c4")), (["c3", "c7"], ["c1", "c3", "c2", "c9", "c4"])],
)
def test_one_of_two_items_at_rank_two(evidence, retrieved):
    found = values(evidence, "recall@5 precision@5 mrr hit@5 coverage@5 recall@1", retrieved=retrieved)
    assert found == [0.5, 0.2, 0.5, 1, 0, 0]


def test_a_repeated_chunk_is_credited_once():
    assert values(labels("A"), "recall ndcg map precision@2", retrieved=ids("A A")) == [1, 1, 1, 0.5]


def test_one_chunk_with_two_items_scores_no_more_than_one():
    found = values(
        ["The fee is 10%.", "It is due in May."],
        "recall@1 ndcg ndcg@1 map precision@1 coverage@1",
        retrieved=["The fee is 10%. It is due in May."],
    )
    assert found == [1, 1, 1, 1, 1, 1]


def test_a_number_and_its_digits_are_one_id():
    assert values([{"chunk_id": 7}, {"chunk_id": "8"}], "recall", retrieved=[{"id": "7"}, {"id": 8}]) == [1]


def test_a_split_quote_counts_at_its_last_piece():
    retrieved = ["of 10% of the invoice. More.", "Noise.", "Intro. Late payments incur a fee"]
    found = values(
        ["Late payments incur a fee of 10% of the invoice."],
        "recall@2 recall@3 mrr precision@2 precision@3",
        retrieved=retrieved,
    )
    assert found == pytest.approx([0, 1, 1 / 3, 0, 2 / 3])


def test_each_list_has_its_own_metrics():
    trace = {"retrieved": ids("a b c"), "reranked": ids("c a b"), "context": ids("a")}
    assert values(labels("c"), "retrieved.mrr reranked.mrr mrr context.recall", **trace) == [1 / 3, 1, 1, 0]


def test_an_item_takes_its_best_rank_over_searches():
    searches = [{"retrieved": ids("a x b")}, {"retrieved": ids("b y")}]
    assert values(labels("a b"), "recall@1 mrr ndcg precision@1 context.recall", searches=searches) == [1] * 5


def test_the_context_is_the_whole_final_list_unless_k_is_given():
    retrieved = ids("a b c d e f g")
    assert diagnose(labels("g"), retrieved=retrieved).outcome == "pass"
    assert diagnose(labels("g"), retrieved=retrieved, k=5).stage == "ranking"


def test_empty_retrieval_is_a_miss():
    result = diagnose(labels("a"), retrieved=[])
    assert (result.outcome, result.stage, result.value("recall@5")) == ("fail", "retrieval", 0)


def test_id_labels_give_the_values_of_trec_eval():
    draw = random.Random(1)
    documents = [f"d{number}" for number in range(15)]
    qrels = {
        f"q{n}": {d: draw.randint(1, 3) for d in draw.sample(documents, draw.randint(1, 6))}
        for n in range(200)
    }
    lists = {query: draw.sample(documents, draw.randint(1, 12)) for query in qrels}
    names = {
        "recall@5": "recall_5",
        "precision@5": "P_5",
        "ndcg@5": "ndcg_cut_5",
        "ndcg": "ndcg",
        "mrr": "recip_rank",
        "map": "map",
        "map@5": "map_cut_5",
        "hit@5": "success_5",
    }
    scored = {query: {d: -float(at) for at, d in enumerate(found)} for query, found in lists.items()}
    expected = pytrec_eval.RelevanceEvaluator(qrels, set(names.values())).evaluate(scored)
    cases = [
        {
            "id": q,
            "question": q,
            "evidence": [{"chunk_id": d, "grade": g} for d, g in qrels[q].items()],
            "retrieved": ids(" ".join(lists[q])),
        }
        for q in qrels
    ]
    for result in ragstage.evaluate(cases, judge="none", metrics=names).cases:
        for ours, theirs in names.items():
            assert math.isclose(result.value(ours), expected[result.id][theirs]), (result.id, ours)


@pytest.mark.parametrize(
    ("evidence", "retrieved", "shown"),
    [
        (labels("c3"), ["some text"], ["c3", "some text"]),
        (["The fee is 10%."], ids("c1"), ["The fee is 10%.", "c1"]),
        ([{"doc_id": "a.md", "start": 1, "end": 9}], ["some text"], ["a.md", "--corpus"]),
    ],
)
@pytest.mark.usefixtures("in_process")
def test_labels_that_cannot_match_are_an_error(cli, jsonl, evidence, retrieved, shown):
    jsonl("cases.jsonl", [{"question": "q", "evidence": evidence, "retrieved": retrieved}])
    message = cli("run", "cases.jsonl", "--judge", "none", status=2).stderr
    assert all(example in message for example in shown)


@pytest.mark.parametrize("live", [False, True])
def test_ids_of_another_scheme_are_an_error_from_twenty_cases_on(live):
    def run(count):
        cases = [{"question": f"q{n}", "evidence": labels(f"doc-{n}")} for n in range(count)]
        if live:
            return ragstage.evaluate(cases, {"retrieve": lambda query, k: ids("17 18")}, judge="none")
        return ragstage.evaluate([case | {"retrieved": ids("17 18")} for case in cases], judge="none")

    assert run(19).metrics["recall@5"].mean == 0
    with pytest.raises(ragstage.InputError, match=r"(?s)doc-\d.*17, 18"):
        run(20)

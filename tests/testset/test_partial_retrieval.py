"""What a run concludes where the retriever shows only some of the text: short lists and cut sentences."""

import pytest

import ragstage
from ragstage.diagnosis.advice import next_step
from ragstage.records.settings import JudgeSettings
from ragstage.run.finding.finder import _facts_of
from ragstage.testset.label import label

TREES = [
    "alder",
    "birch",
    "cedar",
    "damson",
    "elder",
    "fir",
    "ginkgo",
    "hazel",
    "ivy",
    "juniper",
    "kapok",
    "larch",
]
PRICES = [f"The {tree} pass costs {100 + 7 * at} euros for each year." for at, tree in enumerate(TREES)]
PASSES = [
    {"id": tree, "question": f"What does the {tree} pass cost?", "reference": f"{100 + 7 * at} euros"}
    for at, tree in enumerate(TREES)
]
TEXT = (
    "Visitors who come by train can leave their bags in the lockers beside the old station hall. "
    "The harbour ferry leaves from pier nine whenever the tide allows and the wind stays below a gale. "
    "Children under twelve travel free on all the island buses during the long summer holidays. "
    "Maps of the coastal footpaths are sold in the bakery opposite the lighthouse keeper's cottage."
)
FERRY = {"question": "Where does the harbour ferry leave from?", "reference": "pier nine"}


def evaluate(cases, retrieve, **settings):
    steps = {"retrieve": retrieve, "generate": lambda question, chunks: "Nowhere."}
    return ragstage.evaluate(cases, steps, judge="exact", progress=False, **settings)


def chunks_of(step, has_ids, without):
    texts = enumerate(TEXT[at : at + 50] for at in range(0, len(TEXT), step))
    chunks = [
        {"text": text, "id": f"c{n}", "doc_id": "d"} if has_ids else {"text": text} for n, text in texts
    ]
    return sorted((c for c in chunks if without not in c["text"]), key=lambda c: "ferry" not in c["text"])


@pytest.mark.parametrize(("step", "has_ids"), [(50, True), (35, False)])
@pytest.mark.parametrize(("without", "recall", "stage"), [("gale", 0, "chunking"), ("?", 1, "generation")])
def test_a_sentence_counts_only_if_all_of_it_came_back(step, has_ids, without, recall, stage):
    chunks = chunks_of(step, has_ids, without)
    run = evaluate([FERRY], lambda query, k: chunks[:k], k=20)
    assert (run.metrics["context.recall"].mean, run.cases[0].stage) == (recall, stage)
    assert ("only a part of the sentence came back" in run.warnings[0]) == (not recall)


def test_a_part_is_not_kept_as_a_label_for_later_runs():
    evaluate([FERRY], lambda query, k: chunks_of(50, True, "gale"), k=20)
    [item] = evaluate([FERRY], lambda query, k: [TEXT]).cases[0].case.evidence
    assert item.text.startswith("The harbour") and item.text.endswith("a gale.")


def test_an_answer_in_the_half_that_is_missing_is_lost_at_chunking():
    case = {"question": "Below what must the wind stay for the harbour ferry?", "reference": "a gale"}
    run = evaluate([case], lambda query, k: chunks_of(50, True, "wind"), k=20)
    assert (run.cases[0].stage, run.cases[0].inferred) == ("chunking", True)


def test_a_run_says_so_where_nothing_shows_which_chunks_touch():
    run = evaluate([FERRY], lambda query, k: chunks_of(50, False, "?"), k=20)
    assert "a part counts as whole" in run.warnings[0]


def test_sentences_that_lost_their_full_stop_are_whole():
    chunks = [{"text": text, "id": f"c{2 * n}", "doc_id": "d"} for n, text in enumerate(TEXT.split(". "))]
    assert evaluate([FERRY], lambda query, k: chunks).metrics["recall@5"].mean == 1


@pytest.mark.parametrize("has_evidence", [True, False])
def test_short_lists_of_like_sentences_are_neither_stale_nor_a_fault_of_the_embeddings(has_evidence):
    def top_four(query, k):
        at = next(at for at, tree in enumerate(TREES) if f" {tree} " in query)
        return (PRICES * 2)[at + 1 : at + 5 - (at == 3)]

    cases = [case | {"evidence": [price] * has_evidence} for case, price in zip(PASSES, PRICES, strict=True)]
    run = evaluate(cases, top_four)
    assert {(case.stage, case.detail, case.inferred) for case in run.cases} == {
        ("retrieval", "not_in_top", True)
    }
    assert "not in the top 4" in next_step(run).text


def test_another_price_for_the_same_pass_is_stale():
    run = evaluate([PASSES[0] | {"evidence": [PRICES[0]]}], lambda query, k: [PRICES[0].replace("100", "95")])
    assert run.cases[0].detail == "stale"


def test_a_dotted_name_ends_no_fact():
    reference = "Catch openai.APIError or System.IO.File errors. Then retry once.It may work."
    assert _facts_of(reference) == [
        "Catch openai.APIError or System.IO.File errors.",
        "Then retry once.",
        "It may work.",
    ]


def test_with_no_judge_a_sentence_on_another_subject_is_no_evidence(tmp_path):
    case = {
        "question": "Does msgpack work on PyPy?",
        "reference": "It falls back to a pure Python implementation there.",
    }
    text = "Without a compiler, wrapt falls to a pure Python implementation."
    corpus = [{"id": "wrapt.md", "doc_id": "wrapt.md", "text": text}]
    assert label([case], corpus, tmp_path / "out.jsonl", judge=JudgeSettings("none")).labelled == 0


def test_a_unit_may_end_a_fact():
    assert _facts_of("The limit is 10 km/h. Parking is free.") == [
        "The limit is 10 km/h.",
        "Parking is free.",
    ]

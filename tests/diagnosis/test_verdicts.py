import random
from itertools import count

import pytest
from support.scoring import diagnose

import ragstage
from ragstage.diagnosis.advice import next_step

FEE = "Late payments incur a fee of 10% of the invoice."
HEAD, TAIL = "Terms. Late payments incur a fee", "of 10% of the invoice. More."
CASE = {"id": "q", "question": "What is the late fee?", "reference": "10%", "evidence": [FEE]}


def noise(how_many):
    return [f"Noise number {number}." for number in range(how_many)]


def reader(question, chunks):
    return "10%" if FEE in "".join(chunks) else "I don't know."


def run(ranking, cases=(CASE,), generate=reader, **steps_and_options):
    steps = {name: steps_and_options.pop(name, None) for name in ("rewrite", "rerank", "pack")}
    retrieve = ranking if callable(ranking) else lambda query, k: ranking[:k]
    pipeline = {"retrieve": retrieve, "generate": generate, **steps}
    return ragstage.evaluate(list(cases), pipeline, judge="exact", k=2, **steps_and_options)


def unchanged(query, chunks):
    return chunks


@pytest.mark.parametrize(
    ("stage", "detail", "ranking", "more"),
    [
        ("corpus", None, noise(9), {"corpus": [{"id": "d", "text": "Nothing of use."}]}),
        ("context", None, ["Noise.", FEE], {"pack": lambda chunks: chunks[:1]}),
        ("context", None, [FEE], {"pack": lambda chunks: "\n".join(chunks)[:30]}),
        ("rerank", "demoted", [FEE, *noise(5)], {"rerank": lambda query, chunks: chunks[::-1]}),
        ("query", None, lambda query, k: [FEE] * ("late" in query), {"rewrite": lambda question: "charges"}),
        ("chunking", None, [HEAD, *noise(3), TAIL], {}),
        ("chunking", None, [HEAD, *noise(3), TAIL], {"rerank": unchanged}),
        ("rerank", "not_lifted", [*noise(4), FEE], {"rerank": unchanged}),
        ("ranking", None, [*noise(4), FEE], {}),
        ("ranking", None, [*noise(99), FEE], {"rerank": unchanged}),
        (
            "retrieval",
            None,
            [*noise(100), FEE],
            {"corpus": [{"id": "1", "text": HEAD}, {"id": "2", "text": TAIL}]},
        ),
        ("retrieval", None, [*noise(3), f"Terms and more. {FEE[:-6]}"], {}),
        ("retrieval", "stale", [FEE.replace("10%", "5%")], {}),
    ],
)
def test_each_upstream_stage_is_named_and_confirmed_by_a_repair(stage, detail, ranking, more):
    result = run(
        ranking, cases=[CASE, {"question": "late?", "reference": "x"}] if stage == "query" else [CASE], **more
    )
    case = result.cases[0]
    assert (case.outcome, case.stage, case.detail, case.inferred) == ("fail", stage, detail, False)
    assert (case.control.right, case.repair.right) == (False, True)
    assert result.stages[stage].recoverable.mean == 1 / result.total


def test_a_parent_chunk_that_completes_a_cut_child_clears_chunking():
    case = run(
        [HEAD, *noise(3)], pack=lambda chunks: [f"{HEAD} {TAIL}"], generate=lambda q, chunks: "5%"
    ).cases[0]
    assert case.stage == "generation"


def test_a_passage_is_never_blamed_on_chunking():
    result = diagnose(
        [{"passage": f"{FEE} {' '.join(noise(9))}"}], retrieved=[f"{'Other words. ' * 9}Late payments incur"]
    )
    assert (result.stage, result.inferred) == ("retrieval", True)


def test_several_missing_items_go_to_the_earliest_stage_which_alone_is_repaired():
    due = "Invoices are due within thirty days."
    contexts = []
    case = run(
        [*noise(3), due], [CASE | {"evidence": [due, FEE]}], lambda q, chunks: contexts.append(chunks) or "no"
    ).cases[0]
    assert [case.stage, *(trail.stage for trail in case.trails)] == ["retrieval", "ranking", "retrieval"]
    assert contexts == [noise(2), [FEE, *noise(2)], noise(2)]


def test_distraction_is_right_on_the_evidence_alone():
    result = run(["The deposit is 5%.", FEE], generate=lambda question, chunks: chunks[0])
    assert (result.cases[0].stage, result.stages["distraction"].recoverable.mean) == ("distraction", 1)


def test_a_generator_that_is_wrong_at_random_shows_no_distraction():
    draw = random.Random(0)
    cases = [CASE | {"id": f"q{number}"} for number in range(300)]
    result = run([FEE, "Noise."], cases, lambda q, chunks: draw.choice(["10%", "5%"]), concurrency=1)
    gain = result.stages["distraction"].recoverable
    assert result.stages["distraction"].cases > 20
    assert gain.low < 0 < gain.high
    assert result.stages["generation"].recoverable is None
    assert "temperature" in next_step(result).text


def test_details_of_generation():
    answers = iter(["5%", "5%", "10%"])
    assert run([FEE], generate=lambda q, chunks: next(answers)).cases[0].detail == "unstable"
    assert run([FEE], generate=lambda q, chunks: "I don't know.").cases[0].detail == "refused"
    assert run([FEE], [{"question": "Who?", "answerable": False}]).cases[0].detail == "answered_unanswerable"


def test_passing_cases_get_no_probes_and_are_flagged_when_right_without_evidence():
    calls = count()
    case = run(lambda query, k: [f"Noise {next(calls)}"], generate=lambda q, chunks: "10%").cases[0]
    assert (case.outcome, case.stage, case.flags, case.control) == (
        "pass",
        None,
        ("right_without_evidence",),
        None,
    )
    assert next(calls) == 1


def test_recorded_traces_give_inferred_verdicts_and_no_estimate():
    result = ragstage.evaluate([CASE | {"retrieved": noise(2), "answer": "5%"}], judge="exact")
    assert (result.cases[0].stage, result.cases[0].inferred) == ("retrieval", True)
    assert result.stages["retrieval"].recoverable is None


def test_a_failure_with_no_labels_says_what_would_settle_it():
    case = ragstage.diagnose(question="Fee?", answer="5%", reference="10%", context="Noise.", judge="exact")
    assert (case.stage, "evidence" in case.reason) == ("unknown", True)


def test_a_judge_that_fails_is_no_pass():
    def judge(criterion, sample):
        raise RuntimeError("down")

    result = ragstage.evaluate([CASE | {"retrieved": [FEE], "answer": "10%"}], judge=judge)
    assert (result.cases[0].outcome, result.metrics["correctness"].failed, result.incomplete) == (
        "unjudged",
        1,
        True,
    )


def test_gold_scores_every_case_on_its_evidence_alone():
    cases = [CASE, {"question": "Who?", "answerable": False}, {"question": "Why?", "reference": "x"}]
    gold = run(noise(3), cases, gold=True).metrics["gold.correctness"]
    assert (gold.mean, gold.scored, gold.skipped) == (1, 2, 1)
    with pytest.raises(ragstage.InputError, match="live pipeline"):
        ragstage.evaluate([CASE | {"answer": "10%"}], judge="exact", gold=True)


def test_advice_follows_from_the_numbers():
    assert "--gold" in next_step(run([FEE], generate=lambda q, chunks: "5%")).text
    assert "Add a reranker" in next_step(run([*noise(4), FEE])).text


def test_repeats_average_the_score_of_a_generator_that_varies():
    answers = iter(["10%", "5%", "10%", "10%"])
    case = run([FEE], generate=lambda q, chunks: next(answers), repeat=4).cases[0]
    assert (case.value("correctness"), case.flags, len(case.repeats)) == (0.75, ("varies",), 3)


def test_a_given_context_goes_to_the_generator_in_place_of_a_retrieval():
    case = run(noise(3), [{"question": "Fee?", "reference": "10%", "given_context": [FEE]}]).cases[0]
    assert (case.outcome, case.trace.retrieved) == ("pass", None)


OTHER = "Parcels ship within two days."
DOCUMENTS = [
    {"id": "terms.md", "text": f"Terms. {FEE} More."},
    {"id": "faq.md", "text": f"{OTHER} Or three."},
]
BARE_CHUNKS = [{"id": "1", "text": FEE}, {"id": "2", "text": OTHER}]


@pytest.mark.parametrize(
    ("item", "corpus", "stage"),
    [
        ({"chunk_id": "1"}, DOCUMENTS, "retrieval"),
        ({"chunk_id": "3"}, BARE_CHUNKS, "corpus"),
        ({"doc_id": "terms.md"}, BARE_CHUNKS, "retrieval"),
        ({"doc_id": "gone.md", "start": 7, "end": 55}, DOCUMENTS, "corpus"),
        ({"doc_id": "gone.md"}, DOCUMENTS, "corpus"),
        ({"doc_id": "terms.md", "text": FEE}, [c | {"doc_id": c["id"]} for c in BARE_CHUNKS], "retrieval"),
    ],
)
def test_the_corpus_is_blamed_for_an_id_only_if_it_has_ids_of_that_kind(item, corpus, stage):
    returned = [{"id": "2", "doc_id": "faq.md", "text": OTHER}]
    assert diagnose([item], corpus=corpus, retrieved=returned).stage == stage


def test_each_search_of_an_agent_has_its_own_k_and_reranker():
    searches = [{"retrieved": [*noise(6), FEE]}, {"retrieved": noise(12)[6:]}]
    assert diagnose([FEE], searches=searches, context=noise(10)).stage == "ranking"
    searches = [{"retrieved": [FEE]}, {"retrieved": noise(3), "reranked": noise(3)}]
    assert diagnose([FEE], searches=searches, context=noise(3)).stage == "context"


def test_the_evidence_alone_is_no_more_and_no_less():
    def alone(ranking, **options):
        return run(ranking, gold=True, **options).cases[0].gold_context

    assert alone(["Noise.", FEE], pack="\n".join) == (FEE,)
    assert alone([OTHER], corpus=DOCUMENTS) == (FEE,)
    assert alone([DOCUMENTS[1]["text"]], corpus=DOCUMENTS) == (DOCUMENTS[0]["text"],)
    assert alone([HEAD, OTHER], cases=[CASE | {"evidence": [{"passage": FEE}]}]) == (FEE,)


@pytest.mark.parametrize("in_place", [True, False])
def test_a_repair_restores_the_text_in_the_shape_that_pack_gives(in_place):
    def pack(chunks):
        chunk = chunks[0] if in_place else dict(chunks[0])
        chunk.update(text=chunk["text"][:9], label="A")
        return [chunk]

    result = run([{"text": FEE}], pack=pack, generate=lambda q, c: c[0]["label"] + c[0]["text"])
    assert result.stages["context"].recoverable.mean == 1


def test_an_opaque_pipeline_that_shows_no_context_is_asked_again_without_one():
    def answer(question, context=None):
        return "10%" if context is None else "5%"

    assert ragstage.evaluate([CASE], answer, judge="exact", repeat=3).metrics["correctness"].mean == 1


def test_verdicts_on_no_probe_or_a_loose_label_are_inferred():
    unanswerable = {"question": "Who?", "answerable": False}
    assert not run([FEE], [unanswerable]).cases[0].inferred
    assert ragstage.diagnose(**unanswerable, answer="Bob.", judge="exact").inferred
    case = run([OTHER, FEE], [CASE | {"evidence": [{"passage": FEE}]}], lambda q, chunks: chunks[0]).cases[0]
    assert (case.stage, case.inferred) == ("distraction", True)


def test_one_stale_case_does_not_decide_the_advice():
    texts = [FEE.replace("10%", "5%"), OTHER, OTHER]
    cases = [CASE | {"id": at, "retrieved": [text]} for at, text in enumerate(texts)]
    assert "not in the top 1" in next_step(ragstage.evaluate(cases, judge="none")).text


def test_spans_are_scored_again_by_their_corpus(tmp_path):
    (tmp_path / "terms.md").write_text(FEE)
    case = CASE | {"evidence": [{"doc_id": "terms.md", "start": 0, "end": 20}], "retrieved": [FEE]}
    ragstage.evaluate([case], judge="none", corpus=tmp_path / "terms.md")
    assert ragstage.rescore(judge="exact").metrics["recall@5"].mean == 1

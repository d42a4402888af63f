"""The files in written_by/ come from the tools themselves: see write_fixtures.py."""

import json
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from formats.write_fixtures import ANSWERS, FOLDER, GOLD, QUESTIONS, REFERENCES, RETRIEVED

from ragstage.errors import InputError
from ragstage.formats.cases import entry_to_row, read_test_set
from ragstage.formats.corpus import read_corpus
from ragstage.records.case import Evidence
from ragstage.records.trace import Chunk

LAYOUTS = {"ragas": "Ragas", "ragas01": "Ragas 0.1", "deepeval": "DeepEval", "llamaindex": "LlamaIndex"}


def gold(entry):
    return [item.passage for item in entry.case.evidence]


def retrieved(entry):
    return entry.trace and [chunk.text for chunk in entry.trace.retrieved]


@pytest.mark.parametrize("path", sorted(FOLDER.iterdir()), ids=lambda path: path.name)
def test_gold_and_retrieved_text_are_never_swapped(path):
    test_set = read_test_set(path)
    entries = test_set.entries
    has_traces = not path.stem.endswith(("generated", "retrieval"))
    assert [entry.case.question for entry in entries] == QUESTIONS
    assert list(map(gold, entries)) == ([[], []] if path.stem == "ragas01" else GOLD)
    assert list(map(retrieved, entries)) == (RETRIEVED if has_traces else [None, None])
    assert [entry.trace.answer for entry in entries if entry.trace] == (ANSWERS if has_traces else [])
    if path.stem != "llamaindex_retrieval":
        assert [entry.case.reference for entry in entries] == [(text,) for text in REFERENCES]
    (notice,) = test_set.notices
    assert f": {LAYOUTS[path.stem.partition('_')[0]]} " in notice
    again = read_test_set(list(map(entry_to_row, entries)))
    assert (again.entries, again.notices) == (entries, [])


@pytest.mark.parametrize("name", ["ragas.jsonl", "ragas.csv", "ragas_hf.csv", "ragas_hf.parquet"])
def test_ids_stay_with_their_text(name):
    first = read_test_set(FOLDER / name).entries[0]
    assert [item.chunk_id for item in first.case.evidence] == ["7", "8"]
    assert [chunk.id for chunk in first.trace.retrieved] == ["1", "2"]


def test_deepeval_sources_become_document_ids():
    assert read_test_set(FOLDER / "deepeval.csv").entries[0].trace.retrieved[0].doc_id == "site.md"


@pytest.mark.parametrize(
    "name",
    [
        "ragas_generated.jsonl",
        "ragas01_generated.csv",
        "llamaindex_generated.json",
        "llamaindex_generated.csv",
    ],
)
def test_generated_sets_are_synthetic(name):
    assert {entry.case.origin for entry in read_test_set(FOLDER / name).entries} == {"synthetic"}


def test_a_retrieval_set_carries_its_corpus():
    path = FOLDER / "llamaindex_retrieval.json"
    assert read_corpus(read_test_set(path).corpus) == read_corpus(path)
    assert len(read_corpus(path)) == 6


def test_data_frames_read_as_files_do():
    expected = read_test_set(FOLDER / "ragas.jsonl").entries
    frames = [
        pd.read_json(FOLDER / "ragas.jsonl", lines=True),
        pd.read_csv(FOLDER / "ragas.csv"),
        pd.read_csv(FOLDER / "ragas_pandas.csv"),
        pl.read_parquet(FOLDER / "ragas_hf.parquet"),
        pl.scan_parquet(FOLDER / "ragas_hf.parquet"),
        pl.read_parquet(FOLDER / "ragas_hf.parquet").to_dict(as_series=False),
    ]
    for frame in frames:
        assert read_test_set(frame).entries == expected


def test_gaps_in_a_data_frame_are_absent_and_do_not_turn_ids_into_floats():
    frame = pd.DataFrame([{"id": 7, "question": "a", "reference": "x", "tags": ["t"]}, {"question": "b"}])
    first, second = (entry.case for entry in read_test_set(frame).entries)
    assert (first.id, first.tags, second.reference, second.tags, second.metadata) == ("7", ("t",), (), (), {})


G, R = ["the gold text"], ["the retrieved text"]


@pytest.mark.parametrize(
    ("row", "layout", "is_gold", "is_retrieved"),
    [
        ({"input": "q", "output": "a", "expected": "r", "context": R[0]}, "autoevals", [], R),
        ({"input": "q", "actualOutput": "a", "retrievalContext": R, "context": G}, "DeepEval", G, R),
        ({"Input": "q", "Expected Output": "r", "Context": G}, "DeepEval", G, None),
        ({"question": "q", "contexts": G, "ground_truths": ["r", "s"]}, "Ragas 0.1", G, None),
        ({"question": "q", "contexts": R, "ground_truth": "r", "answer": "a"}, "Ragas 0.1", [], R),
        ({"query": "q", "gold_chunks": G, "retrieved_chunks": R, "generated_answer": "a"}, "home-made", G, R),
        ({"question": "q", "ground_truth": "r", "reference_contexts": G, "contexts": R}, "LlamaIndex", G, R),
    ],
)
def test_the_whole_set_of_fields_decides(row, layout, is_gold, is_retrieved):
    test_set = read_test_set([row])
    (entry,) = test_set.entries
    assert (test_set.layout, gold(entry), retrieved(entry)) == (layout, is_gold, is_retrieved)


def test_our_context_is_the_prompts_context():
    (entry,) = read_test_set([{"question": "q", "context": R, "answer": "a", "expected": "r"}]).entries
    assert (entry.trace.context, entry.case.evidence) == ((Chunk(R[0]),), ())


@pytest.mark.parametrize(
    "row",
    [
        {"input": "q", "context": G},
        {"question": "q", "context": G, "actual_output": "a"},
        {"question": "q", "contexts": G},
    ],
)
def test_text_that_could_be_either_is_not_guessed(row):
    column = list(row)[1]
    with pytest.raises(InputError, match=f"--map passages={column}"):
        read_test_set([row])
    assert gold(read_test_set([row], columns={"passages": column}).entries[0]) == G
    assert retrieved(read_test_set([row], columns={"retrieved": column}).entries[0]) == G


def test_a_row_that_lacks_a_field_keeps_the_layout_of_its_file():
    rows = [{"question": "q", "contexts": R, "ground_truth": "r"}, {"question": "p", "answer": "a"}]
    assert retrieved(read_test_set(rows).entries[0]) == R
    far_apart = [rows[0] | {"id": n} for n in range(1500)] + rows[1:]
    with pytest.raises(InputError, match=r"(?s)item 1501: 'answer' .* --map retrieved=contexts"):
        read_test_set(far_apart)


def test_ragchecker():
    result = {"query_id": 0, "query": "q", "gt_answer": "r", "response": "a"}
    Path("in.json").write_text(
        json.dumps({"results": [result | {"retrieved_context": [{"doc_id": 3, "text": "t"}]}]})
    )
    (entry,) = read_test_set("in.json").entries
    assert (entry.case.id, entry.case.reference, entry.trace.answer) == ("0", ("r",), "a")
    assert entry.trace.retrieved == (Chunk("t", doc_id="3"),)


@pytest.mark.parametrize(
    "row",
    [
        {"query": "q", "relevantIds": [7, "c3"], "retrievedIds": ["c1", 7]},
        {"question": "q", "gold_chunks": ["7", "c3"], "retrieved_chunks": ["c1", "7"]},
        {"user_input": "q", "reference_context_ids": [7, "c3"], "retrieved_context_ids": ["c1", 7]},
    ],
)
def test_labels_and_results_that_are_only_ids(row):
    (entry,) = read_test_set([row]).entries
    assert entry.case.evidence == (Evidence(chunk_id="7"), Evidence(chunk_id="c3"))
    assert entry.trace.retrieved == (Chunk(id="c1"), Chunk(id="7"))


def test_a_source_document_is_a_label():
    Path("qa.csv").write_text('question,expected_answer,source_doc\nq,r,"Terms, 2026.pdf"\n')
    assert read_test_set("qa.csv").entries[0].case.evidence == (Evidence(doc_id="Terms, 2026.pdf"),)


def test_repeats_in_a_layout_without_ids_are_all_kept():
    test_set = read_test_set([{"user_input": "q", "response": answer} for answer in "abc"])
    assert len({entry.case.id for entry in test_set.entries}) == 3
    assert "kept every repeat" in test_set.notices[1]


def test_map_reaches_inside_a_column():
    row = {"inputs": {"q": "Why?"}, "outputs": {"answers": ["Because"]}}
    (entry,) = read_test_set(
        [row], columns={"question": "inputs.q", "reference": "outputs.answers.0"}
    ).entries
    assert (entry.case.question, entry.case.reference, entry.case.inputs) == ("Why?", ("Because",), {})
    mistyped = read_test_set([row], columns={"question": "inputs.q", "reference": "outputs.anwsers.0"})
    assert "no row has a value at 'outputs.anwsers.0'" in mistyped.notices[-1]


def test_a_beir_folder(jsonl):
    Path("set/qrels").mkdir(parents=True)
    jsonl("set/corpus.jsonl", [{"_id": "d1", "title": "T", "text": "one"}, {"_id": 2, "text": "two"}])
    jsonl("set/queries.jsonl", [{"_id": "q1", "text": "first?"}, {"_id": "q2", "text": "second?"}])
    Path("set/qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\nq1\td1\t2\nq1\t2\t0\n")
    Path("set/qrels/train.tsv").write_text("query-id\tcorpus-id\tscore\nq2\t2\t1\n")
    test_set = read_test_set("set")
    assert [(e.case.id, e.case.evidence) for e in test_set.entries] == [
        ("q1", (Evidence(doc_id="d1", grade=2),))
    ]
    assert read_corpus(test_set.corpus) == [
        Chunk("one", "d1", "d1", metadata={"title": "T"}),
        Chunk("two", "2", "2"),
    ]
    assert [entry.case.id for entry in read_test_set("set/qrels/train.tsv").entries] == ["q2"]


def test_scifact_runs_through_bm25_with_trec_evals_values(public_data):
    import bm25s
    import pytrec_eval

    import ragstage

    corpus = read_corpus(public_data / "scifact")
    index = bm25s.BM25()
    texts = [f"{entry.metadata['title']} {entry.text}" for entry in corpus]
    index.index(bm25s.tokenize(texts, show_progress=False), show_progress=False)

    class Pipeline:
        def retrieve(self, query, k):
            words = bm25s.tokenize(query, return_ids=False, show_progress=False)
            return [{"id": corpus[at].id} for at in index.retrieve(words, k=k, show_progress=False)[0][0]]

    run = ragstage.evaluate(
        public_data / "scifact", Pipeline(), judge="none", metrics=["ndcg@10"], probes=False
    )
    qrels = {}
    for line in (public_data / "scifact/qrels/test.tsv").read_text().splitlines()[1:]:
        query, document, grade = line.split()
        qrels.setdefault(query, {})[document] = int(grade)
    ranked = {
        case.id: {
            chunk["id"]: -float(rank) for rank, chunk in enumerate(Pipeline().retrieve(case.question, 10))
        }
        for case in run.cases
    }
    expected = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut_10"}).evaluate(ranked)
    assert len(expected) == 300
    assert run.metrics["ndcg@10"].mean == pytest.approx(
        sum(v["ndcg_cut_10"] for v in expected.values()) / 300
    )
    assert run.metrics["ndcg@10"].mean > 0.6

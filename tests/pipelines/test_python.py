import asyncio
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from langchain_core.documents import Document
from llama_index.core.schema import NodeRelationship, NodeWithScore, RelatedNodeInfo, TextNode

import ragstage
from ragstage.pipelines.kinds import like

FEE = "Late payments incur a fee of 10% of the invoice."
CASE = {"id": "q", "question": "Fee?", "reference": "10%", "evidence": [FEE]}
CORPUS = [{"id": "c9", "doc_id": "terms.md", "text": f"Terms. {FEE}", "title": "Terms"}]


def many(how_many):
    return [CASE | {"id": f"q{number}", "question": f"q{number}"} for number in range(how_many)]


@dataclass(frozen=True)
class Hit:
    text: str
    title: str


class Row(NamedTuple):
    content: str
    title: str


KINDS = {
    "dict": ({"id": "c1", "content": "Noise.", "title": "Other"}, lambda c: (c["content"], c["title"])),
    "nested": (
        {"text": "Noise.", "metadata": {"title": "Other"}},
        lambda c: (c["text"], c["metadata"]["title"]),
    ),
    "langchain": (
        Document("Noise.", metadata={"source": "x.md", "title": "Other"}),
        lambda c: (c.page_content, c.metadata["title"]),
    ),
    "pair": ((Document("Noise."), 0.5), lambda c: (c[0].page_content, c[0].metadata["title"])),
    "faiss": ((Document("Noise."), np.float32(0.5)), lambda c: (c[0].page_content, c[0].metadata["title"])),
    "llamaindex": (
        NodeWithScore(node=TextNode(text="Noise."), score=0.5),
        lambda c: (c.get_content(), c.metadata["title"]),
    ),
    "dataclass": (Hit("Noise.", "Other"), lambda c: (c.text, c.title)),
    "namedtuple": (Row("Noise.", "Other"), lambda c: (c.content, c.title)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_steps_get_their_own_objects_and_repairs_are_real_chunks_of_that_kind(kind):
    chunk, read = KINDS[kind]
    contexts = []
    pipeline = {
        "retrieve": lambda query, k: [chunk],
        "generate": lambda q, chunks: contexts.append(chunks) or "no",
    }
    ragstage.evaluate([CASE], pipeline, judge="exact", corpus=CORPUS)
    first, repair, control = contexts
    assert first[0] is repair[1] is control[0] is chunk
    assert (type(repair[0]), read(repair[0])) == (type(chunk), (f"Terms. {FEE}", "Terms"))


def test_numpy_ids_and_scores_in_a_supplied_chunk_stay_numbers():
    chunk = ragstage.Chunk(FEE, "7")
    assert like(np.int64(3), chunk) == 7
    assert like(("Noise.", 1), chunk) == (FEE, 1)
    assert like({"text": "Noise.", "distance": np.float32(0.5)}, chunk) == {"text": FEE, "distance": 0.5}


def test_a_supplied_node_names_its_own_document():
    class Bot:
        def retrieve(self, query, k):
            source = {NodeRelationship.SOURCE: RelatedNodeInfo(node_id="faq.md")}
            return [TextNode(text="Noise.", relationships=source)]

        def generate(self, question, chunks):
            return chunks[0].ref_doc_id

    assert ragstage.evaluate([CASE], Bot, judge="exact", corpus=CORPUS).cases[0].repair.answer == "terms.md"


def test_a_case_that_retrieves_nothing_learns_the_kind_from_a_later_one():
    pipeline = {
        "retrieve": lambda query, k: [{"text": "Noise."}] * (query == "q2"),
        "generate": lambda question, chunks: " ".join(chunk["text"] for chunk in chunks),
    }
    run = ragstage.evaluate(many(3), pipeline, judge="exact", concurrency=1)
    assert [case.repair.right for case in run.cases] == [True] * 3


def test_history_and_inputs_go_to_steps_that_declare_them_in_probes_too():
    seen = []

    class Bot:
        async def retrieve(self, query, k, inputs):
            seen.append((k, inputs))
            return ["Noise."]

        def generate(self, question, chunks, *, history):
            seen.append(history)
            yield from ("n", "o")

    history = [{"role": "user", "content": "Hi"}]
    run = ragstage.evaluate([CASE | {"history": history, "inputs": {"tenant": 7}}], Bot(), judge="exact")
    assert seen == [(10, {"tenant": 7}), history, (10, {"tenant": 7}), (100, {"tenant": 7}), history, history]
    assert run.cases[0].answer == "no"


def test_a_reranker_is_handed_the_candidates_and_may_sort_them_in_place():
    def rerank(query, chunks):
        chunks.reverse()
        return chunks

    pipeline = {"retrieve": lambda query, k: [FEE, *map(str, range(k - 1))], "rerank": rerank}
    case = ragstage.evaluate([CASE], pipeline, judge="none", candidates=7).cases[0]
    assert (case.trails[0].retrieved, case.trails[0].reranked, case.detail) == (1, 7, "demoted")


def test_one_opaque_function_is_repaired_if_it_takes_a_context():
    def answer(question, context=None):
        chunks = context or [{"text": "Noise."}]
        return {"answer": chunks[0]["text"], "retrieved": chunks}

    run = ragstage.evaluate([CASE], answer, judge="exact", gold=True)
    assert (run.stages["retrieval"].recoverable.mean, run.metrics["gold.correctness"].mean) == (1, 1)
    closed = ragstage.evaluate([CASE], lambda question: answer(question), judge="exact")
    assert (closed.stages["retrieval"].recoverable, closed.cases[0].inferred) == (None, True)


def test_an_opaque_function_that_returns_text_gets_only_the_metrics_that_apply():
    run = ragstage.evaluate([CASE], lambda question: "10%", judge="exact")
    assert (
        set(run.metrics)
        == set(ragstage.load_run().cases[0].scores)
        == {"correctness", "completeness", "refusal_accuracy", "latency"}
    )


def test_steps_run_together_up_to_the_limit():
    together, lock, active, peak = threading.Barrier(3, timeout=30), threading.Lock(), [0], [0]

    def retrieve(query, k):
        with lock:
            active[0] += 1
            peak[0] = max(peak[0], active[0])
        together.wait()
        with lock:
            active[0] -= 1
        return [FEE]

    run = ragstage.evaluate(many(9), {"retrieve": retrieve}, judge="none", concurrency=3)
    assert (run.outcomes, peak[0]) == ({"pass": 9}, 3)


def test_a_step_that_raises_hangs_or_prints_costs_only_its_case(cli, jsonl):
    Path("app.py").write_text(
        f"""
import os, time
print("loading")
def retrieve(query, k):
    os.write(1, b"noise")
    if query == "q1": time.sleep(600)
    if query == "q2": raise SystemExit(1)
    return None if query == "q3" else [{FEE!r}]
def generate(question, chunks):
    return {{"q0": "10%"}}[question]
"""
    )
    run = cli(
        "run",
        jsonl("cases.jsonl", many(5)),
        "--pipeline",
        "app.py",
        "--judge",
        "exact",
        "--timeout",
        "3",
        "--json",
        status=3,
    ).json
    assert [case["outcome"] for case in run["cases"]] == ["pass", *["error"] * 4]
    causes = ["retrieve: timed out", "SystemExit", "not None", "generate: KeyError: 'q4' (app.py, line 10)"]
    assert all(cause in case["reason"] for cause, case in zip(causes, run["cases"][1:], strict=True))
    assert (run["metrics"]["recall@5"]["scored"], run["metrics"]["recall@5"]["failed"]) == (2, 3)


@pytest.mark.parametrize("hang", [asyncio.sleep, lambda seconds: asyncio.to_thread(time.sleep, seconds)])
def test_an_async_step_that_hangs_is_left_behind(hang):
    async def retrieve(query, k):
        await hang(600)

    assert (
        "timed out"
        in ragstage.evaluate([CASE], {"retrieve": retrieve}, judge="none", timeout=0.05).cases[0].reason
    )


def test_the_interface_works_inside_a_running_loop():
    async def notebook():
        loop = asyncio.get_running_loop()

        async def retrieve(query, k):
            return [FEE] * (asyncio.get_running_loop() is loop)

        awaited = await ragstage.aevaluate([CASE], {"retrieve": retrieve}, judge="none")
        blocking = ragstage.evaluate([CASE | {"retrieved": [FEE]}], judge="none")
        return awaited.outcomes, blocking.outcomes

    assert asyncio.run(notebook()) == ({"pass": 1}, {"pass": 1})


def test_latency_is_kept_for_each_step():
    pipeline = {
        "retrieve": lambda query, k: time.sleep(0.02) or [FEE],
        "generate": lambda question, chunks: "10%",
    }
    run = ragstage.evaluate(many(2), pipeline, judge="none")
    assert (list(run.latency), run.latency["retrieve"].calls) == (["retrieve", "generate"], 2)
    assert run.metrics["latency"].mean >= run.latency["retrieve"].median >= 0.02


@pytest.mark.parametrize(
    ("source", "spec", "message"),
    [
        ("x = 1", "app.py", "neither retrieve"),
        ("def retrieve(query, k, tenant): ...", "app.py", r"cannot be called as retrieve\(query, k\)"),
        ("bot = 1", "app.py:bott", "Did you mean 'bot'"),
        ("\nimport absent_module", "app.py", r"absent_module.*app.py, line 2"),
        ("", "other.py", "no such file"),
    ],
)
def test_a_pipeline_that_cannot_work_is_refused(source, spec, message):
    Path("app.py").write_text(source)
    with pytest.raises(ragstage.InputError, match=message):
        ragstage.evaluate([CASE], spec, judge="none")

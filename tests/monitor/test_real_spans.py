"""Spans as real instrumentors wrote them, and requests that failed early."""

import gzip
import json
import signal
from pathlib import Path

import httpx2
import pytest
from support.browser import serving
from support.traffic import (
    FACT,
    append,
    documents,
    eventually,
    in_this_process,
    of_kind,
    rag_spans,
    request,
    span,
)

import ragstage
from ragstage.formats.cases import read_test_set
from ragstage.formats.otlp import spans_of_json
from ragstage.formats.otlp.entries import entry_of_spans
from ragstage.monitor.overview import overview
from ragstage.store.database import Database

FOLDER = Path(__file__).parents[1] / "fixtures/spans"
QUESTION, ANSWER = "What is the late fee?", "The late fee is 10%."
# The first words of each chunk in the prompt, the tokens, and the stage that lost the evidence.
TRUTH = {
    "haystack_embedding": (["The", "Support"], 5, "retrieval"),
    "haystack_hybrid": (["The"], 35, "context"),
    "langchain_agent": (["Support", "The"], None, "retrieval"),
    "langgraph_grader": (["Support"], None, "rerank"),
    "langgraph_similarity_search": (["Support", "The"], 5, "retrieval"),
    "llamaindex_agent": (["Support", "Late"], 105, None),
    "llamaindex_cutoff": ([], None, "rerank"),
    "llamaindex_stream": (["Late", "Support"], None, None),
    "llamaindex_stream_chat": (["Late", "Support"], None, None),
    "openllmetry_lcel": (["Support", "The"], 5, "retrieval"),
    "openllmetry_llamaindex": (["Support"], None, "rerank"),
    "vercel": (["Late"], 4, None),
}
FAILED = {"status": {"code": 2, "message": "Timeout"}}


@pytest.fixture(autouse=True)
def _keep_signal_handler():
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)


@pytest.mark.parametrize("name", TRUTH)
def test_each_instrumentor_is_read_rightly(name):
    context, tokens, stage = TRUTH[name]
    path = FOLDER / f"{name}.jsonl.gz"
    (entry,) = read_test_set(path).entries
    answer = "Empty Response" if name == "llamaindex_cutoff" else ANSWER
    assert (entry.case.question, entry.trace.answer, entry.trace.tokens) == (QUESTION, answer, tokens)

    case = {"question": QUESTION, "evidence": ["a late fee of 10%"], "reference": "never said"}
    (result,) = ragstage.evaluate([case], traces=str(path), judge="exact").cases
    assert [chunk.text.split()[0] for chunk in result.trace.context] == context
    assert result.stage == (stage or "generation")


def test_the_monitor_and_the_receiver_read_them_too(monkeypatch):
    paths = sorted(FOLDER.iterdir())
    assert len(paths) == len(TRUTH)
    report = in_this_process("monitor", *paths, "--judge", "none")
    assert report["traces"] == len(paths)
    assert report["metrics"]["empty_retrieval_rate"]["mean"] == pytest.approx(1 / len(paths))

    Path("receiver").mkdir()
    monkeypatch.chdir("receiver")

    def received():
        with Database() as database:
            seen = overview(database, "day")
        return seen if seen.traces == len(paths) and not seen.waiting else None

    with serving("--judge", "none") as url:
        for line in (line for path in paths for line in gzip.decompress(path.read_bytes()).splitlines()):
            httpx2.post(f"{url}/v1/traces", json=json.loads(line)).raise_for_status()
        metrics = eventually(received).metrics
    assert metrics["empty_retrieval_rate"].mean == pytest.approx(1 / len(paths))
    assert metrics["refusal_rate"].scored == len(paths)


def served(trace, path, **fields):
    return span(trace, 9, None, (0, 2), {"url.path": path}, name="POST", **fields)


def test_a_request_that_fails_before_its_retriever_is_an_error(jsonl):
    def under_server(spans):
        return [{**one, "parentSpanId": one["parentSpanId"] or f"{9:016x}"} for one in spans]

    asked = of_kind("CHAIN", QUESTION)
    failures = [[span(n, 1, None, (0, 1), asked, **FAILED)] for n in range(1, 11)]
    failures += [[served(n, "/other"), span(n, 1, 9, (0, 1), asked, **FAILED)] for n in range(11, 21)]
    failures += [[served(n, f"/chats/{n}/ask", **FAILED)] for n in range(21, 30)]
    others = [[served(n, "/health", **(FAILED if n % 2 else {}))] for n in range(50, 60)]
    good = [[served(n, f"/chats/{n}/ask"), *under_server(rag_spans(n))] for n in range(31, 41)]

    # The route is known to be the app's only after its first failures were taken in.
    log = jsonl("spans.jsonl", map(request, failures + others))
    assert in_this_process("monitor", log, "--judge", "none")["traces"] == 20
    append(log, map(request, good))
    in_this_process("monitor", log, "--judge", "none")
    append(log, [request([served(30, "/chats/7/ask", **FAILED)])])
    report = in_this_process("monitor", log, "--judge", "none")
    assert (report["traces"], report["metrics"]["error_rate"]["mean"]) == (40, 0.75)
    assert [bool(entry.trace.error) for entry in read_test_set(log).entries].count(True) == 30


def trace_of(*spans):
    return entry_of_spans(spans_of_json(request(spans)).spans).trace


def model(prompt, number=3, **attributes):
    sent = {"llm.input_messages.0.message.role": "user", "llm.input_messages.0.message.content": prompt}
    return span(1, number, 1, (number, number + 1), of_kind("LLM", said="Ten.", **sent, **attributes))


@pytest.mark.parametrize(
    ("prompt", "context"),
    [
        (f"{FACT} Fee?", [FACT]),
        ("Fee?", []),
        ("__REDACTED__", None),
        ("Cut off at a limit".ljust(2048, "."), None),
    ],
)
def test_the_context_is_what_stands_in_a_prompt_that_was_recorded_whole(prompt, context):
    found = span(1, 2, 1, (1, 2), of_kind("RETRIEVER", "Fee?", **documents(["Parking is free.", FACT])))
    read = trace_of(found, model(prompt)).context
    assert (None if read is None else [chunk.text for chunk in read]) == context


@pytest.mark.parametrize(
    ("tool", "result", "found"),
    [
        ("getInformation", [{"name": FACT, "similarity": 0.8}], [FACT]),
        ("fees", {"results": [{"text": FACT}]}, [FACT]),
        ("search", [], []),
        ("search_handbook", FACT, [FACT]),
        ("weather", {"sky": "clear"}, None),
        ("list_files", ["a.txt", "b.txt"], None),
    ],
)
def test_only_a_tool_that_searches_is_a_retrieval(tool, result, found):
    called = {"ai.operationId": "ai.toolCall", "ai.toolCall.name": tool, "ai.toolCall.args": '{"q": "fee"}'}
    trace = trace_of(
        span(1, 2, 1, (1, 2), called | {"ai.toolCall.result": json.dumps(result)}), model("Fee?")
    )
    assert (None if trace.retrieved is None else [chunk.text for chunk in trace.retrieved]) == found


def test_a_reported_cost_is_taken_and_else_the_list_price():
    used = {
        "llm.token_count.prompt": 1000,
        "llm.token_count.completion": 100,
        "llm.model_name": "gpt-4o-mini",
    }
    trace = trace_of(model("a", **used), model("b", 5, **used, **{"llm.cost.total": 0.5}))
    assert (trace.tokens, trace.cost) == (2200, pytest.approx(0.5 + (1000 * 0.15 + 100 * 0.6) / 1e6))

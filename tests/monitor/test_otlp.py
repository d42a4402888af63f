import base64
import copy
import json
import random

import pytest
from google.protobuf.json_format import ParseDict
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from support.traffic import FACT, documents, of_kind, rag_spans, request, span

from ragstage.errors import InputError
from ragstage.formats.cases import read_test_set
from ragstage.formats.otlp import spans_of_json, spans_of_protobuf
from ragstage.formats.otlp.entries import entry_of_spans

HIDDEN = "__REDACTED__"


def entry_of(*spans):
    batch = spans_of_json(request(spans))
    assert not batch.faults
    return entry_of_spans(batch.spans)


def texts(chunks):
    return None if chunks is None else [chunk.text for chunk in chunks]


def root(asked="Fee?", said="Ten.", **fields):
    return span(1, 1, None, (0, 9), of_kind("CHAIN", asked, said), **fields)


def retriever(number, found, parent=1, **fields):
    return span(
        1,
        number,
        parent,
        (number, number + 0.5),
        of_kind("RETRIEVER", f"q{number}", **documents(found)),
        **fields,
    )


def reranker(number, given, kept):
    lists = documents(given, "reranker.input_documents") | documents(kept, "reranker.output_documents")
    return span(1, number, 1, (number, number + 0.5), of_kind("RERANKER", **lists))


def test_a_file_gives_the_same_cases_however_its_spans_are_spread(jsonl):
    many = [f"chunk {n}" for n in range(12)]
    spans = [*rag_spans(1, texts=many), *rag_spans(2, "Where?", answer="Here.")]
    in_order = read_test_set(jsonl("a.jsonl", [request(spans)])).entries
    mixed = [*spans, *spans[:2], span(3, 1, None, (0, 1), {"http.route": "/health"})]
    random.Random(0).shuffle(mixed)
    shuffled = read_test_set(jsonl("b.jsonl", [request([one]) for one in mixed]))

    assert shuffled.entries == in_order and "left out 1 of 3" in shuffled.notices[0]
    case, trace = in_order[0].case, in_order[0].trace
    assert (case.id, case.question, trace.answer) == (f"{1:032x}", "What is the late fee?", FACT)
    assert (texts(trace.retrieved), trace.latency, trace.model) == (many, 2, "tiny")


def test_protobuf_and_its_json_spelling_read_the_same():
    spans = [*rag_spans(1), span(1, 4, 1, (1, 2), {"gen_ai.retrieval.documents": [{"id": 7, "score": 0.5}]})]
    printed = copy.deepcopy(spans)
    for one in printed:
        one.update(
            {key: base64.b64encode(bytes.fromhex(one[key])).decode() for key in one if key.endswith("Id")}
        )
    body = ParseDict(request(printed), ExportTraceServiceRequest()).SerializeToString()
    expected = spans_of_json(request(spans)).spans
    assert spans_of_protobuf(body, lambda _: True).spans == spans_of_json(request(printed)).spans == expected
    assert expected[-1].documents[0].id == "7"


def test_several_retrievers_are_several_searches_and_a_reranker_joins_its_own():
    trace = entry_of(root(), retriever(2, "ab"), retriever(3, "cd"), reranker(4, "cd", "d")).trace
    assert [(s.query, texts(s.retrieved), texts(s.reranked)) for s in trace.searches] == [
        ("q2", ["a", "b"], None),
        ("q3", ["c", "d"], ["d"]),
    ]


def test_what_a_wrapping_retriever_filters_out_is_not_in_the_final_list():
    trace = entry_of(root(), retriever(2, "b"), retriever(3, "abc", parent=2)).trace
    assert (texts(trace.retrieved), texts(trace.reranked), trace.searches) == (["a", "b", "c"], ["b"], ())


@pytest.mark.parametrize("as_text", [True, False])
def test_genai_attributes(as_text):
    def listed(value):
        return json.dumps(value) if as_text else value

    def message(role, text):
        return {
            "role": role,
            "parts": [{"type": "reasoning", "content": "hm"}, {"type": "text", "content": text}],
        }

    found = {
        "gen_ai.operation.name": "retrieval",
        "gen_ai.retrieval.query.text": "Fee?",
        "gen_ai.retrieval.documents": listed([{"id": "d1", "score": 0.9}, {"id": "d2", "content": FACT}]),
    }
    chat = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": listed([message("system", "Be brief."), message("user", f"{FACT} Fee?")]),
        "gen_ai.output.messages": listed([message("assistant", "Ten.")]),
    }
    entry = entry_of(span(1, 1, None, (0, 3), {}), span(1, 2, 1, (0, 1), found), span(1, 3, 1, (1, 2), chat))
    assert (entry.case.question, entry.trace.answer, entry.trace.latency) == ("Fee?", "Ten.", 3)
    assert [(c.id, c.text, c.score) for c in entry.trace.retrieved] == [("d1", None, 0.9), ("d2", FACT, None)]


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        (
            {"input": "Fee?", "chat_history": [["human", "Hi"]]},
            {"input": "Fee?", "context": [], "answer": "Ten."},
        ),
        (
            {"messages": [{"role": "user", "content": "Hi"}, {"type": "human", "data": {"content": "Fee?"}}]},
            {"messages": [{"type": "human", "content": "Fee?"}, {"type": "ai", "data": {"content": "Ten."}}]},
        ),
        (
            {"query": "Fee?", "history": [{"role": "user", "content": "Hi"}]},
            {"type": "ai", "content": "Ten."},
        ),
    ],
)
def test_the_question_and_the_answer_are_found_inside_json(asked, said):
    entry = entry_of(root(json.dumps(asked), json.dumps(said)), retriever(2, "a"))
    assert (entry.case.question, entry.trace.answer) == ("Fee?", "Ten.")
    assert [turn.content for turn in entry.case.history] == ["Hi"]


def test_before_the_root_arrives_no_part_passes_for_the_whole():
    passthrough = span(1, 5, 1, (0, 0.1), of_kind("CHAIN", "Fee?", "Fee?"))
    rewrite = span(1, 6, 1, (0.2, 1), of_kind("LLM", "Rewrite this.", "late fee"))
    trace = entry_of(passthrough, rewrite, retriever(2, "a")).trace
    assert (trace.answer, trace.latency) == (None, None)


def test_hidden_text_is_not_recorded():
    entry = entry_of(*rag_spans(1, HIDDEN, [HIDDEN], HIDDEN))
    assert (entry.case.question, entry.trace.answer, texts(entry.trace.retrieved)) == ("", None, [None])


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (retriever(2, ""), []),
        (span(1, 2, 1, (1, 2), of_kind("RETRIEVER", "q", '{"documents": []}')), []),
        (span(1, 2, 1, (1, 2), of_kind("RETRIEVER", "q", HIDDEN)), None),
        (span(1, 2, 1, (1, 2), {"gen_ai.operation.name": "retrieval"}), None),
        (retriever(2, "ab", droppedAttributesCount=3), None),
        (retriever(2, "", status={"code": 2}), None),
    ],
)
def test_an_empty_retrieval_is_told_from_an_unknown_one(found, expected):
    assert texts(entry_of(root(), found).trace.retrieved) == expected


def test_one_unknown_search_hides_the_others():
    trace = entry_of(root(), retriever(2, "a"), retriever(3, "b", droppedAttributesCount=1)).trace
    assert trace.all_searches == ()


def test_a_failed_request_keeps_the_first_line_of_its_cause():
    failed = root(said=None, status={"code": "STATUS_CODE_ERROR", "message": "Timeout\nTraceback"})
    assert entry_of(failed, retriever(2, "a")).trace.error == "Timeout"


def test_run_and_mine_read_otlp(cli, jsonl):
    log = jsonl(
        "spans.jsonl", [request(rag_spans(1)), request(rag_spans(2, "Where is parking?", answer="No."))]
    )
    cases = jsonl(
        "cases.jsonl", [{"question": "What is the late fee?", "evidence": [FACT], "reference": "ten"}]
    )
    paired = cli("run", cases, "--traces", log, "--judge", "exact", "--json").json["metrics"]
    assert paired["recall@1"]["mean"] == paired["correctness"]["mean"] == 1
    assert cli("run", log, "--judge", "none", "--json").json["metrics"]["latency"]["mean"] == 2
    assert cli("testset", "mine", log, "--out", "mined.jsonl", "--json").json["cases"] == 2


ANY_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "[]", "{}", "user", HIDDEN]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                ["values", "role", "content", "parts", "messages", "id", "score", "data", "metadata"]
            ),
            inner,
            max_size=3,
        )
    ),
    max_leaves=6,
)
KEYS = ["input.value", "output.value", "tag.tags", "gen_ai.retrieval.documents", "gen_ai.output.messages"]
KEYS += ["retrieval.documents.0.document.score", "retrieval.documents.0.document.metadata", "llm.model_name"]


def places(value):
    for key, item in (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ):
        yield value, key
        yield from places(item)


@settings(max_examples=400)
@given(st.integers(0, 10**6), ANY_JSON, st.sampled_from([None, *KEYS]))
def test_no_value_anywhere_gives_more_than_a_counted_fault(at, value, key):
    spans = rag_spans(1)
    whole = request(spans)
    if key:
        spans[at % 3]["attributes"].append({"key": key, "value": {"stringValue": json.dumps(value)}})
    else:
        holder, name = (found := list(places(whole)))[at % len(found)]
        holder[name] = value
    try:
        batch = spans_of_json(whole)
    except InputError:
        return
    assert len(batch.spans) + len(batch.faults) == batch.seen
    entry = batch.spans and entry_of_spans(batch.spans)
    assert not entry or isinstance(entry.trace.answer, str | None)


def test_a_document_keeps_its_text_when_its_score_cannot_be_read():
    found = documents(["The fee."]) | {"retrieval.documents.0.document.score": "high"}
    (read,) = spans_of_json(request([span(1, 1, None, (0, 1), of_kind("RETRIEVER", **found))])).spans
    assert [(chunk.text, chunk.score) for chunk in read.documents] == [("The fee.", None)]

from collections import namedtuple
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from langchain_core.documents import Document

from ragstage.errors import InputError
from ragstage.formats.chunks import chunk_from
from ragstage.formats.traces import trace_from
from ragstage.records.trace import Chunk, Search, Trace

SOURCE = {"source": "terms.md"}


@pytest.mark.parametrize(
    ("value", "chunk"),
    [
        ("t", Chunk("t")),
        (np.str_("t"), Chunk("t")),
        (np.int64(7), Chunk(id="7")),
        ({"id": 7, "doc_id": 8.0, "score": np.float32(0.5)}, Chunk(id="7", doc_id="8", score=0.5)),
        ({"text": "t", "score": float("nan")}, Chunk("t")),
        ({"text": "cut \ud83d"}, Chunk("cut \ufffd")),
        ({"id": 1, "text": "t", "source": {"id": 2}}, Chunk("t", "1", metadata={"source": {"id": 2}})),
        ({"id": 1, "chunk": 3}, Chunk(id="1", metadata={"chunk": 3})),
        ({"text": ""}, Chunk("")),
        ({"content": "t", "source": "d", "page": 2}, Chunk("t", doc_id="d", metadata={"page": 2})),
        ({"pageContent": "t", "metadata": SOURCE}, Chunk("t", doc_id="terms.md", metadata=SOURCE)),
        ({"text": "t", "metadata": SOURCE}, Chunk("t", doc_id="terms.md", metadata=SOURCE)),
        ({"id": 1, "score": 2, "payload": {"text": "t"}}, Chunk("t", "1", score=2)),
        ({"_id": "a", "_score": 2, "_source": {"content": "t"}}, Chunk("t", "a", score=2)),
        (Document("t", id="c", metadata=SOURCE), Chunk("t", "c", "terms.md", metadata=SOURCE)),
        ((Document("t"), np.float32(0.25)), Chunk("t", score=0.25)),
        (
            Document("abc", metadata={"start_index": 4}),
            Chunk("abc", start=4, end=7, metadata={"start_index": 4}),
        ),
        (SimpleNamespace(content="t", chunk_id=3), Chunk("t", "3")),
        (namedtuple("Hit", "text score")("t", 1), Chunk("t", score=1)),
    ],
)
def test_chunks_in_any_shape(value, chunk):
    assert chunk_from(value) == chunk
    assert msgspec.json.decode(msgspec.json.encode(chunk_from(value)), type=Chunk) == chunk


@pytest.mark.parametrize(
    ("source", "doc_id"), [("4c525eb0-5eb7-461b-be67-7a1af167952c", "terms.md"), ("chosen", "chosen")]
)
def test_llamaindex_nodes(source, doc_id):
    from llama_index.core.schema import NodeRelationship, NodeWithScore, RelatedNodeInfo, TextNode

    metadata = {"file_name": "terms.md"}
    parent = {NodeRelationship.SOURCE: RelatedNodeInfo(node_id=source)}
    node = TextNode(
        text="t", id_="n", metadata=metadata, start_char_idx=3, end_char_idx=4, relationships=parent
    )
    assert chunk_from(node) == Chunk("t", "n", doc_id, None, 3, 4, metadata)
    assert chunk_from(NodeWithScore(node=node, score=0.5)) == Chunk("t", "n", doc_id, 0.5, 3, 4, metadata)


def test_metadata_becomes_json():
    metadata = {1: np.array([1.5]), "on": date(2026, 5, 1), "in": Path("a"), "set": {2}, "gap": float("nan")}
    expected = {"1": [1.5], "on": "2026-05-01", "in": "a", "set": [2], "gap": None}
    assert chunk_from({"text": "t", "metadata": metadata}).metadata == expected
    metadata["itself"] = metadata
    with pytest.raises(InputError, match="nested more than"):
        chunk_from({"text": "t", "metadata": metadata})


@pytest.mark.parametrize(
    "value", [None, True, 0.5, b"t", object(), {}, {"title": "t"}, ["a", "b"], {"text": ["t"]}]
)
def test_anything_else_is_refused(value):
    with pytest.raises(InputError):
        chunk_from(value)


def test_absent_is_not_empty():
    assert trace_from({}) == Trace()
    assert trace_from({"retrieved": [], "context": None, "citations": [], "answer": ""}) == Trace(
        retrieved=(), citations=(), answer=""
    )


def test_a_json_record_is_text():
    assert trace_from({"context": '{"name": "Ana"}'}).context == (Chunk('{"name": "Ana"}'),)


def test_a_whole_trace():
    fields = {
        "searches": [{"query": "q", "retrieved": ["t"]}],
        "context": "one text",
        "citations": [7, {"id": "c"}],
    }
    assert trace_from(fields) == Trace(
        searches=(Search("q", (Chunk("t"),)),), context=(Chunk("one text"),), citations=("7", "c")
    )

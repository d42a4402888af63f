import gzip
import json
import re
import socket
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest
from google.rpc.status_pb2 import Status
from support.browser import serving
from support.traffic import eventually, line, rag_spans, request, span, word_judge

from ragstage.monitor.overview import overview
from ragstage.monitor.service import MOST_REQUEST_BYTES, MOST_REQUESTS
from ragstage.monitor.store.traces import MOST_SPANS
from ragstage.store.database import Database

# A process of its own, since instrumenting LangChain changes it for good.
APPLICATION = """
import sys
from langchain_core.documents import Document
from langchain_core.language_models import FakeListChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough
from openinference.instrumentation import TraceConfig, using_tags
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

FACT = "The late fee is ten percent."

class Retriever(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        texts = {"Nothing?": [], "Everything?": [FACT] * 100}.get(query, ["Parking is free.", FACT])
        return [Document(text, metadata={"source": "terms.md", "score": 0.5}) for text in texts]

def ask(tag, question, answer):
    prompt = ChatPromptTemplate.from_template("{context}\\\\n{question}")
    chain = {"context": Retriever(), "question": RunnablePassthrough()} | prompt
    with using_tags([tag]):
        (chain | FakeListChatModel(responses=[answer]) | StrOutputParser()).invoke(question)

provider = TracerProvider()
exporter = OTLPSpanExporter(sys.argv[1], headers={"Authorization": sys.argv[2]}, compression=Compression.Gzip)
provider.add_span_processor(BatchSpanProcessor(exporter, max_export_batch_size=5))
LangChainInstrumentor().instrument(tracer_provider=provider)
ask("good", "What is the late fee?", FACT)
ask("invented", "What is the late fee?", "The fee is waived.")
ask("empty", "Nothing?", "I don't know.")
ask("dropped", "Everything?", FACT)
LangChainInstrumentor().uninstrument()
hiding = TraceConfig(hide_inputs=True, hide_outputs=True)
LangChainInstrumentor().instrument(tracer_provider=provider, config=hiding)
ask("hidden", "What is the late fee?", FACT)
provider.shutdown()
"""
TOKEN = "a-token-for-this-test"


def report_of(traces):
    with Database() as database:
        report = overview(database, "day")
    return report if report.traces >= traces and not report.waiting else None


def test_langchain_traces_from_the_real_exporter_come_out_scored():
    Path("application.py").write_text(APPLICATION)
    with serving(*word_judge(), "--token", TOKEN) as url:
        sending = [sys.executable, "application.py", f"{url}/v1/traces", f"Bearer {TOKEN}"]
        sent = subprocess.run(sending, capture_output=True, text=True, timeout=200)
        assert sent.returncode == 0, sent.stderr
        report = eventually(lambda: report_of(5))
        assert httpx2.post(f"{url}/v1/traces", json=request([])).status_code == 401
        metrics = httpx2.get(f"{url}/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text

    names = ("faithfulness", "context_precision", "empty_retrieval_rate", "refusal_rate")
    assert {tag: [one.metrics[name].mean for name in names] for tag, one in report.tags.items()} == {
        "good": [1, 0.5, 0, 0],
        "invented": [0, 0.5, 0, 0],
        "empty": [0, 0, 1, 1],
        "dropped": [None, None, None, 0],
        "hidden": [None, None, 0, None],
    }
    assert report.metrics["latency"].scored == 5 and report.metrics["top_score"].mean == 0.5
    assert 'ragstage_signal_mean{signal="faithfulness",tag="good"} 1.0\n' in metrics


def test_accepted_spans_outlive_a_kill_and_count_once():
    spans = rag_spans(1)
    command = [sys.executable, "-m", "ragstage", "serve", "--port", "0", "--json", "--judge", "none"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            assert httpx2.post(f"{url}/v1/traces", json=request(spans[1:]), timeout=60).json() == {}
        finally:
            server.kill()
    with serving(*word_judge()) as url:
        for sent in (spans[:1], spans[2:]):
            httpx2.post(f"{url}/v1/traces", json=request(sent)).raise_for_status()
        report = eventually(lambda: report_of(1))
    assert (report.traces, report.metrics["faithfulness"].mean, report.metrics["latency"].mean) == (1, 1, 2)


def test_bad_requests_and_overload_are_turned_away(cli, jsonl):
    hostile = 'a"b\\c\nragstage_open_alerts 9'
    now = datetime.now(UTC).isoformat()
    cli("monitor", jsonl("log.jsonl", [line(0, time=now, tags=[hostile])]), "--judge", "none")
    as_json, as_protobuf = {"content-type": "application/json"}, {"content-type": "application/x-protobuf"}
    packed = as_json | {"content-encoding": "gzip"}
    with serving("--judge", "none", "--backlog", 3) as url, httpx2.Client(base_url=url, timeout=60) as client:

        def post(content, headers=as_json):
            return client.post("/v1/traces", content=content, headers=headers)

        assert post(b"{}", {"content-type": "text/plain"}).status_code == 415
        assert [post(body).status_code for body in (b"{", b"[]", b"\xff", b"[" * 9000)] == [400] * 4
        assert post(gzip.compress(b"{}")[:-4], packed).status_code == 400
        assert "protobuf" in Status.FromString(post(b"\xff\xff", as_protobuf).content).message
        assert post(gzip.compress(b" " * (MOST_REQUEST_BYTES + 1), 1), packed).status_code == 413
        assert post(iter([b" " * (MOST_REQUEST_BYTES + 1)])).status_code == 413

        too_many = [span(9, number + 1, 1, (0, 1), {}) for number in range(MOST_SPANS + 2)]
        reply = post(json.dumps(request([{"traceId": "x"}, *too_many]))).json()
        assert reply["partialSuccess"]["rejectedSpans"] == "3"

        stalled = [socket.create_connection(("127.0.0.1", urlsplit(url).port)) for _ in range(MOST_REQUESTS)]
        head = (
            "POST /v1/traces HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: "
            "application/json\r\nContent-Length: 2"
        )
        for connection in stalled:
            connection.sendall(f"{head}\r\n\r\n".encode())
        client.get("/metrics")
        eventually(lambda: post(b"{}").status_code == 503)
        for connection in stalled:
            connection.close()
        eventually(lambda: post(b"{}").status_code == 200)

        # With no root span, these wait a minute for it.
        cut = "Half an emoji, as JavaScript writes a text that it has cut: \ud83d"
        replies = [post(json.dumps(request(rag_spans(trace, cut)[1:]))) for trace in range(1, 6)]
        assert [reply.status_code for reply in replies] == [200, 200, 200, 429, 429]
        assert replies[-1].headers["retry-after"]
        metrics = client.get("/metrics").text

    sample = re.compile(r'# .*|ragstage_\w+(\{(\w+="([^"\\\n]|\\["\\n])*",?)+\})? [\d.e-]+')
    assert all(map(sample.fullmatch, metrics.splitlines())) and r'tag="a\"b\\c\nragstage' in metrics
    assert {"ragstage_waiting_traces 3", "ragstage_refused_total 2", "ragstage_open_alerts 0"} <= set(
        metrics.splitlines()
    )


@pytest.mark.parametrize("option", [("--judge", "nobody"), ("--webhook", "ftp://127.0.0.1/")])
def test_a_wrong_option_stops_the_server_before_it_listens(cli, option):
    failed = cli("serve", "--port", 0, *option, status=2)
    assert option[0].strip("-") in failed.stderr and not failed.stdout

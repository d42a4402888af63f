"""Prometheus and the OpenTelemetry Collector themselves, where they are installed."""

import json
import shutil
import socket
import subprocess
from pathlib import Path

import httpx2
import pytest
from support.browser import serving
from support.traffic import days_of_traffic, ending, eventually, rag_spans, request, word_judge

COLLECTOR = shutil.which("otelcol-contrib") or shutil.which("otelcol")
TOKEN = "a-token-for-this-test"


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on PATH: install prometheus")
def test_promtool_accepts_the_metrics(monitor, jsonl):
    def check(text):
        return subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)

    odd = {"tags": ['a"b\\c\n{é}'], "feedback": 1, "retrieved": [{"text": "Fees.", "score": -1e-9}]}
    rows = ending(0, days_of_traffic(10, lambda hours, *_: odd if hours > 192 else {}, 30))
    with serving("--judge", "none") as url:
        empty = httpx2.get(f"{url}/metrics").text
        monitor(jsonl("log.jsonl", rows), *word_judge(), "--silence", 1e-6, status=1)
        full = httpx2.get(f"{url}/metrics").text
    assert 'ragstage_alert{signal="silence"' in full and r'signal="feedback",tag="a\"b' in full
    for checked in map(check, (empty, full)):
        assert checked.returncode == 0, checked.stderr
    assert check(full.replace(r"a\"b", 'a"b')).returncode


@pytest.mark.skipif(
    not COLLECTOR, reason="no OpenTelemetry Collector (otelcol or otelcol-contrib) is on PATH"
)
def test_traces_come_through_the_collector(monitor):
    with socket.create_server(("127.0.0.1", 0)) as free:
        endpoint = f"127.0.0.1:{free.getsockname()[1]}"

    def send():
        assert collector.poll() is None, Path("collector.log").read_text()
        spans = [*rag_spans(1), *rag_spans(2, answer="It is waived.")]
        try:
            return httpx2.post(f"http://{endpoint}/v1/traces", json=request(spans)).is_success
        except httpx2.ConnectError:
            return False

    with serving(*word_judge(), "--token", TOKEN) as url, Path("collector.log").open("w") as log:
        config = {
            "receivers": {"otlp": {"protocols": {"http": {"endpoint": endpoint}}}},
            "exporters": {"otlphttp": {"endpoint": url, "headers": {"Authorization": f"Bearer {TOKEN}"}}},
            "service": {
                "telemetry": {"metrics": {"level": "none"}},
                "pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["otlphttp"]}},
            },
        }
        Path("collector.yaml").write_text(json.dumps(config))
        with subprocess.Popen([COLLECTOR, "--config", "collector.yaml"], stdout=log, stderr=log) as collector:
            try:
                eventually(send)
                eventually(lambda: monitor()["traces"] == 2)
            finally:
                collector.terminate()
    assert monitor()["metrics"]["faithfulness"]["mean"] == 0.5

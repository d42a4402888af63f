"""Both protocols against a real llama.cpp server. Any model will do: only the wire is tested.

RAGSTAGE_LLAMA="llama-server -m MODEL.gguf" pytest tests/judges/test_llama_server.py
"""

import json
import os
import shlex
import socket
import subprocess
import time
from contextlib import suppress
from types import SimpleNamespace

import httpx2
import pytest
from msgspec.structs import replace
from support.judging import SAMPLE, MemoryCache, assess

RELEVANCE_GRAMMAR = r"""
root ::= "{\"explanation\":\"" [A-Za-z ]{1,30} "\",\"verdict\":\"" ("relevant" | "unrelated") "\"}"
"""
COMMAND = shlex.split(os.environ.get("RAGSTAGE_LLAMA", ""))
pytestmark = pytest.mark.skipif(not COMMAND, reason="set RAGSTAGE_LLAMA to 'llama-server -m MODEL.gguf'")


@pytest.fixture(scope="module", params=["openai", "anthropic"])
def llama(request):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    options = ["--host", "127.0.0.1", "--port", str(port), "-c", "2048", "--parallel", "1", "--temp", "0"]
    if request.param == "anthropic":
        # This endpoint ignores a request's schema, and a tiny model writes no JSON unless it is made to.
        options += ["--grammar", RELEVANCE_GRAMMAR]
    process = subprocess.Popen([*COMMAND, *options], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while not is_ready(port):
            assert process.poll() is None, "llama-server did not start"
            time.sleep(0.2)
        yield SimpleNamespace(url=f"http://127.0.0.1:{port}/v1", name=f"{request.param}:tiny")
    finally:
        process.kill()
        process.wait()


def is_ready(port):
    with suppress(httpx2.TransportError):
        return httpx2.get(f"http://127.0.0.1:{port}/health").is_success
    return False


def test_a_reply_is_scored_counted_and_cached(llama):
    cache = MemoryCache()
    result = assess("answer_relevance", SAMPLE, llama, name=llama.name, cache=cache, timeout=300)
    assert result.status == "scored", result
    assert result.value in (0, 0.5, 1) and result.model.endswith(".gguf")
    assert result.usage.input_tokens > 100 and result.usage.output_tokens > 0
    assert assess("answer_relevance", SAMPLE, llama, name=llama.name, cache=cache).usage.calls == 0


@pytest.mark.parametrize(("criterion", "field"), [("correctness", "verdict"), ("faithfulness", "sentences")])
def test_the_server_enforces_our_schemas(llama, criterion, field):
    if llama.name.startswith("anthropic"):
        pytest.skip("this endpoint ignores a request's schema")
    assert field in json.loads(assess(criterion, SAMPLE, llama, name=llama.name, timeout=300).raw)


def test_a_prompt_beyond_the_window_fails_clearly(llama):
    long = replace(SAMPLE, answer="The fee is due. " * 1000)
    assert "too long for the judge" in assess("answer_relevance", long, llama, name=llama.name).reason

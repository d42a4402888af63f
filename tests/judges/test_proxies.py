"""A proxy that the environment names never sees a request, or a key, that is meant for this machine."""

import pytest
from support.judging import assess
from support.llm_server import LlmServer, Raw

import ragstage
from ragstage.text.hosts import proxy_exemptions


@pytest.fixture(params=["HTTP_PROXY", "ALL_PROXY"])
def proxy(request, monkeypatch):
    for name in ("NO_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)
    with LlmServer(lambda call: Raw(403, "proxied")) as server:
        monkeypatch.setenv(request.param, server.url.removesuffix("/v1"))
        yield server


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
def test_a_loopback_judge_is_called_directly(proxy, monkeypatch, protocol):
    monkeypatch.setenv(f"{protocol.upper()}_API_KEY", "key-for-this-machine")
    with LlmServer() as server:
        assert assess("correctness", server=server, name=f"{protocol}:tiny").status == "scored"
    assert "key-for-this-machine" in str(server.calls[0].headers)
    assert proxy.calls == []


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_loopback_pipeline_is_called_directly(proxy, host):
    endpoint = {"request": {"q": "{question}"}, "response": {"answer": "text"}}
    case = {"question": "Fee?", "reference": "10%"}
    with LlmServer(lambda call: Raw(200, {"text": "10%"})) as server:
        url = server.url.replace("127.0.0.1", host)
        run = ragstage.evaluate([case], url=url, endpoint=endpoint, judge="exact")
    assert run.metrics["correctness"].mean == 1
    assert proxy.calls == []


def test_only_this_machine_is_exempt():
    assert all(map(proxy_exemptions, ["::1", "127.8.0.1", "0.0.0.0", "LOCALHOST.", "app.localhost"]))
    assert not any(map(proxy_exemptions, ["10.0.0.1", "localhost.example", "127.0.0.1.example"]))

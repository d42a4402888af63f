"""Another model behind the same name."""

import pytest
from support.judging import MemoryCache, assess_all, distinct
from support.llm_server import LlmServer, error

import ragstage
from ragstage.judges.llm import replies

CASES = [{"question": f"What is fee {n}?", "reference": "10%", "answer": "10%."} for n in range(5)]


def evaluate(server, protocol="openai"):
    return ragstage.evaluate(CASES, judge=f"{protocol}:tiny", base_url=server.url, metrics=["correctness"])


def swap(server, model, verdict):
    server.model, server.reply = model, lambda call: {"explanation": "So.", "verdict": verdict}


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
def test_each_model_gets_its_own_verdicts_and_pays_once(protocol):
    seen = []
    with LlmServer() as server:
        for model, verdict in (("a", "correct"), ("a", "correct"), ("b", "wrong"), ("a", "correct")):
            swap(server, model, verdict)
            run = evaluate(server, protocol)
            seen.append((run.judge.reported_models, run.metrics["correctness"].mean, run.usage.calls))
    assert seen == [(("a",), 1, 5), (("a",), 1, 1), (("b",), 0, 6), (("a",), 1, 1)]
    assert len(server.calls) == 13


@pytest.mark.parametrize("fault", ["429", "500", "dropped", error(400, "max_tokens is too small.")])
def test_a_passing_fault_does_not_bring_the_old_verdicts_back(fault):
    with LlmServer(script=[None] * len(CASES) + [fault]) as server:
        evaluate(server)
        swap(server, "b", "wrong")
        run = evaluate(server)
    assert (run.judge.reported_models, run.metrics["correctness"].mean) == (("b",), 0)


@pytest.mark.parametrize("fault", ["wrong_key", None])
def test_offline_the_cache_serves_and_the_run_says_so(fault):
    with LlmServer(script=[None] * len(CASES) + [fault]) as server:
        first = evaluate(server)
        run = evaluate(server) if fault else None
    run = run or evaluate(server)
    assert (run.metrics, run.judge.reported_models) == (first.metrics, ("tiny-2027-01",))
    assert not first.judge.offline and any("could not be asked" in warning for warning in run.warnings)


def test_a_servers_word_on_its_model_expires(monkeypatch):
    kept = replies.ModelReplyCache(MemoryCache())
    kept.note_model("a")
    assert kept.current_models == ["a"]
    monkeypatch.setattr(replies, "CONFIRMED_FOR", -1)
    assert kept.current_models == []


def test_a_server_that_names_no_model_still_has_a_cache():
    cache = MemoryCache()
    with LlmServer(model=None) as server:
        for _ in range(2):
            assess_all(distinct(3), server, cache=cache)
    assert len(server.calls) == 4

import asyncio
import json
import socket
from itertools import pairwise
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from support.judging import SAMPLE, MemoryCache, assess, assess_all, distinct
from support.llm_server import LlmServer, Raw, Text, error

from ragstage.errors import IncompleteError, InputError, JudgeUnavailableError
from ragstage.judges.llm import limits
from ragstage.judges.llm.endpoint import LlmEndpoint
from ragstage.judges.llm.faults import fault_from
from ragstage.judges.registry import open_judge
from ragstage.records.judgement import Usage
from ragstage.records.settings import JudgeSettings

BOTH = pytest.mark.parametrize("name", ["openai:tiny", "anthropic:tiny"])
RELEVANT = '{"explanation": "Yes.", "verdict": "relevant"}'
KEY = "k3y/of+the-team-0123456789"


def verdicts(result):
    return [claim.verdict for claim in result.claims]


@BOTH
@pytest.mark.parametrize("bad", ["429", "500", "malformed", "missing", "truncated"])
def test_three_bad_replies_lose_no_score(name, bad):
    with LlmServer(script=[bad] * 3) as server:
        result = assess("faithfulness", SAMPLE, server, name=name)
    assert (verdicts(result), result.usage.calls, len(server.calls)) == (["supported", "unsupported"], 4, 4)
    assert server.calls[0].headers["content-type"] == "application/json"


@BOTH
@pytest.mark.parametrize("bad", ["hanging", "dropped", Raw(200, "<html>"), Raw(200, {"choices": []})])
def test_a_reply_that_never_comes_is_asked_for_again(name, bad):
    with LlmServer(script=[bad]) as server:
        result = assess("faithfulness", SAMPLE, server, name=name, timeout=0.5 if bad == "hanging" else 60)
    assert verdicts(result) == ["supported", "unsupported"]


@pytest.mark.parametrize("wrapped", ["fenced", "thinking"])
def test_wrapped_json_needs_no_second_call(wrapped):
    with LlmServer(script=[wrapped]) as server:
        assert assess("correctness", SAMPLE, server).label == "correct"
    assert len(server.calls) == 1


@BOTH
@pytest.mark.parametrize(("bad", "cause"), [("malformed",) * 2, ("truncated",) * 2])
def test_the_fourth_bad_reply_fails_the_score_and_is_not_cached(name, bad, cause):
    cache = MemoryCache()
    with LlmServer(script=[bad] * 4) as server:
        failed = assess("correctness", SAMPLE, server, name=name, cache=cache)
        assert (failed.status, failed.label, failed.usage.calls, cache) == ("failed", None, 4, {})
        assert cause in failed.reason
        assert assess("correctness", SAMPLE, server, name=name, cache=cache).label == "correct"


@BOTH
def test_a_truncated_reply_gets_more_room_even_if_it_parses(name):
    with LlmServer(script=[Text('{"explanation": "", "verdict": "unrelated"}', "length")]) as server:
        assert assess("answer_relevance", SAMPLE, server, name=name).value == 1
    assert server.calls[1].room > 2 * server.calls[0].room


def test_a_malformed_reply_is_asked_again_in_other_words():
    with LlmServer(script=["missing"] * 2) as server:
        assess("faithfulness", SAMPLE, server)
    assert len({call.system for call in server.calls}) == 3
    assert "sentence 2 has no verdict" in server.calls[1].system


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("openai:tiny", Text(RELEVANT, "content_filter")),
        ("openai:tiny", Raw(200, {"choices": [{"message": {"content": RELEVANT, "refusal": "No."}}]})),
        ("openai:tiny", error(400, "The prompt was filtered.", code="content_filter")),
        ("anthropic:tiny", Text(RELEVANT, "refusal")),
    ],
)
def test_a_declined_prompt_fails_alone_and_at_once(name, reply):
    with LlmServer(script=[reply]) as server:
        results = assess_all(distinct(2), server, name=name, concurrency=1)
    assert ([result.status for result in results], len(server.calls)) == (["failed", "scored"], 2)


def test_anthropic_is_parsed_only_at_the_end_of_a_turn_and_gets_no_temperature():
    with LlmServer(lambda call: Text(RELEVANT, "schema_enforcement_failed")) as server:
        assert assess("answer_relevance", SAMPLE, server, name="anthropic:tiny").status == "failed"
    assert server.calls[0].path == "/v1/messages"
    assert set(server.calls[0].body) == {"model", "system", "messages", "max_tokens", "output_config"}


def test_a_reasoning_model_is_adapted_to_once():
    def reasoning_model(call):
        if "max_tokens" in call.body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if "temperature" in call.body:
            return Raw(400, [{"error": {"message": "Unsupported value: 'temperature' does not support 0."}}])
        return Text(None, "length") if call.room < 3000 else None

    async def one_by_one():
        judge = open_judge(JudgeSettings("openai:tiny", server.url), MemoryCache())
        results = [await judge.assess(*job) for job in distinct(3)]
        await judge.aclose()
        return results

    with LlmServer(script=reasoning_model) as server:
        results = asyncio.run(one_by_one())
    assert [(result.value, result.usage.calls) for result in results] == [(1, 4), (1, 1), (1, 1)]
    assert server.calls[0].body["temperature"] == 0


@BOTH
def test_a_server_without_structured_output_gets_the_shape_in_words(name):
    def plain_server(call):
        asked = call.body.keys() & {"response_format", "output_config"}
        return error(400, f"{asked.pop()} is not supported") if asked else None

    with LlmServer(script=plain_server) as server:
        assert [result.value for result in assess_all(distinct(6), server, name=name)] == [1] * 6


def test_a_cap_that_overflows_the_window_is_lowered():
    too_large = error(400, "'max_tokens' or 'max_completion_tokens' is too large for the context length.")
    with LlmServer(script=lambda call: too_large if call.room > 300 else None) as server:
        assert assess("answer_relevance", SAMPLE, server).value == 1
    assert "max_tokens" in server.calls[-1].body


@BOTH
@pytest.mark.parametrize(
    ("bad", "raised", "fix"),
    [
        ("wrong_key", JudgeUnavailableError, "_API_KEY"),
        ("unknown_model", JudgeUnavailableError, "model's name"),
        ("billing", IncompleteError, "Add credit"),
        (
            error(429, "No.", details={"error_code": "enforced_spend_limit_reached"}),
            IncompleteError,
            "billing",
        ),
        (Raw(307, "", {"location": "/elsewhere"}), JudgeUnavailableError, "redirects to /elsewhere"),
    ],
)
def test_what_no_retry_can_mend_ends_the_run_at_once(name, bad, raised, fix):
    with LlmServer(script=lambda call: bad) as server, pytest.raises(raised, match=fix):
        assess_all(distinct(20), server, name=name, concurrency=2)
    assert len(server.calls) <= 2


def test_a_server_that_is_not_running_ends_the_run():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = SimpleNamespace(url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        with pytest.raises(JudgeUnavailableError, match="cannot be reached"):
            assess_all(distinct(3), address)


@pytest.mark.parametrize(
    ("status", "text", "kind"),
    [
        (400, '[{"error": {"message": "API key not valid."}}]', "key"),
        (400, "Bad input: 'Where is my API key, and what are its usage limits?'", "rejected"),
        (400, "Your credit balance is too low", "billing"),
        (429, "Rate limit reached. Add a payment method on the billing page.", "rate"),
        (429, "Request too large for this model on tokens per min", "max_tokens"),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", "length"),
        (400, "the request exceeds the available context size", "length"),
        (400, "you requested 5000 tokens (1000 in the messages, 4000 in the completion)", "max_tokens"),
        *((status, "", "transient") for status in (408, 409, 500, 504)),
        *((status, "", "overloaded") for status in (503, 529)),
    ],
)
def test_kinds_of_error(status, text, kind):
    assert fault_from(status, {}, text).kind == kind


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "9"}, 0.25),
        ({"retry-after": "9"}, 9),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "nan"}, None),
    ],
)
def test_retry_after(headers, seconds):
    assert fault_from(429, headers, "").retry_after == seconds


def test_a_429_holds_back_every_request():
    with LlmServer(script=[error(429, "Slow down.", {"retry-after-ms": "300"})]) as server:
        assess_all(distinct(4), server, concurrency=1)
    first, second = server.calls[:2]
    assert second.data != first.data
    assert second.time - first.time >= 0.3


@pytest.mark.parametrize("seconds", ["0", "86400"])
def test_a_rate_limit_that_does_not_lift_stops_the_run(monkeypatch, seconds):
    monkeypatch.setattr(limits, "_MOST_PAUSES_IN_A_ROW", 1)
    refusal = error(429, "Slow down.", {"retry-after": seconds})
    with LlmServer(script=lambda call: refusal) as server, pytest.raises(IncompleteError, match="--rpm"):
        assess_all(distinct(30), server)


def test_requests_in_flight_are_limited():
    with LlmServer(latency=0.05) as server:
        assess_all(distinct(12), server, concurrency=3)
    assert 1 < server.most_in_flight <= 3


def test_requests_a_minute_are_limited():
    async def starts():
        limited = limits.Limits(8, rpm=1200)

        async def start():
            async with limited.admit(0) as ticket:
                return ticket.sent

        return await asyncio.gather(*(start() for _ in range(5)))

    assert min(later - earlier for earlier, later in pairwise(asyncio.run(starts()))) >= 0.0499


def test_a_budget_holds_with_requests_in_flight_and_the_next_run_goes_on():
    cache, price = MemoryCache(), (100, 1)
    with LlmServer(latency=0.01) as server:
        with pytest.raises(IncompleteError, match=r"budget of \$0.5"):
            assess_all(distinct(40), server, cache=cache, budget=0.5, price=price)
        assert 0.3 < sum(call.tokens for call in server.calls) * price[0] / 1e6 <= 0.5
        assert len(cache) == len(server.calls)
        assess_all(distinct(40), server, cache=cache, budget=5, price=price)
        assert len(server.calls) == 41  # one asks which model is served
        assess_all(distinct(40), server, cache=cache, budget=0, price=price)


def test_a_budget_needs_a_price():
    with LlmServer() as server, pytest.raises(InputError, match="--price"):
        assess("correctness", SAMPLE, server, budget=1)


def test_a_certificate_file_that_is_missing_is_named_as_a_cause(monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "none.pem")
    with LlmServer() as server, pytest.raises(JudgeUnavailableError, match="SSL_CERT_FILE"):
        assess("correctness", SAMPLE, server)


def test_cached_tokens_are_counted_once_at_their_own_price():
    openai = {
        "choices": [{"message": {"content": RELEVANT}, "finish_reason": "stop"}],
        "usage": {
            "prompt_tokens": 1000,
            "completion_tokens": 10,
            "prompt_tokens_details": {"cached_tokens": 600},
        },
    }
    counts = {"input_tokens": 300, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 100}
    anthropic = {
        "content": [{"type": "text", "text": RELEVANT[:9]}, {"type": "text", "text": RELEVANT[9:]}],
        "stop_reason": "end_turn",
        "usage": counts | {"output_tokens": 10},
    }
    with LlmServer(script=[Raw(200, openai), Raw(200, anthropic)]) as server:
        first = assess("answer_relevance", SAMPLE, server, name="openai:gpt-4.1-mini").usage
        second = assess("answer_relevance", SAMPLE, server, name="anthropic:claude-sonnet-4-5").usage
    assert first == Usage(1, 1000, 10, 0, pytest.approx((400 * 0.4 + 600 * 0.1 + 10 * 1.6) / 1e6))
    assert second == Usage(1, 1000, 10, 0, pytest.approx((300 * 3 + 600 * 0.3 + 100 * 3.75 + 10 * 15) / 1e6))


def test_the_same_request_is_paid_for_once():
    cache = MemoryCache()
    with LlmServer(latency=0.02) as server, LlmServer() as other:
        results = assess_all([("correctness", SAMPLE)] * 5, server, cache=cache)
        assert sorted(result.usage.cached for result in results) == [0, 1, 1, 1, 1]
        again = assess("correctness", SAMPLE, server, cache=cache)
        assert (replace(again, usage=results[0].usage), again.usage.cached) == (results[0], 1)
        assert [call.room for call in server.calls[1:]] == [16]
        assess("correctness", replace(SAMPLE, reference=("5%",)), server, cache=cache)
        assess("correctness", SAMPLE, server, cache=cache, name="openai:other")
        assess("correctness", SAMPLE, other, cache=cache)
    assert (len(server.calls), len(other.calls)) == (4, 1)


def test_a_damaged_cache_entry_is_asked_for_again():
    cache = MemoryCache()
    with LlmServer() as server:
        assess("correctness", SAMPLE, server, cache=cache)
        damaged = MemoryCache(dict.fromkeys(cache, b'{"text": "{}", "model": "tiny-2027-01"}'))
        assert assess("correctness", SAMPLE, server, cache=damaged).label == "correct"
    assert damaged == cache


@BOTH
def test_a_key_goes_to_its_own_protocol_and_nowhere_else(monkeypatch, name):
    protocol = name.partition(":")[0].upper()
    monkeypatch.setenv("OPENAI_API_KEY", "the-other-key")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-other-key")
    monkeypatch.setenv(f"{protocol}_API_KEY", f" {KEY}\n")
    echo = json.dumps({"explanation": f"You sent {KEY}.", "verdict": "relevant"})
    cache, script = (
        MemoryCache(),
        [error(400, "x" * 280 + KEY), Text(echo), error(401, f"Bad {KEY} sk-ab**yz")],
    )
    with LlmServer(script=script, model=KEY) as server:
        results = assess_all(distinct(2), server, name=name, cache=cache, concurrency=1)
        with pytest.raises(JudgeUnavailableError) as raised:
            assess("correctness", SAMPLE, server, name=name)
    assert KEY in str(server.calls[0].headers) and "the-other-key" not in str(server.calls[0].headers)
    assert [result.status for result in results] == ["failed", "scored"]
    assert KEY[:6] not in str((results, cache, raised.value)) and "sk-ab" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "url", "message"),
    [
        ("openai:", None, "Name the model"),
        ("openai", None, "Name the model"),
        ("openai:tiny", "localhost:11434", "must be an address"),
        ("openai:tiny", "http://127.0.0.1:port/v1", "must be an address"),
        ("openai:tiny", "http://me:hunter2@127.0.0.1/v1", "holds a key"),
        ("openai:tiny", "http://127.0.0.1/v1?api-key=hunter2", "holds a key"),
        ("ollama:llama3:8b", None, "openai:llama3:8b"),
        ("locl", None, "Did you mean 'local'"),
    ],
)
def test_bad_settings_name_the_fix(name, url, message):
    with pytest.raises(InputError, match=message) as raised:
        open_judge(JudgeSettings(name, url), MemoryCache())
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("OPENAI_API_KEY", "hunter2\u200b"),
        ("OPENAI_API_KEY", "hunter2\tmore"),
        ("OPENAI_ORG_ID", "hunter2-é"),
        ("OPENAI_PROJECT_ID", "hunter2\nmore"),
        ("OPENAI_CUSTOM_HEADERS", "X-Team: hunter2-é"),
        ("ANTHROPIC_CUSTOM_HEADERS", "Équipe: hunter2"),
    ],
)
def test_a_variable_that_cannot_be_sent_is_named_and_not_shown(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with LlmServer() as server, pytest.raises(JudgeUnavailableError, match=variable) as raised:
        assess("correctness", SAMPLE, server, name=f"{variable.partition('_')[0].lower()}:tiny")
    assert "hunter2" not in str(raised.value) and not server.calls


def test_the_makers_own_server_needs_a_key():
    with pytest.raises(JudgeUnavailableError, match="Set OPENAI_API_KEY"):
        LlmEndpoint("openai", "tiny", "https://api.openai.com/v1").read_key()


def test_the_address_may_come_from_the_environment_with_a_query(monkeypatch):
    with LlmServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/?api-version=preview")
        assess("correctness", SAMPLE, name="OpenAI:llama3:8b")
    assert server.calls[0].path == "/v1/chat/completions?api-version=preview"
    assert server.calls[0].body["model"] == "llama3:8b"

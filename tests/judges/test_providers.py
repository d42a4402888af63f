"""Replies that real providers give, outages, a model's own options, and the clouds."""

import asyncio
import sys
import time
from types import SimpleNamespace

import pytest
from support.judging import SAMPLE, MemoryCache, assess, assess_all, distinct
from support.llm_server import LlmServer, Raw, Text, error

from ragstage.errors import IncompleteError, InputError, JudgeUnavailableError
from ragstage.judges.llm import client, limits
from ragstage.judges.llm.endpoint import endpoint_from
from ragstage.judges.llm.prices import PriceList, Tokens
from ragstage.judges.registry import open_judge
from ragstage.records.settings import JudgeSettings

RELEVANT = '{"explanation": "Yes.", "verdict": "relevant"}'
OUT_OF_ROOM = {
    "openai": error(
        400,
        "Could not finish the message because max_tokens or model output limit was reached. "
        "Please try again with higher max_tokens.",
    ),
    "groq": error(
        400,
        "Failed to generate JSON.",
        code="json_validate_failed",
        failed_generation="max completion tokens reached before generating a valid document",
    ),
}
SPEED = 200


def one_by_one(jobs, server):
    async def work():
        judge = open_judge(JudgeSettings("openai:tiny", server.url), MemoryCache())
        results = [await judge.assess(*job) for job in jobs]
        await judge.aclose()
        return results

    return asyncio.run(work())


@pytest.mark.parametrize("provider", OUT_OF_ROOM)
def test_an_error_that_asks_for_more_room_gets_it(provider):
    with LlmServer(script=lambda call: OUT_OF_ROOM[provider] if call.room < 3000 else None) as server:
        results = one_by_one(distinct(3), server)
    assert [(result.value, result.usage.calls) for result in results] == [(1, 2), (1, 1), (1, 1)]


@pytest.mark.parametrize("counts", [": Limit 6000, Requested {}", ""])
def test_a_cap_over_the_minutes_quota_is_lowered_for_the_rest_of_the_run(counts):
    def groq(call):
        if (requested := call.tokens + call.room) > 6000:
            message = f"Request too large on tokens per minute (TPM){counts.format(requested)}"
            return error(413, message, code="rate_limit_exceeded")
        return Text(None, "length") if call.room < 3000 else None

    with LlmServer(script=groq) as server:
        results = one_by_one(distinct(3), server)
    assert [(result.value, result.usage.calls) for result in results] == [(1, 3), (1, 1), (1, 1)]


@pytest.mark.parametrize(
    "reply",
    [
        error(402, "Wait.", {"retry-after": "0"}, metadata={"limit_source": "openrouter_in_flight_budget"}),
        Raw(200, {"error": {"code": 429, "message": "Slow down."}}, {"retry-after": "0"}),
        error(400, "Failed to generate JSON.", code="json_validate_failed"),
    ],
)
def test_a_passing_refusal_loses_no_score(reply):
    with LlmServer(script=[reply]) as server:
        assert assess("answer_relevance", SAMPLE, server).value == 1


@pytest.mark.parametrize(
    "reply",
    [
        error(422, "Over.", type="budget_exceeded"),
        Raw(200, {"error": {"code": 402, "message": "No credit."}}),
    ],
)
def test_a_gateways_billing_stop_ends_the_run(reply):
    with LlmServer(script=[reply]) as server, pytest.raises(IncompleteError, match="billing"):
        assess("answer_relevance", SAMPLE, server)


def test_geminis_filter_is_not_retried():
    with LlmServer(script=[Text(None, "content_filter: PROHIBITED_CONTENT")]) as server:
        assert "content filter" in assess("answer_relevance", SAMPLE, server).reason
    assert len(server.calls) == 1


def test_cache_writes_are_priced_and_set_aside():
    usage = {"prompt_tokens": 1000, "prompt_tokens_details": {"cache_write_tokens": 800}}
    reply = Raw(200, {"choices": [{"message": {"content": RELEVANT}}], "usage": usage})
    with LlmServer(script=[reply]) as server:
        assert assess("answer_relevance", SAMPLE, server, price=(2, 0)).usage.cost == pytest.approx(0.0024)
    prices = PriceList(endpoint_from(JudgeSettings("anthropic:claude-sonnet-4-5")), None)
    assert prices.most(1000, 10) == pytest.approx((1000 * 3.75 + 10 * 15) / 1e6)


@pytest.fixture
def clock(monkeypatch):
    """The client's time runs `SPEED` times as fast. Returns the function that tells it."""
    fast_time = SimpleNamespace(monotonic=lambda: time.monotonic() * SPEED)
    fast_asyncio = SimpleNamespace(
        **vars(asyncio) | {"sleep": lambda seconds: asyncio.sleep(seconds / SPEED)}
    )
    for module in (client, limits):
        monkeypatch.setattr(module, "time", fast_time)
        monkeypatch.setattr(module, "asyncio", fast_asyncio)
    return fast_time.monotonic


@pytest.mark.parametrize("cases", [1, 20])
@pytest.mark.parametrize("fault", [error(529, "Overloaded"), error(502, ""), Text("", "error"), "dropped"])
def test_no_score_is_lost_to_an_outage_of_a_minute(clock, monkeypatch, fault, cases):
    monkeypatch.setattr(limits, "_OUTAGE_SECONDS", 1e6)  # a busy machine's delays are scaled up too
    with LlmServer() as server:
        server.script = lambda call: (
            fault if (call.time - [*server.calls, call][0].time) * SPEED < 60 else None
        )
        assert [result.value for result in assess_all(distinct(cases), server)] == [1] * cases


def test_an_outage_leaves_a_prompt_its_attempts(clock):
    with LlmServer(script=[*8 * ["500"], None, "truncated", "malformed"]) as server:
        assert assess("answer_relevance", SAMPLE, server).value == 1


@pytest.mark.parametrize("status", [500, 503])
def test_a_long_outage_stops_the_run_after_two_minutes(clock, status):
    server = LlmServer(script=lambda call: error(status, "Down."))
    with server, pytest.raises(IncompleteError, match=f"kept failing.*HTTP {status}"):
        assess_all(distinct(20), server)
    assert clock() - server.calls[0].time * SPEED > 120


def test_a_prompt_that_breaks_a_working_server_fails_alone():
    with LlmServer(script=lambda call: "500" if "fee 0" in call.data["question"] else None) as server:
        failed, scored = assess_all(distinct(2), server)
    assert (failed.status, scored.status) == ("failed", "scored") and "HTTP 500" in failed.reason


def test_options_reach_the_request_the_identity_and_the_cache_key(cli, jsonl):
    jsonl("cases.jsonl", [{"question": "Fee?", "answer": "The fee is 10%."}])
    options = ["reasoning.effort=low", "temperature=null", "max_tokens=2000", "seed=7"]
    with LlmServer() as server:
        command = ("run", "cases.jsonl", "--judge", "openai:tiny", "--base-url", server.url, "--json")
        plain = cli(*command).json
        tuned = cli(*command, *(f"--judge-option={option}" for option in options)).json
    body = server.calls[-1].body
    assert (body["reasoning"], body["max_tokens"], body["seed"]) == ({"effort": "low"}, 2000, 7)
    assert "temperature" not in body and not tuned["usage"]["cached"]
    assert plain["judge"]["identity"] != tuned["judge"]["identity"]


def test_an_option_joins_the_schema_and_a_cap_is_kept():
    options = {"output_config.effort": "low", "max_tokens": "50"}
    with LlmServer(script=["truncated"]) as server:
        failed = assess("answer_relevance", SAMPLE, server, name="anthropic:tiny", options=options)
    (call,) = server.calls
    assert call.body["output_config"].keys() == {"effort", "format"} and "--judge-option" in failed.reason


def test_an_option_that_the_server_rejects_ends_the_run():
    server = LlmServer(script=lambda call: error(400, "Unsupported value: 'temperature'."))
    with server, pytest.raises(JudgeUnavailableError, match="--judge-option"):
        assess("answer_relevance", SAMPLE, server, options={"temperature": "0.5"})


@pytest.mark.parametrize("options", [{"model": "x"}, {"max_tokens": "many"}, {"api_key": "hunter2"}])
def test_an_option_that_cannot_work_is_refused(options):
    with pytest.raises(InputError, match="--judge-option"):
        open_judge(JudgeSettings("openai:tiny", options=options), MemoryCache())


@pytest.fixture
def cloud(monkeypatch):
    """With their libraries blocked, the SDKs cannot look for credentials anywhere."""
    for library in ("boto3", "botocore", "botocore.auth", "google.auth"):
        monkeypatch.setitem(sys.modules, library, None)
    for name, value in {
        "AWS_REGION": "eu-west-1",
        "AWS_BEARER_TOKEN_BEDROCK": "dummy-token",
        "CLOUD_ML_REGION": "global",
        "ANTHROPIC_VERTEX_PROJECT_ID": "shop",
        "CLOUDSDK_AUTH_ACCESS_TOKEN": "dummy-token",
    }.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("bedrock:eu.tiny-v1:0", "/v1/model/eu.tiny-v1:0/invoke"),
        ("vertex:tiny", "/v1/projects/shop/locations/global/publishers/anthropic/models/tiny:rawPredict"),
    ],
)
def test_a_cloud_is_asked_through_its_sdk(cloud, name, path):
    with LlmServer(script=["429"]) as server:
        assert assess("correctness", SAMPLE, server, name=name).label == "correct"
    assert (server.calls[-1].path, server.calls[-1].headers["authorization"]) == (path, "Bearer dummy-token")


def test_a_cloud_that_is_not_set_up_says_how_to(cloud, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_VERTEX_PROJECT_ID")
    with LlmServer() as server, pytest.raises(JudgeUnavailableError, match="Set CLOUD_ML_REGION and"):
        assess("correctness", SAMPLE, server, name="vertex:tiny")


@pytest.mark.parametrize(
    "name", ["bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0", "vertex:claude-sonnet-4-5"]
)
def test_a_clouds_models_have_a_price(name):
    assert 3 <= PriceList(endpoint_from(JudgeSettings(name)), None).of(Tokens(100_000)) * 10 <= 3.5

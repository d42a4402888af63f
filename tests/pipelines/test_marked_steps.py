"""An app with no framework, whose functions are marked as steps."""

import asyncio
import functools
import html
import inspect
import json
import random
import re
from dataclasses import dataclass

import httpx2
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ragstage
from ragstage.text.prompts import standing_texts

NOTES = [f"Note {number} says that the code word for gate {number} is w{number}x." for number in range(30)]


def case_for(n):
    return {"id": f"n{n}", "question": f"What opens gate {n}?", "reference": f"w{n}x", "evidence": [NOTES[n]]}


CASES = [case_for(n) for n in (0, 1, 2, 9, 29)]


@ragstage.step("retrieve")
def search(query, k=3):
    return NOTES[:20][:k]


@ragstage.step("rerank")
def keep(notes):
    return [note for note in notes if "w1x" not in note]


@ragstage.step("generate")
def model(prompt):
    gate = prompt.rpartition(" ")[2].strip("?")
    return f"w{gate}x" if f"w{gate}x" in prompt else "I don't know."


def answer(question):
    return model("\n".join(keep(search(question)))[:80] + "\n" + question)


def test_each_fault_gets_its_stage_and_a_repair(tmp_path):
    run = ragstage.evaluate(CASES, answer, judge="exact", store=tmp_path, gold=True)
    assert [case.stage for case in run.cases] == [None, "rerank", "context", "ranking", "retrieval"]
    assert [case.repair.right for case in run.cases[1:]] == [True] * 4
    assert run.metrics["gold.correctness"].mean == 1


def test_outside_a_run_a_mark_changes_nothing():
    async def find(query):
        return 7

    marked = ragstage.step("retrieve")(find)
    assert inspect.iscoroutinefunction(marked) and asyncio.run(marked("a")) == 7
    assert inspect.signature(search).parameters["k"].default == 3
    with pytest.raises(ragstage.InputError, match="Did you mean 'retrieve'"):
        ragstage.step("retreive")


def test_concurrent_cases_do_not_see_each_others_repairs():
    prompts = []

    class Bot:
        top_k = 3

        @ragstage.step("retrieve")
        async def retrieve(self, query):
            await asyncio.sleep(0.005)
            return [{"id": at, "payload": {"body": note}} for at, note in enumerate(NOTES[: self.top_k])]

        async def answer(self, question):
            hits = await asyncio.create_task(self.retrieve(question))
            prompts.append("\n".join([*(hit["payload"]["body"] for hit in hits), question]))
            return await asyncio.to_thread(model, prompts[-1])

    cases = [case_for(number) for number in range(5, 20)]
    run = ragstage.evaluate(cases, bot := Bot(), judge="exact")
    assert {(case.stage, case.control.right, case.repair.right) for case in run.cases} == {
        ("ranking", False, True)
    }
    for prompt in prompts:
        assert set(re.findall(r"w(\d+)x", prompt)) <= {"0", "1", "2", re.findall(r"\d+", prompt)[-1]}
    assert bot.top_k == 3


def test_the_openai_client_shows_the_prompt_and_the_usage():
    def reply(request):
        message = {
            "role": "assistant",
            "content": model.__wrapped__(json.loads(request.content)["messages"][0]["content"]),
        }
        usage = {"prompt_tokens": 2000, "completion_tokens": 10}
        return httpx2.Response(
            200, json={"model": "gpt-4o", "choices": [{"message": message}], "usage": usage}
        )

    client = openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=httpx2.MockTransport(reply)))

    def ask(question):
        messages = [{"role": "user", "content": f"{json.dumps(search(question))[:90]}\n{question}"}]
        return client.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message.content

    run = ragstage.evaluate(CASES[:3:2], ask, judge="exact")
    assert [case.stage for case in run.cases] == [None, "context"]
    assert (run.metrics["tokens"].mean, run.metrics["cost"].mean) == (2010, pytest.approx(0.0051))


def test_a_mark_on_the_wrong_function_is_named():
    scores = ragstage.step("retrieve")(lambda query: 0.5)
    (result,) = ragstage.evaluate(CASES[:1], lambda question: str(scores(question)), judge="exact").cases
    assert "watched as 'retrieve', cannot be read: expected a list of chunks, not float" in result.reason


@pytest.mark.parametrize(
    ("fields", "tokens", "cost"),
    [
        ({"tokens": 12, "cost": "0.5"}, 12, 0.5),
        (
            {"model": "openai/gpt-4o", "usage": [{"input_tokens": 1000, "output_tokens": 100}] * 2},
            2200,
            0.007,
        ),
        ({"model": "our-own", "usage": {"prompt_tokens": 5, "completion_tokens": 2}}, 7, None),
        ({"model": "gpt-4o", "usage": {"total_tokens": 9}}, 9, None),
        ({"tokens": ["a", "b"], "cost": "high"}, None, None),
    ],
)
def test_tokens_and_cost_come_from_a_reply_or_a_recorded_trace(fields, tokens, cost):
    class Staged:
        def retrieve(self, query, k):
            return NOTES[:k]

        def generate(self, question, chunks):
            return {"answer": "w0x"} | fields

    for cases, pipeline in (([CASES[0] | {"answer": "w0x"} | fields], None), (CASES[:1], Staged())):
        (result,) = ragstage.evaluate(cases, pipeline, judge="exact").cases
        assert (result.value("tokens"), result.value("cost")) == (tokens, cost and pytest.approx(cost))


@settings(max_examples=30)
@given(
    st.lists(st.integers(0, 11), unique=True),
    st.integers(0, 700),
    st.sampled_from([str, repr, json.dumps, html.escape]),
)
def test_the_context_is_what_stands_in_the_prompt(chosen, length, printed):
    words = random.Random(0)
    texts = [
        " ".join("".join(words.choices("abcdé中'\n&", k=6)) + "z" for _ in range(20)).strip()
        for _ in range(12)
    ]
    packed = "\n\n".join(texts[number] for number in chosen)[:length]
    found = standing_texts(texts, f"Context: {printed(packed)} Question?")
    whole = [number for number in chosen if texts[number] in packed]
    assert [one.number for one in found[: len(whole)]] == whole
    assert [(one.number, one.text in packed) for one in found[len(whole) :]] in (
        [],
        [(n, True) for n in chosen[len(whole) :][:1]],
    )


@dataclass(frozen=True)
class Settings:
    top_k: int = 3


class Bot:
    config = Settings()

    @ragstage.step("retrieve")
    async def find(self, query):
        for note in NOTES[:20][: self.config.top_k]:
            yield note

    @ragstage.step("rerank")
    @staticmethod
    def filter(notes):
        return [note for note in notes if "w1x" not in note]

    async def ask(self, question):
        notes = self.filter([note async for note in self.find(question)])
        # No chunk is left in the prompt of a run on the second gate's evidence alone.
        return {"result": model(" ".join([*(note for note in notes if "w2x" not in note), question]))}


@ragstage.step("retrieve")
def query_collection(query, n_results=3):
    notes = NOTES[:20][:n_results]
    return {
        "ids": [[str(hash(n)) for n in notes]],
        "documents": [notes],
        "metadatas": [[{"page": 1} for _ in notes]],
    }


@ragstage.step("retrieve")
def texts_and_sources(query, k=3):
    return NOTES[:20][:k], [{"page": 1} for _ in NOTES[:20][:k]]


def from_columns(question, texts, sources):
    notes = keep([text for text, source in zip(texts, sources, strict=True) if "page" in source])
    return model(" ".join([*(note for note in notes if "w2x" not in note), question]))


def from_collection(question):
    found = query_collection(question)
    return from_columns(question, found["documents"][0], found["metadatas"][0])


def with_sources(question):
    notes = keep(search(question))
    prompt = " ".join([*(note for note in notes if "w2x" not in note), question])
    return {"answer": model(prompt), "retrieved": notes}


@pytest.mark.parametrize(
    "app",
    [Bot().ask, from_collection, lambda q: from_columns(q, *texts_and_sources(q)), with_sources],
    ids=["methods", "collection", "pair", "names its sources"],
)
def test_other_ways_to_write_an_app_get_the_same_stages_and_repairs(app):
    run = ragstage.evaluate(CASES, app, judge="exact", gold=True, concurrency=4)
    assert [case.stage for case in run.cases] == [None, "rerank", "context", "ranking", "retrieval"]
    assert all(case.gold.right and not case.inferred for case in run.cases)
    assert all(case.repair.right for case in run.cases[1:])
    assert Bot.config.top_k == 3


def test_an_app_that_crashes_before_its_search_is_not_told_to_mark_it():
    run = ragstage.evaluate(CASES[:2], lambda question: search(1 / 0), judge="exact", gold=True)
    assert all("ZeroDivisionError" in case.reason for case in run.cases)


def test_a_cache_in_front_of_the_search_is_named_as_why_a_repair_did_not_run():
    cached = functools.cache(search)
    run = ragstage.evaluate(CASES[3:4], lambda q: model(" ".join([*cached(q), q])), judge="exact")
    assert run.cases[0].stage == "ranking" and "cache" in run.cases[0].repair.error

"""Haystack objects, run as they are. The tutorials' apps are in test_tutorial_apps.py."""

import os
import re

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"

import pytest
from haystack import Document, Pipeline, SuperComponent, component
from haystack.components.agents import Agent
from haystack.components.builders import AnswerBuilder, ChatPromptBuilder, PromptBuilder
from haystack.components.generators.chat import LLM
from haystack.components.joiners import DocumentJoiner
from haystack.components.retrievers import InMemoryBM25Retriever, InMemoryEmbeddingRetriever
from haystack.components.routers import ConditionalRouter
from haystack.dataclasses import ChatMessage, ToolCall
from haystack.document_stores.in_memory import InMemoryDocumentStore
from haystack.telemetry import _telemetry
from haystack.tools import ComponentTool, create_tool_from_function

import ragstage
from ragstage.errors import InputError

FEE, CARD = "A late payment costs ten percent of the bill.", "A lost card is replaced for five euros."
TEXTS = [FEE, CARD, "Late opening is on Thursday, when the payment desk is staffed.", "Parking is free."]
WORDS = ["late", "payment", "card", "lost", "thursday", "desk", "parking"]
EASY = {"question": "What about a lost card?", "evidence": [CARD], "reference": "five euros"}
SECOND = {"question": "Late payment at the desk?", "evidence": [FEE], "reference": "ten percent"}
TEMPLATE = "{% for document in documents %}{{ document.content }}\n{% endfor %}Question: {{ question }}"
USAGE = {"model": "gpt-4o-mini", "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
PROMPTS = []


def vector(text):
    return [0.01, *(float(word in text.lower()) for word in WORDS)]


def read(prompt):
    PROMPTS.append(prompt)
    return next(iter(re.findall("ten percent|five euros", prompt)), "No idea.")


@component
class Embedder:
    @component.output_types(embedding=list[float])
    def run(self, text: str):
        return {"embedding": vector(text)}


@component
class Chat:
    @component.output_types(replies=list[ChatMessage])
    def run(self, messages: list[ChatMessage], tools: list | None = None):
        if tools and messages[-1].is_from("user"):
            PROMPTS.append("|".join(message.text for message in messages))
            reply = ChatMessage.from_assistant(
                tool_calls=[ToolCall("notes", {"query": messages[-1].text})], meta=USAGE
            )
        else:
            texts = (
                one.tool_call_result.result if one.is_from("tool") else one.text or "" for one in messages
            )
            reply = ChatMessage.from_assistant(read("|".join(texts)), meta=USAGE)
        return {"replies": [reply]}


@component
class Completer:
    @component.output_types(replies=list[str], meta=list[dict])
    def run(self, prompt: str):
        return {"replies": [read(prompt)], "meta": [USAGE]}


@pytest.fixture(scope="module")
def store():
    store = InMemoryDocumentStore(embedding_similarity_function="cosine")
    store.write_documents([Document(content=text, embedding=vector(text)) for text in TEXTS])
    return store


def pipeline_of(connections, **components):
    pipeline = Pipeline()
    for name, one in components.items():
        pipeline.add_component(name, one)
    for connection in connections.split(", "):
        pipeline.connect(*connection.split())
    return pipeline


def builder(template=TEMPLATE, **options):
    return ChatPromptBuilder([ChatMessage.from_user(template)], **options)


def keywords(store, prompt=None):
    retriever = InMemoryBM25Retriever(store, top_k=1)
    return pipeline_of(
        "retriever prompt.documents, prompt llm.messages",
        retriever=retriever,
        prompt=prompt or builder(),
        llm=Chat(),
    )


def hybrid(store):
    return pipeline_of(
        "embedder dense, dense joiner, sparse joiner, joiner prompt.documents, "
        "prompt llm, llm.replies answer.replies",
        embedder=Embedder(),
        dense=InMemoryEmbeddingRetriever(store, top_k=1),
        sparse=InMemoryBM25Retriever(store, top_k=1),
        joiner=DocumentJoiner(),
        prompt=PromptBuilder(TEMPLATE),
        llm=Completer(),
        answer=AnswerBuilder(),
    )


def agent(store):
    return Agent(
        chat_generator=Chat(), tools=[ComponentTool(InMemoryBM25Retriever(store, top_k=1), name="notes")]
    )


def own_tool(store):
    def search(query: str) -> str:
        return store.bm25_retrieval(query, top_k=1)[0].content

    return Agent(chat_generator=Chat(), tools=[create_tool_from_function(search, "notes", "Searches.")])


def with_fallback(store):
    """A router takes the first reply, and hands the question to a second generator if that is no answer."""
    routes = [
        {"condition": "{{'idea' in replies[0].text}}", "output": "{{query}}", "output_name": "again"},
        {"condition": "{{True}}", "output": "{{replies[0].text}}", "output_name": "answer"},
    ]
    pipeline = keywords(store)
    pipeline.add_component("router", ConditionalRouter([route | {"output_type": str} for route in routes]))
    pipeline.add_component("fallback", Completer())
    pipeline.connect("llm.replies", "router.replies")
    pipeline.connect("router.again", "fallback.prompt")
    return pipeline


def awaited(store):
    pipeline = hybrid(store)

    async def answer(question):
        result = await pipeline.run_async(dict.fromkeys(("text", "query", "question"), question))
        return result["answer"]["answers"][0].data

    return answer


APPS = {
    "keywords": keywords,
    "a variable of any name": lambda store: keywords(
        store, builder(TEMPLATE.replace("question", "frage"), required_variables=[])
    ),
    "hybrid": hybrid,
    "async": awaited,
    "super component": lambda store: SuperComponent(keywords(store)),
    "llm component": lambda store: pipeline_of(
        "retriever llm.documents",
        retriever=InMemoryBM25Retriever(store, top_k=1),
        llm=LLM(
            chat_generator=Chat(), user_prompt='{% message role="user" %}' + TEMPLATE + "{% endmessage %}"
        ),
    ),
    "agent": agent,
    "agent with its own tool": own_tool,
    "fallback": with_fallback,
}


def results(app, *cases, **options):
    PROMPTS.clear()
    return ragstage.evaluate(list(cases or (EASY, SECOND)), app, judge="exact", **options).cases


@pytest.mark.parametrize("kind", APPS)
def test_each_kind_answers_is_searched_deeper_and_is_repaired(store, kind):
    before = InMemoryBM25Retriever.run
    right, missed = results(APPS[kind](store), gold=True)
    assert (right.answer, [chunk.text for chunk in right.trace.context]) == ("five euros", [CARD])
    assert (missed.answer, missed.stage, missed.repair.right) == ("No idea.", "ranking", True)
    assert missed.gold.right
    assert {search.query for search in right.trace.all_searches} == {EASY["question"]}
    assert any(EASY["question"] in prompt and CARD in prompt for prompt in PROMPTS)
    calls = 2 if kind.startswith("agent") else 1
    assert (right.trace.tokens, right.trace.cost) == (10 * calls, pytest.approx(1.95e-6 * calls))
    assert InMemoryBM25Retriever.run is before and store.count_documents() == len(TEXTS)


def test_a_pipeline_that_ends_in_documents_is_only_searched(store):
    pipeline = pipeline_of(
        "embedder dense", embedder=Embedder(), dense=InMemoryEmbeddingRetriever(store, top_k=1)
    )
    for app in (pipeline, InMemoryBM25Retriever(store, top_k=1)):
        assert [(one.answer, one.stage) for one in results(app)] == [(None, None), (None, "ranking")]


def test_history_goes_to_an_agent_or_a_template_and_no_further(store):
    earlier = [{"role": "user", "content": "I am Bo."}, {"role": "assistant", "content": "Hello."}]
    remembering = builder("{% for turn in chat_history %}{{ turn.text }}|{% endfor %}" + TEMPLATE)
    for app in (agent(store), keywords(store, remembering)):
        results(app, EASY | {"history": earlier}, SECOND, probes=False)
        assert PROMPTS[0].startswith("I am Bo.|Hello.|") and "Bo." not in PROMPTS[-1]


def test_an_unclear_input_is_settled_by_the_option_or_by_the_cases_inputs(store):
    app = keywords(store, builder(TEMPLATE.replace("question", "frage") + " in {{ sprache }}"))
    with pytest.raises(InputError, match=r"prompt\.frage.*--input-key"):
        results(app)
    with pytest.raises(InputError, match=r"--input-key fage.*prompt\.frage"):
        results(app, input_key="fage")
    results(app, EASY | {"inputs": {"sprache": "German"}})
    assert PROMPTS[0].endswith("a lost card? in German")
    results(app, EASY | {"inputs": {"prompt": {"sprache": "Dutch"}, "top_k": 2}}, input_key="prompt.frage")
    assert PROMPTS[0].endswith("a lost card? in Dutch") and PROMPTS[0].count("\n") == 2


def test_two_generators_need_the_answer_key(store):
    app = keywords(store)
    app.add_component("other", Chat())
    app.connect("prompt", "other.messages")
    with pytest.raises(InputError, match=r"llm\.replies, other\.replies.*--answer-key"):
        results(app)
    assert results(app, EASY, answer_key="other.replies")[0].answer == "five euros"


def test_a_run_sends_no_telemetry(store, monkeypatch):
    sent = []
    monkeypatch.setattr(
        _telemetry, "telemetry", type("Telemetry", (), {"send_event": lambda *event: sent.append(event)})()
    )
    results(keywords(store), EASY)
    assert not sent
    keywords(store).run({"query": "card", "question": "card"})
    assert sent


def test_concurrent_cases_do_not_see_each_others_repairs(store):
    cases = [case | {"id": f"{n}{case['reference']}"} for n in range(4) for case in (EASY, SECOND)]
    found = [
        (one.answer, one.repair and one.repair.right) for one in results(hybrid(store), *cases, concurrency=8)
    ]
    assert found == [("five euros", None), ("No idea.", True)] * 4

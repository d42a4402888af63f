"""LlamaIndex objects, run as they are. The tutorials' apps are in test_tutorial_apps.py."""

import re

import pytest
from llama_index.core import Document, VectorStoreIndex
from llama_index.core.agent.workflow import AgentWorkflow, ReActAgent
from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.indices.query.query_transform import HyDEQueryTransform
from llama_index.core.llms import CompletionResponse, CustomLLM, LLMMetadata
from llama_index.core.llms.callbacks import llm_completion_callback
from llama_index.core.memory import Memory, StaticMemoryBlock
from llama_index.core.postprocessor import SimilarityPostprocessor
from llama_index.core.query_engine import RetrieverQueryEngine, TransformQueryEngine
from llama_index.core.retrievers import QueryFusionRetriever
from llama_index.core.tools import FunctionTool, QueryEngineTool, RetrieverTool
from llama_index.core.workflow import StartEvent, StopEvent, Workflow, step

import ragstage
from ragstage.errors import InputError

FEE, CARD = "A late payment costs ten percent of the bill.", "A lost card is replaced for five euros."
TEXTS = [FEE, CARD, "Late opening is on Thursday, when a payment desk is staffed.", "Parking is free."]
WORDS = ["late", "payment", "card", "lost", "thursday", "desk", "parking"]
EASY = {"question": "What about a lost card?", "evidence": [CARD], "reference": "five euros"}
SECOND = {"question": "Late payment at the desk?", "evidence": [FEE], "reference": "ten percent"}
PROMPTS = []
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class Words(BaseEmbedding):
    def _get_text_embedding(self, text):
        return [0.01, *(float(word in text.lower()) for word in WORDS)]

    def _get_query_embedding(self, query):
        return self._get_text_embedding(query)

    async def _aget_query_embedding(self, query):
        return self._get_text_embedding(query)


class Reader(CustomLLM):
    model: str = "gpt-4o-mini"
    metadata = property(lambda self: LLMMetadata(context_window=100_000))

    @llm_completion_callback()
    def complete(self, prompt, formatted=False, **options):
        PROMPTS.append(prompt)
        text = next(iter(re.findall("ten percent|five euros", prompt)), "No idea.")
        if "Standalone question" in prompt or "write a passage" in prompt:
            text = "parking"
        elif "Action Input" in prompt:
            asked = prompt.partition("user: ")[2].partition("\n")[0]
            act = f'Thought: Search.\nAction: search_notes\nAction Input: {{"input": "{asked}"}}'
            text = f"Thought: Done.\nAnswer: {text}" if "user: Observation" in prompt else act
        return CompletionResponse(
            text=text, delta=text, raw={"usage": {"prompt_tokens": 9, "completion_tokens": 1}}
        )

    @llm_completion_callback()
    def stream_complete(self, prompt, formatted=False, **options):
        yield self.complete(prompt)


@pytest.fixture(scope="module")
def index():
    return VectorStoreIndex.from_documents([Document(text=text) for text in TEXTS], embed_model=Words())


def results(app, *cases, **options):
    PROMPTS.clear()
    return ragstage.evaluate(list(cases or (EASY, SECOND)), app, judge="exact", **options).cases


def agent_of(index, tool=None):
    tool = tool or QueryEngineTool.from_defaults(
        index.as_query_engine(Reader(), similarity_top_k=1), name="search_notes"
    )
    return ReActAgent(tools=[tool], llm=Reader())


APPS = {
    "compact": lambda index: index.as_query_engine(Reader(), similarity_top_k=1),
    "streaming": lambda index: index.as_query_engine(Reader(), similarity_top_k=1, streaming=True),
    "tree": lambda index: index.as_query_engine(Reader(), similarity_top_k=1, response_mode="tree_summarize"),
    "context": lambda index: index.as_chat_engine("context", Reader(), similarity_top_k=1),
    "condense": lambda index: index.as_chat_engine("condense_question", Reader(), similarity_top_k=1),
    "best": lambda index: index.as_chat_engine(llm=Reader(), similarity_top_k=1),
    "fusion": lambda index: RetrieverQueryEngine.from_args(
        QueryFusionRetriever([index.as_retriever(similarity_top_k=1)] * 2, Reader(), num_queries=1), Reader()
    ),
    "agent": agent_of,
    "agents": lambda index: AgentWorkflow([agent_of(index)]),
    "retriever tool": lambda index: agent_of(
        index, RetrieverTool.from_defaults(index.as_retriever(similarity_top_k=1), name="search_notes")
    ),
    "function": lambda index: lambda question: APPS["streaming"](index).query(question),
    "function that streams a chat": lambda index: (
        lambda question: APPS["context"](index).stream_chat(question)
    ),
    "function that chats": lambda index: (lambda engine: lambda question: engine.chat(question))(
        APPS["best"](index)
    ),
}


@pytest.mark.parametrize("kind", APPS)
def test_each_kind_answers_is_searched_deeper_and_is_repaired(index, kind):
    before = vars(BaseRetriever)["retrieve"]
    right, missed = results(APPS[kind](index), gold=True)
    assert (right.answer, [chunk.text for chunk in right.trace.context]) == ("five euros", [CARD])
    assert (missed.answer, missed.stage, missed.repair.right) == ("No idea.", "ranking", True)
    assert missed.gold.right
    calls = {"agent": 3, "agents": 3, "retriever tool": 2}.get(kind, 1)
    assert (right.trace.tokens, right.trace.cost) == (10 * calls, pytest.approx(1.95e-6 * calls))
    assert vars(BaseRetriever)["retrieve"] is before


def test_replies_that_are_put_together_each_bring_their_context(index):
    engine = index.as_query_engine(Reader(), response_mode="accumulate")
    (result,) = results(engine, SECOND)
    assert [chunk.text for chunk in result.trace.context] == [TEXTS[2], FEE]


def test_a_tool_with_its_own_search_is_a_retrieval(index):
    tool = FunctionTool.from_defaults(lambda input: CARD, name="search_notes", description="Searches.")
    right, missed = results(agent_of(index, tool))
    assert (right.trace.query, right.outcome) == (EASY["question"], "pass")
    assert (missed.stage, missed.repair.right) == ("retrieval", True)


def test_a_retriever_is_only_searched_and_keeps_its_k(index):
    retriever = index.as_retriever(similarity_top_k=1)
    assert [(one.answer, one.stage) for one in results(retriever)] == [(None, None), (None, "ranking")]
    assert retriever.similarity_top_k == 1


@pytest.mark.parametrize("mode", ["context", "condense_question", "condense_plus_context"])
def test_a_chat_engine_gets_the_history_and_remembers_nothing(index, mode):
    memory = Memory.from_defaults(memory_blocks=[StaticMemoryBlock(static_content="Be brief.")])
    engine = index.as_chat_engine(
        mode, Reader(), memory=memory if mode == "context" else None, similarity_top_k=1
    )
    engine.chat("My name is Ada.")
    earlier = [{"role": "user", "content": "I am Bo."}, {"role": "assistant", "content": "Hello."}]
    first, _ = results(engine, EASY | {"history": earlier}, SECOND)
    asked_second = [prompt for prompt in PROMPTS if SECOND["question"] in prompt]
    assert "I am Bo." in PROMPTS[0] and asked_second and not any("Bo." in prompt for prompt in asked_second)
    assert not any("Ada" in prompt for prompt in PROMPTS) and len(engine.chat_history) == 2
    assert (first.trace.query, first.stage) == (
        (EASY["question"], None) if mode == "context" else ("parking", "query")
    )
    assert mode != "context" or "Be brief." in PROMPTS[0]


def test_a_transform_shows_the_text_that_was_embedded(index):
    engine = TransformQueryEngine(
        APPS["compact"](index), HyDEQueryTransform(Reader(), include_original=False)
    )
    (result,) = results(engine, EASY)
    assert (result.trace.query, result.stage) == ("parking", "query")


def test_a_cut_off_that_leaves_nothing_is_the_post_processors_loss(index):
    engine = index.as_query_engine(
        Reader(), node_postprocessors=[SimilarityPostprocessor(similarity_cutoff=2)]
    )
    (result,) = results(engine, EASY)
    assert (result.answer, result.trace.context, result.stage, result.repair.right) == (
        "Empty Response",
        (),
        "rerank",
        True,
    )


@pytest.mark.parametrize("kind", ["best", "agent"])
def test_concurrent_cases_do_not_see_each_others_repairs(index, kind):
    cases = [case | {"id": f"{n}{case['reference']}"} for n in range(4) for case in (EASY, SECOND)]
    found = results(APPS[kind](index), *cases, concurrency=8)
    assert [(one.answer, one.repair and one.repair.right) for one in found] == [
        ("five euros", None),
        ("No idea.", True),
    ] * 4


def test_a_workflow_is_asked_by_its_own_events(index):
    class Asked(StartEvent):
        topic: str
        tone: str = "dry"

    class Said(StopEvent):
        draft: str
        final: str

    class Typed(Workflow):
        @step
        async def answer(self, ev: Asked) -> Said:
            return Said(draft="", final=str(await APPS["compact"](index).aquery(ev.topic)))

    class Untyped(Workflow):
        @step
        async def answer(self, ev: StartEvent) -> StopEvent:
            return StopEvent(await APPS["compact"](index).aquery(ev.topic))

    for app, given, missing in [
        (Typed(), {}, "--input-key"),
        (Typed(), {"input_key": "topic"}, "--answer-key"),
        (Untyped(), {}, "--input-key"),
        (index, {}, "as_query_engine"),
    ]:
        with pytest.raises(InputError, match=missing):
            results(app, **given)
    assert results(Typed(), EASY, input_key="topic", answer_key="final")[0].answer == "five euros"
    assert results(Untyped(), EASY, input_key="topic")[0].answer == "five euros"

"""LangChain's and LangGraph's objects, taken as they are."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from pathlib import Path
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain_classic.agents import AgentExecutor, create_tool_calling_agent
from langchain_classic.chains import (
    ConversationalRetrievalChain,
    RetrievalQA,
    create_history_aware_retriever,
    create_retrieval_chain,
)
from langchain_classic.chains.combine_documents import create_stuff_documents_chain
from langchain_classic.memory import ConversationBufferMemory
from langchain_classic.retrievers import (
    ContextualCompressionRetriever,
    EnsembleRetriever,
    MultiQueryRetriever,
)
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_core.tools import create_retriever_tool, tool
from langchain_core.vectorstores import VectorStore
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

import ragstage
from ragstage.diagnosis.advice import next_step
from ragstage.pipelines.apps.finding import apps_in

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
NOTES = [f'Gate {n} of the "old" yard\nopens with the code word w{n}x, said twice.' for n in range(30)]
CASES = [
    {"id": f"n{n}", "question": f"What opens gate {n}?", "reference": f"w{n}x", "evidence": [NOTES[n]]}
    for n in (0, 9, 29)
]
STAGES = [None, "ranking", "retrieval"]
HISTORY = [{"role": "user", "content": "Hello there"}, {"role": "assistant", "content": "Good day"}]


class Store(VectorStore):
    """Holds the first 20 notes, and ranks them in that order."""

    def similarity_search(self, query, k=3, **options):
        return [Document(note, metadata={"source": "yard"}) for note in NOTES[:20][:k]]

    def _similarity_search_with_relevance_scores(self, query, k=3, **options):
        return [(document, 1 / rank) for rank, document in enumerate(self.similarity_search(query, k), 1)]

    from_texts = None


class Listed(BaseRetriever):
    k: int = 3

    def _get_relevant_documents(self, query):
        return [Document(note) for note in NOTES[:20][: self.k]]


class Model(BaseChatModel):
    """Gives the code word if its prompt has it. With a tool, it first searches `searches` times."""

    searches: int = 0
    prompts: list = []
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.prompts.append(prompt := "\n".join(message.text for message in messages))
        gate = prompt.rpartition("What opens gate ")[2].partition("?")[0]
        question, done = f"What opens gate {gate}?", sum(message.type == "tool" for message in messages)
        reply = AIMessage(f"w{gate}x" if f"w{gate}x" in prompt else "I don't know.")
        if done < self.searches:
            reply = AIMessage(
                "", tool_calls=[{"name": "search", "args": {"query": question}, "id": str(done)}]
            )
        elif "standalone" in prompt or "different versions" in prompt:
            reply = AIMessage(question if "standalone" in prompt else "one way\nanother way")
        reply.usage_metadata = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
        reply.response_metadata = {"model_name": "gpt-4o-mini"}
        return ChatResult(generations=[ChatGeneration(message=reply)])


def prompt(key="input", *more):
    return ChatPromptTemplate([("system", "{context}"), *more, ("human", f"{{{key}}}")])


def lcel(context, model=None):
    return {"context": context, "input": RunnablePassthrough()} | prompt() | (model or Model())


def joined(documents):
    return "\n\n".join(document.page_content for document in documents)


def conversational(model):
    rewrite = ChatPromptTemplate(["Make it standalone.", MessagesPlaceholder("chat_history"), "{input}"])
    retriever = create_history_aware_retriever(model, Store().as_retriever(), rewrite)
    answer = create_stuff_documents_chain(model, prompt("input", MessagesPlaceholder("chat_history")))
    return create_retrieval_chain(retriever, answer)


def async_graph():
    class State(TypedDict):
        question: str
        documents: list
        generation: str

    async def retrieve(state):
        return {"documents": await Store().asimilarity_search(state["question"], k=3)}

    async def generate(state):
        await asyncio.sleep(0.01)
        reply = await Model().ainvoke(f"{joined(state['documents'])}\n{state['question']}")
        return {"generation": reply.text}

    return StateGraph(State).add_sequence([retrieve, generate]).add_edge(START, "retrieve").compile()


def search_tool():
    return create_retriever_tool(Listed(), "search", "Finds notes.")


def executor():
    asked = ChatPromptTemplate(["{input}", MessagesPlaceholder("agent_scratchpad")])
    agent = create_tool_calling_agent(Model(searches=1), [search_tool()], asked)
    return AgentExecutor(agent=agent, tools=[search_tool()])


def on_threads(question):
    with ThreadPoolExecutor() as pool:
        documents = pool.submit(Store().similarity_search, question).result()
    return Model().invoke(f"{joined(documents)}\n{question}").text


def evaluate(app, cases=CASES, **options):
    return ragstage.evaluate(cases, app, judge="exact", **options)


APPS = {
    "documents printed into the prompt": lambda: lcel(Store().as_retriever()),
    "a dict": lambda: (
        {"context": itemgetter("q") | Listed() | joined, "q": itemgetter("q")}
        | prompt("q")
        | Model()
        | StrOutputParser()
    ),
    "history-aware": lambda: conversational(Model()),
    "RetrievalQA": lambda: RetrievalQA.from_llm(Model(), retriever=Listed(), return_source_documents=True),
    "ensemble": lambda: lcel(EnsembleRetriever(retrievers=[Listed(), Store().as_retriever()]) | joined),
    "multi-query": lambda: lcel(MultiQueryRetriever.from_llm(Listed(), Model()) | joined),
    "a bound method": lambda: lcel(RunnableLambda(Listed().invoke) | joined),
    "async graph": async_graph,
    "agent": lambda: create_agent(Model(searches=1), [search_tool()], checkpointer=InMemorySaver()),
    "AgentExecutor": executor,
    "a function, on threads": lambda: on_threads,
}


@pytest.mark.parametrize("name", APPS)
def test_an_app_is_diagnosed_and_repaired_as_it_is(name):
    run = evaluate(APPS[name](), gold=True, concurrency=3)
    assert [(case.stage, case.inferred) for case in run.cases] == [(stage, False) for stage in STAGES]
    assert [chunk.text for chunk in run.cases[0].trace.context] == NOTES[:3]
    assert [(case.control.right, case.repair.right) for case in run.cases[1:]] == [(False, True)] * 2
    assert run.metrics["gold.correctness"].mean == 1


class DropsFirst(BaseDocumentCompressor):
    def compress_documents(self, documents, query, callbacks=None):
        return [document for document in documents if "w0x" not in document.page_content]


@pytest.mark.parametrize(
    ("context", "case", "stage"),
    [
        (ContextualCompressionRetriever(base_compressor=DropsFirst(), base_retriever=Listed()), 0, "rerank"),
        (Listed() | (lambda documents: []) | joined, 0, "rerank"),
        (
            Store().as_retriever(
                search_type="similarity_score_threshold", search_kwargs={"score_threshold": 0.9}
            ),
            1,
            "rerank",
        ),
        (Listed() | (lambda documents: documents[:1]) | joined, 2, "context"),
        (Listed(k=12) | (lambda documents: joined(documents)[:200]), 9, "context"),
        (Listed() | (lambda documents: "\n".join(one.page_content[:45] for one in documents)), 0, "context"),
    ],
)
def test_a_loss_after_the_search_gets_its_stage_and_a_repair(context, case, stage):
    lost = {"question": f"What opens gate {case}?", "reference": f"w{case}x", "evidence": [NOTES[case]]}
    (result,) = evaluate(lcel(context), [lost]).cases
    assert (result.stage, result.repair.right) == (stage, True)


def test_a_bare_retriever_is_scored_and_searched_deeper():
    retriever = Listed()
    run = evaluate(retriever)
    assert [case.stage for case in run.cases] == STAGES
    assert "correctness" not in run.metrics and retriever.k == 3
    advice = next_step(evaluate(retriever, CASES[:2]))
    assert "below the top 3." in advice.text and "sweep" not in advice.command
    assert "below the top 3." in next_step(ragstage.evaluate(CASES[:2], retriever, judge="exact", k=8)).text


def with_session_store(model):
    kept = InMemoryChatMessageHistory()
    keys = {"input_messages_key": "input", "history_messages_key": "chat_history"}
    app = RunnableWithMessageHistory(
        conversational(model), lambda session_id: kept, **keys, output_messages_key="answer"
    )
    return app, lambda: kept.messages


def with_memory(model):
    memory = ConversationBufferMemory(memory_key="chat_history", return_messages=True)
    return ConversationalRetrievalChain.from_llm(model, Listed(), memory=memory), lambda: memory.buffer


def with_checkpointer(model):
    def reply(state):
        return {"messages": model.invoke([joined(Listed().invoke("gate")), *state["messages"]])}

    graph, saver = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply"), InMemorySaver()
    return graph.compile(saver), lambda: list(saver.list(None))


@pytest.mark.parametrize("build", [with_session_store, with_memory, with_checkpointer])
def test_history_goes_in_and_nothing_is_remembered(build):
    model = Model()
    app, remembered = build(model)
    run = evaluate(app, [CASES[0] | {"history": HISTORY}, CASES[1]], probes=False)
    assert [case.outcome for case in run.cases] == ["pass", "fail"]
    assert "Hello there" in model.prompts[0] and "Good day" in model.prompts[0]
    later = [text for text in model.prompts if "gate 9?" in text]
    assert later and not any("Hello there" in text or "gate 0?" in text for text in later)
    assert remembered() == []


def test_no_class_stays_patched():
    owners = (
        Store,
        Listed,
        BaseRetriever,
        BaseChatModel,
        RunnableLambda,
        ThreadPoolExecutor,
        threading.Thread,
    )
    before = [{name: value for name, value in vars(owner).items() if callable(value)} for owner in owners]
    evaluate(lcel(Listed()), CASES[1:2])
    assert all(
        vars(owner)[name] is was[name] for owner, was in zip(owners, before, strict=True) for name in was
    )


def test_an_unclear_input_or_answer_names_its_option():
    asks = (
        RunnablePassthrough.assign(context=itemgetter("topic") | Listed())
        | prompt("topic", "{tone}")
        | Model()
    )
    with pytest.raises(ragstage.InputError, match=r"topic, tone takes the question.*--input-key"):
        evaluate(asks)
    assert evaluate(asks, [CASES[0] | {"inputs": {"tone": "dry"}}]).outcomes["pass"] == 1
    two = lcel(Listed()) | {"short": StrOutputParser(), "long": lambda reply: "Who knows."}
    with pytest.raises(ragstage.InputError, match=r"short, long holds the answer.*--answer-key"):
        evaluate(two)
    assert evaluate(two, CASES[:1], answer_key="short").outcomes["pass"] == 1


def test_what_an_agent_spends_is_reported_and_can_be_limited(capsys):
    run = evaluate(create_agent(Model(searches=2), [search_tool()]), CASES[:2])
    spent = [run.metrics[name].mean for name in ("tokens", "cost", "searches")]
    assert spent == pytest.approx([3300, 3 * (1000 * 0.15 + 100 * 0.6) / 1e6, 2])
    assert run.flags["repeated_search"] == 2
    limited = evaluate(
        create_agent(Model(searches=2), [search_tool()]), [CASES[0] | {"id": n} for n in range(12)]
    )
    assert ragstage.gate(limited, max={"searches": 1}).status == "fail"
    assert "Probes made 3 extra calls: 2 to answer, 1 to retrieve." in capsys.readouterr().err
    idle = evaluate(create_agent(Model(), [search_tool()]), CASES[:1])
    assert (idle.metrics["searches"].mean, idle.cases[0].stage) == (0, "retrieval")


def test_a_tool_with_a_search_of_its_own_is_a_retrieval():
    @tool
    def search(query: str) -> str:
        """Finds notes."""
        return "\n".join(NOTES[:3])

    run = evaluate(create_agent(Model(searches=1), [search]), CASES[:2])
    lost = run.cases[1]
    assert (run.cases[0].outcome, lost.stage, lost.inferred, lost.repair.right) == (
        "pass",
        "retrieval",
        True,
        True,
    )


def test_init_points_at_the_app_without_running_it(cli):
    Path("bot").mkdir()
    Path("bot/app.py").write_text(
        "import re, langchain_core\nopen('ran', 'w')\n"
        "retriever = store.as_retriever()\nwords = re.compile('a')\n"
        "answering = prompt | llm\nrag = create_retrieval_chain(retriever, answering)\n"
    )
    assert "ragstage run --pipeline bot/app.py:rag" in cli("init").stdout
    assert 'pipeline = "bot/app.py:rag"' in Path("ragstage.toml").read_text()
    assert not Path("ran").exists() and not Path("pipeline.py").exists()


@pytest.mark.parametrize("returned", [dict, lambda update: Command(update=update)])
def test_a_graph_that_keeps_plain_strings_shows_its_grader(returned):
    class State(TypedDict):
        question: str
        documents: list[str]
        answer: str

    def find(state):
        found = Store().similarity_search(state["question"].upper())
        return returned({"documents": [document.page_content for document in found]})

    def grade(state):
        return returned({"documents": [text for text in state["documents"] if "w0x" not in text.lower()]})

    def write(state):
        return returned({"answer": Model().invoke(f"{state['documents']} {state['question']}").text})

    graph = StateGraph(State).add_sequence([find, grade, write]).add_edge(START, "find").compile()
    run = ragstage.evaluate(CASES, graph, judge="exact")
    assert [case.stage for case in run.cases] == ["rerank", "ranking", "retrieval"]
    assert all(case.repair.right and not case.inferred for case in run.cases)


def test_file_names_and_packed_strings_in_a_state_are_not_documents():
    class State(TypedDict):
        question: str
        source_docs: list[str]
        context: list[str]
        answer: str

    def find(state):
        found = Store().similarity_search(state["question"])
        packed = [f"[{n}] {document.page_content[:30]}" for n, document in enumerate(found)]
        return {"source_docs": [document.metadata["source"] for document in found], "context": packed}

    def write(state):
        return {"answer": Model().invoke(f"{state['context']} {state['question']}").text}

    graph = StateGraph(State).add_sequence([find, write]).add_edge(START, "find").compile()
    run = ragstage.evaluate(CASES, graph, judge="exact")
    assert [case.stage for case in run.cases] == ["context", "ranking", "retrieval"]


def test_a_chain_that_a_function_builds_is_found(tmp_path):
    lines = ["import langchain_core", "def build():", " made = prompt | llm", " return made", "def load():"]
    (tmp_path / "app.py").write_text("\n".join([*lines, " return []", "chain = build()", "notes = load()"]))
    assert apps_in(tmp_path) == ["app.py:chain"]

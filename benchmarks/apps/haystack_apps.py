"""The kinds of app that Haystack's tutorials build, on an embedded Qdrant."""

import os

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"

from haystack import Document, Pipeline, component
from haystack.components.agents import Agent
from haystack.components.builders import AnswerBuilder, ChatPromptBuilder
from haystack.components.joiners import DocumentJoiner
from haystack.components.rankers import LostInTheMiddleRanker
from haystack.components.retrievers import TextEmbeddingRetriever
from haystack.dataclasses import ChatMessage, ToolCall
from haystack.tools import PipelineTool
from haystack_integrations.components.retrievers.qdrant import QdrantEmbeddingRetriever
from haystack_integrations.document_stores.qdrant import QdrantDocumentStore
from minilm import SIZE
from world import K

TEMPLATE = """Answer from this context.

{% set context = documents | map(attribute="content") | join("\n\n") %}{{ context[:room] }}

Question: {{ question }}"""


@component
class Rewriter:
    def __init__(self, world):
        self.world = world

    @component.output_types(query=str)
    def run(self, query: str):
        return {"query": self.world.rewrite(query)}


@component
class TextEmbedder:
    def __init__(self, world):
        self.world = world

    @component.output_types(embedding=list[float])
    def run(self, text: str):
        return {"embedding": self.world.embed_query(text)}


@component
class Filter:
    def __init__(self, world):
        self.world = world

    @component.output_types(documents=list[Document])
    def run(self, documents: list[Document]):
        return {"documents": [document for document in documents if self.world.keeps(document.content)]}


@component
class Budget:
    """Tells the template how many characters of context it has room for."""

    def __init__(self, world):
        self.world = world

    @component.output_types(room=int)
    def run(self, documents: list[Document]):
        return {"room": len(packed(self.world, documents))}


@component
class ScriptedChatGenerator:
    def __init__(self, world):
        self.world = world

    @component.output_types(replies=list[ChatMessage])
    def run(self, messages: list[ChatMessage], tools: list | None = None):
        last = messages[-1]
        if tools and last.is_from("user"):
            call = ToolCall(tools[0].name, {"query": self.world.rewrite(last.text)}, id="1")
            return {"replies": [ChatMessage.from_assistant(tool_calls=[call])]}
        prompt = "\n".join(
            one.tool_call_result.result if one.is_from("tool") else one.text or "" for one in messages
        )
        text = self.world.reply(prompt)
        usage = {"prompt_tokens": len(prompt.split()), "completion_tokens": len(text.split())}
        return {"replies": [ChatMessage.from_assistant(text, meta={"usage": usage})]}


def packed(world, documents):
    return world.pack("\n\n".join(document.content for document in documents))


def retriever_of(world, chunks, top_k=K):
    store = QdrantDocumentStore(":memory:", embedding_dim=SIZE, progress_bar=False)
    store.write_documents(
        [
            Document(id=one["id"], content=one["text"], embedding=world.embed_document(one["text"]))
            for one in chunks
        ]
    )
    return QdrantEmbeddingRetriever(store, top_k=top_k)


def pipeline_of(components, connections):
    pipeline = Pipeline()
    for name, one in components.items():
        pipeline.add_component(name, one)
    for connection in connections:
        pipeline.connect(*connection.split())
    return pipeline


def answering(world):
    builder = ChatPromptBuilder(
        [ChatMessage.from_user(TEMPLATE)], ["documents", "question"], ["documents", "question", "room"]
    )
    components = {"filter": Filter(world), "budget": Budget(world), "prompt_builder": builder}
    connections = ["filter budget", "filter prompt_builder.documents", "budget prompt_builder.room"]
    return components | {"llm": ScriptedChatGenerator(world)}, [*connections, "prompt_builder llm.messages"]


def searching(world):
    components = {"rewriter": Rewriter(world), "text_embedder": TextEmbedder(world)}
    return components, ["rewriter text_embedder"]


def rag_pipeline(world):
    (first, before), (last, after) = searching(world), answering(world)
    links = ["text_embedder retriever.query_embedding", "retriever filter"]
    pipeline = pipeline_of(
        first | {"retriever": retriever_of(world, world.chunks)} | last, before + links + after
    )

    def ask(question):
        result = pipeline.run({"rewriter": {"query": question}, "prompt_builder": {"question": question}})
        return result["llm"]["replies"][0].text

    return pipeline, ask


def joined_retrievers(world):
    """Two retrievers, a joiner and a ranker, as in the tutorial on hybrid retrieval."""
    (first, before), (last, after) = searching(world), answering(world)
    middle = {
        "wide": retriever_of(world, world.chunks),
        "narrow": TextEmbeddingRetriever(
            text_embedder=TextEmbedder(world), retriever=retriever_of(world, world.chunks, 2)
        ),
        "joiner": DocumentJoiner("reciprocal_rank_fusion"),
        "ranker": LostInTheMiddleRanker(),
        "answer_builder": AnswerBuilder(),
    }
    links = ["text_embedder wide.query_embedding", "rewriter narrow.query", "wide joiner", "narrow joiner"]
    links += ["joiner ranker", "ranker filter", "llm answer_builder.replies"]
    pipeline = pipeline_of(first | middle | last, before + links + after)
    return (
        pipeline,
        lambda text: pipeline.run({"query": text, "question": text})["answer_builder"]["answers"][0].data,
    )


def agent(world):
    components = {"embedder": TextEmbedder(world), "retriever": retriever_of(world, world.chunks)}
    search = pipeline_of(
        components | {"filter": Filter(world)}, ["embedder retriever.query_embedding", "retriever filter"]
    )
    tool = PipelineTool(
        search,
        name="search",
        description="Searches the documents.",
        input_mapping={"query": ["embedder.text"]},
        outputs_to_string={"source": "documents", "handler": lambda documents: packed(world, documents)},
    )
    app = Agent(
        chat_generator=ScriptedChatGenerator(world), tools=[tool], system_prompt="Search, then answer."
    )
    return app, lambda question: app.run([ChatMessage.from_user(question)])["last_message"].text


APPS = {
    "Haystack pipeline": rag_pipeline,
    "Haystack joined retrievers": joined_retrievers,
    "Haystack agent": agent,
}

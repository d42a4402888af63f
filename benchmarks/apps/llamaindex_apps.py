"""The kinds of app that LlamaIndex's tutorials build. The agent has the default store, the others Qdrant."""

import asyncio
import warnings

from llama_index.core import (
    Document,
    PromptTemplate,
    StorageContext,
    VectorStoreIndex,
    get_response_synthesizer,
)
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.chat_engine import CondensePlusContextChatEngine
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.indices.query.query_transform.base import IdentityQueryTransform
from llama_index.core.llms import ChatMessage, ChatResponse, LLMMetadata
from llama_index.core.llms.callbacks import llm_chat_callback
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.query_engine import TransformQueryEngine
from llama_index.core.retrievers import TransformRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle
from llama_index.core.tools import ToolSelection
from llama_index.core.workflow import Event, StartEvent, StopEvent, Workflow, step
from llama_index.vector_stores.qdrant import QdrantVectorStore
from qdrant_client import QdrantClient
from world import K

warnings.filterwarnings("ignore", "Payload indexes have no effect")
UNKNOWN, SO_FAR = "I don't know.", "Answer so far: "


def index_of(world, on_qdrant=True):
    class MiniLM(BaseEmbedding):
        def _get_text_embedding(self, text):
            return world.embed_document(text)

        def _get_query_embedding(self, query):
            return world.embed_query(query)

        async def _aget_query_embedding(self, query):
            return world.embed_query(query)

    store = QdrantVectorStore("notes", QdrantClient(":memory:")) if on_qdrant else None
    documents = [Document(text=chunk["text"], id_=chunk["doc_id"]) for chunk in world.chunks]
    storage = StorageContext.from_defaults(vector_store=store)
    return VectorStoreIndex.from_documents(documents, storage, embed_model=MiniLM())


def model_of(world):
    class Scripted(FunctionCallingLLM):
        metadata = property(
            lambda self: LLMMetadata(
                context_window=128_000, is_chat_model=True, is_function_calling_model=True
            )
        )

        def reply(self, messages, tools=()):
            last, prompt = messages[-1], "\n".join(message.content or "" for message in messages)
            if tools and last.role == "user":
                query = {"query": last.content}
                call = ToolSelection(tool_id="1", tool_name=tools[0].metadata.name, tool_kwargs=query)
                return ChatResponse(
                    message=ChatMessage("", role="assistant", additional_kwargs={"calls": [call]})
                )
            text = last.content if last.role == "tool" else world.reply(prompt)
            if text == UNKNOWN and SO_FAR in prompt:
                text = prompt.partition(SO_FAR)[2]
            usage = {"prompt_tokens": len(prompt.split()), "completion_tokens": len(text.split())}
            return ChatResponse(message=ChatMessage(text, role="assistant"), delta=text, raw={"usage": usage})

        @llm_chat_callback()
        def chat(self, messages, tools=(), **options):
            return self.reply(messages, tools)

        @llm_chat_callback()
        async def achat(self, messages, tools=(), **options):
            return self.reply(messages, tools)

        @llm_chat_callback()
        def stream_chat(self, messages, tools=(), **options):
            return (reply for reply in [self.reply(messages, tools)])

        @llm_chat_callback()
        async def astream_chat(self, messages, tools=(), **options):
            async def parts():
                yield self.reply(messages, tools)

            return parts()

        def complete(self, prompt, **options):
            raise NotImplementedError("This is a chat model.")

        acomplete = stream_complete = astream_complete = complete

        def _prepare_chat_with_tools(self, tools, chat_history=None, **options):
            return {"messages": chat_history, "tools": tools}

        def get_tool_calls_from_response(self, response, **options):
            return response.message.additional_kwargs.get("calls", [])

    return Scripted()


def filter_of(world):
    class Filter(BaseNodePostprocessor):
        def _postprocess_nodes(self, nodes, query_bundle=None):
            return [node for node in nodes if world.keeps(node.text)]

    return Filter()


def rewriter_of(world):
    class Rewriter(IdentityQueryTransform):
        """As HyDE does, it changes what is embedded, and leaves the question for the prompt."""

        def _run(self, query_bundle, metadata):
            question = query_bundle.query_str
            return QueryBundle(question, custom_embedding_strs=[world.rewrite(question)])

    return Rewriter()


def template(world, text, variable="context_str"):
    return PromptTemplate(text, function_mappings={variable: lambda **given: world.pack(given[variable])})


def prompts_of(world):
    return {
        "text_qa_template": template(world, "Answer from this context.\n\n{context_str}\n\n{query_str}"),
        "refine_template": template(
            world, "{query_str}\nMore context:\n{context_msg}\n" + SO_FAR + "{existing_answer}", "context_msg"
        ),
    }


def engine_of(world, on_qdrant=True, **options):
    options |= prompts_of(world) | {"similarity_top_k": K, "node_postprocessors": [filter_of(world)]}
    return index_of(world, on_qdrant).as_query_engine(model_of(world), **options)


def query_engine(world, **options):
    engine = TransformQueryEngine(engine_of(world, **options), rewriter_of(world))
    return engine, lambda question: str(engine.query(question))


def streaming_refine(world):
    return query_engine(world, streaming=True, response_mode="refine")


def chat_engine(world):
    engine = CondensePlusContextChatEngine.from_defaults(
        TransformRetriever(index_of(world).as_retriever(similarity_top_k=K), rewriter_of(world)),
        model_of(world),
        context_prompt=template(world, "Answer from this context.\n\n{context_str}"),
        node_postprocessors=[filter_of(world)],
    )
    return engine, lambda question: str(engine.chat(question, chat_history=[]))


def agent(world):
    engine, _ = query_engine(world, on_qdrant=False)

    async def search_documents(query: str) -> str:
        """Answers a question from the documents."""
        return str(await engine.aquery(query))

    app = FunctionAgent(tools=[search_documents], llm=model_of(world), system_prompt="Search, then answer.")

    async def ask(question):
        return str(await app.run(question))

    return app, lambda question: asyncio.run(ask(question))


class Found(Event):
    query: str
    nodes: list[NodeWithScore]


def workflow(world):
    retriever, keep = index_of(world).as_retriever(similarity_top_k=K), filter_of(world)
    writer = get_response_synthesizer(model_of(world), streaming=True, **prompts_of(world))

    class Rag(Workflow):
        @step
        async def retrieve(self, ev: StartEvent) -> Found:
            query = ev.get("query")
            nodes = retriever.retrieve(world.rewrite(query))
            return Found(query=query, nodes=keep.postprocess_nodes(nodes, query_str=query))

        @step
        async def synthesize(self, ev: Found) -> StopEvent:
            return StopEvent(result=await writer.asynthesize(ev.query, nodes=ev.nodes))

    async def ask(question):
        return str(await (await app.run(query=question)).get_response())

    app = Rag()
    return app, lambda question: asyncio.run(ask(question))


APPS = {
    "LlamaIndex query engine": query_engine,
    "LlamaIndex streaming refine": streaming_refine,
    "LlamaIndex chat engine": chat_engine,
    "LlamaIndex agent": agent,
    "LlamaIndex workflow": workflow,
}

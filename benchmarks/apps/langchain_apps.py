"""The kinds of app that the RAG tutorials of LangChain and LangGraph build, on an embedded Qdrant."""

from typing import TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain_classic.chains import create_retrieval_chain
from langchain_classic.chains.combine_documents import create_stuff_documents_chain
from langchain_classic.retrievers import ContextualCompressionRetriever
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.tools import tool
from langchain_qdrant import QdrantVectorStore
from langgraph.graph import START, StateGraph
from world import K

PROMPT = ChatPromptTemplate([("system", "Answer from this context.\n\n{context}"), ("human", "{input}")])


def store_of(world):
    class MiniLM(Embeddings):
        def embed_documents(self, texts):
            return list(map(world.embed_document, texts))

        def embed_query(self, text):
            return world.embed_query(text)

    documents = [Document(chunk["text"], metadata={"source": chunk["doc_id"]}) for chunk in world.chunks]
    return QdrantVectorStore.from_documents(documents, MiniLM(), location=":memory:")


def model_of(world, calls_tool=False):
    class Scripted(BaseChatModel):
        _llm_type = property(lambda self: "scripted")

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, stop=None, run_manager=None, **options):
            question = next(message.text for message in reversed(messages) if message.type == "human")
            if calls_tool and messages[-1].type == "human":
                call = {"name": "retrieve_context", "args": {"query": world.rewrite(question)}, "id": "1"}
                reply = AIMessage("", tool_calls=[call])
            else:
                reply = AIMessage(world.reply("\n".join(message.text for message in messages), question))
            return ChatResult(generations=[ChatGeneration(message=reply)])

    return Scripted()


def filtered_retriever(world):
    class Filter(BaseDocumentCompressor):
        def compress_documents(self, documents, query, callbacks=None):
            return [document for document in documents if world.keeps(document.page_content)]

    base = store_of(world).as_retriever(search_kwargs={"k": K})
    return ContextualCompressionRetriever(base_compressor=Filter(), base_retriever=base)


def joined(world, documents):
    return world.pack("\n\n".join(document.page_content for document in documents))


def lcel_chain(world):
    def keep(documents):
        return [document for document in documents if world.keeps(document.page_content)]

    retriever = store_of(world).as_retriever(search_kwargs={"k": K})
    context = RunnableLambda(world.rewrite) | retriever | keep | (lambda documents: joined(world, documents))
    chain = (
        {"context": context, "input": RunnablePassthrough()} | PROMPT | model_of(world) | StrOutputParser()
    )
    return chain, chain.invoke


def retrieval_chain(world):
    def trimmed(prompt):
        system, question = prompt.to_messages()
        return [("system", world.pack(system.text)), question]

    retriever = (lambda asked: world.rewrite(asked["input"])) | filtered_retriever(world)
    chain = create_retrieval_chain(retriever, create_stuff_documents_chain(trimmed | model_of(world), PROMPT))
    return chain, lambda question: chain.invoke({"input": question})["answer"]


def state_graph(world):
    store, model = store_of(world), model_of(world)

    class State(TypedDict):
        question: str
        query: str
        context: list[Document]
        answer: str

    def analyze(state):
        return {"query": world.rewrite(state["question"])}

    def retrieve(state):
        return {"context": store.similarity_search(state["query"], k=K)}

    def grade(state):
        return {"context": [document for document in state["context"] if world.keeps(document.page_content)]}

    def generate(state):
        prompt = PROMPT.invoke({"input": state["question"], "context": joined(world, state["context"])})
        return {"answer": model.invoke(prompt).content}

    graph = StateGraph(State).add_sequence([analyze, retrieve, grade, generate])
    graph = graph.add_edge(START, "analyze").compile()
    return graph, lambda question: graph.invoke({"question": question})["answer"]


def asking(agent):
    return agent, lambda question: agent.invoke({"messages": [("user", question)]})["messages"][-1].text


def tool_agent(world):
    retriever = filtered_retriever(world)

    @tool(response_format="content_and_artifact")
    def retrieve_context(query: str):
        """Finds passages that bear on a query."""
        documents = retriever.invoke(query)
        return joined(world, documents), documents

    return asking(create_agent(model_of(world, calls_tool=True), [retrieve_context]))


def prompt_agent(world):
    retriever = filtered_retriever(world)

    @dynamic_prompt
    def with_context(request):
        documents = retriever.invoke(world.rewrite(request.state["messages"][-1].text))
        return f"Answer from this context.\n\n{joined(world, documents)}"

    return asking(create_agent(model_of(world), [], middleware=[with_context]))


APPS = {
    "LCEL chain": lcel_chain,
    "create_retrieval_chain": retrieval_chain,
    "LangGraph graph": state_graph,
    "LangChain agent with a tool": tool_agent,
    "LangChain agent with a dynamic prompt": prompt_agent,
}

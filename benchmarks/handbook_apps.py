"""Apps, a judge and a metric on the handbook. They answer at once, so that the time is ragstage's own."""

import os
import re
from functools import cache
from types import SimpleNamespace

import handbook

import ragstage

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"
section = cache(handbook.section)


def search(question, k):
    return [section(at) for at in handbook.ranked(handbook.number_in(question), k)]


def reply(prompt):
    return handbook.answer(re.findall(r"## \w+\n\n.*", prompt) or ["##\n\nNothing."])


def build(length=1000):
    return SimpleNamespace(
        retrieve=lambda query, k: [text[:length] for text in search(query, k)],
        generate=lambda question, chunks: reply("\n".join(chunks)),
    )


@ragstage.step("retrieve")
def marked_search(query, k=5):
    return search(query, k)


def marked(question):
    return reply("\n".join(marked_search(question)))


def build_langchain():
    from langchain_core.documents import Document
    from langchain_core.prompts import PromptTemplate
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import RunnablePassthrough

    class Retriever(BaseRetriever):
        k: int = 5

        def _get_relevant_documents(self, query):
            return [Document(text) for text in search(query, self.k)]

    context = Retriever() | (lambda found: "\n".join(document.page_content for document in found))
    prompt = PromptTemplate.from_template("{context}\n\n{question}")
    return (
        {"context": context, "question": RunnablePassthrough()} | prompt | (lambda value: reply(value.text))
    )


def build_llamaindex():
    from llama_index.core.query_engine import CustomQueryEngine
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import NodeWithScore, TextNode

    class Retriever(BaseRetriever):
        similarity_top_k = 5

        def _retrieve(self, query):
            return [
                NodeWithScore(node=TextNode(text=t)) for t in search(query.query_str, self.similarity_top_k)
            ]

    class Engine(CustomQueryEngine):
        retriever: BaseRetriever

        def custom_query(self, query_str):
            return reply("\n".join(node.text for node in self.retriever.retrieve(query_str)))

    return Engine(retriever=Retriever())


def build_haystack():
    from haystack import Document, Pipeline, component
    from haystack.components.builders import PromptBuilder

    @component
    class Retriever:
        @component.output_types(documents=list[Document])
        def run(self, query: str, top_k: int = 5):
            return {"documents": [Document(content=text) for text in search(query, top_k)]}

    @component
    class Generator:
        @component.output_types(replies=list[str])
        def run(self, prompt: str):
            return {"replies": [reply(prompt)]}

    template = "{% for document in documents %}{{ document.content }}\n{% endfor %}\n{{ query }}"
    pipeline = Pipeline()
    pipeline.add_component("retriever", Retriever())
    pipeline.add_component("prompt", PromptBuilder(template, required_variables="*"))
    pipeline.add_component("generator", Generator())
    pipeline.connect("retriever", "prompt.documents")
    pipeline.connect("prompt", "generator")
    return pipeline


def judge(criterion, sample):
    def claim(text):
        chunks = tuple(at for at, chunk in enumerate(sample.context) if text.rstrip(".") in chunk)
        return ragstage.Claim(text, "supported" if chunks else "unsupported", chunks=chunks)

    return ragstage.Assessment(claims=tuple(map(claim, sample.answer.split(". "))))


judge.criteria = ["faithfulness"]
words = ragstage.Metric(
    "words", lambda case, trace: len(trace.answer.split()), bounds=(0, None), higher_is_better=False
)

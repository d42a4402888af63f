"""An ordinary LangChain chain, which knows nothing of ragstage.

    pip install langchain-core
    ragstage run examples/cases.jsonl --pipeline examples/langchain/app.py:chain

It runs with no key: put your own embeddings and chat model in the place of the two stand-ins.
"""

import re
import zlib
from pathlib import Path

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompt_values import PromptValue
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.vectorstores import InMemoryVectorStore


def words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))


class WordEmbeddings(Embeddings):
    """Stands in for an embedding model."""

    def embed_query(self, text: str) -> list[float]:
        present = {zlib.crc32(word.encode()) % 512 for word in words(text)}
        return [float(at in present) + 1e-6 for at in range(512)]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]


def quote_the_best_line(prompt: PromptValue) -> str:
    """Stands in for a chat model."""
    context, question = (str(message.content) for message in prompt.to_messages())
    best = max(context.splitlines()[1:], key=lambda line: len(words(line) & words(question)), default="")
    return best if words(best) & words(question) else "I don't know."


documents = [
    Document(line, metadata={"source": str(path)})
    for path in sorted((Path(__file__).parents[1] / "corpus").glob("*.md"))
    for line in path.read_text("utf-8").splitlines()
]
store = InMemoryVectorStore.from_documents(documents, WordEmbeddings())
prompt = ChatPromptTemplate([("system", "Answer from these notes only.\n{context}"), ("human", "{question}")])


def as_lines(found: list[Document]) -> str:
    return "\n".join(document.page_content for document in found)


chain = (
    {"context": store.as_retriever(search_kwargs={"k": 1}) | as_lines, "question": RunnablePassthrough()}
    | prompt
    | RunnableLambda(quote_the_best_line)
    | StrOutputParser()
)

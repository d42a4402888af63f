"""A campsite's help bot: an ordinary LangChain app, which knows nothing of ragstage."""

import re
from pathlib import Path

from langchain_core.embeddings import Embeddings
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_text_splitters import RecursiveCharacterTextSplitter

PAGES = [path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("handbook/*.md"))]


def keywords(text):
    return {word[:5] for word in re.findall(r"\w{4,}", text.lower())}


class KeywordEmbeddings(Embeddings):
    vocabulary = sorted(keywords(" ".join(PAGES)))

    def embed_query(self, text):
        present = keywords(text)
        return [(word in present) + at / 1e6 for at, word in enumerate(self.vocabulary)]  # `at` breaks ties

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


def quote_the_closest_sentence(prompt):
    notes, question = (message.content for message in prompt.to_messages())
    sentences = re.split(r"\n+|(?<=\.) ", notes)[1:]
    return max(sentences, key=lambda sentence: len(keywords(sentence) & keywords(question)))


# These two stand-ins need no key. Real models go here, such as OpenAIEmbeddings() and ChatOpenAI().
embeddings = KeywordEmbeddings()
model = RunnableLambda(quote_the_closest_sentence)


def as_text(documents):
    return "\n".join(document.page_content for document in documents)


def build(chunk_size=100, k=2):
    splitter = RecursiveCharacterTextSplitter(chunk_size=chunk_size, chunk_overlap=0)
    store = InMemoryVectorStore.from_documents(splitter.create_documents(PAGES), embeddings)
    retriever = store.as_retriever(search_kwargs={"k": k})
    prompt = ChatPromptTemplate([("system", "Answer from these notes.\n{notes}"), ("human", "{question}")])
    inputs = {"notes": retriever | as_text, "question": RunnablePassthrough()}
    return inputs | prompt | model | StrOutputParser()


chain = build()

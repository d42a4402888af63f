"""What an app under test is built on: paragraphs, embeddings and a scripted model, with a fault to plant."""

import json
import re
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
from minilm import embed

FAULTS = ("ranking", "retrieval", "rerank", "context", "query", "generation")
K = 4
_RANKS = {"ranking": 8, "retrieval": 101}
"""How far down each fault pushes the evidence, at least."""


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def _letters(text):
    return re.sub(r"\\n|[\W_]", "", text)


class World:
    """Every hook is sound until `fault` names the stage that it stands for."""

    def __init__(self, documents, cases):
        self.fault = None
        self.cases = cases
        self.chunks = [
            {"id": f"{document['id']}-{number}", "doc_id": document["id"], "text": text}
            for document in documents
            for number, text in enumerate(filter(str.strip, document["text"].split("\n")))
        ]
        self._vectors = np.array([embed(chunk["text"]) for chunk in self.chunks])
        self._by_question = defaultdict(list)
        for case in cases:
            self._by_question[case["question"].strip()].append(case)

    @classmethod
    def of(cls, folder):
        return cls(read_lines(Path(folder, "corpus.jsonl")), read_lines(Path(folder, "cases.jsonl")))

    def embed_document(self, text):
        return embed(text).tolist()

    def embed_query(self, query):
        """The faults 'ranking' and 'retrieval' turn the query's vector away from its evidence."""
        vector = embed(query)
        if self.fault in _RANKS and (cases := self._by_question.get(query.strip())):
            quote = cases[0]["evidence"][0]["text"]
            held = self._vectors[[quote in chunk["text"] for chunk in self.chunks]]
            wanted = min(_RANKS[self.fault], len(self.chunks) - len(held))
            while len(held) and (self._vectors @ vector > (held @ vector).max() + 1e-5).sum() < wanted:
                vector = vector - 0.005 * held[(held @ vector).argmax()]
        return vector.tolist()

    def rewrite(self, question):
        """The fault 'query' keeps two words."""
        return " ".join(question.split()[:2]) if self.fault == "query" else question

    def keeps(self, text):
        """For a post-processor. The fault 'rerank' drops half of all paragraphs."""
        return self.fault != "rerank" or zlib.crc32(text.encode()) % 2 == 0

    def pack(self, context):
        """For the text of the prompt's context. The fault 'context' cuts it short."""
        return context[: len(context) // 8] if self.fault == "context" else context

    def question_in(self, prompt):
        return max((question for question in self._by_question if question in prompt), key=len, default="")

    def reply(self, prompt, question=None):
        """The model, which is right if the evidence is in its prompt, but for the fault 'generation'."""
        if self.fault == "generation":
            return "Xyzzy."
        read = _letters(prompt)
        for case in self._by_question.get((question or self.question_in(prompt)).strip(), ()):
            if _letters(case["evidence"][0]["text"]) in read:
                return case["reference"]
        return "I don't know."

"""An app with no framework, whose functions are marked as steps."""

from minilm import SIZE
from qdrant_client import QdrantClient, models
from world import K

import ragstage


def marked_functions(world):
    client = QdrantClient(":memory:")
    client.create_collection("notes", models.VectorParams(size=SIZE, distance=models.Distance.COSINE))
    points = [
        models.PointStruct(id=number, vector=world.embed_document(chunk["text"]), payload=chunk)
        for number, chunk in enumerate(world.chunks)
    ]
    client.upsert("notes", points)

    @ragstage.step("retrieve")
    def search(query, limit=K):
        return [
            hit.payload for hit in client.query_points("notes", world.embed_query(query), limit=limit).points
        ]

    @ragstage.step("rerank")
    def keep(hits):
        return [hit for hit in hits if world.keeps(hit["text"])]

    @ragstage.step("generate")
    def complete(prompt):
        return world.reply(prompt)

    def answer(question):
        notes = "\n\n".join(hit["text"] for hit in keep(search(world.rewrite(question))))
        return complete(f"Answer from these notes.\n\n{world.pack(notes)}\n\nQuestion: {question}")

    return answer, answer


APPS = {"Marked functions": marked_functions}

"""Made-up recorded traces of any size, for timing."""

import json
import random


def write_traces(path, cases, *, seed=0, distinct_chunks=None, chunks=10, length=600):
    """Quote labels; a fifth of the cases miss, and a tenth have their quote cut across two chunks.

    Every chunk is new, which is the slowest case, unless `distinct_chunks` limits them.
    """
    draw, luck = random.Random(0), random.Random(seed)
    words = ["".join(draw.choices("etaoinshrdlucmfwypvbgk", k=draw.randint(2, 9))) for _ in range(5000)]
    sentences = [
        " ".join(draw.choices(words, k=draw.randint(8, 20))).capitalize() + "." for _ in range(20000)
    ]

    def text():
        return " ".join(draw.choices(sentences, k=length // 50))[:length]

    pool = [text() for _ in range(distinct_chunks or 0)]
    with path.open("w") as file:
        for number in range(cases):
            texts = draw.sample(pool, chunks) if pool else [text() for _ in range(chunks)]
            quote, fate, at = (
                " ".join(draw.choices(words, k=16)) + ".",
                luck.random(),
                int(luck.random() ** 2 * (chunks - 1)),
            )
            if fate > 0.3:
                texts[at] = f"{texts[at][:200]} {quote} {texts[at]}"[:length]
            elif fate > 0.2:
                texts[at], texts[at + 1] = (
                    f"{texts[at]} {quote[:50]}"[-length:],
                    f"{quote[50:]} {texts[at + 1]}"[:length],
                )
            row = {
                "id": f"q{number}",
                "question": " ".join(draw.choices(words, k=8)) + "?",
                "reference": quote[:30].rpartition(" ")[0],
                "evidence": [quote],
                "tags": [f"tag{number % 7}"],
                "retrieved": [{"id": f"c{number}-{rank}", "text": text} for rank, text in enumerate(texts)],
                "answer": quote if fate > 0.35 else draw.choice(sentences),
            }
            file.write(json.dumps(row) + "\n")

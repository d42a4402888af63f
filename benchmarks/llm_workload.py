"""The samples that the LLM judge benchmarks share, each with the scores that it should get."""

import json
import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

METRICS = ("faithfulness", "answer_relevance", "correctness", "context_precision", "context_recall")
MODEL = "gpt-4.1-mini"
CHUNKS, SENTENCES_A_CHUNK, WORDS_A_SENTENCE, ANSWER_SENTENCES = 5, 10, 15, 4


def sentence(rng):
    """Made-up words of 5.5 letters on average, a little longer than those of English prose."""
    # The last is long enough not to read as an abbreviation, such as "res.", which would end no sentence.
    lengths = [*(rng.randint(3, 8) for _ in range(WORDS_A_SENTENCE - 1)), 6]
    words = ("".join(rng.choices("aeioubdklmnprstv", k=length)) for length in lengths)
    return " ".join(words).capitalize() + "."


def sample(number):
    """Under "expected" are the scores that follow from how it is made, for a judge that compares words."""
    rng = random.Random(number)
    chunks = [[sentence(rng) for _ in range(SENTENCES_A_CHUNK)] for _ in range(CHUNKS)]
    ranks = sorted(rng.sample(range(1, CHUNKS + 1), rng.randint(1, 2)))
    reference = [chunks[rank - 1][0] for rank in ranks] + [sentence(rng)] * (2 - len(ranks))
    correct, relevant = rng.random() < 0.7, rng.random() < 0.9
    answer = list(reference) if correct else []
    while len(answer) < ANSWER_SENTENCES:
        answer.append(chunks[len(answer)][1] if rng.random() < 0.7 else sentence(rng))
    subject = answer[0] if relevant else sentence(rng).replace(" ", "y ")  # no answer has a y
    return {
        "id": f"q{number}",
        "question": f"What about {' '.join(subject.lower().split()[:8])}?",
        "context": [" ".join(chunk) for chunk in chunks],
        "answer": " ".join(answer),
        "reference": " ".join(reference),
        "expected": {
            "faithfulness": sum(any(said in chunk for chunk in chunks) for said in answer) / len(answer),
            "answer_relevance": float(relevant),
            "correctness": float(correct),
            "context_precision": sum(place / rank for place, rank in enumerate(ranks, 1)) / len(ranks),
            "context_recall": len(ranks) / 2,
        },
    }


def write_samples(path, how_many):
    samples = [sample(number) for number in range(how_many)]
    path.write_text("".join(json.dumps(row) + "\n" for row in samples))
    return samples


def ragstage_command(cases, protocol, url, *options):
    metrics = [part for metric in METRICS for part in ("-m", metric)]
    judge = ["--judge", f"{protocol}:{MODEL}", "--base-url", url]
    return [sys.executable, "-m", "ragstage", "run", str(cases), "--json", *judge, *metrics, *options]


def bad_one_in_ten(kind):
    """A script for the server: each request goes wrong by a seeded draw of its own."""
    rng = random.Random(kind)
    return lambda call: kind if rng.random() < 0.1 else None

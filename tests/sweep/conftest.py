"""A small pipeline whose right answers are known by construction."""

from pathlib import Path

import pytest

APP = '''
from collections import Counter

calls = Counter()


class Bot:
    """The evidence for question n is at rank n % 6 + 1. The generator reads only `reach` chunks."""

    def __init__(self, reach, padding):
        self.reach, self.padding = reach, padding

    def retrieve(self, query, k):
        calls["retrieve"] += 1
        number = int(query.split()[1])
        chunks = [f"Filler {rank} of no use." + " pad" * self.padding for rank in range(30)]
        chunks[number % 6] = f"The code of item {number} is x{number}x."
        return chunks[:k]

    def generate(self, question, chunks):
        calls["generate"] += 1
        found = [chunk for chunk in chunks[: self.reach] if "code" in chunk]
        return found[0].split()[-1] if found else "I don't know."


def build(reach=2, padding=0):
    calls["build"] += 1
    if reach < 0:
        raise ValueError("reach must not be negative")
    return Bot(reach, padding)
'''


@pytest.fixture
def cases():
    return [
        {
            "id": f"q{n}",
            "question": f"Item {n} has which code?",
            "reference": f"x{n}x",
            "evidence": [f"The code of item {n} is x{n}x."],
        }
        for n in range(48)
    ]


@pytest.fixture
def app(cases, jsonl):
    """The pipeline's names. app.py and cases.jsonl are written too."""
    jsonl("cases.jsonl", cases)
    Path("app.py").write_text(APP)
    names = {}
    exec(APP, names)
    return type(
        "App", (), {name: staticmethod(names[name]) for name in ("build", "Bot")} | {"calls": names["calls"]}
    )

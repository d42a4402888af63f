"""What reading, checking and mining cost a case, at two sizes ten times apart.

python benchmarks/testset_reading.py [CASES]
"""

import json
import random
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from ragstage.formats.cases import read_test_set
from ragstage.testset.check import check_test_set
from ragstage.testset.mine import mine

CHUNKS_A_CASE, CHUNK_LENGTH = 10, 600


def write_files(folder, size):
    """Cases with their traces, and a corpus with one chunk for each case."""
    chance = random.Random(0)
    words = ["".join(chance.choices("etaoinshrdlucm", k=chance.randint(3, 9))) for _ in range(20_000)]
    chunks = [
        {
            "id": f"c{n}",
            "doc_id": f"d{n // 20}.md",
            "text": " ".join(chance.choices(words, k=120))[:CHUNK_LENGTH],
        }
        for n in range(size)
    ]
    with (folder / "cases.jsonl").open("w") as file:
        for n, chunk in enumerate(chunks):
            row = {
                "id": f"q{n}",
                "question": " ".join(chance.choices(words, k=8)) + "?",
                "reference": chance.choice(words),
                "evidence": [{"doc_id": chunk["doc_id"], "text": " ".join(chunk["text"].split()[5:20])}],
                "retrieved": [found | {"score": 0.5} for found in chance.sample(chunks, CHUNKS_A_CASE)],
                "answer": " ".join(chance.choices(words, k=20)),
            }
            file.write(json.dumps(row) + "\n")
    (folder / "corpus.jsonl").write_text("".join(json.dumps(chunk) + "\n" for chunk in chunks))


def microseconds_a_case(size):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_files(folder, size)
        cases = folder / "cases.jsonl"
        for job in (
            partial(read_test_set, cases),
            partial(check_test_set, cases, corpus=folder / "corpus.jsonl"),
            partial(mine, [cases], folder / "mined.jsonl", size=50),
        ):
            started = time.process_time()
            job()
            yield f"{1e6 * (time.process_time() - started) / size:,.0f}"


if __name__ == "__main__":
    largest = int(sys.argv[1]) if sys.argv[1:] else 100_000
    print("| Cases | Read, µs of CPU a case | `check` with a corpus | `mine` |\n|--:|--:|--:|--:|")
    for size in (largest // 10, largest):
        print(f"| {size:,} | {' | '.join(microseconds_a_case(size))} |")

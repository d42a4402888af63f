"""How good a sweep's choice is, what it spends, and whether its gain can be trusted.

    python benchmarks/sweep.py XQUAD_EN_FOLDER [--cases 400] [--seeds 20] [--equal] [--check-full-grid]

Each seed draws cases and a generator's luck, and runs `ragstage.sweep` on 48 settings of a BM25 pipeline.
The generator is scripted: its chance of a right answer falls if the evidence is missing, and with the length
of the context. Its luck is drawn anew for every prompt, which is the hardest kind for a search. The script
gives each setting's true score, over all of XQuAD's questions, and what a full grid would score and spend.
With --equal, every setting has the same chance on each question.
"""

import argparse
import itertools
import random
import tempfile
import time
import zlib
from collections import Counter
from functools import cache
from pathlib import Path
from statistics import fmean

from xquad_bot import Retriever, cut, read_lines

import ragstage

VARY = {"chunk_size": [200, 400, 800, 1600], "k": [1, 2, 3, 5, 8, 12], "prompt": ["plain", "focused"]}
GRID = list(itertools.product(*VARY.values()))
BASELINE = 400, 5, "plain"


class World:
    def __init__(self, folder, equal):
        self.cases = {case["question"].strip(): case for case in read_lines(folder / "cases.jsonl")}
        self.equal, self.calls = equal, Counter()
        documents = read_lines(folder / "corpus.jsonl")
        retrievers = {size: Retriever(cut(documents, size)) for size in VARY["chunk_size"]}
        self.search = cache(lambda size, question: retrievers[size].retrieve(question, max(VARY["k"])))
        self.truth = {
            setting: fmean(self.chance(q, self.context(q, setting), setting[2]) for q in self.cases)
            for setting in GRID
        }

    def context(self, question, setting):
        return self.search(setting[0], question)[: setting[1]]

    def chance(self, question, chunks, prompt):
        case = self.cases[question]
        if self.equal:  # documents differ in how hard they are
            return 0.4 + 0.5 * luck(case["group"])
        own = (chunk["text"] for chunk in chunks if chunk["doc_id"] == case["group"])
        if not any(case["reference"] in text for text in own):
            return 0.05
        length = sum(len(chunk["text"]) for chunk in chunks)
        return 0.97 / (1 + length / (30_000 if prompt == "focused" else 15_000))

    def answer(self, seed, question, chunks, size, prompt):
        is_right = luck(seed, question, size, len(chunks), prompt) < self.chance(question, chunks, prompt)
        return self.cases[question]["reference"] if is_right else "Something else."

    def sweep(self, seed, questions, **options):
        def build(chunk_size=BASELINE[0], prompt=BASELINE[2]):
            async def retrieve(query, k):
                return self.search(chunk_size, query)[:k]

            async def generate(question, chunks):
                self.calls["generator"] += 1
                return self.answer(seed, question, chunks, chunk_size, prompt)

            return {"retrieve": retrieve, "generate": generate}

        def judge(criterion, sample):
            self.calls["judge"] += 1
            return ragstage.Assessment(label="correct" if sample.answer in sample.reference else "wrong")

        self.calls.clear()
        cases = [self.cases[question] for question in questions]
        with tempfile.TemporaryDirectory() as store:
            # Only the two metrics that the sweep reads, which halves the time.
            options |= {"metrics": ["correctness", "context.recall"], "store": store, "progress": False}
            return ragstage.sweep(cases, build, vary=VARY, judge=judge, config=False, **options)

    def full_grid(self, seed, questions):
        """Each setting's score, and the calls, where no answer is judged twice."""
        answers = {
            s: [(q, self.answer(seed, q, self.context(q, s), s[0], s[2])) for q in questions] for s in GRID
        }
        scores = {s: fmean(answer == self.cases[q]["reference"] for q, answer in answers[s]) for s in GRID}
        return scores, len(GRID) * len(questions) + len(set().union(*answers.values()))


def luck(*parts):
    return random.Random(zlib.crc32(repr(parts).encode())).random()


def setting_of(trial):
    return tuple(trial.params[name] for name in VARY)


def measure(world, seed, size):
    questions = random.Random(seed).sample(list(world.cases), min(size, len(world.cases)))
    found = world.sweep(seed, questions)
    scores, calls = world.full_grid(seed, questions)
    chosen, truth = setting_of(found.best), world.truth
    true_gain = truth[chosen] - truth[BASELINE]
    return {
        "points behind the full grid's choice, in true score": 100
        * (truth[max(GRID, key=scores.get)] - truth[chosen]),
        "points behind the truly best setting": 100 * (max(truth.values()) - truth[chosen]),
        "points behind the full grid's best, in that grid's own scores": 100
        * (max(scores.values()) - scores[chosen]),
        "% of the full grid's generator and judge calls": 100 * world.calls.total() / calls,
        "% of intervals that hold the true gain": 100
        * (found.gain.low - 1e-9 <= true_gain <= found.gain.high + 1e-9),
        "% of sweeps that claim a gain": 100 * found.improved,
        "points of true gain": 100 * true_gain,
        "points of measured gain": 100 * found.gain.mean,
    }


def check_full_grid(world):
    """The scripted full grid must be what the product's own gives."""
    questions = random.Random(0).sample(list(world.cases), 30)
    found, (scores, calls) = world.sweep(0, questions, full_grid=True), world.full_grid(0, questions)
    assert world.calls.total() == calls and len(found.trials) == len(scores), (world.calls, calls)
    print(f"--full-grid made the {calls:,} calls that the script counts.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", type=int, default=400)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--equal", action="store_true")
    parser.add_argument("--check-full-grid", action="store_true")
    asked = parser.parse_args()
    world = World(asked.folder, asked.equal)
    if asked.check_full_grid:
        check_full_grid(world)
    rows = []
    for seed in range(asked.first_seed, asked.first_seed + asked.seeds):
        rows.append(measure(world, seed, asked.cases))
        print(f"seed {seed}:", *(f"{value:.2f}" for value in rows[-1].values()), flush=True)
    print(f"{asked.seeds} seeds of {asked.cases} cases, in {time.process_time():.0f} CPU seconds")
    for name in rows[0]:
        print(
            f"{fmean(row[name] for row in rows):7.2f}  {name} (at most {max(row[name] for row in rows):.1f})"
        )


if __name__ == "__main__":
    main()

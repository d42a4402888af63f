"""Answers a second of the local judge, against its entailment model in transformers at full precision.

Usage: python benchmarks/local_judge_speed.py DATA --peer PYTHON [--answers N] [--rounds N]

PYTHON is an interpreter with torch and transformers. It gets one pair for each claim, ready made, and the
faster of two ways to batch them counts. The judge's time includes everything from the text to the verdicts.
The two take turns, with other answers in each round, so that a slow spell of the machine strikes both.
"""

import argparse
import asyncio
import gzip
import json
import os
import random
import resource
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

CONCURRENCY = 8


def run_peer():
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    folder, answers = json.load(sys.stdin)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32).eval()

    def seconds(batches):
        start = time.perf_counter()
        with torch.inference_mode():
            for batch in batches:
                premises, hypotheses = map(list, zip(*batch, strict=True))
                model(**tokenizer(premises, hypotheses, padding=True, return_tensors="pt"))
        return time.perf_counter() - start

    singles = [[pair] for pairs in answers for pair in pairs]
    seconds(singles[:3])
    print(
        json.dumps(
            {"a pair at a time": seconds(singles), "an answer at a time": seconds(filter(None, answers))}
        )
    )


def time_peer(python, samples):
    from huggingface_hub import hf_hub_download

    from ragstage.judges.local import files
    from ragstage.judges.local.passages import Context
    from ragstage.judges.local.statements import statements_of
    from ragstage.judges.local.support import look_up

    folder = files.locate(files.ENTAILMENT, None)
    for name in ("config.json", "tokenizer_config.json"):
        hf_hub_download(files.ENTAILMENT.repository, name, revision=files.ENTAILMENT.revision)
    answers = []
    for sample in samples:
        context = Context(sample.context)
        lookups = [look_up(statement, context) for statement in statements_of(sample.answer, sample.question)]
        answers.append([(lookup.premise, lookup.hypothesis) for lookup in lookups])
    done = subprocess.run(
        [python, "-P", __file__, "--as-peer"],
        input=json.dumps([str(folder), answers]),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"},
    )
    return json.loads(done.stdout)


async def time_judge(samples):
    from ragstage.judges.local.judge import LocalJudge

    judge, limit = LocalJudge(None), asyncio.Semaphore(CONCURRENCY)

    async def one(sample):
        async with limit:
            assessment = await judge.assess("faithfulness", sample)
        assert assessment.status == "scored", assessment.reason

    start = time.perf_counter()
    await asyncio.gather(*map(one, samples))
    return time.perf_counter() - start


def main():
    from ragstage.records.judgement import Sample

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--peer", required=True, help="a Python that has torch and transformers")
    parser.add_argument("--answers", type=int, default=20, help="in each round")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with gzip.open(arguments.data / "faithfulness/fit/ragtruth_qa.jsonl.gz") as file:
        rows = [json.loads(line) for line in file]
    rows = random.Random(0).sample(rows, arguments.answers * arguments.rounds + 1)
    warm_up, *samples = (Sample(row["question"], row["answer"], tuple(row["context"])) for row in rows)
    first, times = asyncio.run(time_judge([warm_up])), defaultdict(list)
    for turn in range(arguments.rounds):
        batch = samples[turn :: arguments.rounds]
        for way, seconds in time_peer(arguments.peer, batch).items():
            times[f"transformers fp32, {way}"].append(seconds)
        times["local judge"].append(asyncio.run(time_judge(batch)))
    peer = min((rounds for name, rounds in times.items() if name != "local judge"), key=sum)
    print(
        "| Back end | Answers a second | Against the faster transformers run | By round |\n|---|---|---|---|"
    )
    for name, rounds in times.items():
        by_round = ", ".join(f"{theirs / own:.1f}" for theirs, own in zip(peer, rounds, strict=True))
        print(f"| {name} | {len(samples) / sum(rounds):.2f} | {sum(peer) / sum(rounds):.1f}x | {by_round} |")
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )
    print(f"\nThe judge's first answer, with loading: {first:.1f} s. Its peak memory: {megabytes:.0f} MB.")


if __name__ == "__main__":
    run_peer() if sys.argv[1:] == ["--as-peer"] else main()

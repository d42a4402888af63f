"""The local judge's whole process, against one that runs its entailment model in transformers.

Usage: python benchmarks/local_judge_speed.py DATA --peer PYTHON [--answers N] [--rounds N]

PYTHON is an interpreter with torch and transformers. It gets one pair for each claim or point, ready made,
and batches them by length. Both are timed from start to exit. They take turns, and the median round counts.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

CONCURRENCY = 8
BATCH = 16


def run_peer(folder, pairs):
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32).eval()
    pairs.sort(key=lambda pair: len(tokenizer(*pair).input_ids))
    with torch.inference_mode():
        for start in range(0, len(pairs), BATCH):
            premises, hypotheses = map(list, zip(*pairs[start : start + BATCH], strict=True))
            model(**tokenizer(premises, hypotheses, padding=True, return_tensors="pt"))


def run_judge(criterion, samples):
    import asyncio

    import msgspec

    from ragstage.judges.local.judge import LocalJudge
    from ragstage.records.judgement import Sample

    async def assess_all():
        judge, limit = LocalJudge(None), asyncio.Semaphore(CONCURRENCY)

        async def one(sample):
            async with limit:
                assessment = await judge.assess(criterion, sample)
            assert assessment.status != "failed", assessment.reason

        await asyncio.gather(*map(one, msgspec.convert(samples, list[Sample])))

    asyncio.run(assess_all())


def seconds(python, role, *arguments):
    import msgspec

    start = time.perf_counter()
    subprocess.run(
        [python, "-P", __file__, role],
        input=msgspec.json.encode(arguments),
        check=True,
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"},
    )
    return time.perf_counter() - start


def pairs_of(criterion, sample):
    from ragstage.judges.local.completeness import points_of
    from ragstage.judges.local.lookups import look_up
    from ragstage.judges.local.passages import Context
    from ragstage.judges.local.statements import statements_of

    if criterion == "faithfulness":
        statements, context = statements_of(sample.answer, sample.question), Context(sample.context)
    else:
        statements, context = points_of(sample.reference[0]), Context([sample.answer])
    if not context.passages:  # the judge, too, then calls no model
        return []
    return [
        (one.premise, one.hypothesis) for one in (look_up(statement, context) for statement in statements)
    ]


def main():
    sys.path.insert(0, str(Path(__file__).parents[1] / "scripts" / "local_judge"))
    from huggingface_hub import hf_hub_download
    from readings import load

    from examples import sample_of
    from ragstage.judges.local.files import ENTAILMENT, locate
    from ragstage.records.judgement import Sample

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--peer", required=True, help="a Python that has torch and transformers")
    parser.add_argument("--answers", type=int, default=30, help="for each criterion")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    folder = str(locate(ENTAILMENT, None))
    for name in ("config.json", "tokenizer_config.json"):
        hf_hub_download(ENTAILMENT.repository, name, revision=ENTAILMENT.revision)
    first = Sample(answer="Paying late costs 10%.", context=("The late fee is 10%.",))
    _, *starts = (seconds(sys.executable, "judge", "faithfulness", [first]) for _ in range(6))
    print(f"A process that gives one score, after a warm start: {statistics.median(starts):.2f} s\n")
    print("| Job | Answers | Pairs | Local judge | transformers | Times as fast |\n|---|---|---|---|---|---|")
    long_references = load(arguments.data, "correctness/fit/ragchecker_pairs")
    for criterion, rows in (
        ("faithfulness", load(arguments.data, "faithfulness/fit/ragtruth_qa")),
        ("correctness", [row | {"answer": row["first"]} for row in long_references]),
    ):
        samples = [sample_of(criterion, row) for row in random.Random(0).sample(rows, arguments.answers)]
        pairs = [pair for sample in samples for pair in pairs_of(criterion, sample)]
        rounds = [
            (
                seconds(sys.executable, "judge", criterion, samples),
                seconds(arguments.peer, "peer", folder, pairs),
            )
            for _ in range(arguments.rounds)
        ]
        own, peer = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"| {criterion} | {len(samples)} | {len(pairs)} | {own:.1f} s | {peer:.1f} s | {peer / own:.1f} |"
        )


if __name__ == "__main__":
    role = {"judge": run_judge, "peer": run_peer}.get(sys.argv[-1])
    role(*json.load(sys.stdin)) if role else main()

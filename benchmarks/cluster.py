"""Traces that `ragstage monitor` judges in a second, in one process and on a Dask cluster on 127.0.0.1.

    python benchmarks/cluster.py [--seconds 40]

A trace has five chunks of about 100 words and an answer of three sentences, and no two are alike. Each rate
is counted over a fixed time, once the model is loaded. A judge that answers at once shows how much the one
coordinating process can hand out.
"""

import argparse
import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil

import ragstage
from ragstage.text.sentences import split_sentences

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.dask_cluster import Cluster

DEMO = Path(ragstage.__file__).parent / "demo"
INSTANT = (
    "async def judge(criterion, sample):\n    return {'faithfulness': True, 'retrieval': [3] * "
    "5}.get(criterion, 1)\n"
)
SECONDS_TO_START = 90


def write_log(path, traces):
    chance = random.Random(0)
    text = " ".join(
        line for file in sorted(DEMO.glob("corpus/*")) for line in file.read_text().splitlines()[1:]
    )
    sentences = [sentence.text for sentence in split_sentences(text)]
    a_chunk = round(100 * len(sentences) / len(text.split()))
    questions = [json.loads(line)["question"] for line in (DEMO / "cases.jsonl").read_text().splitlines()]
    with path.open("w") as file:
        for number in range(traces):
            chunks = [chance.sample(sentences, a_chunk) for _ in range(5)]
            # Reworded, since a sentence that stands in a chunk as it is may need no model.
            said = [
                f"For ride {number}, {one[0].lower()}{one[1:]}"
                for one in chance.sample(chunks[0] + chunks[1], 3)
            ]
            trace = {
                "id": number,
                "time": "2027-01-01T00:00:00Z",
                "question": f"About ride {number}: {chance.choice(questions)}",
                "retrieved": [" ".join(chunk) for chunk in chunks],
                "answer": " ".join(said),
            }
            file.write(json.dumps(trace) + "\n")


def judged(folder):
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"file:{folder}/store/ragstage.db?mode=ro", uri=True)) as store,
    ):
        query = "SELECT total(scored) FROM hours WHERE tag = '' AND signal = 'faithfulness'"
        return store.execute(query).fetchone()[0]
    return 0


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def measure(judge, workers, traces, seconds):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_log(folder / "log.jsonl", traces)
        (folder / "instant.py").write_text(INSTANT)
        command = [sys.executable, "-m", "ragstage", "monitor", "log.jsonl", "--follow", "--judge", judge]
        others = []
        if workers:
            cluster = stack.enter_context(Cluster(folder))
            cluster.fill(workers)
            command += ["--scheduler", cluster.address]
            others = [cluster.scheduler]
        environment = os.environ | {"RAGSTAGE_STORE": "store"}
        monitor = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        stack.callback(monitor.wait)
        stack.callback(monitor.kill)
        deadline = time.monotonic() + SECONDS_TO_START
        while judged(folder) < 4 * max(workers, 1):
            assert monitor.poll() is None and time.monotonic() < deadline, "nothing was judged"
            time.sleep(0.1)
        before, began, cpu = (
            judged(folder),
            time.perf_counter(),
            [cpu_seconds(one) for one in (monitor, *others)],
        )
        time.sleep(seconds)
        done, took = judged(folder) - before, time.perf_counter() - began
        assert 0 < done < traces - before, "the log ran out, or nothing was judged"
        costs = [
            (cpu_seconds(one) - at) / done * 1000 for one, at in zip((monitor, *others), cpu, strict=True)
        ]
    where = f"{workers} workers" if workers else "one process"
    spent = " and ".join(f"{cost:.1f}" for cost in costs)
    print(f"| {judge.partition('.')[0]} | {where} | {done / took:.2f} | {spent} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=40)
    seconds = parser.parse_args().seconds
    print(
        "| Judge | Where | Traces a second | CPU ms a trace in `monitor`, and in the scheduler "
        "|\n|---|---|---|---|"
    )
    measure("local", 0, int(50 * seconds), seconds)
    measure("local", 2, int(50 * seconds), seconds)
    measure("instant.py:judge", 2, int(200 * seconds), seconds / 5)


if __name__ == "__main__":
    main()

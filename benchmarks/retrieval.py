"""Times `ragstage retrieval` beside pytrec_eval, ir_measures and ranx, as whole processes.

python -m venv /tmp/retrieval-peers
/tmp/retrieval-peers/bin/pip install pytrec-eval-terrier ir_measures ranx
python benchmarks/retrieval.py /tmp/retrieval-peers/bin/python [--queries N]
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median_low

DOCUMENTS = 1000
ALL_TOOLS = {"ragstage": 21, "pytrec_eval": 21, "ir_measures": 1, "ranx": 1}
FASTEST_TOOLS = {"ragstage": 3, "pytrec_eval": 3}
"""Each with its number of rounds."""


def write_files(folder, name, queries, documents):
    """A run, the same lines shuffled, qrels with 3 judgements a query, and qrels with one for every fifth."""
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)
    query, rank = np.divmod(np.arange(queries * documents), documents)
    doc = (rng.integers(8_000_000, size=queries)[query] + rank * 7919) % 8_841_823
    score = np.sort(rng.gamma(4, 3, (queries, documents)))[:, ::-1].ravel()
    run = pl.DataFrame({"query": query, "doc": doc, "rank": rank + 1, "score": score}).select(
        pl.format("q{}", "query"),
        pl.lit("Q0").alias("Q0"),
        pl.format("doc{}", "doc"),
        "rank",
        "score",
        pl.lit("bm25"),
    )

    def write(rows, ending):
        rows.write_csv(folder / f"{name}.{ending}", separator=" ", include_header=False, float_precision=6)

    write(run, "run")
    write(run[rng.permutation(len(run))], "shuffled")
    for ending, judged in (("sparse", 3), ("dense", documents // 5)):
        # Judged documents lean to the top of the list. A fifth of them were not retrieved.
        ranks = np.argsort(rng.random((queries, documents)) * np.arange(1, documents + 1))[:, :judged]
        rows = run[(ranks + np.arange(queries)[:, None] * documents).ravel()]
        unretrieved = pl.Series(np.where(rng.random(len(rows)) < 0.2, "x", ""))
        grades = pl.Series("grade", rng.integers(1 if ending == "sparse" else 0, 4, len(rows)))
        write(rows.select("query", 0, pl.col("doc") + unretrieved, grades), ending)


def measure(command):
    """Seconds, CPU seconds, peak megabytes, and what was printed."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0), errors.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{errors.read().decode()}")
        return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read()


def run_tool(tool, peers, qrels, run):
    if tool == "ragstage":
        *costs, printed = measure([sys.executable, "-m", "ragstage", "retrieval", qrels, run, "--json"])
        return *costs, [metric["mean"] for metric in json.loads(printed)["metrics"].values()]
    *costs, printed = measure([peers, Path(__file__).with_name("retrieval_peers.py"), tool, qrels, run])
    return *costs, list(map(float, printed.split()))


def run_in_turn(rounds, peers, qrels, run):
    """The tools take turns, so that a slow spell of the machine strikes them alike."""
    trials = {tool: [] for tool in rounds}
    for turn in range(max(rounds.values())):
        for tool in (tool for tool in rounds if turn < rounds[tool]):
            trials[tool].append(run_tool(tool, peers, qrels, run))
    return {tool: sorted(found) for tool, found in trials.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peers", help="the Python of an environment that has the peers")
    parser.add_argument("--queries", type=int, default=7000)
    options = parser.parse_args()
    size = f"{options.queries:,} x {DOCUMENTS:,}"
    inputs = {
        size: ("large.sparse", "large.run", ALL_TOOLS),
        f"{size}, shuffled lines": ("large.sparse", "large.shuffled", FASTEST_TOOLS),
        f"{size}, 200 judged a query": ("large.dense", "large.run", FASTEST_TOOLS),
        "200 x 20": ("small.sparse", "small.run", ALL_TOOLS),
    }
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        # In another process, because a child's peak memory starts from its parent's.
        with multiprocessing.Pool(1) as pool:
            pool.starmap(
                write_files, [(folder, "large", options.queries, DOCUMENTS), (folder, "small", 200, 20)]
            )
        os.sync()  # or the first tool would share the cores with the writing
        for tool in ALL_TOOLS:  # fills the caches of byte code and of ranx's compiled functions
            run_tool(tool, options.peers, folder / "small.sparse", folder / "small.run")
        print(
            "| Input | Tool | Seconds (range) | CPU s | Peak MB | Time / ragstage's | Largest gap in a mean |"
        )
        print("| --- | --- | ---: | ---: | ---: | ---: | ---: |")
        for name, (qrels, run, rounds) in inputs.items():
            found = run_in_turn(rounds, options.peers, folder / qrels, folder / run)
            ours = median_low(found["ragstage"])
            for tool, trials in found.items():
                seconds, cpu, megabytes, means = median_low(trials)
                spread = f" ({trials[0][0]:.2f}-{trials[-1][0]:.2f})" * (len(trials) > 1)
                gap = max(abs(a - b) for a, b in zip(means, ours[3], strict=True))
                print(
                    f"| {name} | {tool} | {seconds:.2f}{spread} | {cpu:.2f} | {megabytes:,.0f} "
                    f"| {seconds / ours[0]:.1f} | {gap:.0e} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()

"""How many scores `ragstage run` loses, or gets wrong, when one reply in ten is bad.

Usage: python benchmarks/llm_bad_replies.py [--samples N]
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
from pathlib import Path

from llm_workload import METRICS, bad_one_in_ten, ragstage_command, write_samples
from support.llm_server import LlmServer

KINDS = ("429", "500", "malformed", "missing", "fenced", "truncated", "hanging")


def measure(protocol, kind, how_many):
    with tempfile.TemporaryDirectory() as folder, LlmServer(script=bad_one_in_ten(kind)) as server:
        samples = write_samples(cases := Path(folder, "cases.jsonl"), how_many)
        expected = {sample["id"]: sample["expected"] for sample in samples}
        impatience = ("--judge-timeout", "2") if kind == "hanging" else ()
        command = ragstage_command(cases, protocol, server.url, "--concurrency", "32", *impatience)
        settings = {"RAGSTAGE_STORE": folder, f"{protocol.upper()}_API_KEY": "none"}
        done = subprocess.run(command, cwd=folder, env=os.environ | settings, capture_output=True, text=True)
    if not done.stdout:
        raise SystemExit(done.stderr)
    values = [
        (case["scores"][metric]["value"], expected[case["id"]][metric])
        for case in json.loads(done.stdout)["cases"]
        for metric in METRICS
        if case["scores"][metric]["status"] == "scored"
    ]
    scores = how_many * len(METRICS)
    return len(server.calls), scores, scores - len(values), sum(not math.isclose(*pair) for pair in values)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=500)
    samples = parser.parse_args().samples
    print("| Bad reply | Protocol | Requests | Scores | Failed | Wrong |\n|---|---|--:|--:|--:|--:|")
    for kind in KINDS:
        for protocol in ("openai", "anthropic"):
            counts = " | ".join(f"{number:,}" for number in measure(protocol, kind, samples))
            print(f"| {kind} | {protocol} | {counts} |", flush=True)


if __name__ == "__main__":
    main()

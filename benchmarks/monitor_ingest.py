"""How fast `ragstage monitor` reads a log, and in how much memory.

    python benchmarks/monitor_ingest.py [--lines 1000000]

The whole command is timed, from its start to its report, at 1% sampling and with no judge. A trace line
holds a question, five chunks with their text and an answer. A log of a tenth the size shows the memory.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

DAYS = 10
START = time.time() - DAYS * 86400  # a report leaves out traces that are dated ahead
WORDS = ["the", "a", "late", "fee", "invoice", "is", "due", "within", "thirty", "days", "refund", "station"]


def sentence(chance, words):
    return " ".join(chance.choices(WORDS, k=words)).capitalize() + "."


def traces(chance):
    return [
        {
            "question": sentence(chance, 12),
            "tags": [chance.choice(["billing", "parking", "passes"])],
            "retrieved": [
                {"id": f"c{chance.randrange(9999)}", "text": sentence(chance, 60), "score": chance.random()}
                for _ in range(5)
            ],
            "answer": sentence(chance, 40),
            "latency": chance.lognormvariate(0, 0.4),
        }
        for _ in range(1000)
    ]


def write_lines(path, lines):
    bodies = [json.dumps(trace)[1:] for trace in traces(random.Random(0))]
    with path.open("w") as file:
        for number in range(lines):
            when = datetime.fromtimestamp(START + DAYS * 86400 * number / lines, UTC).isoformat()
            file.write(f'{{"id": "trace-{number}", "time": "{when}", {bodies[number % len(bodies)]}\n')


def write_otlp(path, lines):
    """A line for each trace, of three spans."""

    def span(number, attributes):
        return {
            "traceId": "@id",
            "spanId": f"{number:016x}",
            "parentSpanId": f"{1:016x}" if number > 1 else "",
            "startTimeUnixNano": "@time000000000",
            "endTimeUnixNano": "@time900000000",
            "attributes": [{"key": key, "value": {"stringValue": text}} for key, text in attributes.items()],
        }

    bodies, kind = [], "openinference.span.kind"
    for trace in traces(random.Random(0)):
        found = {
            f"retrieval.documents.{at}.document.content": chunk["text"]
            for at, chunk in enumerate(trace["retrieved"])
        }
        spans = [
            span(1, {kind: "CHAIN", "input.value": trace["question"], "output.value": trace["answer"]}),
            span(2, {kind: "RETRIEVER", "input.value": trace["question"], **found}),
            span(3, {kind: "LLM", "llm.output_messages.0.message.content": trace["answer"]}),
        ]
        bodies.append(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}) + "\n")
    with path.open("w") as file:
        for number in range(lines):
            body = bodies[number % len(bodies)].replace("@id", f"{number + 1:032x}")
            file.write(body.replace("@time", str(int(START + DAYS * 86400 * number / lines))))


def measure(name, write, lines):
    with tempfile.TemporaryDirectory() as folder:
        write(log := Path(folder, "log.jsonl"), lines)
        command = [
            sys.executable,
            "-m",
            "ragstage",
            "monitor",
            log,
            "--sample",
            "0.01",
            "--judge",
            "none",
            "--json",
        ]
        environment = os.environ | {"RAGSTAGE_STORE": f"{folder}/store"}
        began = time.perf_counter()
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
        )
        report = json.loads(process.stdout.read())
        _, _, used = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        assert (report["intake"]["lines"], report["intake"]["bad_lines"]) == (lines, 0)
        cells = (
            name,
            f"{lines:,}",
            f"{log.stat().st_size / 1e6:,.0f} MB",
            f"{report['traces']:,}",
            f"{seconds:.1f}",
            f"{used.ru_utime + used.ru_stime:.1f}",
            f"{lines / seconds:,.0f}",
            f"{used.ru_maxrss / 1024:.0f} MB",
        )
        print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_000_000)
    lines = parser.parse_args().lines
    print("| Log | Lines | Size | Kept | Seconds | CPU seconds | Lines a second | Peak memory |")
    print("|---" * 8 + "|")
    measure("trace lines", write_lines, lines // 10)
    measure("trace lines", write_lines, lines)
    measure("OTLP JSON", write_otlp, lines // 5)


if __name__ == "__main__":
    main()

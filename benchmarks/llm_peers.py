"""Calls, tokens, CPU and wall time for five judged metrics: ragstage and its peers, on a loopback server.

Usage: python benchmarks/llm_peers.py [--samples N] [--bad truncated] [--environments FOLDER]

Each peer is installed once, in an environment of its own. The server works on so many chat requests at a
time, whoever asks, and answers requests for embeddings at once.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from llm_workload import METRICS, MODEL, bad_one_in_ten, ragstage_command, sample, write_samples
from support.llm_server import BAD_REPLIES, LlmServer, Raw, judge_by_words

REQUIREMENTS = {
    "ragas": ("ragas==0.4.3", "instructor==1.18.0", "langchain-community==0.4.1", "openai==3.77.0"),
    "autoevals": ("autoevals==0.4.1", "openai==3.77.0"),
    "deepeval": ("deepeval==4.3.1", "openai==3.77.0"),
}
TOOLS = {
    "ragstage": "ragstage",
    "ragas": "Ragas 0.4.3, strictness 1",
    "autoevals": "autoevals 0.4.1",
    "autoevals-tuned": "autoevals, strictness 1",
    "deepeval": "DeepEval 4.3.1",
    "deepeval-tuned": "DeepEval, reasons off, shared client",
}
QUIET = {"RAGAS_DO_NOT_TRACK": "true", "DEEPEVAL_TELEMETRY_OPT_OUT": "1", "OPENAI_API_KEY": "none"}
STATEMENTS = re.findall(r"[^ ][^.]+\.", sample(0)["answer"])


def filled(schema, root, name="", salt=""):
    """A reply that fits a peer's schema, with as many statements as the answer has sentences."""
    if "$ref" in schema:
        return filled(root["$defs"][schema["$ref"].rpartition("/")[2]], root, name, salt)
    if "anyOf" in schema:
        return filled(schema["anyOf"][0], root, name, salt)
    if "enum" in schema:
        return schema["enum"][0]
    if "properties" in schema:
        return {key: filled(part, root, key, salt) for key, part in schema["properties"].items()}
    if "items" in schema:
        texts = schema["items"].get("type") == "string"
        length = 5 if "ContextualPrecisionVerdict" in root.get("$defs", ()) else len(STATEMENTS)
        return STATEMENTS if texts else [filled(schema["items"], root, name, salt)] * length
    return f"A short {name} {salt}." if schema["type"] == "string" else int(name != "noncommittal")


def reply_to_peer(call):
    if tools := call.body.get("tools"):
        schema = tools[0]["function"]["parameters"]
    elif described := call.body.get("response_format", {}).get("json_schema"):
        schema = described["schema"]
    elif "response_format" in call.body:  # Ragas has it in the system message
        schema = json.JSONDecoder().raw_decode(call.system[call.system.index("{") :])[0]
    else:  # G-Eval
        return {"reason": "A short reason.", "score": 10}
    return filled(schema, schema, salt=str(call.time))


class SharedServer(LlmServer):
    def __init__(self, in_flight, **options):
        super().__init__(model=MODEL, **options)
        self._slots = threading.Semaphore(in_flight)

    def respond(self, call):
        if not call.path.endswith("/embeddings"):
            with self._slots:
                return super().respond(call)
        texts = call.body["input"] if isinstance(call.body["input"], list) else [call.body["input"]]
        data = [{"object": "embedding", "index": at, "embedding": [0.6, 0.8]} for at in range(len(texts))]
        return Raw(200, {"object": "list", "data": data, "usage": {"prompt_tokens": 1, "total_tokens": 1}})

    def completion(self, call, text):
        body = super().completion(call, text)
        if tools := call.body.get("tools"):
            function = {"name": tools[0]["function"]["name"], "arguments": text.content}
            calls = [{"id": "1", "type": "function", "function": function}]
            body["choices"][0]["message"] |= {"content": None, "tool_calls": calls}
        return body


def python_for(peer, environments):
    folder = environments / peer
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    if not installed.exists() or installed.read_text().split() != list(REQUIREMENTS[peer]):
        print(f"Installing {peer} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS[peer]], check=True)
        installed.write_text("\n".join(REQUIREMENTS[peer]))
    return python


def children_cpu():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def run_once(tool, samples, latency, options):
    """The server's calls, the scores that came back, and the process's CPU and wall seconds."""
    server = SharedServer(
        options.in_flight,
        reply=judge_by_words if tool == "ragstage" else reply_to_peer,
        script=bad_one_in_ten(options.bad) if options.bad else (),
        latency=latency,
    )
    with tempfile.TemporaryDirectory() as folder, server:
        write_samples(cases := Path(folder, "cases.jsonl"), samples)
        if tool == "ragstage":
            command = ragstage_command(cases, "openai", server.url, "--concurrency", str(options.in_flight))
        else:
            # Twice as many metrics under way as the server has room for, so that it never waits for a peer.
            arguments = (tool, cases, server.url, MODEL, str(2 * options.in_flight))
            python = python_for(tool.partition("-")[0], options.environments)
            command = [python, Path(__file__).resolve().with_name("llm_peer_scoring.py"), *arguments]
        environment = os.environ | QUIET | {"OPENAI_BASE_URL": server.url, "RAGSTAGE_STORE": folder}
        cpu, started = children_cpu(), time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        cpu, wall = children_cpu() - cpu, time.perf_counter() - started
    if done.returncode:
        raise SystemExit(f"{tool} failed:\n{done.stderr}")
    if tool == "ragstage":
        scored = sum(summary["scored"] for summary in json.loads(done.stdout)["metrics"].values())
    else:
        scored = int(done.stdout.split()[-1])
    if scored < samples * len(METRICS) and not options.bad:
        raise SystemExit(f"{tool} lost scores on good replies:\n{done.stderr}")
    return server.calls, scored, cpu, wall


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--latency", type=float, default=0.2)
    parser.add_argument("--in-flight", type=int, default=16)
    parser.add_argument("--bad", choices=BAD_REPLIES, help="make one reply in ten bad in this way")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument(
        "--environments", type=Path, default=Path(tempfile.gettempdir(), "ragstage-llm-peers")
    )
    options = parser.parse_args()
    options.environments = options.environments.resolve()
    samples = options.samples
    print("| Tool | Calls | Prompt tokens | CPU | Start-up | Wall time | Scores lost |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for tool in options.tools:
        # The first run also fills the disk cache and compiles bytecode.
        start_cpu, start_wall = min(run_once(tool, 1, 0, options)[2:] for _ in range(2))
        calls, scored, cpu, wall = run_once(tool, samples, options.latency, options)
        cells = (
            TOOLS[tool],
            f"{len(calls) / samples:.3g}",
            f"{sum(call.tokens for call in calls) / samples:,.0f}",
            f"{1000 * (cpu - start_cpu) / (samples - 1):.1f} ms",
            f"{start_wall:.1f} s",
            f"{wall:.1f} s",
            str(samples * len(METRICS) - scored),
        )
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\nCalls, tokens and CPU are for one sample, and the last two columns for all {samples}.")


if __name__ == "__main__":
    main()

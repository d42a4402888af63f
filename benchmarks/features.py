"""Times features through the command line, Python and pytest, at three sizes a factor of ten apart.

python benchmarks/features.py [--only WORD ...] [--factors 1 10 100] [--cpu]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from llm_workload import MODEL
from support.llm_server import LlmServer
from timing import environment, measured, python

HERE = Path(__file__).parent
PRELUDE = "import ragstage as rs, handbook_apps as apps; "
TEST_FILE = """
import pytest, handbook, handbook_apps as apps

@pytest.mark.parametrize("n", range({size}))
def test_sample(assert_sample, n):
    sample = handbook.case(10 * n) | handbook.trace(10 * n)
    assert_sample(**sample, judge="exact", metrics=["default", apps.words], max={{"words": 99}})

def test_gate(assert_gate):
    assert_gate("good.json", baseline="worse.json", max={{"words": 99}})
"""
RUN_FILES = {"good.json": "traces.jsonl", "worse.json": "worse.jsonl"}


class Feature(NamedTuple):
    name: str
    smallest: int
    command: str | None
    script: str | None = None
    test: str | None = None
    before: str | None = None
    """A command that fills the store, and is not timed."""


def run(name, smallest, cases, options="", keywords="", judge="exact"):
    command = f"run {cases} --judge {judge} {options}"
    return Feature(name, smallest, command, f"rs.evaluate('{cases}', judge='{judge}', {keywords})")


def app(name, smallest, function, cases="cases.jsonl"):
    pipeline = f"handbook_apps.py:{function}"
    return run(name, smallest, cases, f"--pipeline {pipeline}", f"pipeline='{pipeline}'")


FEATURES = [
    run("Own metric", 50, "traces.jsonl", "-m handbook_apps.py:words", "metrics=apps.words", "none"),
    Feature("Own metric, a sample at a time", 2, None, test="test_sample"),
    Feature(
        "Gate on an own metric",
        50,
        "gate good.json --baseline worse.json --max words=99",
        "rs.gate('good.json', baseline='worse.json', max=dict(words=99))",
        "test_gate",
    ),
    Feature(
        "Compare three runs",
        50,
        "compare good.json worse.json good.json",
        "rs.compare('good.json', ['worse.json', 'good.json'])",
    ),
    Feature("Data frames", 50, None, "run = rs.load_run('good.json'); run.to_polars(); run.to_pandas()"),
    Feature(
        "Notebook views",
        50,
        None,
        "a, b = rs.load_run('good.json'), rs.load_run('worse.json'); "
        "[shown._repr_html_() for shown in (b, rs.compare(a, b), rs.gate(b, baseline=a))]",
    ),
    Feature("Report with before and after", 30, "report worse.json --baseline good.json --out report.html"),
    app("App with marked steps", 3, "marked"),
    app("LangChain app", 2, "build_langchain"),
    app("LlamaIndex app", 2, "build_llamaindex"),
    app("Haystack app", 2, "build_haystack"),
    run("Span file", 20, "cases.jsonl", "--traces spans.jsonl", "traces='spans.jsonl'", "none"),
    run("Excel", 30, "book.xlsx", judge="none"),
    run("Parquet", 30, "table.parquet", judge="none"),
    run(
        "JSON in a CSV cell",
        30,
        "nested.csv",
        "--map retrieved=log.reply.retrieved",
        "columns=dict(retrieved='log.reply.retrieved')",
        "none",
    ),
    Feature("SQuAD layout", 50, "testset convert squad.json --out converted.jsonl"),
    run(
        "Finding evidence in a corpus",
        3,
        "unlabelled.jsonl",
        "--pipeline handbook_apps.py:build --corpus corpus.jsonl",
        "pipeline=apps.build, corpus='corpus.jsonl'",
    ),
    app("Finding evidence by retrieval", 1, "build", "unlabelled.jsonl"),
    Feature("testset label", 3, "testset label unlabelled.jsonl --corpus corpus.jsonl --judge exact"),
    Feature(
        "Sweep of 6 settings",
        10,
        "sweep cases.jsonl --pipeline handbook_apps.py:build --judge exact "
        "--vary length=150,250,1000 --vary k=1,5",
        "rs.sweep('cases.jsonl', apps.build, vary=dict(length=[150, 250, 1000], k=[1, 5]), judge='exact')",
    ),
    run(
        "Citations",
        10,
        "traces.jsonl",
        "-m citation_recall",
        "metrics='citation_recall'",
        "handbook_apps.py:judge",
    ),
    run("Completeness", 10, "long.jsonl", "-m completeness", "metrics='completeness'"),
    run(
        "Cascade",
        1,
        "traces.jsonl",
        "-m faithfulness --base-url {llm}",
        "metrics='faithfulness', base_url='{llm}'",
        f"local+openai:{MODEL}",
    ),
    Feature("Import", 50, "import good.json", "rs.import_run('good.json')"),
    Feature("Push", 50, "push good.json --to {team}", "rs.push_run('good.json', '{team}')"),
    Feature("Monitor, with feedback", 30, "monitor log.jsonl --judge none"),
    Feature("Monitor, on spans", 20, "monitor spans.jsonl --judge none"),
    Feature(
        "Monitor, catching up",
        10,
        "monitor --catch-up --judge handbook_apps.py:judge",
        before="monitor log.jsonl --judge none",
    ),
]


def interfaces(feature):
    commands = {
        "command": feature.command,
        "Python": feature.script and python(PRELUDE + feature.script),
        "pytest": feature.test and f"-m pytest -q test_bot.py::{feature.test}",
    }
    return {name: command for name, command in commands.items() if command}


def write_inputs(folder, size, text):
    """Writes the files that `text` names. Another process does, since a child inherits its parent's peak."""
    if not folder.exists():
        folder.mkdir()
        for name in ("handbook.py", "handbook_apps.py", "synthetic.py"):
            shutil.copy(HERE / name, folder)
        (folder / "test_bot.py").write_text(TEST_FILE.format(size=size))
    run_files = {
        out: cases for out, cases in RUN_FILES.items() if out in text and not (folder / out).exists()
    }
    names = " ".join([text, *run_files.values()])
    subprocess.run([sys.executable, "handbook.py", str(size), names], cwd=folder, check=True)
    for out, cases in run_files.items():
        measured(
            f"run {cases} --judge none -m default -m handbook_apps.py:words --full --out {out}", folder, True
        )


@contextmanager
def addresses(command, store):
    """Starts the server on loopback that the command needs. Its time counts in the wall time only."""
    if "{llm}" in command:
        with LlmServer() as server:
            yield command.replace("{llm}", server.url)
    elif "{team}" in command:
        serve = [sys.executable, "-m", "ragstage", "serve", "--port", "0", "--json", "--judge", "none"]
        with subprocess.Popen(serve, env=environment(store), stdout=subprocess.PIPE) as server:
            try:
                yield command.replace("{team}", json.loads(server.stdout.readline())["url"])
            finally:
                server.terminate()
    else:
        yield command


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="rows whose name holds one of these words")
    parser.add_argument("--factors", type=int, nargs="+", default=[1, 10, 100], help="of each row's n")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a machine that is busy")
    options = parser.parse_args()
    os.environ["OPENAI_API_KEY"] = "none"
    factors, stores = options.factors, (f"store{n}" for n in count())
    print(f"| Feature | Through | n | {' | '.join(f'{factor} × n cases' for factor in factors)} |")
    print(f"|---|---|{'--:|' * (len(factors) + 1)}")
    with tempfile.TemporaryDirectory() as root:
        for feature in FEATURES:
            for interface, command in interfaces(feature).items():
                if not any(word.lower() in f"{feature.name} {interface}".lower() for word in options.only):
                    continue
                cells = []
                for size, store in zip(
                    (feature.smallest * factor for factor in factors), stores, strict=False
                ):
                    folder = Path(root, str(size))
                    write_inputs(folder, size, repr(feature))
                    if feature.before:
                        measured(feature.before, folder, True, store)
                    with addresses(command, folder / next(stores)) as addressed:
                        cells.append(measured(addressed, folder, options.cpu, store))
                print(
                    f"| {feature.name} | {interface} | {feature.smallest} | {' | '.join(cells)} |", flush=True
                )


if __name__ == "__main__":
    main()

"""How fast the HTML report opens, and how fast each page of the web app answers.

python benchmarks/web_pages.py [--report-cases 5000] [--sizes 100 10000 100000] [--runs 1000]
"""

import argparse
import json
import os
import random
import secrets
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import httpx2
from msgspec.structs import replace
from playwright.sync_api import sync_playwright
from synthetic import write_rows

from ragstage.sharing.records import MOST_RUN_BYTES
from ragstage.store.database import Database
from ragstage.store.runs import RunStore

COMMAND = [sys.executable, "-m", "ragstage"]
OFFLINE = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
DAYS_OF_TRACES = 30
SIGN_IN = "/sign-in-first"
# Each group has a new server. Its later rows are what its first page goes on to ask for.
VISITS = [
    {"Runs": "/"},
    {
        "a run": "/runs/latest",
        "↳ its list of cases": "/runs/latest/cases",
        "↳ by stage": "/runs/latest/cases?stage=retrieval",
        "↳ by text": "/runs/latest/cases?text=abc",
        "↳ one case": "/runs/latest/case?id=q7",
        "↳ the report, as a download": "/runs/latest/report",
    },
    {
        "Compare": "/compare",
        "↳ its changed cases": "/compare/cases",
        "↳ one case, before and after": "/compare/case?id=q7",
    },
    {"Label": "/label"},
    {
        "Error analysis": "/triage",
        "↳ one case to file": "/triage/case?id=q7",
        "↳ the taxonomy, as Markdown": "/triage/taxonomy",
    },
    {"Evidence": "/evidence", "↳ a search": "/evidence/passages?id=m7&words=fee"},
    {
        "Production": "/monitor",
        "↳ by hour": "/monitor?by=hour",
        "↳ one tag": "/monitor?tag=topic+7",
        "↳ its list of traces": "/monitor/cases",
        "↳ traces by text": "/monitor/cases?text=fee+7",
        "↳ one trace": "/monitor/case?id=t7",
    },
    {"/metrics": "/metrics"},
    {"signing in": SIGN_IN},
]


def ragstage(*arguments):
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, check=False)
    if done.returncode > 1 or "Traceback" in done.stderr:  # 1 is an alert
        sys.exit(done.stderr)


def recorded(cases, chunks_a_list, sentences_a_chunk, right=0.7):
    """Traces with a retrieved and a reranked list, on a corpus of 20,000 chunks."""
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghiklmnoprstu", k=chance.randint(3, 9))) for _ in range(20_000)]
    corpus = [
        [" ".join(chance.choices(words, k=14)).capitalize() + "." for _ in range(sentences_a_chunk)]
        for _ in range(20_000)
    ]
    for number in range(cases):
        picked = chance.sample(range(len(corpus)), chunks_a_list + 1)
        retrieved = [{"id": f"chunk-{at}", "text": " ".join(corpus[at])} for at in picked[:-1]]
        fact = chance.choice(corpus[chance.choice([*picked[:5], picked[-1]])])
        reranked = sorted(enumerate(retrieved), key=lambda pair: pair[0] + 4 * chance.random())
        yield {
            "id": f"q{number}",
            "question": " ".join(chance.choices(words, k=10)) + "?",
            "reference": fact,
            "evidence": [fact],
            "tags": [f"topic {number % 12}"],
            "retrieved": retrieved,
            "reranked": [chunk for _, chunk in reranked],
            "answer": fact if chance.random() < right else corpus[picked[0]][0],
        }


def make_run(*shape, **options):
    write_rows(Path("cases.jsonl"), recorded(*shape, **options))
    ragstage("run", "cases.jsonl", "--judge", "exact", "-k", "5")


def logged(traces):
    """Up to now. In the last tenth of the time, half of the searches find nothing."""
    chance, now = random.Random(0), time.time()
    for number in range(traces):
        lost = chance.random() < (0.5 if number > 0.9 * traces else 0.03)
        yield {
            "id": f"t{number}",
            "time": now - DAYS_OF_TRACES * 86_400 * (1 - number / traces),
            "question": f"What is fee {number}?",
            "tags": [f"topic {number % 12}"],
            "retrieved": [] if lost else [{"text": f"Fee {number} is due.", "score": chance.random()}],
            "answer": f"Fee {number} is due.",
            "latency": chance.lognormvariate(0, 0.4),
        }


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def measure_report(cases):
    make_run(cases, 20, 8)
    writing = timed(lambda: ragstage("report", "--out", "report.html"))
    report, times = Path("report.html").resolve(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        for _ in range(3):
            page = browser.new_page()
            page.goto(report.as_uri())
            opened = page.evaluate("performance.getEntriesByType('navigation')[0].domComplete")
            steps = page.evaluate(
                """async () => {
                    const until = async (selector, act) => {
                        const began = performance.now();
                        act();
                        while (!document.querySelector(selector)) await new Promise(setTimeout);
                        return performance.now() - began;
                    };
                    const field = document.querySelector('[name=text]');
                    const type = () => { field.value = 'q12'; field.form.dispatchEvent(new Event('input')); };
                    const open = () => document.querySelector('.row summary').click();
                    return [await until('#found a', type), await until('.chunk', open)];
                }"""
            )
            times.append([opened, *steps])
            left_out = page.locator("#cases > .notice").all_inner_texts()
            page.close()
    print("| cases | file | writing | opening | filtering | first case |\n|--:|--:|--:|--:|--:|--:|")
    medians = " | ".join(f"{statistics.median(column) / 1000:.2f} s" for column in zip(*times, strict=True))
    print(f"| {cases:,} | {report.stat().st_size / 1e6:.0f} MB | {writing:.1f} s | {medians} |\n")
    print(*left_out or ["No case is left out."], "\n")


def fill_store(size, runs):
    make_run(100, 5, 2)
    with Database() as database:
        store = RunStore(database)
        small = store.find("latest")
        for number in range(runs - 3):
            store.save_header(replace(small, id=f"earlier-{number}"))
    make_run(size, 5, 2)
    make_run(size, 5, 2, right=0.75)
    write_rows(Path("log.jsonl"), logged(size))
    ragstage("monitor", "log.jsonl", "--judge", "none")
    write_rows(Path("mined.jsonl"), ({"id": f"m{n}", "question": f"Is fee {n} due?"} for n in range(size)))
    write_rows(Path("corpus.jsonl"), ({"id": f"d{n}", "text": f"Fee {n} is due."} for n in range(1000)))


@contextmanager
def new_server():
    """Yields a function that gets a page, and the options that push a run to the server."""
    token = secrets.token_urlsafe()
    options = ["--cases", "mined.jsonl", "--corpus", "corpus.jsonl", "--judge", "none", f"--token={token}"]
    command = [*COMMAND, "serve", "--port", "0", "--json", *options]

    def get(path):
        if path == SIGN_IN:
            assert "Sign in" in client.get("/", headers={"Accept": "text/html"}).text
        else:
            headers = {"Authorization": f"Bearer {token}"}
            client.get(path, headers=headers, follow_redirects=True).raise_for_status()

    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            address = json.loads(server.stdout.readline())["url"]
            client = httpx2.Client(base_url=address, cookies={"rater": "ann"}, timeout=600, trust_env=False)
            get("/static/app.css")  # waits until the server is up
            yield get, ["--to", address, f"--token={token}"]
        finally:
            server.terminate()


def first_and_again(action):
    first, *again = (timed(action) for _ in range(4))
    return [f"{first:.2f} s", f"{statistics.median(again):.2f} s"]


def measure_sharing():
    """Times whole commands, each into an empty store. "Again" finds the run there already."""
    ragstage("run", "cases.jsonl", "--judge", "exact", "-k", "5", "--out", "run.json", "--full")
    with patch.dict(os.environ, RAGSTAGE_STORE="imported"):
        times = {"`ragstage import`": first_and_again(partial(ragstage, "import", "run.json"))}
    # A run past the limit of a push goes without its details.
    brief = ["--no-details"] * (Path("run.json").stat().st_size > MOST_RUN_BYTES)
    with patch.dict(os.environ, RAGSTAGE_STORE="pushed"), new_server() as (_, to):
        pushing = first_and_again(partial(ragstage, "push", "run.json", *to, *brief))
    return times | {"`ragstage push`": [cell + " without details" * bool(brief) for cell in pushing]}


def measure_app(sizes, runs):
    cells = defaultdict(list)
    for size in sizes:
        with scratch():
            fill_store(size, runs)
            for pages in VISITS:
                with new_server() as (get, _):
                    for name, path in pages.items():
                        cells[name] += first_and_again(partial(get, path))
            for name, times in measure_sharing().items():
                cells[name] += times
    columns = " | ".join(f"{size:,} cases, first | again" for size in sizes)
    print(f"| page, with {runs:,} runs in the store | {columns} |\n|---|{'--:|--:|' * len(sizes)}")
    for name, row in cells.items():
        print(f"| {name} | {' | '.join(row)} |")


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report-cases", type=int, default=5000, help="0 skips the report")
    parser.add_argument("--sizes", type=int, nargs="*", default=[100, 10_000, 100_000], help="of the app")
    parser.add_argument("--runs", type=int, default=1000)
    options = parser.parse_args()
    os.environ["RAGSTAGE_STORE"] = "store"
    if options.report_cases:
        with scratch():
            measure_report(options.report_cases)
    if options.sizes:
        measure_app(options.sizes, options.runs)

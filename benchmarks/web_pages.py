"""How fast the HTML report opens, and how fast the web app answers on a large store.

python benchmarks/web_pages.py [--report-cases 5000] [--cases 100000] [--runs 1000]
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

from ragstage.store.database import Database
from ragstage.store.runs import RunStore

COMMAND = [sys.executable, "-m", "ragstage"]
OFFLINE = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


def make_run(cases, chunks_a_list, sentences_a_chunk):
    """Recorded traces with a retrieved and a reranked list, on a corpus of 20,000 chunks."""
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghiklmnoprstu", k=chance.randint(3, 9))) for _ in range(20_000)]
    corpus = [
        [" ".join(chance.choices(words, k=14)).capitalize() + "." for _ in range(sentences_a_chunk)]
        for _ in range(20_000)
    ]
    with Path("cases.jsonl").open("w") as file:
        for number in range(cases):
            picked = chance.sample(range(len(corpus)), chunks_a_list + 1)
            retrieved = [{"id": f"chunk-{at}", "text": " ".join(corpus[at])} for at in picked[:-1]]
            fact = chance.choice(corpus[chance.choice([*picked[:5], picked[-1]])])
            reranked = sorted(enumerate(retrieved), key=lambda pair: pair[0] + 4 * chance.random())
            row = {
                "id": f"q{number}",
                "question": " ".join(chance.choices(words, k=10)) + "?",
                "reference": fact,
                "evidence": [fact],
                "tags": [f"topic {number % 12}"],
                "retrieved": retrieved,
                "reranked": [chunk for _, chunk in reranked],
                "answer": fact if chance.random() < 0.7 else corpus[picked[0]][0],
            }
            file.write(json.dumps(row) + "\n")
    subprocess.run(
        [*COMMAND, "run", "cases.jsonl", "--judge", "exact", "-k", "5"], check=True, capture_output=True
    )


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def measure_report(cases):
    make_run(cases, 20, 8)
    writing = timed(lambda: subprocess.run([*COMMAND, "report", "--out", "report.html"], check=True))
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


def measure_app(cases, runs):
    make_run(100, 5, 2)
    with Database() as database:
        store = RunStore(database)
        small = store.find("latest")
        for number in range(runs - 3):
            store.save_header(replace(small, id=f"earlier-{number}"))
    make_run(cases, 5, 2)
    subprocess.run([*COMMAND, "rescore", "latest"], check=True, capture_output=True)
    pages = {
        "history": "/",
        "one case": "/runs/latest/case?id=q7",
        "next case to label": "/label",
        "a run": "/runs/latest",
        "cases by stage": "/runs/latest/cases?stage=retrieval",
        "cases by text": "/runs/latest/cases?text=abc",
        "error analysis": "/triage",
        "one case to file": "/triage/case?id=q7",
        "comparison": "/compare",
    }
    with subprocess.Popen([*COMMAND, "serve", "--port", "0", "--json"], stdout=subprocess.PIPE) as server:
        try:
            address = json.loads(server.stdout.readline())["url"]
            client = httpx2.Client(base_url=address, cookies={"rater": "ann"}, timeout=600, trust_env=False)
            print(f"| page, with {runs:,} runs and {cases:,} cases | first | again |\n|---|--:|--:|")
            for name, path in pages.items():
                first, *again = (timed(lambda at=path: client.get(at).raise_for_status()) for _ in range(4))
                print(f"| {name} | {first:.2f} s | {statistics.median(again):.2f} s |")
        finally:
            server.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report-cases", type=int, default=5000, help="0 skips the report")
    parser.add_argument("--cases", type=int, default=100_000, help="0 skips the app")
    parser.add_argument("--runs", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if options.report_cases:
            os.environ["RAGSTAGE_STORE"] = "for-the-report"
            measure_report(options.report_cases)
        if options.cases:
            os.environ["RAGSTAGE_STORE"] = "for-the-app"
            measure_app(options.cases, options.runs)

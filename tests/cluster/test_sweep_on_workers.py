import os
from pathlib import Path

import ragstage

APP = """
import os

def build(depth=0):
    if depth < 0:
        raise ValueError("no such depth")

    def generate(question, chunks):
        return f"{question} right {os.getpid()}" if depth else "wrong"

    return {"retrieve": lambda query, k: [query], "generate": generate}
"""


def test_settings_are_built_and_run_on_the_workers(cluster, started, jsonl):
    Path("app.py").write_text(APP)
    jsonl("cases.jsonl", [{"question": f"q{n}", "keywords": ["right"]} for n in range(24)])
    options = ["--vary", "depth=-1,1", "--maximize", "keywords", "--judge", "none"]
    finish = started(
        "sweep", "cases.jsonl", "--pipeline", "app.py:build", *options, "--scheduler", cluster.address
    )
    found = finish()
    assert [trial["status"] for trial in found["trials"]] == ["best", "behind", "failed"]
    assert found["gain"]["mean"] == 1
    processes = {int(case.answer.split()[-1]) for case in ragstage.load_run(found["best"]["run"]).cases}
    assert processes and not processes & {os.getpid(), finish.process.pid}

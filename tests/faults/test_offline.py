import subprocess
import sys
from pathlib import Path

import ragstage
from ragstage.demo.bot import CASES
from ragstage.judges.local import files

GUARDED_DEMO = """
import os, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        print(event, arguments, file=sys.stderr, flush=True)
        os._exit(9)

sys.addaudithook(refuse)
from ragstage.demo import story
story.CASES, sys.argv[1:] = "few.jsonl", ["demo"]
import ragstage.__main__
"""


def test_the_demo_opens_no_connection_once_its_models_are_cached():
    """On a tenth of its cases, which ask the judge for all that the others do."""
    Path("few.jsonl").write_bytes(b"\n".join(CASES.read_bytes().splitlines()[::10]))
    for model in (files.ENTAILMENT, files.RANKER):
        files.locate(model, None)
    done = subprocess.run([sys.executable, "-c", GUARDED_DEMO], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    run = ragstage.load_run()
    assert run.judge.name == "local"
    assert all(run.metrics[name].scored for name in ("faithfulness", "correctness", "answer_relevance"))

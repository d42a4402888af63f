"""Half an emoji, or a NUL, in all that a pipeline or a judge can return."""

import json
import shlex
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import ragstage
from ragstage.reports.csv import render_csv
from ragstage.reports.html import render_report
from ragstage.reports.junit import render_junit
from ragstage.reports.markdown import render_markdown

ODD, KEPT = "a\ud83d b\0c", "a\ufffd b\0c"
CASES = [{"id": name, "question": name, "reference": "ten"} for name in ("fine", "raises", "reports")]
PROGRAM = r"""
import json, sys

for line in sys.stdin:
    asked = json.loads(line)
    result = {
        "describe": {"protocol": 1, "steps": ["retrieve", "generate"]},
        "retrieve": ["ten \ud83d"],
        "generate": f"ten {asked.get('chunks') == ['ten ' + chr(0xD83D)]}",
    }[asked["step"]]
    print(json.dumps({"id": asked["id"], "result": result}), flush=True)
"""


class OddPipeline:
    def rewrite(self, question):
        return ODD

    def retrieve(self, query, k):
        return [ODD, {"text": "x", "id": ODD, "doc_id": ODD}, {"text": "y", "metadata": {ODD: [ODD]}}]

    def generate(self, question, chunks):
        if question == "raises":
            raise ValueError(ODD)
        return {"error": ODD} if question == "reports" else {"answer": ODD, "model": ODD, "citations": [ODD]}


def odd_judge(criterion, sample):
    return {"label": "wrong", "reason": ODD}


def test_it_is_saved_and_every_report_can_be_written():
    ragstage.evaluate(CASES, OddPipeline(), judge=odd_judge, metrics="correctness")
    run = ragstage.load_run()
    fine, raises, reports = run.cases
    text, named, described = fine.trace.retrieved
    assert {fine.trace.query, fine.answer, fine.trace.model, text.text, named.id, named.doc_id} == {KEPT}
    assert described.metadata == {KEPT: [KEPT]}
    assert fine.assessments["correctness"].reason == KEPT
    assert KEPT in raises.reason and KEPT in reports.reason

    ragstage.save_run(run, "run.json", full=True)
    assert json.loads(Path("run.json").read_text("utf-8"))["cases"][0]["answer"] == KEPT
    assert len(ElementTree.fromstring(render_junit(run, None).encode()).findall(".//testcase")) == 3
    for report in (
        render_report(run).encode(),
        render_markdown(run).encode(),
        render_csv(run),
    ):
        assert b"fine" in report


def test_a_program_gets_its_half_emoji_back_as_it_sent_it():
    Path("program.py").write_text(PROGRAM)
    command = shlex.join([sys.executable, "program.py"])
    (case,) = ragstage.evaluate(CASES[:1], command=command, judge="exact", timeout=30).cases
    assert (case.answer, case.trace.retrieved[0].text) == ("ten True", "ten \ufffd")


@pytest.mark.skipif(sys.platform != "linux", reason="only there can an argument be other than Unicode")
def test_an_argument_in_another_encoding_is_refused(cli):
    assert "is not UTF-8 text" in cli("run", "caf\udce9.jsonl", status=2).stderr

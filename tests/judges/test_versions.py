"""A built-in judge's behaviour changes only together with its version.

After raising a version in judges/versions.py, or refitting, record the new behaviour:

    PYTHONPATH=tests python tests/judges/test_versions.py
"""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from support.judging import assess_all
from support.llm_server import LlmServer

from ragstage.judges.llm.judge import LlmJudge
from ragstage.judges.local import judge as local
from ragstage.judges.local.passages import Context
from ragstage.judges.local.statements import statements_of
from ragstage.judges.registry import open_judge
from ragstage.records.base import digest
from ragstage.records.case import Turn
from ragstage.records.judgement import Sample
from ragstage.records.settings import JudgeSettings

RECORDED = Path(__file__).with_name("behaviour.json")
QUESTION = "What is the late fee, and when is it due?"
CONTEXT = (
    "# Fees\nThe late fee is ten percent of the invoice. It is due by the 3rd of May, 2024.",
    "| Plan | Price |\n|---|---|\n| Basic | $1,200 |\n| Plus | 2.5k dollars |",
    '{"office": {"name": "Dr. Lee\'s", "opens": "9:30 a.m.", "parking": false}}',
    "<p>Refunds take <b>two weeks</b>.</p><table><tr><td>Card</td><td>½ day</td></tr></table>",
)
ANSWERS = (
    "The late fee is 10%, due by May 3.",
    "According to the documents, the fee is 15% [1]. It doubles in winter.",
    "Here is a summary:\n- **Basic** costs 1200 dollars\n- Refunds take 14 days (Source 4)",
    "I'm sorry, the context does not mention that. Please contact support.",
    "I don't know, but it is probably 10%.",
    "10%",
    "No, there is no late fee.",
    "The office opens at 9:30 am and has no parking.",
    "Die Gebühr beträgt zehn Prozent und ist im Mai fällig.",
    "Run this:\n```sh\npay --late\npay --now\n```",
    "It is -10% or 10.5%, not “ten”.",
    "滞纳金是10%。",
    "",
)
SAMPLES = [
    *(Sample(QUESTION, answer, CONTEXT, ("10%",), rival="Nothing.") for answer in ANSWERS),
    Sample(QUESTION, ANSWERS[0], CONTEXT, facts=("10%", "May 3"), rival="10%"),
    Sample(
        "And when?", ANSWERS[5], CONTEXT, facts=("10%", "May 3"), history=(Turn("user", "Fee?"),), rival=""
    ),
    Sample(QUESTION, ANSWERS[0], CONTEXT, rival=""),
]


def verdict(assessment):
    """All that scores are made from. A reason may be reworded freely."""
    claims = [(claim.text, claim.verdict, claim.chunks) for claim in assessment.claims]
    return digest(assessment.status, assessment.label, claims, assessment.grades)[:8]


def exact():
    assessments = assess_all([("correctness", sample) for sample in SAMPLES], name="exact")
    return open_judge(JudgeSettings("exact"), {}).info.identity, list(map(verdict, assessments)), []


def llm():
    """What is sent, schemas included, and what is made of the replies."""
    judge = LlmJudge(JudgeSettings("openai:tiny"), {})
    jobs = [(criterion, sample) for criterion in judge.criteria for sample in SAMPLES]
    with LlmServer() as server:
        assessments = assess_all(jobs, server)
    sent = sorted(
        {
            digest(call.body["messages"], call.body["response_format"], call.body["temperature"])
            for call in server.calls
        }
    )
    return judge.info.identity, [digest(sent), digest([(verdict(a), a.value) for a in assessments])], []


def local_judge():
    """Its reading of the text, and its verdicts with the real models."""
    judge = local.LocalJudge()
    jobs = [(criterion, sample) for criterion in local.CRITERIA[:3] for sample in SAMPLES]
    assessments = [asyncio.run(judge.assess(*job)) for job in (*jobs, ("retrieval", SAMPLES[0]))]
    read = [[statement.hypothesis for statement in statements_of(answer, QUESTION)] for answer in ANSWERS]
    passages = [(passage.text, passage.terms) for passage in Context(CONTEXT).passages]
    # Processors round the quantized models differently, so a verdict near the line may go either way.
    clear = [a for a in assessments if a.probability is None]
    probabilities = [round(a.probability, 3) for a in assessments if a.probability is not None]
    return local._identity(False), [digest(read), digest(passages), *map(verdict, clear)], probabilities


OBSERVERS = {"exact": exact, "llm": llm, "local": local_judge}


def is_unchanged(recorded, verdicts, probabilities):
    return recorded["verdicts"] == verdicts and probabilities == pytest.approx(
        recorded["probabilities"], abs=0.08
    )


@pytest.mark.parametrize("name", OBSERVERS)
def test_behaviour_changes_only_with_the_version(name):
    recorded = json.loads(RECORDED.read_bytes())[name]
    identity, *behaviour = OBSERVERS[name]()
    assert identity == recorded["identity"], f"The judge is a new one. {__doc__}"
    assert is_unchanged(recorded, *behaviour), f"Its behaviour has changed: raise VERSIONS['{name}']."


@pytest.mark.parametrize(
    ("name", "judge"),
    [("exact", "exact"), ("local", "local"), ("llm", "openai:tiny"), ("cascade", "local+openai:tiny")],
)
def test_a_new_version_is_a_new_identity(name, judge):
    code = (
        f"from ragstage.judges.versions import VERSIONS; VERSIONS['{name}'] += 1;"
        "from ragstage.judges.registry import JudgeSettings, open_judge;"
        f"print(open_judge(JudgeSettings('{judge}'), {{}}).info.identity)"
    )
    raised = subprocess.check_output([sys.executable, "-c", code], text=True).strip()
    assert raised != open_judge(JudgeSettings(judge), {}).info.identity


def record():
    recorded = json.loads(RECORDED.read_bytes())
    for name, observe in OBSERVERS.items():
        identity, verdicts, probabilities = observe()
        if identity != recorded.get(name, {}).get("identity"):
            recorded[name] = {"identity": identity, "verdicts": verdicts, "probabilities": probabilities}
        elif not is_unchanged(recorded[name], verdicts, probabilities):
            raise SystemExit(f"The behaviour of {name} has changed: raise its version first.")
    RECORDED.write_bytes(msgspec.json.format(msgspec.json.encode(recorded), indent=1) + b"\n")


if __name__ == "__main__":
    record()

import json
from pathlib import Path

import pytest
from formats.write_fixtures import FOLDER
from support.llm_server import LlmServer, Text

import ragstage
from ragstage.errors import InputError
from ragstage.formats.cases import read_test_set
from ragstage.records.case import Evidence
from ragstage.records.settings import JudgeSettings
from ragstage.testset.convert import convert

FEE = "Late payments incur a fee of 10% of the invoice."
BEFORE = "Our office is in the old town, next to the harbour. Visitors are welcome on every working day."
PASSAGE = f"{BEFORE} {FEE} We accept cards."
ROW = {"id": "a", "question": "What is the late fee?", "reference": "10% of the invoice"}


def test_to_standard_output_and_to_a_file(cli):
    source = FOLDER / "deepeval.csv"
    done = cli("testset", "convert", source)
    assert "DeepEval layout" in done.stderr
    assert list(json.loads(done.stdout.splitlines()[0])) == [
        "id",
        "question",
        "reference",
        "evidence",
        "retrieved",
        "answer",
    ]
    assert "--tighten" in cli("testset", "convert", source, "--out", "ours.jsonl.gz").stdout
    assert read_test_set("ours.jsonl.gz").entries == read_test_set(source).entries


@pytest.mark.usefixtures("in_process")
def test_the_source_is_not_overwritten(cli, jsonl):
    content = Path(jsonl("set.jsonl", [{"user_input": "q"}])).read_bytes()
    assert "an input" in cli("testset", "convert", "set.jsonl", "--out", "set.jsonl", status=2).stderr
    assert Path("set.jsonl").read_bytes() == content


def test_chunk_ids_become_passages():
    rows = [ROW | {"evidence": [{"chunk_id": 7, "grade": 2}, {"any": [{"chunk_id": "gone"}]}]}]
    (entry,), done = convert(rows, corpus=[{"id": "7", "doc_id": "terms.md", "text": PASSAGE}])
    assert entry.case.evidence[0] == Evidence(passage=PASSAGE, chunk_id="7", doc_id="terms.md", grade=2)
    assert (done.ids_resolved, done.ids_not_found) == (1, ["gone"])
    with pytest.raises(InputError, match="has none of the labels' chunk ids"):
        convert(rows, corpus=[{"id": "other", "text": "t"}])
    with pytest.raises(InputError, match="2 chunks with the id '7'"):
        convert(rows, corpus=[{"id": 7, "text": "t"}, {"id": 7, "text": "u"}])


@pytest.mark.usefixtures("in_process")
def test_tightened_labels_are_fair_to_a_new_chunker(cli, jsonl):
    rows = [
        ROW | {"evidence": [{"passage": PASSAGE}, {"passage": f"{FEE} We accept cards. And cash."}]},
        {"id": "b", "question": "Who?", "reference": "Nobody knows", "evidence": [{"passage": PASSAGE}]},
        {"id": "c", "question": "What?", "evidence": [{"passage": PASSAGE}]},
    ]
    with LlmServer(script=["malformed"]) as server:
        judge = ("--judge", "openai:tiny", "--base-url", server.url)
        done = cli(
            "testset",
            "convert",
            jsonl("old.jsonl", rows),
            "--tighten",
            *judge,
            "--out",
            "new.jsonl",
            "--json",
        )
    counts = done.json["tightening"]
    assert (counts["cut"], counts["no_support"], counts["no_reference"]) == (2, 1, 1)
    assert [entry.case.evidence for entry in read_test_set("new.jsonl").entries] == [
        (Evidence(text=FEE),),
        (Evidence(passage=PASSAGE),),
        (Evidence(passage=PASSAGE),),
    ]

    def recall(labels, chunk):
        run = ragstage.evaluate(
            labels, traces=[{"id": "a", "retrieved": [chunk]}], judge="none", metrics="recall"
        )
        return run.cases[0].value("recall")

    recut = f"{FEE} Disputes go to the court of the city where the customer lives, and to no other."
    assert (recall("old.jsonl", BEFORE), recall("new.jsonl", BEFORE)) == (0.5, 0)
    assert (recall("old.jsonl", recut), recall("new.jsonl", recut)) == (0.5, 1)


def test_a_judge_that_fails_loses_no_label():
    rows = [ROW | {"evidence": [{"passage": PASSAGE}]}]
    with LlmServer(lambda call: Text("No.")) as server:
        (entry,), done = convert(rows, tighten_with=JudgeSettings("openai:tiny", server.url))
    assert (entry.case.evidence, done.tightening.incomplete) == ((Evidence(passage=PASSAGE),), True)
    with pytest.raises(InputError, match="--tighten needs a judge"):
        convert(rows, tighten_with=JudgeSettings("none"))

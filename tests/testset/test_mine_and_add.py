import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ragstage
from ragstage.errors import InputError
from ragstage.formats.cases import read_test_set
from ragstage.records.case import Case, Evidence
from ragstage.store.database import Database
from ragstage.testset.add import add_from_run
from ragstage.testset.files import add_case, set_evidence
from ragstage.testset.mine import mine

FEE = "Late payments incur a fee of 10% of the invoice."
TERMS = {"doc_id": "terms.md", "text": f"We accept cards. {FEE} Parking is free."}
SET = Path("cases.jsonl")


def cases_in(path=SET):
    return [entry.case for entry in read_test_set(path).entries]


def test_mining_suggests_and_a_person_confirms(cli, jsonl):
    asked = {"question": "What is the late fee?", "retrieved": [TERMS], "user": "ana@example.com"}
    logs = [
        asked | {"answer": "I don't know."},
        asked | {"question": "what's the late fee", "answer": "It is 10% of the invoice."},
        asked | {"question": "Thanks!"},
        asked | {"question": "Is parking free?"},
    ]
    known = jsonl("known.jsonl", [{"question": "is parking free"}])
    screen = cli("testset", "mine", jsonl("logs.jsonl", logs), "--exclude", known).stdout
    assert "Wrote 1 real question" in screen
    (case,) = cases_in("mined.jsonl")
    assert (case.origin, case.evidence, case.reference) == ("real", (), ())
    suggested = [{"text": FEE, "doc_id": "terms.md"}]
    assert case.metadata == {
        "times_asked": 2,
        "logged_reply": logs[1]["answer"],
        "suggested_evidence": suggested,
    }
    assert read_test_set("mined.jsonl").notices == []
    set_evidence(Path("mined.jsonl"), case.id, case.fingerprint, suggested)
    (case,) = cases_in("mined.jsonl")
    assert case.evidence == (Evidence(FEE, doc_id="terms.md"),)
    assert "suggested_evidence" not in case.metadata
    with pytest.raises(InputError, match="would be lost"):
        mine([logs], Path("mined.jsonl"), size=5)


def test_what_the_retriever_missed_can_be_suggested():
    logs = [{"query": "late payments fee", "retrieved": ["There is no fee for parking."]}]
    mine([logs], SET, size=1, corpus=[TERMS])
    assert cases_in()[0].metadata["suggested_evidence"][0]["text"] == FEE


@pytest.mark.parametrize("seed", range(3))
def test_rare_topics_are_not_drowned_by_a_common_one(seed):
    common = [f"How do I reset my account password on device {n}?" for n in range(200)]
    rare = [
        f"{topic} {n}" for topic in ("refund delay", "parking permit", "invoice address") for n in range(10)
    ]
    mine([common + rare], SET, size=12, seed=seed)
    assert {case.question.split()[0] for case in cases_in()} == {"How", "refund", "parking", "invoice"}
    assert len(cases_in()) == 12


@pytest.fixture
def failed_run(jsonl):
    rows = [
        {
            "id": "q1",
            "question": "What is the late fee?",
            "evidence": [FEE],
            "retrieved": ["Other."],
            "team": "x",
        }
    ]
    return ragstage.evaluate(jsonl("recorded.jsonl", rows), judge="none")


@pytest.mark.usefixtures("in_process")
def test_a_failure_is_added_once_and_pinned(cli, failed_run):
    SET.write_bytes(kept := b'{"id":"q1",   "question": "Another?"}\r\n\r\n// a note')
    assert "Added case q1-2" in cli("testset", "add", "latest", "q1", "--to", SET).stdout
    assert cli("testset", "add", "latest", "q1", "--to", SET, "--json").json["change"] == "unchanged"
    assert SET.read_bytes().startswith(kept + b"\r\n")
    assert cases_in()[1] == Case(
        "q1-2", "What is the late fee?", evidence=(Evidence(FEE),), pinned=True, metadata={"team": "x"}
    )
    assert read_test_set(SET).entries[1].trace is None
    assert not list(Path().glob(".cases*"))


def test_by_default_the_case_is_pinned_in_the_runs_own_set(failed_run):
    before = json.loads(Path("recorded.jsonl").read_text())
    with Database() as database:
        assert add_from_run("latest", "q1", database, reference=["10%"]).change == "updated"
        with pytest.raises(InputError, match="Did you mean 'q1'"):
            add_from_run("latest", "q11", database)
    assert json.loads(Path("recorded.jsonl").read_text()) == before | {"pinned": True, "reference": "10%"}


def test_from_a_run_file_whose_store_is_elsewhere(cli, failed_run):
    cli("run", "recorded.jsonl", "--judge", "none", "--out", "run.json")
    shutil.rmtree(".ragstage")
    with Database() as database:
        add_from_run("run.json", "q1", database, to=SET)
        Path("recorded.jsonl").unlink()
        with pytest.raises(InputError, match="--full"):
            add_from_run("run.json", "q1", database, to=SET)
    assert cases_in()[0].evidence == (Evidence(FEE),)


def test_labels_in_the_file_are_kept():
    path = Path("cases.jsonl.gz")
    path.write_bytes(gzip.compress(b'{"question": "why", "Reference": "mine", "Pinned": false}\n'))
    add_case(path, Case("new", "Why?", ("theirs",), keywords=("k",)))
    (case,) = cases_in(path)
    assert (case.reference, case.keywords, case.pinned) == (("mine",), ("k",), True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.csv", "question\nq\n"),
        ("c.jsonl", '{"user_input": "q"}\n'),
        ("c.jsonl", '{\n"question": "q"\n}\n'),
    ],
)
def test_a_file_that_cannot_be_edited_safely_is_left_alone(name, content):
    Path(name).write_text(content)
    with pytest.raises(InputError, match="testset convert"):
        add_case(Path(name), Case("a", "new"))
    assert Path(name).read_text() == content


def test_a_guess_at_the_encoding_is_never_saved():
    content = '{"question": "Kolik stojí členství?"}\n'.encode("cp1250")
    SET.write_bytes(content)
    with pytest.raises(InputError, match="Save it as UTF-8"):
        add_case(SET, Case("new", "Why?"))
    assert SET.read_bytes() == content


def test_writers_at_once_lose_nothing_and_add_nothing_twice():
    script = (
        "import sys; from pathlib import Path; from ragstage.records.case import Case\n"
        "from ragstage.testset.files import add_case\n"
        "print(flush=True); sys.stdin.read()\n"
        "for n in range(15):\n"
        "    for name in (f'own {sys.argv[1]} {n}', f'shared {n}'):\n"
        "        add_case(Path('cases.jsonl'), Case(name, name))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", script, str(n)], **pipes) for n in range(3)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert len(cases_in()) == 3 * 15 + 15

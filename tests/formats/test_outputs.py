"""An output replaces only an earlier output of its kind, and never an input."""

import json
import shlex
from contextlib import suppress
from pathlib import Path

import pytest

import ragstage
from ragstage.cli.main import app
from ragstage.errors import InputError

FACT = "The late fee is ten percent of the invoice."
PIPELINE = f"""
from pathlib import Path
def retrieve(question, k):
    Path("called").touch()
    return [{FACT!r}]
"""
WRITERS = {
    "run cases.jsonl --judge none --out": ".json",
    "rescore --judge none --out": ".json",
    "show --out": ".json",
    "show --worst --out": ".json",
    "show --taxonomy --out": ".md",
    "baseline --out": ".json",
    **{f"report --format {kind} --out": ".txt" for kind in ("html", "markdown", "junit", "csv")},
    "gate --min mrr=0 --out": ".md",
    "gate --min mrr=0.1 --out": ".xml",
    "judge compare exact exact --out": ".md",
    "judge calibrate --export": ".jsonl",
    "testset synth docs --force --out": ".jsonl",
    "testset mine cases.jsonl --force --out": ".jsonl",
    "testset convert cases.jsonl --force --out": ".jsonl",
    "cache save": ".gz",
}


def command(line, *more):
    with suppress(SystemExit):  # the gate's verdict
        app.main([*shlex.split(line), *more], standalone_mode=False)


def refused(line, path, why="left as it is"):
    before = Path(path).read_bytes()
    with pytest.raises(InputError, match=why):
        command(line, path)
    assert Path(path).read_bytes() == before


@pytest.fixture(autouse=True)
def run(jsonl, capfd):
    case = {"id": "a", "question": "What is the late fee?", "reference": "ten percent", "evidence": FACT}
    jsonl("cases.jsonl", [case | {"retrieved": [FACT], "answer": "ten percent"}])
    Path("docs").mkdir()
    Path("docs/terms.md").write_text(FACT)
    return ragstage.evaluate("cases.jsonl", corpus="docs", judge="exact", progress=False)


@pytest.mark.parametrize(("line", "suffix"), WRITERS.items())
def test_a_command_replaces_its_own_kind_and_nothing_else(line, suffix, jsonl):
    if line.startswith("judge"):
        command("judge calibrate --criterion correctness", jsonl("mine.jsonl", [{"case": "a", "score": 1}]))
    out = Path(f"out{suffix}")
    out.touch()
    command(line, str(out))
    first = out.stat()
    command(line, str(out))
    assert first.st_size and out.stat().st_ino != first.st_ino

    Path("notes").write_text('{"id": "c1", "text": "Mine."}\n')
    for number, target in enumerate(["cases.jsonl", "docs/terms.md", "notes", ".ragstage/ragstage.db"]):
        Path(f"soft{number}{suffix}").symlink_to(target)
        Path(f"hard{number}{suffix}").hardlink_to(target)
        if (target, line.split()[1]) != ("cases.jsonl", "synth"):  # which --force is for
            refused(line, f"soft{number}{suffix}", "left as it is|store's own")
            refused(line, f"docs/../hard{number}{suffix}")


@pytest.mark.parametrize("line", ["rescore run.json --judge none", "show run.json", "baseline run.json"])
def test_an_input_is_kept_although_it_is_of_the_same_kind(line, run):
    ragstage.save_run(run, "run.json", full=True)
    refused(f"{line} --out", "./run.json", "also an input")


def test_a_report_that_became_the_test_set_is_kept():
    command("report --out cases.csv")
    ragstage.evaluate(
        "cases.csv",
        judge=lambda criterion, sample: 1.0,
        metrics="answer_relevance",
        columns={"answer": "answer"},
    )
    refused("report --out", "cases.csv", "also an input")


@pytest.mark.parametrize("out", ["cases.jsonl", "app.py", "docs", "app.py/run.json", "new/ragstage.db-wal"])
def test_a_run_is_refused_before_the_pipeline_is_called(out):
    Path("app.py").write_text(PIPELINE)
    with pytest.raises(InputError, match=out):
        command("run cases.jsonl --pipeline app.py --judge none --out", out)
    assert not Path("called").exists()


def test_tightening_is_refused_before_the_judge_is_opened(jsonl):
    jsonl("other.jsonl", [{"question": "Why?"}])
    refused("testset convert cases.jsonl --tighten --judge missing.py:judge --out", "other.jsonl", "be lost")


def test_save_run(run):
    with pytest.raises(InputError, match="left as it is"):
        ragstage.save_run(run, "cases.jsonl")
    released = Path(__file__).parents[1] / "fixtures/format-1/baseline.json"
    Path("run.json").write_text(released.read_text("utf-8"), "utf-16")
    ragstage.save_run(run, "run.json")
    assert json.loads(Path("run.json").read_bytes())["id"] == run.id

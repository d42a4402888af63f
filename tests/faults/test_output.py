"""Output that nobody reads, that has no room, or that cannot spell the text."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import ragstage
from ragstage.reports import progress

RAGSTAGE = (sys.executable, "-m", "ragstage")
GATE = ("gate", "--min-cases", "1", "--min")


@pytest.fixture
def run():
    return ragstage.evaluate(
        [{"id": "q", "question": "多少钱?", "reference": "十", "answer": "五"}], judge="exact"
    )


@pytest.mark.parametrize(("rule", "status"), [("correctness=0", 0), ("correctness=1", 1)])
def test_a_closed_pipe_leaves_the_gates_verdict(run, rule, status):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*RAGSTAGE, *GATE, rule], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (status, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_to_a_full_disk_is_an_error(run):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*RAGSTAGE, "show", "--json"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (
        2,
        b"Error: The output cannot be written: No space left on device.\n",
    )


def test_a_file_that_has_no_room_keeps_its_old_content(run):
    resource = pytest.importorskip("resource")
    Path("run.json").write_text(old := '{"format": 1, "id": "old"}')
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(ragstage.InputError, match=r"run\.json: cannot be written"):
            ragstage.save_run(run, "run.json")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.name: path.read_text() for path in Path().glob("*run.json*")} == {"run.json": old}


def test_what_the_encoding_lacks_is_escaped(run, cli):
    assert r"\u591a\u5c11\u94b1?" in cli("show", "latest", "q", env={"PYTHONIOENCODING": "ascii"}).stdout


@pytest.mark.parametrize("wanted", [True, False])
def test_python_shows_progress_unless_told_not_to(monkeypatch, capsys, wanted):
    shown = threading.Event()
    monkeypatch.setattr(progress, "notice", lambda line: shown.set())
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)

    def answer(question):
        return str(shown.wait(10 if wanted else 0.05))

    run = ragstage.evaluate(
        [{"question": "Is it shown?"}], answer, judge="none", probes=False, progress=wanted
    )
    assert run.cases[0].answer == str(wanted)
    assert capsys.readouterr().out == ""


def test_progress_shows_while_nothing_is_counted(monkeypatch):
    lines = []
    monkeypatch.setattr(progress, "notice", lines.append)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LOG_LINES", 0.001)

    def next_line():
        seen = len(lines)
        while len(lines) < seen + 2:
            time.sleep(0.001)
        return lines[-1]

    with progress.progress("Scoring", first="Reading") as advance:
        assert next_line() == "Reading..."
        advance(0, 2000)
        assert next_line() == "Scoring..."
        advance(1000, 2000)
        assert next_line() == "Scoring: 1,000 of 2,000"

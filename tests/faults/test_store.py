"""A store that is missing, read-only, damaged or from a newer version."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import ragstage
from ragstage.store.database import StoreError

CASES = [{"id": "q", "question": "Fee?", "reference": "ten", "answer": "It is ten.", "context": ["Ten."]}]
STORE = Path(".ragstage")
FILE = STORE / "ragstage.db"


@pytest.fixture
def run():
    return ragstage.evaluate(CASES, judge="exact")


def contents():
    """SQLite's index of its log holds no data, and any reader makes it anew."""
    return {path.name: path.read_bytes() for path in STORE.iterdir() if not path.name.endswith("-shm")}


def executed(statement, was_killed):
    """By another process. One that is killed leaves its change in SQLite's log."""
    script = f"import os, sqlite3; c = sqlite3.connect(r'{FILE}'); c.executescript('{statement}'); "
    subprocess.run(
        [sys.executable, "-c", script + ("os._exit(0)" if was_killed else "c.close()")], check=True
    )


def test_run_files_need_no_store(run, cli):
    ragstage.save_run(run, "run.json")
    shutil.rmtree(STORE)
    assert run.id in cli("show", "run.json").stdout
    cli("gate", "run.json", "--baseline", "run.json", "--min-cases", 1, env={"RAGSTAGE_STORE": "run.json/no"})
    assert ragstage.load_run("run.json").id == run.id
    assert not STORE.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
@pytest.mark.parametrize("was_killed", [False, True])
def test_a_read_only_store_is_read_and_refuses_a_run(run, jsonl, was_killed):
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if as_a_user and not shutil.which("setpriv"):
        pytest.skip("root may write anywhere, unless setpriv takes that right away")
    executed("DELETE FROM categories WHERE number = 8", was_killed)
    before = contents()
    FILE.chmod(0o400)
    STORE.chmod(0o500)
    shown, refused = (
        subprocess.run([*as_a_user, sys.executable, "-m", "ragstage", *line], capture_output=True, text=True)
        for line in (["show"], ["run", jsonl("cases.jsonl", CASES), "--judge", "exact"])
    )
    STORE.chmod(0o700)
    assert shown.returncode == 0 and run.id in shown.stdout
    assert refused.returncode == 2 and "permissions" in refused.stderr
    assert contents() == before


@pytest.mark.parametrize("was_killed", [False, True])
def test_a_newer_store_is_refused_and_untouched(run, was_killed):
    executed("PRAGMA user_version = 999", was_killed)
    before = contents()
    assert ("ragstage.db-wal" in before) == was_killed
    for attempt in (ragstage.load_run, lambda: ragstage.evaluate(CASES, judge="exact")):
        with pytest.raises(StoreError, match="newer ragstage"):
            attempt()
    assert contents() == before


def test_a_newer_run_file_is_refused_and_untouched():
    Path("run.json").write_text(content := '{"format": 3, "cases": {"in": "another shape"}}')
    with pytest.raises(ragstage.InputError, match="format 3, from a newer ragstage"):
        ragstage.load_run("run.json")
    assert Path("run.json").read_text() == content


def test_a_file_that_is_no_database_is_left_as_it_is(run):
    FILE.write_bytes(b"?" * 5000)
    with pytest.raises(StoreError, match="is damaged"):
        ragstage.evaluate(CASES, judge="exact")
    assert FILE.read_bytes() == b"?" * 5000


@pytest.mark.parametrize("damage", ["UPDATE results SET verdict = x'7b00'", "DELETE FROM texts"])
def test_a_damaged_result_is_explained(run, damage):
    with closing(sqlite3.connect(FILE)) as connection, connection:
        connection.execute(damage)
    with pytest.raises(StoreError, match="is damaged"):
        ragstage.load_run()


def test_a_store_that_a_full_disk_cut_short_stays_out_of_git():
    STORE.mkdir()
    (STORE / ".gitignore").touch()
    ragstage.evaluate(CASES, judge="exact")
    assert (STORE / ".gitignore").read_text() == "*\n"
    ragstage.evaluate(CASES, judge="exact", store=".")
    assert not Path(".gitignore").exists()

import compileall
import gc
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings

import ragstage
from ragstage.cli.main import main

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_sessionstart():
    """Under PYTHONDONTWRITEBYTECODE, every command that a test starts would compile the source again."""
    compileall.compile_dir(Path(ragstage.__file__).parent, quiet=2)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Each test works in an empty folder, and so has a store of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    for name in (
        "RAGSTAGE_STORE",
        "OPENAI_API_KEY",
        "ANTHROPIC_API_KEY",
        "GITHUB_STEP_SUMMARY",
        "FORCE_COLOR",
    ):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


class Finished(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout)


def in_a_subprocess(arguments, env):
    command = [sys.executable, "-m", "ragstage", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | env, timeout=280)
    return done.returncode, done.stdout, done.stderr


@pytest.fixture
def in_process(capfd):
    """Makes `cli` call the command's `main` in the test's own process, which spares it every import."""

    def run(arguments, env):
        capfd.readouterr()
        thresholds, status = gc.get_threshold(), 0
        streams = {"stdout": sys.stdout, "stderr": sys.stderr}
        with patch.multiple(sys, argv=["ragstage", *arguments], **streams), patch.dict(os.environ, env):
            try:
                main()
            except SystemExit as exit:
                status = exit.code or 0
            finally:
                gc.set_threshold(*thresholds)
                sys.stderr.flush()
        return status, *capfd.readouterr()

    return run


@pytest.fixture
def cli(request):
    """Runs the real command, and checks its exit status."""
    start = request.getfixturevalue("in_process") if "in_process" in request.fixturenames else in_a_subprocess

    def run(*arguments, status=0, env=None):
        done = Finished(arguments, *start(list(map(str, arguments)), env or {}))
        assert done.returncode == status, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def jsonl():
    """Writes rows as JSON Lines, and returns the file's name."""

    def write(name, rows):
        Path(name).write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")
        return name

    return write


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which is no part of the project."""
    folder = os.environ.get("RAGSTAGE_DATA")
    if not folder:
        pytest.skip("set RAGSTAGE_DATA to the folder of public data sets")
    return Path(folder)

"""Kills, a full disk, runs at once and a damaged store: a few of each of the benchmark's trials."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "faults.py"


@pytest.mark.skipif(sys.platform != "linux", reason="the trials fork a process that has imported NumPy")
def test_every_trial_holds():
    done = subprocess.run([sys.executable, SCRIPT, "--times", "2"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("| `") == 7

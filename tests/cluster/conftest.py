"""A real scheduler and real worker processes, all bound to 127.0.0.1, with no dashboard."""

import json
import os
import subprocess
import sys

import pytest
from support.dask_cluster import Cluster


@pytest.fixture(scope="session")
def running_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster):
    running_cluster.fill(2)
    return running_cluster


@pytest.fixture
def started():
    """Starts the command, and returns a function that waits for its JSON."""
    processes = []

    def start(*arguments):
        command = [sys.executable, "-m", "ragstage", *map(str, arguments), "--json"]
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=os.environ
        )
        processes.append(process)

        def finish(status=0):
            output, errors = process.communicate(timeout=200)
            assert process.returncode == status and "Traceback" not in errors, errors
            return json.loads(output) if output else errors

        finish.process = process
        return finish

    yield start
    for process in processes:
        process.kill()

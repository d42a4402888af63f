"""The real server, and Chromium."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def serving(*options, env=None):
    """Yields the address of `ragstage serve`, which must end cleanly on Ctrl-C and log no traceback."""
    command = [sys.executable, "-m", "ragstage", "serve", "--port", "0", "--json", *map(str, options)]
    server = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=os.environ | (env or {})
    )
    try:
        announced = server.stdout.readline()
        assert announced, server.stderr.read()
        yield json.loads(announced)["url"]
    finally:
        server.send_signal(signal.SIGINT)
        _, errors = server.communicate(timeout=60)
    assert "Traceback" not in errors, errors
    assert server.returncode == 0, errors

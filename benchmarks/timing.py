"""Times a command of ragstage, or a Python script, as a whole process."""

import os
import shlex
import subprocess
import sys
import time


def python(script):
    return shlex.join(["-c", script])


def environment(store):
    """An installed package has its bytecode, so a checkout must be let to keep some."""
    return os.environ | {"RAGSTAGE_STORE": str(store), "PYTHONDONTWRITEBYTECODE": ""}


def measured(command, folder, cpu, store=".ragstage"):
    """The time and peak memory of a command: ragstage's, unless it starts with an option of Python."""
    arguments = shlex.split(command if command.startswith("-") else f"-m ragstage {command}")
    with (folder / "output").open("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=folder,
            env=environment(folder / store),
            stdout=output,
            stderr=output,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = usage.ru_utime + usage.ru_stime if cpu else time.perf_counter() - started
        output.seek(0)
        said = output.read()
    # 1 is a finding of a check, a gate or the monitor, and a crash too.
    if os.waitstatus_to_exitcode(status) not in (0, 1) or "Traceback" in said or "FAILURES" in said:
        sys.exit(f"{command}\n{said}")
    return f"{seconds:.1f} s, {usage.ru_maxrss / 1024:,.0f} MB"

"""A Dask scheduler and workers as processes of their own, on 127.0.0.1 alone."""

import os
import subprocess
import sys

_WORKER = """
import asyncio, sys
from distributed import Worker

async def main():
    async with Worker(sys.argv[1], nthreads=1, host="127.0.0.1", dashboard=False,
                      dashboard_address="127.0.0.1:0", memory_limit=0) as worker:
        print("ready", flush=True)
        await worker.finished()

asyncio.run(main())
"""
_SCHEDULER = """
import asyncio
from distributed import Scheduler

async def main():
    async with Scheduler(host="127.0.0.1", port=0, dashboard=False,
                         dashboard_address="127.0.0.1:0") as scheduler:
        print(scheduler.address, flush=True)
        await scheduler.finished()

asyncio.run(main())
"""


class Cluster:
    def __init__(self, folder, env=None):
        self.folder, self.workers = folder, []
        self._env = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(folder)} | (env or {})
        self._log = (folder / "log").open("w")

    def __enter__(self):
        self.scheduler = self._start(_SCHEDULER)
        self.address = self.scheduler.stdout.readline().strip()
        assert self.address.startswith("tcp://127.0.0.1:"), (self.folder / "log").read_text()
        return self

    def __exit__(self, *_):
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.communicate()
        self._log.close()

    def fill(self, size):
        """Starts workers until so many are alive."""
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        new = [self._start(_WORKER, self.address) for _ in range(size - len(self.workers))]
        self.workers += new
        for worker in new:
            assert worker.stdout.readline() == "ready\n", (self.folder / "log").read_text()

    def kill_worker(self):
        self.workers[0].kill()
        self.workers[0].wait()

    def _start(self, code, *arguments):
        command = [sys.executable, "-c", code, *arguments]
        return subprocess.Popen(
            command, cwd=self.folder, env=self._env, stdout=subprocess.PIPE, stderr=self._log, text=True
        )

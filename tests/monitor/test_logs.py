"""The log reader against a model of a log: every line that was written is read once."""

import gzip
import json
import os
import random
import shutil
from pathlib import Path

import pytest

from ragstage.monitor import logs as module
from ragstage.monitor.logs import Logs
from ragstage.monitor.records import LogPosition


class Follower:
    def __init__(self, *sources):
        self.sources, self.positions, self.read = sources, {}, []
        self.restart()

    def restart(self):
        self.logs = Logs(self.sources, self.positions, LogPosition(sample=1))

    def poll(self):
        for batch in self.logs.new_batches():
            self.read += [json.loads(line)["n"] for _, line in batch.lines if len(line) < 100]
            self.positions[batch.path] = batch.position
        return self.read


def write(name, *numbers):
    with Path(name).open("a") as file:
        file.writelines(f'{{"n": {number}}}\n' for number in numbers)


def rotate(style, turn):
    if style in ("numbered", "copytruncate", "packed"):
        for number in range(turn, 0, -1):
            for path in Path().glob(f"app.log.{number}*"):
                if path.name in (f"app.log.{number}", f"app.log.{number}.gz"):
                    path.rename(path.name.replace(f".{number}", f".{number + 1}"))
    if style == "copytruncate":
        shutil.copy("app.log", "app.log.1")
        os.truncate("app.log", 0)
    elif style == "packed":
        Path("app.log.1.gz").write_bytes(gzip.compress(Path("app.log").read_bytes()))
        Path("app.log").unlink()
    else:
        Path("app.log").rename("app.log.1" if style == "numbered" else f"app-2027-01-{turn:02}.log")


@pytest.mark.parametrize("style", ["numbered", "dated", "copytruncate", "packed"])
@pytest.mark.parametrize("source", ["app.log", "."])
@pytest.mark.parametrize("seed", range(4))
def test_every_line_is_read_once_across_rotations_and_restarts(style, source, seed):
    chance, follower, written, turn = random.Random(seed), Follower(source), 1, 0
    write("app.log", 0)
    follower.poll()
    for _ in range(60):
        match chance.choice(["write", "write", "rotate", "poll", "restart"]):
            case "write":
                write("app.log", *range(written, written := written + chance.randint(1, 3)))
            case "rotate" if Path("app.log").exists():
                rotate(style, turn := turn + 1)
            case "poll":
                follower.poll()
            case "restart":
                follower.restart()
    assert sorted(follower.poll()) == list(range(written))


def test_the_end_of_a_log_is_read_under_whatever_name_it_was_given():
    write("app.log", 0)
    follower = Follower("./app.log")
    follower.poll()
    write("app.log", 1)
    Path("app.log").rename("yesterday.bak")
    write("app.log", 2)
    assert follower.poll() == follower.poll() == [0, 1, 2]


def test_a_writer_may_go_on_in_the_renamed_file():
    write("app.log", 0)
    follower = Follower("app.log")
    follower.poll()
    rotate("numbered", 1)
    write("app.log", 1)
    follower.poll()
    write("app.log.1", 2)
    assert follower.poll() == [0, 1, 2]


def test_half_a_line_waits_for_its_other_half():
    follower = Follower("app.log")
    Path("app.log").write_text('{"n": 0}\n{"n": 1')
    assert follower.poll() == [0]
    Path("app.log").write_text('{"n": 0}\n{"n": 12}')
    assert follower.poll() == [0, 12]
    Path("app.log").write_text('{"n": 0}\n{"n": 12}\n{"n": 3}\n')
    assert follower.poll() == [0, 12, 3]
    assert next(iter(follower.positions.values())).lines == 3


def test_a_file_written_anew_is_read_anew_and_its_neighbours_are_not():
    write("app.log", 0, 1)
    follower = Follower("app.log")
    follower.poll()
    write("app-2.log", 99)
    Path("app.log").unlink()
    write("app.log", 0, 5, 6)
    assert follower.poll() == [0, 1, 0, 5, 6]


def test_a_line_past_the_limit_is_not_held_and_costs_no_other(monkeypatch):
    monkeypatch.setattr(module, "MAX_RECORD_BYTES", 200)
    Path("app.log").write_text(f'{{"n": 0}}\n{{"n": "{"x" * 5000}"}}\n{{"n": 1}}\n')
    (batch,) = Logs(["app.log"], {}, LogPosition()).new_batches()
    assert [(number, len(line)) for number, line in batch.lines] == [(1, 9), (2, 201), (3, 9)]
    assert batch.position.offset == Path("app.log").stat().st_size

"""Does real commands harm at random moments, and checks that nothing is lost, repeated or changed.

python benchmarks/faults.py [--times 100] [--seed 0] [--only TRIAL ...]

Commands are forked from this process once it has imported them, so that a kill lands in their work and not in
their start-up. It needs POSIX, and stops at the first check that fails.
"""

import argparse
import csv
import importlib
import json
import os
import random
import resource
import shutil
import signal
import sqlite3
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from contextlib import chdir, closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit

from ragstage.cli.main import main as ragstage

IMPORTED = (
    "run.evaluate calibration.agreement.calibrate calibration.labels.loading monitor.files "
    "judges.own judges.exact reports.terminal monitor.report web.app"
)
APP = """
def log(call):
    with open("calls", "a") as file:
        file.write(call + "\\n")

def retrieve(query, k):
    log(f"retrieve {query} {k}")
    return (["noise"] * (int(query) % 8) + [f"the fact about {query}."])[:k]

def generate(question, chunks):
    log(f"generate {question} {len(chunks)}")
    return f"{question}: {' '.join(chunks)}"

def judge(criterion, sample):
    log(f"judge {sample.answer}")
    return "fact" in sample.answer

judge.criteria, judge.identity = ["correctness"], "1"
"""
CASES = 40
RUN = "run cases.jsonl --pipeline app.py --judge app.py:judge --resume --json --concurrency"
STORE = Path(".ragstage")


class Command:
    def __init__(self, line, file_limit=None):
        self._output, self._errors = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._started = time.monotonic()
        self.pid = os.fork()
        if self.pid == 0:
            os.dup2(self._output.fileno(), 1)
            os.dup2(self._errors.fileno(), 2)
            signal.alarm(100)  # a hang fails the trial
            if file_limit:
                resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
            sys.argv = ["ragstage", *line.split()]
            try:
                ragstage()
            except SystemExit as stop:
                os._exit(stop.code or 0)
            except BaseException:
                traceback.print_exc()
            os._exit(99)

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)

    def output(self):
        return os.pread(self._output.fileno(), 2**24, 0)

    def end(self, *statuses):
        self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        self.seconds = time.monotonic() - self._started
        self.errors = os.pread(self._errors.fileno(), 2**20, 0).decode()
        assert self.status in (statuses or (0,)) and "Traceback" not in self.errors, (
            self.status,
            self.errors,
        )
        return self


class Killer:
    """Aims at the time that a whole command takes, which varies with the machine's load."""

    def __init__(self, clean, chance):
        self._seconds, self._chance = clean.seconds, chance

    def kills(self, line, tries=1):
        for landed in range(tries):
            command = Command(line)
            time.sleep(self._chance.uniform(0, self._seconds))
            command.kill()
            if command.end(0, -signal.SIGKILL).status == 0:
                self._seconds *= 1 if landed else 0.7
                return landed
        self._seconds *= 1.05
        return tries


def stored(query):
    """From a copy, so that the next command finds the store as the last one left it."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(STORE, folder, dirs_exist_ok=True)
        with closing(sqlite3.connect(Path(folder, "ragstage.db"))) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            return [value for (value,) in connection.execute(query)]


def start_afresh(template=None):
    shutil.rmtree(STORE, ignore_errors=True)
    Path("calls").write_text("")
    if template:
        shutil.copytree(template, STORE)


def write_lines(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def calls():
    """Without searches, which a pipeline that takes one case at a time repeats to restore its state."""
    return Counter(call for call in Path("calls").read_text().splitlines() if "retrieve" not in call)


def findings(command):
    """All of a run that does not depend on the clock."""
    run = json.loads(command.output())
    for scores in (run["metrics"], *(case["scores"] for case in run["cases"])):
        del scores["latency"]
    return [run[field] for field in ("metrics", "stages", "outcomes", "cases")]


def clean_run():
    Path("app.py").write_text(APP)
    cases = (
        {"id": n, "question": n, "reference": "fact", "evidence": [f"fact about {n}."]} for n in range(CASES)
    )
    write_lines("cases.jsonl", cases)
    return Command(f"{RUN} 4").end(), calls()


def has_finished():
    """A kill may land after the run has finished, and --resume would then start a new one."""
    shown = Command("show --json").end(0, 2)
    return shown.status == 0 and json.loads(shown.output()).get("status", "finished") == "finished"


def resumed_repeats(clean, clean_calls, at_once, stops):
    """Only a call whose result was on its way to the store may be made twice."""
    assert findings(Command("show --json" if has_finished() else f"{RUN} {at_once}").end()) == findings(clean)
    assert len(stored("SELECT id FROM runs")) == 1
    repeats = (calls() - clean_calls).total()
    assert not clean_calls - calls() and repeats <= stops * at_once, (repeats, stops, at_once)
    return repeats


def kill_run(times, chance):
    clean, clean_calls = clean_run()
    killer = Killer(clean, chance)
    kills = repeats = runs = 0
    while kills < times:
        start_afresh()
        at_once = chance.choice([1, 4])
        stops = sum(0 if has_finished() else killer.kills(f"{RUN} {at_once}") for _ in range(2))
        repeats += resumed_repeats(clean, clean_calls, at_once, stops)
        kills, runs = kills + stops, runs + 1
    made = runs * clean_calls.total()
    return f"{kills} kills: each result equals a clean run's; {repeats} of {made:,} calls were made twice"


def fill_disk(times, chance):
    clean, clean_calls = clean_run()
    stops = repeats = 0
    while stops < times:
        start_afresh()
        command = Command(f"{RUN} 4", file_limit=int(2 ** chance.uniform(13, 22))).end(0, 2)
        assert command.status == 0 or "free space" in command.errors, command.errors
        stops += command.status == 2
        repeats += resumed_repeats(clean, clean_calls, 4, 1)
    return (
        f"{stops} stops: each is explained, and resumes to a clean run's result; {repeats} calls made twice"
    )


def run_at_once(times, chance):
    clean, _ = clean_run()
    for number in range(times):
        if number % 2 == 0:
            start_afresh()
        commands = []
        for _ in range(3):
            commands.append(Command(f"{RUN.replace('--resume', '')} 4"))
            time.sleep(chance.uniform(0, 0.005))
        assert all(findings(command.end()) == findings(clean) for command in commands)
        assert stored("SELECT count(*) FROM results GROUP BY run") == [CASES] * 3 * (1 + number % 2)
        assert (STORE / ".gitignore").read_text() == "*\n"
    return f"{times} times 3 runs, half of them on no store yet: each equals a clean run"


def damage_store(times, chance):
    clean_run()
    shutil.copytree(STORE, "template")
    refused = 0
    for _ in range(times):
        start_afresh("template")
        with (STORE / "ragstage.db").open("r+b") as file:
            file.seek(chance.randrange(file.seek(0, os.SEEK_END) - 512))
            file.write(chance.randbytes(512))
        refused += Command("show --full --json").end(0, 2).status == 2
    return f"{times} times 512 random bytes: no traceback; {refused} refused"


def run_to_label(cases):
    rows = ({"id": n, "question": f"Fee {n}?", "reference": n % 3, "answer": n % 2} for n in range(cases))
    write_lines("cases.jsonl", rows)
    Command("run cases.jsonl --judge exact").end()


def kill_import(times, chance):
    run_to_label(200)
    Command("judge calibrate --sample 200").end()
    with Path("labels.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row | {"score": chance.randrange(2), "rater": "ann"} for row in csv.DictReader(file)]
    with Path("labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    shutil.copytree(STORE, "template")
    line, saved = "judge calibrate labels.csv --json", Counter()
    killer = Killer(Command(line).end(), chance)
    while saved.total() < times:
        start_afresh("template")
        if killer.kills(line):
            saved.update(stored("SELECT count(*) FROM labels"))
            Command(line).end()
        values = [json.loads(label)["value"] for label in stored("SELECT label FROM labels ORDER BY number")]
        assert saved.keys() <= {0, len(rows)} and values == [row["score"] for row in rows]
    return (
        f"{times} kills: no label was saved in {saved[0]}, all in {saved[len(rows)]}; a second try is whole"
    )


def kill_app(times, chance):
    run_to_label(200)
    confirmed, number = {}, 0
    for _ in range(times):
        app = Command("serve --port 0 --judge none --json")
        while not app.output().endswith(b"\n"):
            assert os.waitpid(app.pid, os.WNOHANG)[0] == 0
            time.sleep(0.01)
        connection = HTTPConnection(urlsplit(json.loads(app.output())["url"]).netloc)
        killer = threading.Timer(chance.uniform(0, 0.1), app.kill)
        try:
            with suppress(OSError, HTTPException):
                while True:
                    number += 1
                    case, rater, value = str(number % 200), f"rater{number // 200}", chance.randrange(2)
                    label = {"run": "latest", "criterion": "correctness", "case": case, "rater": rater}
                    body = json.dumps(label | {"value": value})
                    connection.request("POST", "/label/save", body, {"Content-Type": "application/json"})
                    response = connection.getresponse()
                    assert (response.status, response.read()) == (200, b"{}")
                    confirmed[case, rater] = value
                    if killer.ident is None:
                        killer.start()
            killer.join()
        finally:
            app.kill()
        app.end(-signal.SIGKILL)
        labels = map(json.loads, stored("SELECT label FROM labels"))
        assert confirmed.items() <= {((one["case_id"], one["rater"]), one["value"]) for one in labels}
    return f"{times} kills: all {len(confirmed):,} labels that the app had confirmed are there"


def kill_monitor(times, chance):
    Path("judge.py").write_text(
        "def judge(criterion, sample):\n    return 'ten' in sample.answer\n\njudge.criteria = "
        "['faithfulness']"
    )
    rows = (
        {"id": n, "time": 1_740_000_000 + 300 * n, "question": f"Fee {n}?", "retrieved": ["It is ten."]}
        | {"answer": chance.choice(["It is ten.", "It is two."]), "latency": n % 8 / 4, "tags": [f"t{n % 3}"]}
        for n in range(300)
    )
    write_lines("log.jsonl", rows)
    line = "monitor log.jsonl --judge judge.py:judge --json"

    def signals(command):
        report = json.loads(command.output())
        return [report[field] for field in ("traces", "metrics", "periods", "tags", "waiting")]

    clean, kills = Command(line).end(), 0
    assert signals(clean)[0] == 300
    killer = Killer(clean, chance)
    while kills < times:
        start_afresh()
        kills += killer.kills(line, 2)
        assert signals(Command(line).end()) == signals(clean)
    return f"{kills} kills: each trace is counted once, and every signal equals a clean pass's"


TRIALS = {
    trial.__name__: trial
    for trial in (kill_run, kill_import, kill_app, kill_monitor, fill_disk, run_at_once, damage_store)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=TRIALS)
    options = parser.parse_args()
    os.environ["RAGSTAGE_STORE"] = str(STORE)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # a process with threads should not fork
    for module in IMPORTED.split():
        importlib.import_module(f"ragstage.{module}")
    print("| Trial | Result |\n|---|---|", flush=True)
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            print(f"| `{name}` | {TRIALS[name](options.times, random.Random(options.seed))} |", flush=True)


if __name__ == "__main__":
    main()

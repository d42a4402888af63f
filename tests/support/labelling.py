"""A run whose true labels are known, and a person who fills in sheets."""

import asyncio
import csv
from pathlib import Path

from ragstage.calibration import with_current_status
from ragstage.calibration.agreement.calibrate import calibrate
from ragstage.calibration.assessor import JudgeChoice
from ragstage.calibration.labels.loading import label_set
from ragstage.calibration.labels.reader import LabelRequest
from ragstage.records.settings import JudgeSettings, RunSettings
from ragstage.run.evaluate import run_job
from ragstage.run.plan import Job

JUDGES = """
def perfect(criterion, sample):
    return "wrong" not in sample.answer

def blind(criterion, sample):
    return len(sample.question) % 2 == 0

def picky(criterion, sample):
    return None if "words" in sample.answer else "wrong" not in sample.answer

def broken(criterion, sample):
    raise OSError("no route")

for judge in (perfect, blind, picky, broken):
    judge.criteria = ("correctness",)
"""


def fee_cases(how_many=100):
    """80% are right. The exact judge passes only the 50% that give the reference as it is."""
    answers = (
        ["It is {n} euros."] * 5 + ["In other words, fee {n} is as listed."] * 3 + ["A wrong guess."] * 2
    )
    return [
        {
            "id": f"{n:03}",
            "question": f"What is fee {n}?",
            "reference": f"{n} euros",
            "answer": answers[n % 10].format(n=n),
        }
        for n in range(how_many)
    ]


def truth(answer):
    return int("wrong" not in answer)


def make_run(database, cases, judge="exact", base_url=None, own=None, **settings):
    job = Job(RunSettings(judge=JudgeSettings(judge, base_url), **settings), cases=cases, judge=own)
    return with_current_status(asyncio.run(run_job(job, database)), database)


def calibrated(database, *sources, judge=None, **request):
    choice = JudgeChoice(JudgeSettings(judge or "exact"), typed=bool(judge))
    return calibrate(label_set(LabelRequest(sources, **request), database), choice, database)


def read_sheet(path):
    csv.field_size_limit(10**7)
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_table(path, rows, encoding="utf-8", **dialect):
    with Path(path).open("w", encoding=encoding, errors="replace", newline="") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return str(path)


def fill(path, score=lambda row: truth(row["answer"])):
    return write_table(path, [row | {"score": score(row)} for row in read_sheet(path)])

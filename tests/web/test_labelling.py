"""Labelling in the app."""

import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from markupsafe import escape
from playwright.sync_api import expect
from sklearn.metrics import cohen_kappa_score
from support.browser import serving
from support.sample_runs import recorded_case, recorded_run

import ragstage
from ragstage.calibration.labels.labelling import random_sample
from ragstage.calibration.store import LabelStore
from ragstage.store.database import Database
from ragstage.store.runs import RunStore

WRITING_PIPELINE = """
import pathlib, time

def answer(question):
    time.sleep(0 if pathlib.Path("labelled").exists() else 0.02)
    return {"answer": question}
"""


def saved_labels():
    with Database() as database:
        return LabelStore(database).labels()


def start(page, url, name):
    page.goto(url)
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")
    settle(page, 0)


def settle(page, done):
    expect(page.locator("#progress")).to_have_text(re.compile(f"^{done} of"))
    page.wait_for_load_state()


def test_two_raters_label_by_keyboard_and_the_calibration_follows(new_page):
    run = recorded_run([recorded_case(n, right=n % 2 == 0) for n in range(6)])
    by_question = {case.question: case for case in run.cases}
    ann, bo = new_page(), new_page()
    with serving() as address:
        start(ann, f"{address}/label", "Ann")
        expect(ann.locator(".choices")).to_contain_text("It gives all that was asked for")
        first = ann.locator("#question").inner_text()
        ann.get_by_label("Note").fill("too short")
        ann.keyboard.press("Enter")
        ann.keyboard.press("0")
        settle(ann, 1)
        assert [label.value for label in saved_labels()] == [0]
        ann.keyboard.press("u")
        settle(ann, 0)
        assert saved_labels() == []
        expect(ann.locator("#question")).to_have_text(first)
        expect(ann.get_by_label("Note")).to_have_value("too short")

        given, judged = {}, []
        for done in range(6):
            case = by_question[ann.locator("#question").inner_text()]
            assert case.assessments["correctness"].reason not in ann.content()
            judged.append(int(case.value("correctness")))
            given[case.id] = 1 - judged[-1] if done == 2 else judged[-1]
            ann.keyboard.press(str(given[case.id]))
            settle(ann, done + 1)
            expect(ann.locator("#calibration dd")).to_have_count(3 if done == 5 else 0)
            for path in ("", "/report"):
                shown = ann.request.get(f"{address}/runs/{run.id}{path}").text()
                assert ("(kappa" in shown, "unfinished sample" in shown) == (done == 5, done < 5)
        assert "in weak agreement" in shown and "from only 6 cases" in shown
        kappa = cohen_kappa_score(judged, list(given.values()))
        expect(ann.locator("dt:text('Kappa') + dd b")).to_have_text(f"{kappa:.2f}")
        expect(ann.locator("#judge-differs tr")).to_have_count(1)
        assert {label.case_id: label.value for label in saved_labels() if label.drawn} == given
        assert ragstage.load_run(run.id).calibration.kappas == {"correctness": pytest.approx(kappa)}

        start(bo, ann.url, "Bo")
        expect(bo.locator("#question")).to_have_text(first)
        bo.keyboard.press("s")
        expect(bo.locator("#question")).not_to_have_text(first)
        bo.get_by_label("Note").press_sequentially("1 is typed, not chosen")
        bo.keyboard.press("Enter")
        bo.keyboard.press("0")
        settle(bo, 1)
    (label,) = [label for label in saved_labels() if label.rater == "bo"]
    assert (label.case_id, label.value, label.note) == (list(given)[1], 0, "1 is typed, not chosen")


def test_a_sample_counts_once_it_is_finished_or_given_up(connect, cli):
    run = recorded_run([recorded_case(n, right=n % 2 == 0) for n in range(40)])
    client = connect()
    client.cookies["rater"] = "ann"
    with Database() as database:
        sample = [subject.case_id for subject in random_sample(run, "correctness", 40, database)]

    def label(cases, size, **changes):
        for case in cases:
            given = {"run": run.id, "criterion": "correctness", "case": case, "rater": "ann", "size": size}
            client.post("/label/save", json=given | {"value": 1 - int(case[1:]) % 2} | changes)
        return client.get(f"/runs/{run.id}").text

    assert "partly calibrated on correctness (kappa 1.00, from only 8 cases)" in label(sample[:8], 8)
    assert "from only 8 cases" in label(sample[8:30], 40)
    assert "<b>8</b>" in client.get("/label?size=8").text.partition("<dt>Cases</dt>")[2][:20]
    assert ragstage.load_run(run.id).metrics["correctness"].corrected is None
    cli("judge", "calibrate")
    assert "judge, calibrated on correctness (kappa 1.00)" in (shown := label([], 40))
    assert "unfinished" not in shown and ragstage.load_run(run.id).metrics["correctness"].corrected
    assert "may flatter its kappa: 1." in label(sample[:1], 40, value=int(sample[0][1:]) % 2, revised=True)


def test_a_sample_that_ends_in_repeats_is_finished(connect):
    run = recorded_run([recorded_case(n % 2, right=n % 2 == 0, id=f"c{n}") for n in range(6)])
    for case, value in (("c0", 1), ("c1", 0)):
        label = {"run": run.id, "criterion": "correctness", "case": case, "rater": "ann", "value": value}
        connect().post("/label/save", json=label)
    assert ragstage.load_run(run.id).calibration.kappas == {"correctness": 1}


def test_ticked_sentences_give_the_share_that_is_supported(page):
    recorded_run([recorded_case(1, answer="One is here. Two is here. Three is here. Four is here.")])
    with serving() as address:
        start(page, f"{address}/label?criterion=faithfulness", "Ann")
        page.get_by_text("tick the sentences").click()
        page.get_by_label("Two is here.").check()
        page.keyboard.press("0")
        settle(page, 1)
    assert [(label.value, label.share) for label in saved_labels()] == [(0, 0.75)]


def test_a_label_that_is_not_saved_says_so_and_stays_on_its_case(new_page):
    run = recorded_run([recorded_case(1)])
    page = new_page(refusals=True)
    with serving() as address, Database() as database:
        start(page, f"{address}/label", "Ann")
        RunStore(database).delete(run.id)
        page.keyboard.press("1")
        expect(page.locator("#status")).to_contain_text("Not saved. There is no run")
        expect(page.locator("#question")).to_be_visible()


def test_two_people_label_while_a_run_is_writing_and_nothing_is_lost(jsonl):
    run = recorded_run([recorded_case(n, right=n % 2 == 0) for n in range(30)])
    Path("app.py").write_text(WRITING_PIPELINE)
    jsonl("many.jsonl", [{"question": f"Question {n}?", "keywords": ["question"]} for n in range(1500)])
    command = [
        sys.executable,
        "-m",
        "ragstage",
        "run",
        "many.jsonl",
        "--pipeline",
        "app.py",
        "--judge",
        "none",
    ]

    with serving() as address, Database() as database:
        store, sample = RunStore(database), random_sample(run, "correctness", 30, database)

        def label_all(rater, value):
            with httpx2.Client(base_url=address, trust_env=False, timeout=60) as client:
                for subject in sample:
                    label = {"run": run.id, "criterion": "correctness", "case": subject.case_id}
                    client.post(
                        "/label/save", json=label | {"rater": rater, "value": value}
                    ).raise_for_status()

        with subprocess.Popen([*command, "--concurrency", "1"], stdout=subprocess.DEVNULL) as writer:
            while writer.poll() is None and (store.count() < 2 or not store.results(store.find("latest").id)):
                time.sleep(0.02)
            with ThreadPoolExecutor(2) as people:
                list(people.map(label_all, ("ann", "bo"), (0, 1)))
            overlapped = store.find("latest").status == "running"
            Path("labelled").touch()
        assert (overlapped, writer.returncode) == (True, 0)
        assert len(store.results(store.find("latest").id)) == 1500

    expected = [(rater, f"c{n}", value) for rater, value in (("ann", 0), ("bo", 1)) for n in range(30)]
    assert sorted((label.rater, label.case_id, label.value) for label in saved_labels()) == sorted(expected)


def test_a_label_needs_a_name_and_a_level_of_the_scale(connect):
    run = recorded_run([recorded_case(1)])
    label = {"run": run.id, "criterion": "correctness", "case": "c1", "rater": "ann", "value": 1}
    client = connect()
    for fault in ({"rater": " "}, {"value": 0.5}, {"case": "c2"}, {"criterion": "style"}):
        assert client.post("/label/save", json=label | fault).status_code == 400
    assert saved_labels() == []


def test_a_run_without_a_judge_says_how_to_get_one(connect):
    run = recorded_run([recorded_case(1)], judge="none")
    assert f"ragstage rescore {run.id} --judge local" in connect().get("/label").text


def test_each_scale_has_its_own_keys_and_its_levels_in_view(connect):
    def judge(criterion, sample):
        return {"retrieval": [3], "answer_relevance": 1}.get(criterion, 4)

    judge.criteria = ("retrieval", "answer_relevance", "rubric.correctness")
    run = recorded_run([recorded_case(1)], judge, metrics=["default", "rubric.correctness"])
    client = connect()
    client.cookies["rater"] = "ann"
    expected = {
        "retrieval": {"3": 3, "2": 2, "1": 1, "0": 0},
        "answer_relevance": {"2": 1, "1": 0.5, "0": 0},
        "rubric.correctness": {"5": 5, "4": 4, "3": 3, "2": 2, "1": 1},
    }
    for criterion, keys in expected.items():
        html = client.get("/label", params={"criterion": criterion}).text
        assert {
            key: float(value) for value, key in re.findall(r'data-value="(.*?)" data-key="(.*?)"', html)
        } == keys
    assert all(str(escape(words)) in html for words in run.judge.rubrics["correctness"].levels.values())

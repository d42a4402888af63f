import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.browser import serving
from support.traffic import FACT, append, days_of_traffic, ending, word_judge

MARKUP = "<img src=x onerror=alert(1)>"


def test_an_alert_is_shown_its_examples_are_filed_and_it_is_accepted(cli, jsonl, page):
    def changed(hours, tag, chance):
        lost = chance.random() < (0.5 if hours >= 200 else 0.03)
        return (
            {"retrieved": [], "question": f"{MARKUP} {chance.randrange(9)}?", "tags": [MARKUP]}
            if lost
            else {}
        )

    cli("monitor", jsonl("log.jsonl", days_of_traffic(10, changed, 60)), "--judge", "none", status=1)
    with serving("--cases", "cases.jsonl", "--judge", "none") as url:
        page.goto(f"{url}/monitor")
        alert = page.locator("#alert-1")
        expect(alert).to_contain_text("empty_retrieval_rate rose")
        expect(alert).to_contain_text(MARKUP)
        expect(page.locator(".chart .span")).to_have_count(1)

        alert.get_by_role("button", name="Add the examples").click()
        expect(alert.locator(".badge.good")).to_have_text("in cases.jsonl")
        assert len(Path("cases.jsonl").read_text().splitlines()) == 5

        page.set_viewport_size({"width": 1040, "height": 800})  # four charts across, each at its narrowest
        for query in ("by=hour&last=20", "by=hour", "by=day&last=4", "by=day"):
            page.goto(f"{url}/monitor?{query}")
            labels = page.locator(".plot").first.locator('text[y="100%"][dy="20"]').all()
            boxes = [label.bounding_box() for label in labels]
            assert len(boxes) == 3 and all(a["x"] + a["width"] + 3 < b["x"] for a, b in pairwise(boxes))

        Path("cases.jsonl").write_text("{cut short")
        page.get_by_role("link", name="parking").click()
        page.get_by_label("By").first.select_option("hour")
        expect(page.get_by_text("by hour in UTC")).to_be_visible()
        assert "tag=parking" in page.url
        assert (
            'ragstage_alert{signal="empty_retrieval_rate",tag="",moved="retrieval"} 1'
            in page.request.get(f"{url}/metrics").text()
        )

        cli(*page.locator(".next code").inner_text().split()[1:])  # the advice: --reference-from
        page.goto(f"{url}/monitor")
        expect(alert).to_contain_text("was accepted as the new normal")
        expect(page.locator("main")).not_to_contain_text(re.compile("was over|No drift"))


def test_an_empty_store_says_how_to_begin(connect):
    client = connect()
    assert "http://127.0.0.1:8765/v1/traces" in client.get("/monitor").text
    assert client.get("/monitor?by=week").status_code == 400
    assert "--cases" in client.post("/monitor/alerts/1/add", json={}).json()["error"]


REASONING_JUDGE = """
import ragstage

def judge(criterion, sample):
    if criterion == "faithfulness":
        verdict = "supported" if sample.answer in sample.context else "unsupported"
        claim = ragstage.Claim(sample.answer, verdict)
        return ragstage.Assessment(claims=(claim,), reason="Held against the terms.")
"""
LONG_ANSWER = "The fee is waived. " * 30 + "That is the end."


@pytest.fixture(scope="module")
def production(tmp_path_factory):
    """A fall that ended, then another judge, and then 10 days with no trace."""

    def changed(hours, tag, chance):
        bad = {"question": f"What is fee {chance.randrange(5)}?", "answer": LONG_ANSWER, "feedback": "down"}
        return bad if 192 <= hours < 228 else {}

    rows = ending(10, days_of_traffic(17, changed, 40))
    rows += [rows[-1] | {"question": "Why a twin?", "answer": None, "error": f"Timed out {MARKUP}"}]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("production"))
        Path("first.py").write_text(REASONING_JUDGE)
        append("cases.jsonl", [{"question": f"what is fee {number}"} for number in range(5)])
        for part, judge in ((rows[:580], ("--judge", "first.py:judge")), (rows[580:], word_judge())):
            append("log.jsonl", part)
            subprocess.run([sys.executable, "-m", "ragstage", "monitor", "log.jsonl", *judge])
        with serving("--cases", "cases.jsonl", "--judge", "none") as url:
            patch.undo()
            yield f"{url}/monitor", folder


def test_silence_and_a_new_judge_are_not_called_no_drift(production, page):
    page.goto(production[0])
    expect(page.get_by_role("heading", name="silence, with no trace since")).to_be_visible()
    expect(page.get_by_text("The judge changed on")).to_be_visible()
    expect(page.locator("body")).not_to_contain_text("No drift")
    chart = page.locator("figure", has=page.get_by_role("heading", name="faithfulness"))
    expect(chart.locator(".legend li")).to_contain_text(["judge.py:judge", "first.py:judge"])
    assert [line.locator(".marker").count() for line in chart.locator("g.series").all()] == [3, 12]
    assert (
        'ragstage_alert{signal="silence"'
        in page.request.get(production[0].replace("monitor", "metrics")).text()
    )


def test_the_range_is_the_terminals_and_back_restores_the_pickers(production, page, cli):
    screen = cli("monitor", status=1, env={"RAGSTAGE_STORE": str(production[1] / ".ragstage")}).stdout
    traces = screen.split()[1]
    page.goto(production[0])
    expect(page.get_by_text(f"{traces} traces since")).to_be_visible()
    expect(page.locator("#found")).to_contain_text(f"{traces} traces")
    for picker, choice, shown in (
        ("last", "2", "81 traces"),
        ("by", "hour", "by hour"),
        ("tag", "parking", "by day"),
    ):
        with page.expect_navigation():
            page.locator(f"[name={picker}]").select_option(choice)
        expect(page.locator("main")).to_contain_text(shown)
        page.go_back()
        expect(page.get_by_text(f"{traces} traces since")).to_be_visible()
        expect(page.locator(f"[name={picker}]")).to_have_value("day" if picker == "by" else "")


def test_an_ended_alerts_example_opens_whole_and_can_be_pinned(production, page):
    page.goto(production[0])
    alert = page.locator("div[id^=alert]", has_text="faithfulness fell")
    alert.get_by_text("5 examples").click()
    alert.get_by_role("link").first.click()
    for _ in range(2):
        case = page.locator(".case")
        for text in (LONG_ANSWER, FACT, "Held against the terms.", "first.py:judge", "unsupported"):
            expect(case).to_contain_text(text)
        page.reload()
    alert.get_by_role("button", name="Add the examples").click()  # the file asks them, and pins none
    expect(alert.locator(".badge.good")).to_have_text("in cases.jsonl")
    assert (production[1] / "cases.jsonl").read_text().count('"pinned": true') == 5


def test_a_failed_trace_is_found_and_told_from_another_with_its_id(production, page):
    page.goto(production[0])
    page.get_by_role("link", name="error_rate").click()
    expect(page.locator(".row").first).to_contain_text("Why a twin?")
    page.get_by_role("searchbox").fill("unsupported")
    expect(page.locator("#found")).to_contain_text("60 traces")
    page.get_by_role("searchbox").fill("TIMED out")
    expect(page.locator(".row")).to_have_count(1)
    page.locator(".row summary").click()
    expect(page.locator(".case")).to_contain_text(f"Timed out {MARKUP}")
    expect(page.locator(".case dd", has_text="t679")).to_have_text("t679")

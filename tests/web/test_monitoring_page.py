from itertools import pairwise
from pathlib import Path

from playwright.sync_api import expect
from support.browser import serving
from support.traffic import days_of_traffic

MARKUP = "<img src=x onerror=alert(1)>"


def test_an_alert_is_shown_and_one_click_files_its_examples(cli, jsonl, page):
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


def test_an_empty_store_says_how_to_begin(connect):
    client = connect()
    assert "http://127.0.0.1:8765/v1/traces" in client.get("/monitor").text
    assert client.get("/monitor?by=week").status_code == 400
    assert "--cases" in client.post("/monitor/alerts/1/add", json={}).json()["error"]

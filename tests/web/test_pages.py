"""History, runs and comparisons in the app, and what holds for every page."""

import re
from pathlib import Path
from urllib.parse import urlencode

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect
from support.browser import serving
from support.sample_runs import recorded_case, recorded_run

from ragstage.compare.comparison import compare_runs
from ragstage.compare.pages import comparison_of
from ragstage.pages.run_library import RunLibrary
from ragstage.reports import summary
from ragstage.run.loading import paired_cases
from ragstage.store.database import Database
from ragstage.store.runs import RunStore

MARKUP = "</script></textarea><!--<script>\"'><img src=x onerror=alert(1)><b id=injected>{{7*7}} &amp; 😀"


def test_from_the_history_to_a_comparison_and_a_case(page, two_runs):
    built, mended = two_runs
    with serving() as address:
        page.goto(address)
        expect(page.locator(".history tbody tr")).to_contain_text(["mended", "as built"])
        points = page.locator("figure", has_text="correctness").locator(".marker title").all_text_contents()
        means = [float(re.search(r": ([\d.]+) \(", point)[1]) for point in points]
        assert means == pytest.approx([run.metrics["correctness"].mean for run in two_runs], abs=0.001)

        page.get_by_role("link", name="what changed").click()
        gain = mended.metrics["recall@3"].mean - built.metrics["recall@3"].mean
        row = page.locator(".changes tr", has=page.get_by_text("recall@3", exact=True))
        expect(row).to_contain_text(f"{gain:+.3f}")
        expect(row).to_contain_text("✓ better")
        page.get_by_role("link", name="Swap").click()
        expect(row).to_contain_text("✗ worse")
        page.locator(".moves a").first.click()
        expect(page.locator(".row[open] .side h3 .badge").first).to_contain_text("✓ pass")
        expect(page.locator(".row[open] .before mark").first).to_be_visible()
        page.get_by_role("link", name=built.id).click()
        expect(page.locator("h1")).to_have_text(summary.diagnosis_sentence(built))

        page.get_by_label("Stage").select_option("rerank")
        expect(page.locator(".row")).to_have_count(built.stages["rerank"].cases)
        page.get_by_role("searchbox").fill("OLD town")
        expect(page.locator(".question")).to_have_text(["How fast do bikes go in the old town?"])
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the report").click()
        assert "How fast do bikes go" in Path(download.value.path()).read_text("utf-8")

        page.goto(f"{address}/compare")
        page.get_by_label("Before").select_option(mended.id)
        expect(page.locator("h1")).to_contain_text("0 cases broke, and 0 got fixed")


def test_a_slow_page_or_download_shows_that_the_server_is_working(page, two_runs):
    held = []
    with serving() as address:
        page.goto(f"{address}/runs/latest")
        working = page.locator("#working")
        page.route(re.compile("/report|/compare"), lambda route: held.append(route))
        page.get_by_role("link", name="Download the report").click()
        expect(working).to_be_visible()
        with page.expect_download() as download:
            held.pop().continue_()
        assert download.value.suggested_filename == f"ragstage-{two_runs[1].id}.html"
        expect(working).to_be_hidden()

        # Playwright cannot look at a page that is being left, so the page tells what it shows.
        with page.expect_console_message(lambda message: message.text == "visible"):
            page.evaluate(
                """() => {
                    const working = byId("working");
                    working.onanimationend = () => console.log(getComputedStyle(working).visibility);
                    setTimeout(() => document.querySelector("a[href^='/compare?']").click());
                }"""
            )
        held.pop().continue_()
        expect(page.locator("#changes")).to_be_visible()
        expect(working).to_be_hidden()


def test_text_stays_text_and_no_page_is_wider_than_a_phone(new_page, cli, jsonl):
    text = f"{MARKUP} {'long' * 40}"
    chunk = {"id": text, "doc_id": text, "text": text}
    labels = {
        "reference": text,
        "evidence": [text],
        "tags": [text],
        "history": [{"role": "user", "content": text}],
    }
    case = {"id": f"../{MARKUP}", "question": text, "answer": f"{MARKUP} no", "retrieved": [chunk], **labels}
    jsonl("cases.jsonl", [case])
    recorded_run([case | {"answer": text}], note=text)
    recorded_run([case], note=text)
    cli("report", "--baseline", "previous", "--out", "report.html")
    one = urlencode({"id": case["id"]})

    page = new_page(viewport={"width": 375, "height": 700})
    with serving("--cases", "cases.jsonl") as address:
        page.goto(f"{address}/triage/case?{one}")
        page.get_by_label("Your name").fill(MARKUP[:80])
        page.keyboard.press("Enter")
        page.get_by_label("Note").fill(text)
        page.get_by_role("button", name="Prompt gap").click()
        page.locator("#category-7").get_by_label("Meaning").fill(text)
        page.keyboard.press("Tab")
        expect(page.locator("#status")).to_have_text("Saved.")

        paths = ["/", "/compare", "/label", "/label?criterion=faithfulness", "/triage", f"/evidence?{one}"]
        cases = [f"{address}/triage/case?{one}", f"{address}/runs/latest#cases?{one}"]
        cases.append(f"{Path('report.html').resolve().as_uri()}#cases?{one}")
        for url in [*(address + path for path in paths), *cases]:
            page.goto(url)
            if url in cases:
                expect(page.locator(".chunk mark").first).to_have_text(text)
            expect(page.locator("main")).to_contain_text(MARKUP)
            assert page.locator("#injected, img").count() == 0, url
            assert page.evaluate("document.documentElement.scrollWidth") == 375, url


def test_an_empty_store_says_what_to_do(connect):
    client = connect()
    client.headers["Accept"] = "text/html"
    links = re.findall(r'<a href="(/\w*)"', client.get("/").text.partition("<main")[0])
    assert {"/label", "/triage", "/monitor"} < set(links)
    for path in (*links, "/runs/latest", "/triage/case"):
        shown = client.get(path)
        assert shown.status_code == 200 and "<b>Next:</b>" in shown.text and "<code>" in shown.text, path
    assert "--cases" in client.get("/evidence").text
    Path("cases.jsonl").write_text("\n")
    assert "fill it with real questions" in connect(cases=Path("cases.jsonl")).get("/evidence").text
    recorded_run([recorded_case(1)])
    assert "Nothing to compare yet" in client.get("/compare").text


def test_the_history_is_paged_and_a_trend_breaks_where_the_test_set_changes(connect):
    run = recorded_run([recorded_case(1)])
    with Database() as database:
        for number in range(1, 60):
            test_set = "new" if number > 40 else run.test_set
            RunStore(database).save_header(replace(run, id=f"run-{number}", test_set=test_set))
    client = connect()
    first, last = client.get("/").text, client.get("/?page=99").text
    listed = r'class="run" href="/runs/([^"]+)"'
    assert re.findall(listed, first) == [f"run-{n}" for n in range(59, 9, -1)]
    assert re.findall(listed, last) == [*(f"run-{n}" for n in range(9, 0, -1)), run.id]
    assert {path.count("M") for path in re.findall(r'class="line" d="([^"]*)"', first)} == {2}
    assert client.get("/?page=x").status_code == 400


def test_a_run_is_shown_as_far_as_it_has_come(connect):
    run = recorded_run([recorded_case(n) for n in range(4)])
    client = connect()
    with Database() as database:
        store = RunStore(database)
        store.save_header(replace(run, id="going", status="running", outcomes={}))
        for done, result in enumerate(run.cases, 1):
            store.save_results("going", [(done, result)])
            assert f"Only {done} of 4 cases are done" in client.get("/runs/going").text
            assert client.get("/runs/going/cases").json()["total"] == done
    for path in ("/", "/compare", "/label", "/triage", "/runs/going/report"):
        assert client.get(path).status_code == 200


def test_the_app_compares_as_the_command_does_when_cases_moved_or_changed(two_runs):
    built, mended = two_runs
    cases = [replace(mended.cases[0], fingerprint="edited"), *mended.cases[3:]][::-1]
    with Database() as database:
        store, library = RunStore(database), RunLibrary(database)
        store.save_header(after := replace(mended, id="shuffled"))
        store.save_results(after.id, list(enumerate(cases)))
        comparison = comparison_of(library, built, after)
    assert comparison == compare_runs(built, replace(after, cases=cases))
    gains = [
        b.value("mrr") - a.value("mrr")
        for a, b in paired_cases(built, mended)[3:]
        if a.value("mrr") is not None
    ]
    assert comparison.metrics["mrr"].mean == pytest.approx(sum(gains) / len(gains))


def test_runs_with_nothing_in_common_are_not_compared(connect):
    for number in (1, 2):
        recorded_run([recorded_case(number)])
    assert "no unchanged case in common" in connect().get("/compare").text

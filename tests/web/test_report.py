"""The HTML report, opened from a file in Chromium."""

from pathlib import Path

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect
from support.sample_runs import EMBELLISHMENT, recorded_case, recorded_run

from ragstage.diagnosis.advice import next_step
from ragstage.reports import summary
from ragstage.reports.html import render_report, report
from ragstage.run.summarize import summarized


def show(page, run, name="report.html"):
    Path(name).write_text(render_report(run), "utf-8")
    page.goto(Path(name).resolve().as_uri())


def open_case(page, case_id):
    page.evaluate("id => location.hash = '#cases?' + new URLSearchParams({id})", case_id)
    expect(page.locator(".row[open] .name")).to_contain_text(case_id)
    expect(page.locator(".case")).to_have_count(1)
    return page.locator(".case")


@pytest.fixture(scope="module")
def odd_runs(tmp_path_factory):
    store = tmp_path_factory.mktemp("odd_runs") / "store"
    mixed = [recorded_case(n, right=n % 3 > 0) for n in range(12)]
    fact = "Late payments incur a fee of 10% of the invoice."
    stale = recorded_case(1, evidence=[fact], retrieved=["😀😀 " + fact.replace("10", "12")], answer="12%")
    searches = [{"query": "fees", "retrieved": ["Other."]}, {"query": "late", "retrieved": [f"😀😀 {fact}"]}]
    agent = {
        "id": "agent",
        "question": "Fee?",
        "evidence": [fact, "Absent words here."],
        "searches": searches,
    }
    by_id = {
        "id": "ids",
        "question": "Fee?",
        "evidence": [{"chunk_id": "b"}],
        "retrieved": [{"id": "a"}, {"id": "b"}],
    }
    chunks = [f"Filler {n}." for n in range(6)] + [fact, "More.", "Yet more."]
    packed = {"id": "packed", "question": "Fee?", "evidence": [fact], "retrieved": chunks}
    packed["context"] = chunks[:6] + chunks[7:]
    crashed = {"id": "crashed", "question": "Fee?", "reference": "1", "error": "generate: timed out"}
    unanswered = [{field: row[field] for field in row if field != "answer"} for row in mixed]
    return {
        "mixed": recorded_run(mixed, store=store),
        "all right": recorded_run([recorded_case(1)], store=store),
        "no judge": recorded_run(mixed, judge="none", store=store),
        "retrieval only": recorded_run(unanswered, judge="none", store=store),
        "traces": recorded_run([stale, agent, by_id, packed, crashed], store=store),
    }


def test_the_top_tells_what_every_report_tells(page, cli, two_runs):
    built, mended = two_runs
    cli("report", built.id, "--baseline", mended.id, "--out", "report.html")
    page.goto(Path("report.html").resolve().as_uri())

    expect(page.locator("h1")).to_have_text(summary.diagnosis_sentence(built))
    expect(page.locator("#diagnosis .next")).to_contain_text(next_step(built).text)
    steps = page.locator(".waterfall tbody tr").evaluate_all(
        """rows => rows.map(row => {
            const bar = row.querySelector('rect:not(.track)');
            return [row.cells[0].innerText, row.cells[2].innerText, bar.x.baseVal.valueInSpecifiedUnits];
        })"""
    )
    left, expected = 60, [["all cases", "60", 0]]
    for stage in built.stages:
        lost = sum(case.stage == stage for case in built.cases)
        left -= lost
        expected.append([stage, f"−{lost}", pytest.approx(100 * left / 60, abs=0.01)])
    assert steps == [*expected, ["right answers", str(left), 0]]

    recalls = page.locator(".stages td.number").all_inner_texts()
    names = ("retrieved.recall", "retrieved.recall@3", "recall@3", "context.recall")
    assert recalls == [f"{built.metrics[name].mean:.0%}" for name in names]
    wrong = sum(case.value("correctness") == 0 for case in built.cases)
    histogram = page.locator("figure", has_text="correctness").locator("svg")
    expect(histogram).to_have_attribute("aria-label", f"0: {wrong} cases. 1: {60 - wrong} cases. ")
    for heading in ("Recall against k", "Tags", "The judge's calibration", "Cost and time"):
        expect(page.get_by_role("heading", name=heading)).to_be_visible()

    expect(page.locator("#changes")).to_contain_text("Worse on")
    question = page.locator(".moves a").first.inner_text()
    page.locator(".moves a").first.click()
    expect(page.locator(".row[open] .question")).to_have_text(question)


def test_cases_filter_by_stage_tag_and_text(page, two_runs):
    built, _ = two_runs
    show(page, built)

    def expect_cases(fits):
        wanted = [case.question for case in built.cases if fits(case)]
        expect(page.locator(".row")).to_have_count(len(wanted))
        assert wanted
        assert sorted(page.locator(".question").all_inner_texts()) == sorted(wanted)

    expect(page.locator("#found")).to_have_text("60 cases, 1 to 25 shown")
    for _ in range(2):
        page.get_by_role("button", name="Next").click()
    expect(page.locator(".row")).to_have_count(10)
    expect(page.get_by_role("button", name="Next")).to_be_disabled()

    page.locator(".waterfall").get_by_role("link", name="chunking").click()
    expect_cases(lambda case: case.stage == "chunking")
    page.locator("select[name=tag]").select_option("prices")
    expect_cases(lambda case: case.stage == "chunking" and "prices" in case.tags)
    page.reload()
    expect_cases(lambda case: case.stage == "chunking" and "prices" in case.tags)
    page.get_by_role("link", name="Show all").click()
    expect(page.locator(".row")).to_have_count(25)
    page.get_by_role("searchbox").fill("VOUCHER gift")
    expect_cases(lambda case: "gift voucher" in case.question)
    page.get_by_role("searchbox").fill("no such words")
    expect(page.locator("#found")).to_contain_text("No case fits")


def test_a_case_shows_where_its_evidence_was_found_and_lost(page, two_runs):
    built, _ = two_runs
    show(page, built)
    demoted = next(case for case in built.cases if "old town" in case.question)
    quote = demoted.case.evidence[0].text.rstrip(".")

    case = open_case(page, demoted.id)
    retrieved, reranked, context = (case.locator(".list").nth(at) for at in range(3))
    expect(retrieved.locator(".chunk.found mark")).to_have_text(quote)
    expect(reranked.locator(".chunk.lost mark")).to_have_text(quote)
    expect(reranked.locator(".chunk.lost .source b")).to_have_text(str(demoted.trails[0].reranked))
    expect(context).to_contain_text("lacks the evidence")
    expect(context.locator("mark")).to_have_count(0)
    expect(case.locator("dt:text('With the evidence added') + dd")).to_have_text(
        f"✓ right {demoted.repair.answer}"
    )
    expect(case).to_contain_text(demoted.assessments["correctness"].reason)

    cut = next(case for case in built.cases if case.stage == "chunking")
    part = open_case(page, cut.id).locator(".list").last.locator("mark.part").inner_text()
    assert part in cut.case.evidence[0].text
    assert len(part) < len(cut.case.evidence[0].text) - 1

    embellished = next(case for case in built.cases if case.answer.endswith(f". {EMBELLISHMENT}"))
    expect(open_case(page, embellished.id).locator("mark.unsupported")).to_have_text(EMBELLISHMENT)


def test_traces_of_every_shape(page, odd_runs):
    show(page, odd_runs["traces"])
    stale = open_case(page, "c1").locator("mark.version").first
    expect(stale).to_have_text("Late payments incur a fee of 12% of the invoice")
    agent = open_case(page, "agent").locator(".list").first
    expect(agent.locator("mark")).to_have_text("Late payments incur a fee of 10% of the invoice")
    expect(agent).to_contain_text("lacks evidence 2")
    expect(open_case(page, "ids").locator(".chunk.found .source span").first).to_have_text("b")
    packed = open_case(page, "packed")
    expect(packed.locator(".way")).to_have_text("✓ retrieved: rank 7 → ✗ in the prompt: missing")
    expect(open_case(page, "crashed")).to_contain_text("generate: timed out")
    expect(page.locator(".waterfall")).to_contain_text("crashed")


def test_runs_of_every_kind(page, odd_runs):
    mixed = odd_runs["mixed"]
    bare = replace(mixed, cases=[case.without_details() for case in mixed.cases])
    runs = [
        (odd_runs["all right"], "No case failed"),
        (odd_runs["no judge"], "This run had no judge"),
        (odd_runs["retrieval only"], "a pass does not mean that the answer is right"),
        (bare, "the run file has none"),
        (summarized(replace(mixed, status="stopped"), mixed.cases[:5]), "Only 5 of 12 cases are done"),
        (summarized(replace(mixed, status="stopped"), []), "Only 0 of 12 cases are done"),
    ]
    for number, (run, words) in enumerate(runs):
        show(page, run, f"{number}.html")
        expect(page.locator("main")).to_contain_text(words)
        expect(page.locator(".row")).to_have_count(len(run.cases))
        if run.cases:
            expect(open_case(page, "c1")).to_contain_text("What is the fee for item 1?")


def test_a_large_run_keeps_its_worst_cases_and_says_what_it_leaves_out(page, odd_runs, monkeypatch):
    monkeypatch.setattr(report, "MOST_CASES", 6)
    monkeypatch.setattr(report, "MOST_DETAIL_BYTES", 1)
    show(page, odd_runs["mixed"])
    expect(page.locator("#cases > .notice")).to_contain_text(
        "lists the worst 6 of 12 cases. This file holds chunks, claims and scores for the worst 1 case."
    )
    expect(page.locator(".verdict")).to_have_text(["✗ retrieval (not in top)"] * 4 + ["✓ pass"] * 2)
    expect(page.locator("h1")).to_contain_text("8 of 12 cases")
    page.locator(".row summary").first.click()
    expect(page.locator(".list").first).to_be_visible()
    expect(open_case(page, "c1")).to_contain_text(f"ragstage show {odd_runs['mixed'].id} c1")

"""A team's day in the app, in a few long walks that share one server, one store and one browser."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect
from sklearn.metrics import cohen_kappa_score
from support.browser import serving
from support.sample_runs import literal_judge, recorded_case, recorded_run
from support.traffic import days_of_traffic, ending

import ragstage
from ragstage.calibration.labels.labelling import random_sample
from ragstage.calibration.store import LabelStore
from ragstage.store.database import Database
from ragstage.store.runs import RunStore

TOKEN = "a-token-for-the-tests"
FACT = "Dogs ride for free on the ferry."
OWN_LINES = [
    {"id": "dogs", "question": "May dogs ride?", "suggested_evidence": ["Dogs ride"]},
    {"id": "mayor", "question": "Who is the mayor?", "logged_reply": "An undo sends this back. " * 3000},
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    (folder / "docs").mkdir()
    (folder / "docs" / "ferry.md").write_text(FACT)
    cases, store = folder / "cases.jsonl", folder / "store"
    options = ("--cases", cases, "--corpus", folder / "docs")
    with serving(*options, env={"RAGSTAGE_STORE": str(store), "RAGSTAGE_TOKEN": TOKEN}) as address:
        yield SimpleNamespace(address=address, cases=cases, store=store)


@pytest.fixture
def team(server, new_page, monkeypatch):
    """The server with no runs or labels. `team.page(name)` is a browser that is signed in under a name."""
    monkeypatch.setenv("RAGSTAGE_STORE", str(server.store))
    server.cases.write_text("".join(f"{json.dumps(line)}\n" for line in OWN_LINES))

    def page(name, **options):
        opened = new_page(base_url=server.address, **options)
        opened.request.post("/sign-in", data={"token": TOKEN})
        opened.context.add_cookies([{"name": "rater", "value": name, "url": server.address}])
        return opened

    with Database() as database:
        for table in ("runs", "filings", "labels", "verdicts"):
            database.write(f"DELETE FROM {table}")
        yield SimpleNamespace(**vars(server), page=page, database=database)


def press(page, key):
    """Presses a key that leads to another page."""
    with page.expect_navigation():
        page.keyboard.press(key)


def lenient_judge(criterion, sample):
    return "correct" if criterion == "correctness" else literal_judge(criterion, sample)


lenient_judge.criteria = literal_judge.criteria


def fees(cases=30, wrong=(), **fields):
    return [recorded_case(n, right=n not in wrong, **fields) for n in range(cases)]


def test_filings_are_kept_and_nothing_is_called_fixed_in_error(team):
    first = recorded_run(fees(wrong=(0, 1, 2)))
    ann, bo = team.page("Ann"), team.page("Bo")
    for page in (ann, bo):
        page.goto("/triage/case?id=c0")
        assert f"run={first.id}" in page.url

    # A note outlives moving on, before and after the filing. Two reviewers' filings both stand.
    ann.get_by_label("note").fill("half of it")
    ann.goto("/triage/case?id=c1")
    ann.go_back()
    expect(ann.get_by_label("note")).to_have_value("half of it")
    ann.get_by_label("note").blur()
    press(ann, "6")
    bo.get_by_label("note").fill("it strays")
    bo.keyboard.press("Enter")
    press(bo, "7")
    expect(bo.locator("#status")).to_contain_text("ann filed c0 under another category")
    ann.goto("/triage/case?id=c0")
    expect(ann.locator("#filings")).to_contain_text(re.compile("Prompt gap, by bo.*it strays"))
    ann.get_by_label("note").fill("a third of it")
    with ann.expect_response("**/triage/note"):
        ann.get_by_role("link", name="The worst 10%").click()
    expect(ann.locator("#queue")).to_contain_text("disputed")

    # A pass that is filed as wrong, and a pass that is filed as a judge error, confirmed twice.
    ann.goto("/triage/case?id=c9")
    press(ann, "5")
    ann.goto("/triage/case?id=c8")
    ann.locator("#correction").select_option(index=1)
    ann.keyboard.press("Escape")
    press(ann, "8")
    ann.goto("/triage/case?id=c8")
    press(ann, "Enter")
    assert [one.criterion for one in LabelStore(team.database).labels(blind=False)] == ["faithfulness"]

    # A pin shows after a reload, and undoing it leaves the file as it was.
    ann.goto("/triage/case?id=c1")
    press(ann, "p")
    ann.reload()
    expect(ann.locator("aside")).to_contain_text("pinned in cases.jsonl")
    press(ann, "p")
    assert [json.loads(line) for line in team.cases.read_text().splitlines()] == OWN_LINES

    other_set = recorded_run([recorded_case(0, right=False, question="Is it another test set?")])
    ann.goto(f"/triage/case?run={other_set.id}&id=c0")
    expect(ann.locator("#filings")).to_have_count(0)
    press(ann, "2")

    def expect_fates(run, fates):
        ann.goto(f"/runs/{run.id}")
        expect(ann.locator("#followed tbody th")).to_have_text(list(fates))
        expect(ann.locator("#followed tbody td:last-child")).to_have_text(list(fates.values()))

    names = ("Contradiction", "Incomplete", "Prompt gap", "Judge error")
    unchanged = dict.fromkeys(names, "0 of 1 fixed; 1 not fixed")
    expect_fates(recorded_run(fees(wrong=(0, 1, 2))), unchanged)
    ann.goto("/triage/case?id=c0")
    expect(ann.locator(".choices [aria-current]")).to_contain_text("Filed by ann in an earlier run")
    unchecked = dict.fromkeys(names[1:3], "0 of 1 fixed; 1 not checked as before")
    expect_fates(recorded_run(fees(wrong=(0, 1, 2)), lenient_judge), unchanged | unchecked)
    mended = recorded_run(fees())
    expect_fates(mended, unchanged | dict.fromkeys(names[1:3], "1 of 1 fixed"))
    exported = ann.request.get(f"/triage/taxonomy?run={mended.id}").text()
    assert "| c0 | What is the fee for item 0? | fixed | ann | a third of it |" in exported


def test_a_failure_on_evidence_is_not_fixed_by_adding_a_judge(team):
    rows = [recorded_case(0, retrieved=["Our office is closed."])]
    page, first = team.page("Ann"), recorded_run(rows, "none")
    page.request.post("/triage/file", data={"run": first.id, "case": "c0", "category": 1, "rater": "ann"})
    assert recorded_run(rows).cases[0].outcome == "pass"
    page.goto("/runs/latest")
    expect(page.locator("#followed")).to_contain_text("0 of 1 fixed; 1 not checked as before")


def test_labelling_is_blind_and_the_status_follows_the_labels(team):
    run = recorded_run(fees(5, wrong=(0, 2)))
    judged = {case.id: int(case.value("correctness")) for case in run.cases}
    ids = [subject.case_id for subject in random_sample(run, "correctness", 5, team.database)]
    given = {case: judged[case] for case in ids[:4]} | {ids[0]: 1 - judged[ids[0]]}

    def expect_kappa(of_run, labels, verdicts):
        kappa = cohen_kappa_score(labels, verdicts)
        assert ragstage.load_run(of_run.id).calibration.kappas == {"correctness": pytest.approx(kappa)}
        return f"{kappa:.2f}"

    page = team.page("Ann")
    label = {"run": run.id, "criterion": "correctness", "rater": "bo"}
    page.goto("/label")
    for value in given.values():
        expect(page.locator("#calibration dd")).to_have_count(0)
        press(page, str(value))
    assert ragstage.load_run(run.id).calibration.state == "never"
    press(page, "s")
    kappa = expect_kappa(run, list(given.values()), [judged[case] for case in given])
    expect(page.locator("dt:text-is('Kappa') + dd b")).to_have_text(kappa)
    press(page, "u")
    expect_kappa(run, list(given.values())[:3], [judged[case] for case in ids[:3]])
    press(page, str(given[ids[3]]))
    press(page, "s")

    page.request.post("/label/save", data=label | {"case": ids[0], "value": judged[ids[0]]})
    page.reload()
    expect(page.locator("#judge-differs tr")).to_have_count(1)
    page.locator("#raters-differ a").click()
    expect(page.locator("#subject")).to_contain_text("The judge's reasons")
    press(page, str(judged[ids[0]]))
    expect(page.locator("#judge-differs, #raters-differ")).to_have_count(0)
    expect(page.locator("dt:text-is('Kappa') + dd b")).to_have_text("1.00")
    expect(page.locator("dt:text-is('Blind kappa')")).to_be_visible()

    # Labels on another test set add to these.
    other = recorded_run([recorded_case(n, right=n % 2 == 0) for n in (50, 51)])
    for case in ("c50", "c51"):
        page.request.post("/label/save", data=label | {"run": other.id, "case": case, "value": 1})
    agreed = [judged[case] for case in given]
    for either in (run, other):
        expect_kappa(either, [*agreed, 1, 1], [*agreed, 1, 0])


def test_from_a_trend_to_a_fall_and_a_case_before_and_after(team, cli):
    store, good = RunStore(team.database), recorded_run(fees(40))
    for number in range(28):
        store.save_header(replace(good, id=f"copy-{number}"))
    store.save_results("copy-27", list(enumerate(good.cases)))
    rows = fees(40, wrong=range(28))
    rows[39] |= {"answer": None, "error": "generate: timed out"}
    recorded_run(rows, smoke=True)
    bad = recorded_run(rows)
    store.save_header(replace(good, id="rescored", rescores=good.id))

    page = team.page("Ann", viewport={"width": 1000, "height": 800})
    page.goto("/")
    dots = page.locator("figure", has_text="correctness").locator(".marker circle")
    under_the_pointer = """dots => dots.map((dot) => {
        const { x, y, width, height } = dot.getBoundingClientRect();
        return document.elementFromPoint(x + width / 2, y + height / 2).closest("a").getAttribute("href");
    })"""
    in_order = ["rescored", *(f"copy-{n}" for n in range(28)), bad.id]
    assert dots.evaluate_all(under_the_pointer) == [f"/runs/{name}" for name in in_order]
    fallen = page.locator(".history tr", has=page.get_by_role("link", name=bad.id))
    expect(fallen.locator("[data-metric=correctness]")).to_have_class(re.compile("fell"))
    page.get_by_label("Add a metric").select_option("faithfulness")
    expect(page.locator("figure h3").first).to_have_text("faithfulness")

    fallen.get_by_role("link", name="what changed").click()
    expect(page.get_by_label("Before", exact=False).first).to_have_value("copy-27")
    expect(page.locator(".losses tr", has_text="crashed").locator(".number")).to_have_text(["0", "1"])
    expect(page.locator("#changes")).to_contain_text("generate: timed out")
    with page.expect_navigation():
        page.locator("select[name=before]").select_option(bad.id)
    page.go_back()
    expect(page.locator("select[name=before]")).to_have_value("copy-27")

    # A filter, a page and an open case: each is a step in the address.
    page.locator("select[name=change]").select_option("broke")
    page.locator("#later").click()
    expect(page.locator("#found")).to_contain_text("26 to 29 shown")
    page.locator(".row summary").first.click()
    page.reload()
    expect(page.locator(".before")).to_contain_text("The fee for item 25 is 35 euros.")
    expect(page.locator(".after")).to_contain_text("Our office is closed")
    page.go_back()
    expect(page.locator(".row[open]")).to_have_count(0)
    page.go_back()
    expect(page.locator("#found")).to_contain_text("1 to 25 shown")
    page.go_back()
    expect(page.locator("select[name=change]")).to_have_value("")

    page.goto("/runs/latest#cases?stage=pass")
    assert page.url.endswith("/runs/rescored#cases?stage=pass")
    cli("report", bad.id, "--baseline", good.id, "--out", "report.html")
    page.goto(Path("report.html").resolve().as_uri())
    page.locator(".moves a", has_text="item 0?").click()
    expect(page.locator(".side > h3")).to_have_text([re.compile("Before ✓"), re.compile("After ✗")])
    expect(page.locator(".before .chunk").first).to_contain_text("Prices may change.")


def test_a_run_in_progress_updates_and_a_lost_session_leads_to_sign_in(team):
    store, run = RunStore(team.database), recorded_run(fees(2))
    page = team.page("Ann", refusals=True)
    with store.claimed("going"):
        store.save_header(replace(run, id="going", status="running", outcomes={}))
        store.save_results("going", [(0, run.cases[0])])
        page.goto("/runs/going")
        expect(page.locator("#progress")).to_contain_text("1 of 2 cases done")
        expect(page.locator("main")).not_to_contain_text("--resume")
        store.save_results("going", [(1, run.cases[1])])
        expect(page.locator("#progress")).to_contain_text("2 of 2 cases done")
        expect(page.locator(".row")).to_have_count(2)
    expect(page.locator("main")).to_contain_text("--resume")  # as it does once the process is killed

    page.goto(f"/label?run={run.id}")
    page.get_by_label("Note").fill("not lost")
    page.context.clear_cookies(name=re.compile("^ragstage"))
    page.locator(".choices button").first.click()
    page.get_by_label("Token").fill(TOKEN)
    press(page, "Enter")
    expect(page.get_by_label("Note")).to_have_value("not lost")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.request.get("/").status == 401


def test_a_failing_judge_and_falling_feedback_are_alerts(team, cli, jsonl):
    def changed(hours, tag, chance):
        return {"feedback": hours < 192}

    Path("down.py").write_text("def judge(criterion, sample):\n    raise OSError('no route to the judge')")
    log = jsonl("log.jsonl", ending(0, days_of_traffic(11, changed, 20)))
    cli("monitor", log, "--judge", "down.py:judge", status=1)
    page = team.page("Ann")
    page.goto("/monitor")
    expect(page.locator("[id^=alert] h2")).to_contain_text(["judge failed", "feedback fell"])
    expect(page.locator("main")).to_contain_text("no route to the judge")
    expect(page.locator("main")).not_to_contain_text("No drift")


def test_evidence_is_selected_loosely_marked_unanswerable_and_undone(team):
    def saved():
        return [json.loads(line) for line in team.cases.read_text().splitlines()]

    page = team.page("Ann")
    page.goto("/evidence")
    source, text = (page.locator(f"#passages .{part}").first.bounding_box() for part in ("source", "text"))
    page.mouse.move(source["x"] + 2, source["y"] + 5)
    page.mouse.down()
    page.mouse.move(text["x"] + text["width"] - 5, text["y"] + text["height"] / 2)
    page.mouse.up()
    expect(page.locator("#picked")).to_contain_text(FACT)
    page.locator("#question").click()
    one_letter = "({ firstChild }) => getSelection().setBaseAndExtent(firstChild, 0, firstChild, 1)"
    page.locator("#passages mark").evaluate(one_letter)
    press(page, "Enter")
    press(page, "n")
    assert saved()[0]["evidence"] == [{"text": FACT, "doc_id": "ferry.md"}]
    assert saved()[1] == OWN_LINES[1] | {"answerable": False}

    page.locator("#settled").get_by_role("link", name="mayor").click()
    expect(page.locator("aside")).to_contain_text("It is marked as unanswerable")
    page.wait_for_load_state()
    press(page, "u")
    press(page, "u")
    expect(page.locator("#question")).to_have_text("May dogs ride?")
    assert saved() == OWN_LINES

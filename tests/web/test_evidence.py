"""Picking evidence for mined questions."""

import json
from pathlib import Path

from playwright.sync_api import expect
from support.browser import serving
from support.sample_runs import recorded_case, recorded_run

from ragstage.demo.bot import CORPUS
from ragstage.formats.cases import read_test_set

WHERE_THE_WORDS_ARE = """(passage, words) => {
    const walker = document.createTreeWalker(passage, NodeFilter.SHOW_TEXT);
    while (walker.nextNode() && !walker.currentNode.data.includes(words));
    const start = walker.currentNode.data.indexOf(words), range = new Range();
    range.setStart(walker.currentNode, start);
    range.setEnd(walker.currentNode, start + words.length);
    const boxes = [...range.getClientRects()], first = boxes[0], last = boxes.at(-1);
    return [[first.left + 1, first.top + first.height / 2], [last.right - 1, last.top + last.height / 2]];
}"""


def drag_over(page, words):
    passage = page.locator("#passages .text", has_text=words).first
    passage.scroll_into_view_if_needed()
    start, end = passage.evaluate(WHERE_THE_WORDS_ARE, words)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end)
    page.mouse.up()
    expect(page.locator("#add")).to_be_enabled()


def lines(name):
    return [json.loads(line) for line in Path(name).read_text("utf-8").splitlines()]


def test_a_suggestion_is_confirmed_and_another_replaced_by_selected_words(page, cli, jsonl):
    questions = ["How much does a day pass cost?", "Which cards are accepted?", "Who is the mayor?"]
    jsonl("logs.jsonl", [{"question": question} for question in questions])
    cli("testset", "mine", "logs.jsonl", "--corpus", CORPUS, "--out", "mined.jsonl")
    mined = lines("mined.jsonl")

    with serving("--cases", "mined.jsonl", "--corpus", CORPUS) as address:
        page.goto(f"{address}/evidence")
        expect(page.locator("#passages mark").first).to_contain_text("A day pass costs $14")
        page.keyboard.press("Enter")
        expect(page.locator("#question")).to_have_text(questions[1])
        page.wait_for_load_state()
        for box in page.locator("#picked input").all():
            box.uncheck()
        page.get_by_label("Search the corpus").fill("hold released")
        with page.expect_response("**/evidence/passages*"):
            page.keyboard.press("Enter")
        expect(page.get_by_label("Search the corpus")).not_to_be_focused()
        drag_over(page, "The hold is released after seven days")
        page.keyboard.press("a")
        drag_over(page, "released after seven days")
        page.keyboard.press("Enter")
        expect(page.locator("#question")).to_have_text(questions[2])
        page.get_by_role("link", name="Skip").click()
        expect(page.locator("main")).to_contain_text("1 of them without confirmed evidence")

    confirmed, replaced, skipped = lines("mined.jsonl")
    assert confirmed["evidence"] == mined[0]["suggested_evidence"]
    assert replaced["evidence"] == [{"text": "released after seven days", "doc_id": "billing.md"}]
    assert "suggested_evidence" not in confirmed | replaced
    assert skipped == mined[2]


def test_without_a_corpus_the_passages_are_those_of_the_last_run(connect, jsonl):
    row = recorded_case(1, evidence=[])
    recorded_run([row])
    jsonl("mined.jsonl", [{"id": "c1", "question": row["question"]}])
    passages = connect(cases=Path("mined.jsonl")).get("/evidence/passages?id=c1").json()
    assert [passage["text"] for passage in passages] == row["retrieved"]


def test_nobody_overwrites_evidence_that_they_did_not_see(connect, jsonl):
    jsonl("mined.jsonl", [{"id": "c1", "question": "Fee?"}])
    picked = {"case": "c1", "fingerprint": read_test_set("mined.jsonl").entries[0].case.fingerprint}
    client = connect(cases=Path("mined.jsonl"))
    assert client.post("/evidence/save", json=picked | {"evidence": [{"text": "first"}]}).status_code == 200
    second = client.post("/evidence/save", json=picked | {"evidence": [{"text": "second"}]})
    assert "Somebody has changed" in second.json()["error"]
    assert lines("mined.jsonl")[0]["evidence"] == [{"text": "first"}]


def test_no_file_is_changed_unless_it_was_named(connect, jsonl):
    run = recorded_run(jsonl("cases.jsonl", [recorded_case(1)]))
    before, client = Path("cases.jsonl").read_bytes(), connect()
    for path, body in (
        ("/triage/pin", {"run": run.id, "id": "c1"}),
        ("/evidence/save", {"case": "c1", "fingerprint": run.cases[0].fingerprint, "evidence": []}),
    ):
        assert "--cases FILE" in client.post(path, json=body).json()["error"]
    assert Path("cases.jsonl").read_bytes() == before


def test_what_a_run_found_is_shown_as_such_and_confirmed(page, cli, jsonl):
    row = {"id": "c1", "question": "How much does a day pass cost?", "reference": "$14", "retrieved": []}
    cli("run", jsonl("cases.jsonl", [row]), "--corpus", CORPUS, "--judge", "none")
    with serving("--cases", "cases.jsonl", "--corpus", CORPUS) as address:
        page.goto(f"{address}/evidence")
        expect(page.locator("#picked")).to_contain_text("(found by machine)")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("No question waits for evidence")
    (item,) = read_test_set("cases.jsonl").entries[0].case.evidence
    assert "A day pass costs $14" in item.describe()
    assert not item.by_machine

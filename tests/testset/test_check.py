from pathlib import Path

import pytest

from ragstage.stats import detectable_change
from ragstage.testset.check import check_test_set

FEE = "Late payments incur a fee of 10% of the invoice."
LONG = " ".join(f"Rule number {n} of the house is that guests are quiet." for n in range(12))


def case(key, question, quote=FEE, **more):
    return {"id": key, "question": question, "reference": "r", "evidence": [quote], "origin": "real"} | more


def test_each_flaw_is_found_once(cli, jsonl):
    Path("docs").mkdir()
    Path("docs/terms.md").write_text(f"{FEE} Refunds take fourteen days to arrive. {LONG}")
    rows = [
        case("a", "What is the late fee?", tags=["billing"]),
        case("b", "what is the late fee", tags=["billing"]),
        case("c", "What's the late fee?"),
        case("a", "Another question?"),
        case("d", "What is the late fee?", inputs={"tenant": 2}, origin="synthetic"),
        case("stale", "Refunds?", "Refunds take seven days to arrive."),
        case("moved", "Where?", {"doc_id": "gone.md"}),
        case("long", "Rules?", LONG),
        case("bare", "No answer?", reference=None),
        case("both", "Unanswerable?", answerable=False),
        {"id": "fine", "question": "Off topic?", "answerable": False},
    ]
    health = cli("testset", "check", jsonl("cases.jsonl", rows), "--corpus", "docs", "--json").json
    assert {(finding["kind"], finding["case"]) for finding in health["findings"]} == {
        ("duplicate", "b"),
        ("near_duplicate", "c"),
        ("duplicate_id", "a"),
        ("not_in_corpus", "stale"),
        ("not_in_corpus", "moved"),
        ("long_quote", "long"),
        ("no_reference", "bare"),
        ("contradictory_labels", "both"),
    }
    assert health["origins"] == {"real": 9, "synthetic": 1, "unmarked": 1}
    assert (health["tags"]["billing"]["cases"], health["untagged"]) == (2, 9)
    assert health["detectable_change"] == detectable_change(11)
    screen = cli("testset", "check", "cases.jsonl", "--corpus", "docs", "--strict", status=1).stdout
    assert 'in terms.md: "Refunds take fourteen days to arrive."' in screen
    assert max(map(len, screen.splitlines())) <= 80
    assert screen.splitlines()[-1].startswith("Next:")


def test_a_quote_across_two_chunks_is_still_in_the_corpus():
    corpus = [{"id": 1, "text": f"Welcome. {FEE[:25]}"}, {"id": 2, "text": f"{FEE[25:]} Thank you."}]
    health = check_test_set(
        [case("a", "Fee?", FEE.upper(), group="g"), case("b", "Cost?", group="g")], corpus=corpus
    )
    assert (health.findings, health.groups) == ([], 1)


def test_only_the_first_stale_quotes_need_their_nearest_text():
    rows = [case(key, f"Fee {key}?", FEE.replace("10", "25")) for key in "12"]
    findings = check_test_set(rows, corpus=[FEE], nearest_for=1).findings
    assert [finding.nearest and finding.nearest.text for finding in findings] == [FEE, None]


@pytest.mark.usefixtures("in_process")
def test_it_checks_the_set_that_run_would_use(cli):
    assert "Name the test set" in cli("testset", "check", status=2).stderr
    Path("ours.csv").write_text("Frage\nWarum?\n")
    Path("ragstage.toml").write_text('cases = "ours.csv"\nmap = { question = "Frage" }')
    assert cli("testset", "check").stdout.startswith("ours.csv: 1 case")


@pytest.mark.usefixtures("in_process")
def test_a_near_miss_column_is_said_on_stderr(cli):
    Path("cases.csv").write_text("question;refrence\nWhy?;Because\n")
    done = cli("testset", "check", "cases.csv", "--strict")
    assert "Did you mean 'reference'?" in done.stderr

"""The local judge first, and an LLM for what it leaves open."""

import asyncio

import pytest
from support.judging import MemoryCache
from support.llm_server import LlmServer, error

from ragstage.errors import InputError
from ragstage.judges.caching import CachingJudge
from ragstage.judges.cascade import CascadeJudge
from ragstage.judges.protocol import Judge
from ragstage.judges.registry import open_judge
from ragstage.records.judgement import Assessment, Claim, JudgeInfo, Sample
from ragstage.records.settings import JudgeSettings
from ragstage.text.sentences import split_sentences

CONTEXT = ("The late fee is 10% of the invoice. Invoices are sent monthly. Cards are taken.",)


def through_cascade(criterion, sample, first, server):
    class Scripted(Judge):
        info, criteria = JudgeInfo("local", "1"), ("faithfulness", "correctness")

        async def assess(self, criterion, sample):
            return first

    async def work():
        llm = open_judge(JudgeSettings("openai:tiny", server.url), MemoryCache())
        judge = CascadeJudge(CachingJudge(Scripted(), MemoryCache()), llm)
        result = await judge.assess(criterion, sample)
        await judge.aclose()
        return result

    return asyncio.run(work())


def flagging(answer, *words):
    claims = (
        Claim(text, "unsupported" if any(word in text for word in words) else "supported", None, start, end)
        for text, start, end in split_sentences(answer)
    )
    return Sample("Fee?", answer, CONTEXT), Assessment(probability=0.3, claims=tuple(claims))


def test_the_llm_has_the_last_word_on_doubtful_claims():
    sample, first = flagging(
        "Cards are taken. Invoices are sent monthly. Cheques bounce.", "monthly", "bounce"
    )
    with LlmServer() as server:
        result = through_cascade("faithfulness", sample, first, server)
    assert list(server.calls[0].data["sentences"].values()) == [
        "Invoices are sent monthly.",
        "Cheques bounce.",
    ]
    assert [claim.verdict for claim in result.claims] == ["supported", "supported", "unsupported"]
    assert all(sample.answer[claim.start : claim.end] == claim.text for claim in result.claims)
    assert (result.claims[1].chunks, result.decided_by) == ((0,), "openai:tiny")


@pytest.mark.parametrize(
    ("answer", "shown"),
    [
        ("Cards are taken. Fees rise. They double.", ["Fees rise.", "They double."]),
        ("Not taken:\n- Cheques\n- A double fee", ["Not taken:", "- A double fee"]),
        ("| Plan | Fee |\n|---|---|\n| A | one |\n| B | double |", ["| Plan | Fee |", "| B | double |"]),
    ],
)
def test_a_flagged_claim_brings_what_it_refers_to_and_only_its_own_verdict_counts(answer, shown):
    with LlmServer() as server:
        result = through_cascade("faithfulness", *flagging(answer, "double"), server)
    assert list(server.calls[0].data["sentences"].values()) == shown
    assert ["double" in claim.text for claim in result.claims if claim.verdict != "supported"] == [True]


@pytest.mark.parametrize(
    ("weakest", "verdicts", "calls"),
    [
        (0.0, ["supported", "unsupported"], 1),
        (0.45, ["supported", "unsupported"], 1),
        (0.8, ["supported", "supported"], 0),
    ],
)
def test_the_weakest_claim_decides_whether_the_llm_is_asked(weakest, verdicts, calls):
    claims = (
        Claim("Cards are taken.", "supported" if weakest > 0.5 else "unsupported", weakest, 0, 16),
        Claim("Fees double.", "supported", 0.85, 17, 29),
    )
    sample, first = (
        Sample("Fee?", "Cards are taken. Fees double.", CONTEXT),
        Assessment(probability=weakest, claims=claims),
    )
    with LlmServer() as server:
        result = through_cascade("faithfulness", sample, first, server)
    assert ([claim.verdict for claim in result.claims], len(server.calls)) == (verdicts, calls)


def test_a_flagged_claim_that_the_llm_could_not_check_fails_the_score():
    with LlmServer(script=[error(400, "No.")]) as server:
        assert through_cascade("faithfulness", *flagging("Fees double.", "double"), server).status == "failed"


@pytest.mark.parametrize(
    ("first", "decider"),
    [
        (Assessment(label="correct", probability=0.99), "local"),
        (Assessment(label="correct", probability=0.6), "openai:tiny"),
        (Assessment(label="wrong", probability=0.3), "openai:tiny"),
        (Assessment("failed", "it raised"), "openai:tiny"),
    ],
)
def test_only_a_doubtful_verdict_is_handed_over(first, decider):
    with LlmServer() as server:
        result = through_cascade("correctness", Sample("Fee?", "10%", reference=("10%",)), first, server)
    assert (result.label, result.decided_by, len(server.calls)) == ("correct", decider, decider != "local")


def test_a_run_says_who_decided_and_what_was_saved_and_a_dry_run_foresees_it(cli, jsonl):
    answers = {
        "copied": "The late fee is 10% of the invoice.",
        "invented": "The late fee is 10% of the invoice. Penguins deliver parcels on Sundays.",
        "german": "Die Gebühr beträgt zehn Prozent und ist mit der Rechnung im Mai fällig.",
    }
    rows = [
        {"id": n, "question": "What is the fee?", "context": CONTEXT, "answer": a} for n, a in answers.items()
    ]
    jsonl("cases.jsonl", rows)
    with LlmServer() as server:
        judge = ("--judge", "local+openai:tiny", "--base-url", server.url, "--price", "1,4")
        command = ("run", "cases.jsonl", *judge, "-m", "faithfulness")
        assert cli(*command, "--dry-run", "--json").json["usage"]["calls"] == 2
        assert cli(*command, "--budget", "0", status=3)
        run = cli(*command, "--json", "--budget", "1").json
        assert "The local judge saved 1 call" in " ".join(cli(*command).stdout.split())
        assert cli(*command, "--dry-run", "--json").json["usage"]["cached"] == 2
    scores = {case["id"]: case["scores"]["faithfulness"] for case in run["cases"]}
    assert {name: (score["value"], score["decided_by"]) for name, score in scores.items()} == {
        "copied": (1, "local"),
        "invented": (0.5, "openai:tiny"),
        "german": (0, "openai:tiny"),
    }
    assert (run["judge"]["name"], run["usage"]["calls"]) == ("local+openai:tiny", 2)


def test_a_cascade_has_its_own_identity_and_needs_an_llm():
    names = ("local", "openai:tiny", "local+openai:tiny", "Local + anthropic:tiny")
    assert len({open_judge(JudgeSettings(name), MemoryCache()).info.identity for name in names}) == 4
    with pytest.raises(InputError, match=r"local\+openai:tiny"):
        open_judge(JudgeSettings("exact+openai:tiny"), MemoryCache())

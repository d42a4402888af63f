"""Evidence that is found from references: by `testset label`, and by a run itself."""

import json
import random
from pathlib import Path

import pytest
from support.llm_server import LlmServer

import ragstage
from ragstage.formats.cases import read_test_set
from ragstage.pipelines.apps.watch import marked
from ragstage.records.settings import JudgeSettings
from ragstage.records.trace import Chunk
from ragstage.run.finding.library import Library
from ragstage.testset.files import set_evidence
from ragstage.testset.label import label

FEE = "Late payments incur a fee of 10% of the invoice."
FEE_AGAIN = "The fee for late payments is 10%."
REFUND = "Refunds reach your bank account within fourteen days."
VOUCHER = "Gift vouchers are never refunded in cash."
ROW = "| Business | 250 | 99.9% |"
CODE = 'client = Client(timeout=30, proxy_url="socks5://gate")'
DOCUMENTS = {
    "terms.md": f"# Terms\n\nWe accept cards. {FEE} Parking costs 10 euros.\n\n{REFUND} {VOUCHER}",
    "faq.md": f"# Questions\n\n{FEE_AGAIN} Dogs are allowed in the lobby. The founder is Mara Lindqvist.",
    "plans.md": f"# Plans\n\n| Plan | Seats | Uptime |\n|---|---|---|\n| Starter | 25 | 99% |\n{ROW}\n",
    "api.md": f"# Proxies\n\nPass the address when you connect:\n\n```python\n{CODE}\n```\n",
}
CORPUS = [{"id": name, "doc_id": name, "text": text} for name, text in DOCUMENTS.items()]
FOUND = {
    ("What is the fee for late payments?", "ten percent"): [{FEE, FEE_AGAIN}],
    ("Who is the founder?", "Mara Lindqvist"): [{"The founder is Mara Lindqvist."}],
    ("Are dogs allowed in the lobby?", "Yes"): [{"Dogs are allowed in the lobby."}],
    ("How many seats has the Business plan?", "250"): [{ROW}],
    ("How do I use a proxy?", "Create the `Client` with `proxy_url` set to the socks5 gate."): [{CODE}],
    (
        "How do refunds work?",
        "The money reaches your bank account in 14 days. A gift voucher is not refunded in cash.",
    ): [{REFUND}, {VOUCHER}],
}
NOT_FOUND = {
    ("What is the fee for late payments, today?", "15%"): "unsupported",
    ("Which planet has rings?", "Saturn"): "unsupported",
    ("How do refunds arrive?", f"{REFUND} Couriers collect broken furniture on Sundays."): "unsure",
}
CASES = [
    {"id": f"q{at}", "question": question, "reference": reference}
    for at, (question, reference) in enumerate([*FOUND, *NOT_FOUND])
]


def quotes(case):
    return [{quote.text for quote in item.alternatives} for item in case.evidence]


def cases_in(path):
    return [entry.case for entry in read_test_set(path).entries]


class Bot:
    """Ranks chunks of a fixed size by the words that they share with the query."""

    def __init__(self, size=400, documents=DOCUMENTS):
        self.queries = []
        self.chunks = [
            {"id": f"{len(name)}{name[0]}-{at // size}", "doc_id": name[:3], "text": text[at : at + size]}
            for name, text in documents.items()
            for at in range(0, len(text), size)
        ]

    def retrieve(self, query, k):
        self.queries.append((query, k))
        words = set(query.lower().strip("?").split())
        return sorted(self.chunks, key=lambda chunk: -len(words & set(chunk["text"].lower().split())))[:k]


@pytest.mark.parametrize("judge", ["none", "local"])
@pytest.mark.usefixtures("in_process")
def test_each_kind_of_reference_gets_its_sentences_or_a_reason(cli, jsonl, judge):
    given = {"id": "own", "question": "Cards?", "reference": "Yes", "evidence": ["We accept cards."]}
    arguments = (jsonl("cases.jsonl", [*CASES, given]), "--corpus", jsonl("corpus.jsonl", CORPUS))
    done = cli("testset", "label", *arguments, "--out", "out.jsonl", "--judge", judge, "--json").json
    *cases, own = cases_in("out.jsonl")
    assert [quotes(case) for case in cases] == [*FOUND.values(), [], [], []]
    assert [case["status"] for case in done["unlabelled"]] == list(NOT_FOUND.values())
    assert "Couriers" in cases[-1].metadata["why_unlabelled"]
    assert cases[1].evidence[0].describe().endswith("in faq.md (found by machine)")
    assert not own.evidence[0].by_machine
    assert [case.fingerprint for case in cases] == [case.fingerprint for case in cases_in("cases.jsonl")[:-1]]


def test_what_a_person_confirmed_is_not_overwritten():
    out, judge = Path("out.jsonl"), JudgeSettings("none")
    label(CASES, CORPUS, out, judge=judge)
    label(CASES, CORPUS, out, judge=judge)
    case = cases_in(out)[1]
    set_evidence(out, case.id, case.fingerprint, case.evidence)
    assert not cases_in(out)[1].evidence[0].by_machine
    with pytest.raises(ragstage.InputError, match="would be lost"):
        label(CASES, CORPUS, out, judge=judge)


def test_a_judge_that_objects_or_fails_leaves_no_label():
    def objects(criterion, sample):
        return {"grades": [3], "claims": [{"text": sample.reference[0], "verdict": "unsupported"}]}

    def fails(criterion, sample):
        raise OSError("down")

    for judge, lacks in ((objects, False), (fails, True)):
        (result,) = ragstage.evaluate(
            CASES[1:2], Bot(), corpus=CORPUS, judge=judge, metrics=["recall@5"]
        ).cases
        assert (result.case.evidence, result.value("recall@5"), result.lacks("recall@5")) == ((), None, lacks)


def test_a_run_finds_evidence_and_marks_what_rests_on_it():
    run = ragstage.evaluate(CASES, Bot(), corpus=CORPUS, judge="none", k=1)
    assert [quotes(result.case) for result in run.cases] == [*FOUND.values(), [], [], []]
    assert [(r.stage, r.inferred, r.value("recall@1")) for r in run.cases[-3:]] == [
        ("corpus", True, 0),
        ("corpus", True, 0),
        (None, False, None),
    ]
    lost = [result for result in run.cases[:-3] if result.stage]
    assert lost
    assert all(result.inferred and "found by machine" in result.reason for result in lost)
    assert "found by machine for 6 of 9 cases" in run.warnings[0]
    assert ragstage.rescore(run, judge="none").stages == run.stages


@pytest.mark.parametrize("corpus", [CORPUS, None])
def test_another_chunk_size_and_another_store_give_the_same_evidence(corpus):
    first, *others = (
        ragstage.evaluate(CASES[:6], Bot(size), corpus=corpus, judge="none", store=store)
        for size, store in ((400, "here"), (37, "here"), (37, "elsewhere"))
    )
    for run in others:
        assert run.test_set == first.test_set
        assert [quotes(result.case) for result in run.cases] == list(FOUND.values())
        assert ragstage.compare(first, run).paired == 6


def test_without_a_corpus_only_the_question_is_searched_for_and_only_once():
    bot = Bot()
    for _ in range(2):
        ragstage.evaluate(CASES[:6], bot, judge="none")
    assert sorted(query for query, k in bot.queries if k == 100) == sorted(question for question, _ in FOUND)


@pytest.mark.parametrize("store", ["here", "elsewhere"])
@pytest.mark.parametrize("loses", ["retriever", "corpus"])
def test_lost_documents_fail_the_gate_whatever_the_store_remembers(store, loses):
    kept = {"plans.md": DOCUMENTS["plans.md"]}
    cases = [case | {"id": f"{case['id']}-{n}"} for case in CASES[:6] for n in range(4)]
    corpora = (CORPUS, CORPUS[2:3]) if loses == "corpus" else (None, None)
    baseline = ragstage.evaluate(cases, Bot(), corpus=corpora[0], judge="none", store="here")
    broken = ragstage.evaluate(cases, Bot(documents=kept), corpus=corpora[1], judge="none", store=store)
    assert baseline.metrics["recall@5"].mean == 1
    assert broken.metrics["recall@5"].mean <= 1 / 5
    assert set(broken.stages) == {"corpus" if loses == "corpus" else "retrieval"}
    assert ragstage.gate(broken, baseline=baseline, store=store).status == "fail"


@pytest.mark.parametrize(("corpus", "runs"), [(True, 1), (False, 2)])
def test_reworded_evidence_is_found_again(corpus, runs):
    ragstage.evaluate(CASES[1:2], Bot(), corpus=CORPUS if corpus else None, judge="none")
    reworded = {"faq.md": "Mara Lindqvist was our founder."}
    for _ in range(runs):
        run = ragstage.evaluate(
            CASES[1:2], Bot(documents=reworded), corpus=[*reworded.values()] if corpus else None, judge="none"
        )
    assert quotes(run.cases[0].case) == [{*reworded.values()}]


def test_recorded_traces_are_diagnosed_from_a_corpus(cli, jsonl):
    rows = [case | {"answer": "No idea.", "retrieved": ["We accept cards."]} for case in CASES[:2]]
    options = ("--corpus", jsonl("corpus.jsonl", CORPUS), "--judge", "exact", "--json")
    run = cli("run", jsonl("cases.jsonl", rows), *options).json
    assert [case["stage"] for case in run["cases"]] == ["retrieval", "retrieval"]
    assert "(found by machine)" in " ".join(cli("show", "latest", "q1").stdout.split())
    cli("testset", "add", "latest", "q1", "--to", "pinned.jsonl")
    assert "finding" not in json.loads(Path("pinned.jsonl").read_text())


@pytest.mark.parametrize("seed", range(20))
def test_chunks_in_any_order_are_joined_into_their_document(seed):
    chance = random.Random(seed)
    text = " ".join(f"w{chance.randrange(10**6)}" for _ in range(100))
    size, overlap = chance.randrange(40, 200), chance.choice([0, 15, 30])
    starts = range(0, len(text) - overlap, size - overlap)
    chunks = [Chunk(text[at : at + size], f"d-{number}", "d") for number, at in enumerate(starts)]
    chance.shuffle(chunks)
    assert [passage.text for passage in Library(chunks).passages] == [text]


@pytest.mark.parametrize(
    ("question", "reference"),
    [
        ("Is there a gym?", "No"),
        ("Is there a gym?", "I don't know."),
        ("What about vouchers?", "Gift vouchers are refunded in cash."),
    ],
)
def test_silence_and_denial_are_neither_evidence_nor_a_gap_in_the_corpus(question, reference):
    cases = [{"question": question, "reference": reference}]
    (case,) = label(cases, CORPUS, Path("out.jsonl"), judge=JudgeSettings("none")).unlabelled
    assert case.status == "unsure"


def test_a_watched_app_is_searched_deeper_and_answers_each_question_once():
    bot, answered = Bot(40), []
    search = ragstage.step("retrieve")(lambda query, k=1: bot.retrieve(query, k))

    def app(question):
        answered.append(question)
        return search(question)[0]["text"]

    try:
        (result,) = ragstage.evaluate(CASES[2:3], app, judge="none").cases
    finally:
        marked.clear()
    assert quotes(result.case) == [{"Dogs are allowed in the lobby."}]
    assert (CASES[2]["question"], 100) in bot.queries
    assert len(answered) == 1 + (result.outcome == "fail")


@pytest.mark.usefixtures("in_process")
def test_an_llms_calls_are_estimated_counted_and_held_to_the_budget(cli, jsonl):
    rows = [case | {"retrieved": [FEE]} for case in CASES[1:2]]
    with LlmServer() as server:
        judge = ("--judge", "openai:tiny", "--base-url", server.url, "--price", "1,4", "-m", "recall@5")
        command = ("run", jsonl("cases.jsonl", rows), "--corpus", jsonl("corpus.jsonl", CORPUS), *judge)
        assert cli(*command, "--dry-run", "--json").json["usage"]["calls"] == 1
        cli(*command, "--budget", "0", status=3)
        assert server.calls == []
        assert cli(*command, "--json").json["usage_by_criterion"]["evidence"]["calls"] == 1


def test_evidence_that_is_no_longer_certain_is_missing_data_to_the_gate():
    cases = [case | {"id": f"{case['id']}-{n}"} for case in CASES[:4] for n in range(6)]
    without_dogs = [entry | {"text": entry["text"].replace("Dogs are allowed", "")} for entry in CORPUS]
    baseline = ragstage.evaluate(cases, Bot(), corpus=CORPUS, judge="none", store="here")
    run = ragstage.evaluate(cases, Bot(), corpus=without_dogs, judge="none")
    assert run.metrics["recall@5"].mean == 1
    assert ragstage.gate(run, baseline=baseline).status == "incomplete"

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.scoring import diagnose

import ragstage
from ragstage.compare.baseline import as_baseline
from ragstage.diagnosis.advice import next_step
from ragstage.records.run import CalibrationStatus
from ragstage.reports.blocks import NextStep, Section, for_medium
from ragstage.reports.markdown import render_markdown
from ragstage.reports.run_sections import run_sections
from ragstage.reports.summary import outcome_sentence


def fact(number):
    return f"The code of locker {number} is x{number}y."


CASES = [{"id": f"q{n}", "question": f"{n}", "reference": f"x{n}y", "evidence": [fact(n)]} for n in range(40)]


def ranking(query):
    """The evidence of case n is at rank n % 8 + 1."""
    chunks = [f"Noise {at} on {query}." for at in range(120)]
    chunks[int(query) % 8] = fact(query)
    return chunks


def evaluate(retrieve, cases=CASES, generate=lambda question, chunks: " ".join(chunks), **options):
    return ragstage.evaluate(cases, {"retrieve": retrieve, "generate": generate}, judge="exact", **options)


def top(depth, way="retrieve"):
    if way == "retrieve":
        return evaluate(lambda query, k: ranking(query)[:depth])
    if way == "answer":
        return ragstage.evaluate(
            CASES, lambda question: {"retrieved": ranking(question)[:depth]}, judge="none"
        )
    traces = [case | {way: ranking(case["question"])[:depth]} for case in CASES]
    return ragstage.evaluate(traces, judge="none")


@pytest.mark.parametrize("way", ["retrieve", "answer", "retrieved", "context"])
def test_a_fixed_top_k_is_noticed(way):
    run = ragstage.load_run(top(4, way).id)
    assert (run.metrics["recall@10"].mean, run.metrics["recall@10"].skipped) == (None, 40)
    assert (run.metrics["recall@3"].mean, run.metrics["recall@5"].mean) == (3 / 8, 4 / 8)
    case = run.cases[5]
    assert (case.stage, case.detail, case.inferred) == ("retrieval", "not_in_top", True)
    assert "not in the top 4" in case.reason and "not in the top 4" in next_step(run).text
    assert "embeddings" not in render_markdown(run)
    assert ragstage.rescore(run.id, judge="none").cases[5].detail == "not_in_top"


def test_a_fixed_top_k_is_noticed_over_http():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"hits": ranking(asked["q"])[:4]}).encode())

    Path("ragstage.toml").write_text(
        '[endpoint]\nrequest = {q = "{question}"}\nresponse = {retrieved = "hits"}'
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        run = ragstage.evaluate(CASES[:8], url=f"http://127.0.0.1:{server.server_port}", judge="none")
        server.shutdown()
    assert (run.metrics["recall@10"].mean, run.stages["retrieval"].details) == (None, {"not_in_top": 4})


def test_a_limit_that_only_the_deeper_probe_meets_is_noticed():
    run = evaluate(lambda query, k: [chunk for chunk in ranking(query) if "x7y" not in chunk][: min(k, 10)])
    assert (run.fixed_depth, run.cases[7].detail, run.cases[6].stage) == (10, "not_in_top", "ranking")
    assert run.metrics["recall@10"].mean == 39 / 40


@pytest.mark.parametrize(
    "retrieve",
    [
        lambda query, k: ["North.", "South.", "East.", "West."],
        lambda query, k: ranking(query)[: int(query) % 5 + 1],
        lambda query, k: ranking(query)[8 : 8 + k],
    ],
    ids=["small corpus", "score cut-off", "honours k"],
)
def test_other_short_lists_are_scored_as_they_are(retrieve):
    run = evaluate(retrieve)
    assert (run.fixed_depth, run.metrics["recall@10"].scored) == (None, 40)
    assert (run.cases[7].stage, run.cases[7].detail, run.cases[7].inferred) == ("retrieval", None, False)


def test_the_gate_holds_skipped_cut_offs_on_the_chunks_that_came_back():
    deep, capped = as_baseline(top(50)), as_baseline(top(8))
    assert ragstage.gate(top(8), baseline=capped).status == "pass"
    assert ragstage.gate(top(8), baseline=deep).status == "pass"
    assert ragstage.gate(top(8), min={"recall@10": 0.5}).status == "pass"
    for baseline in (deep, capped):  # recall@5 and correctness stay as they were
        assert ragstage.gate(top(5), baseline=baseline).status == "fail"


def chat():
    def history(n):
        return [{"role": "user", "content": f"{n}"}, {"role": "assistant", "content": "Yes."}]

    return (
        CASES[:4]
        + CASES[8:12]
        + [
            CASES[n] | {"question": "and its code?", "history": history(n)}
            for n in range(16, 40)
            if n % 8 < 4
        ]
    )


def search(query, k):
    return (ranking(query.split()[0]) if query[0].isdigit() else [*ranking("99")[:9], *map(fact, range(40))])[
        :k
    ]


def test_follow_ups_are_reported_apart_and_blamed_on_the_query():
    run = evaluate(search, chat())
    assert {turn: (part.cases, part.passed) for turn, part in run.turns.items()} == {
        "first turns": (8, 8),
        "follow-ups": (12, 0),
    }
    assert {stage: found.details for stage, found in run.stages.items()} == {"query": {"follow_up": 12}}
    assert "| follow-ups | 12 | 0% |" in render_markdown(run)
    assert "history" in next_step(run).text
    assert "history" in next_step(evaluate(search, chat(), probes=False)).text


def test_no_search_is_a_miss():
    assert diagnose([fact(1)], searches=[]).value("recall@5") == 0
    run = ragstage.evaluate(CASES, lambda question: {"answer": "No.", "searches": []}, judge="exact")
    assert (run.metrics["recall@5"].mean, run.stages["retrieval"].cases) == (0, 40)
    unrecorded = ragstage.evaluate(CASES, lambda question: ragstage.Trace(answer="No."), judge="exact")
    assert "retrieval" not in unrecorded.stages


@pytest.mark.parametrize(("cases", "advice"), [(2, "Lower k to 2"), (5, "Keep k as it is")])
def test_a_lower_k_is_advised_only_where_the_evidence_survives(cases, advice):
    run = evaluate(lambda query, k: ranking(query)[:k], CASES[:cases], lambda question, chunks: chunks[0])
    assert list(run.stages) == ["distraction"] and advice in next_step(run).text
    assert "perfect fix" in render_markdown(run)


@pytest.mark.parametrize("medium", ["terminal", "markdown", "html"])
def test_a_report_has_one_next_step(medium):
    sections = for_medium(run_sections(top(4), [Section("Gate", [NextStep("Look.")])]), medium)
    assert [b.text for section in sections for b in section.blocks if isinstance(b, NextStep)] == ["Look."]


def test_a_wrong_answer_is_not_called_incomplete():
    case = ragstage.diagnose(**CASES[0], retrieved=[fact(0)], answer="It is z.", judge="exact")
    assert (case.detail, "does not agree" in case.reason) == ("wrong", True)


@pytest.mark.parametrize(
    ("kappas", "words"),
    [
        ({"faithfulness": 0.9}, "judge, not calibrated against people on correctness."),
        ({"correctness": 0.4}, "judge, in weak agreement with people on correctness (kappa 0.40)."),
        ({"correctness": 0.8, "faithfulness": 0.4}, "judge, calibrated on correctness (kappa 0.80)."),
    ],
)
def test_calibration_is_stated_for_the_headline(kappas, words):
    assert words in render_markdown(replace(top(4), calibration=CalibrationStatus("calibrated", kappas)))


def test_a_run_of_own_metrics_alone_counts_no_passes():
    metric = ragstage.Metric("short", lambda case, trace: len(trace.answer) < 9)
    run = ragstage.evaluate(
        [{"question": f"{n}", "answer": "Yes."} for n in range(24)], metrics=[metric], judge="none"
    )
    assert (
        outcome_sentence(run) == "24 cases were scored. No metric of this run decides whether a case passes."
    )

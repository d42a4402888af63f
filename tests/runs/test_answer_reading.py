"""What every judge shares: how an answer is read, completeness, and citations."""

import json
import random
import runpy
from pathlib import Path

import pytest

import ragstage
from ragstage.calibration.labels.subjects import subject_of
from ragstage.records.base import digest
from ragstage.records.case import Case
from ragstage.records.trace import Trace
from ragstage.text.reading import read_answer
from ragstage.text.sentences import split_sentences

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/answer_reading.py"))
LATE, LOST, OPEN = "Late payment costs $15", "A lost card costs $5", "We open at nine"
CHUNKS = [
    {"id": "fees-1", "doc_id": "docs/late.md", "text": f"{LATE}."},
    {"id": "fees-2", "doc_id": "docs/cards.pdf", "text": f"{LOST}."},
    {"id": "all", "text": f"{OPEN}. {LATE}.", "metadata": {"url": "https://example.com/faq"}},
]


def by_quotes(criterion, sample):
    """A judge that names every chunk which holds a sentence word for word."""
    claims = []
    for sentence in split_sentences(sample.answer):
        said = [fact for fact in (LATE, LOST, OPEN) if fact.lower() in sentence.text.lower()]
        chunks = [at for at, chunk in enumerate(sample.context) if any(fact in chunk for fact in said)]
        verdict = "supported" if chunks else "unsupported"
        claims.append({"text": sentence.text, "verdict": verdict, "chunks": chunks})
    return {"claims": claims}


def citation_scores(answer, judge=by_quotes, context=CHUNKS, **more):
    metrics = ["citation_precision", "citation_recall"]
    scores = ragstage.score(
        question="Fees?", answer=answer, context=context, judge=judge, metrics=metrics, **more
    )
    return tuple(scores[name].value for name in metrics)


@pytest.mark.parametrize("kind", BENCHMARK["IS_READ_RIGHTLY"])
def test_the_wordings_that_the_rules_were_tuned_on_are_read_rightly(kind):
    texts = BENCHMARK["wordings"]("answer_wordings.txt")[kind]
    wrong = [text for text in texts if not BENCHMARK["IS_READ_RIGHTLY"][kind](text)]
    # A courtesy that might assert something is left to the judge.
    assert len(texts) > 20 and len(wrong) <= (5 if kind == "courtesy" else 0), wrong


@pytest.mark.parametrize(
    "sympathy",
    ["Please accept my condolences on the loss of your father.", "That's a stressful way to end a flight."],
)
def test_sympathy_is_no_part_of_the_answer(sympathy):
    assert read_answer(f"{sympathy} There is no fee.").text.strip() == "There is no fee."


@pytest.mark.parametrize(
    "answer",
    [
        "Models put their reasoning in <think> tags, and end it with </think> before they answer.",
        "Wrap it in `<think>` and `</think>`.",
        '```json\n{"retries": 3, "sources": ["a"]}\n```',
        "Thanks!",
        "It is green.\nSources: wind and sun supply most of the power that the island uses today.",
    ],
)
def test_what_only_looks_like_a_wrapper_stays(answer):
    assert read_answer(answer).text == answer


def test_fields_that_can_be_checked_stay():
    answer = '{"answer": "It is 10%.", "due_date": "May 3", "confidence": 1}'
    assert read_answer(answer).text == "It is 10%.\n\ndue date: May 3"
    assert read_answer("Of course! Bring a leash.", "Are dogs allowed?").text == "Of course! Bring a leash."


def test_a_listed_record_is_one_line_and_an_unknown_field_says_nothing():
    answer = '[{"name": "Rosa", "team": "sales", "age": null}, {"name": "Karl", "team": "legal"}]'
    assert read_answer(answer).text == "name: Rosa, team: sales\n\nname: Karl, team: legal"


def test_each_character_that_is_read_knows_its_place():
    parts = [
        "<think>",
        "</think>",
        '{"answer": "',
        '"}',
        "{",
        "]",
        '"',
        ":",
        "\\n",
        "\n",
        " [1]",
        "Hi! ",
        "fee. ",
    ]
    parts += ["`", "Sources:", "[^1]: a.md", "(", ")", ",", "\\ud83d", "<answer>", "null", "["]
    draw = random.Random(0)
    for _ in range(1500):
        answer = "".join(draw.choices(parts, k=draw.randint(1, 9)))
        read = read_answer(answer)
        assert len(read.text) == len(read.starts) == len(read.ends)
        for character, start, end in zip(*read, strict=True):
            assert answer[start:end] in (character, "") or answer[start] == "\\"


def test_a_run_keeps_the_whole_answer_and_claims_point_into_it():
    said = f"Thanks for asking!\n{LATE} [1]. The café is shut."
    answer = "<think>Is it $20?</think>" + json.dumps({"answer": said, "confidence": "high"})
    result = ragstage.diagnose(question="Fees?", answer=answer, context=CHUNKS, judge=by_quotes)
    claims = result.assessments["faithfulness"].claims
    assert [answer[claim.start : claim.end] for claim in claims] == [
        f"{LATE} [1].",
        r"The caf\u00e9 is shut.",
    ]
    assert (result.trace.answer, result.value("faithfulness")) == (answer, 0.5)


@pytest.mark.parametrize(
    ("reference", "answer", "right"),
    [
        ("Mira Santos", "<think>Mira Santos?</think>Tom Vale.", 0),
        ("Mira Santos", "<think>Mira Santos, or", 0),
        ("2", "There are five [2].", 0),
        ("terms.md", "It is in the terms (terms.md).", 1),
        ("The documents do not say.", "I don't have that information.", 1),
        ("The documents do not say.", "Dazu habe ich keine Informationen.", 1),
        ("The documents do not say.", "12 Mill Road.", 0),
        ("The documents do not say.", "<think>Let me see", 0),
        (["12 Mill Road", "Not mentioned."], "I don't know.", 1),
    ],
)
def test_correctness_rests_on_what_the_answer_says(reference, answer, right):
    scores = ragstage.score(question="Which?", reference=reference, answer=answer, judge="exact")
    assert scores["correctness"].value == right


@pytest.mark.parametrize(("evidence", "right"), [("The cause was unknown.", 1), ("The shop sells tools.", 0)])
def test_words_of_refusal_that_stand_in_the_evidence_are_the_answer(evidence, right):
    case = {"question": "Why?", "reference": "unknown", "evidence": [evidence], "retrieved": [evidence]}
    scores = ragstage.score(**case, answer="Doctors list the cause as unknown.", judge="exact")
    assert scores["correctness"].value == right


def test_a_label_is_still_keyed_by_the_whole_answer_and_reference():
    case, answer = Case("c", "Where?", ("The documents do not say.",)), "<think>Hm.</think>No idea."
    subject = subject_of("correctness", case, Trace(answer=answer), None)
    assert subject.key == "k" + digest("correctness", ["Where?", answer, (), case.reference, ()], [], True)
    assert (subject.sample.answer, subject.answerable) == (answer, False)


@pytest.mark.parametrize(
    ("verdict", "share"),
    [
        (True, 1),
        ("incomplete", 0.5),
        ("refused", 0),
        (
            {
                "label": "incomplete",
                "points": [{"text": "a", "given": True, "weight": 3}, {"text": "b", "given": 0}],
            },
            0.75,
        ),
        ({"label": "correct", "points": [{"text": "a", "given": 1, "weight": -1}]}, None),
    ],
)
def test_completeness_from_a_users_judge(verdict, share):
    scores = ragstage.score(
        question="q",
        answer="a",
        reference="a b",
        judge=lambda criterion, sample: verdict,
        metrics=["completeness"],
    )
    assert scores["completeness"].value == share


@pytest.mark.parametrize(
    ("expected", "share"),
    [
        ({"reference": "$15"}, 1),
        ({"reference": "$5"}, 0),
        ({"facts": ["$15", "$5", "late", "card"]}, 0.5),
        ({"reference": f"1. {LATE}.\n2. {LOST}."}, 0.5),
    ],
)
def test_completeness_from_the_exact_judge(expected, share):
    assert (
        ragstage.score(question="q", answer=f"{LATE}.", judge="exact", **expected)["completeness"].value
        == share
    )


@pytest.mark.parametrize("judge", [by_quotes, lambda criterion, sample: True])
@pytest.mark.parametrize(
    ("layout", "first", "second"),
    [
        ("{} {}. {} {}.", "[1]", "[2]"),
        ("{}.{} {}.{}", "[1]", "[2]"),
        ("{}. {} {}. {}", "[doc1]", "[doc2]"),
        ("- {} {}\n- {} {}", "[Source 3]", "(Source 2)"),
        ("{}{}. {}{}.", "【1】", "【4:0†cards.pdf】"),
        ("{} {}, and {} {}.", "[1, 3]", "[2]"),
        ("{} {}. {} {}.", "[fees-1]", "[fees-2]"),
        ("{} {}. {} {}.", "[all]", "(cards.pdf, p. 2)"),
        ("{} {}. {} {}.", "([FAQ](https://example.com/faq))", "[cards](docs/cards.pdf)"),
        ("{}.{} {}.{}\n\n[^a]: late.md\n[^1]: cards.pdf", "[^a]", "[^1]"),
        ("{} {}. {} {}.\n\nSources:\n1. cards.pdf\n2. late.md", "[2]", "[1]"),
        ("{1} says that {0}. {3} says that {2}.", "[1]", "[2]"),
        ("According to {1}, {0}. According to {3}, {2}.", "Source 1", "cards.pdf"),
        ('{{"answer": "{} {}.\\n{} {}."}}', "[1]", "[2]"),
    ],
)
def test_marks_are_read_and_swapped_ones_score_nothing(layout, first, second, judge):
    assert citation_scores(layout.format(LATE, first, LOST, second), judge) == (1, 1)
    assert citation_scores(layout.format(LATE, second, LOST, first), judge) == (0, 0)


@pytest.mark.parametrize(
    ("answer", "more", "scores"),
    [
        (f"{LATE} [1-3].", {}, (2 / 3, 1)),
        (f"{LATE} [1]. {LOST}.", {}, (1, 0.5)),
        (f"{LATE} [9].", {}, (0, 0)),
        (f"{LATE} [1]. Pets are free [1].", {}, (0.5, 0.5)),
        (f"{LATE}. {LOST}. [1][2]", {}, (1, 1)),
        (f"{LATE}.\n\n{OPEN}. [3]", {}, (1, 0.5)),
        (f"{LATE}. {LOST} [1].", {}, (0, 0)),
        (f"{LATE} [0]. {LOST} [1].", {}, (1, 1)),
        (f"{LATE} in rows[1] since [2019].", {}, (None, 0)),
        (f"{LATE}. {LOST}.\n\nSources: [1], [2]", {}, (1, 1)),
        (f"{LATE}. {LOST}.", {"citations": ["fees-2", "gone"]}, (0.5, 0.5)),
        (f"{LATE} [2]. {LOST} [1].", {"citations": ["fees-1", "fees-2"]}, (0, 0)),
        (f"{LOST} [1].", {"citations": ["fees-2"]}, (1, 1)),
        (json.dumps({"answer": f"{LATE}.", "sources": ["late.md", "cards.pdf"]}), {}, (0.5, 1)),
        (f"{LATE} [late.md].", {"context": [f"{LATE}."]}, (None, None)),
    ],
)
def test_citations_are_checked_claim_by_claim(answer, more, scores):
    assert citation_scores(answer, **more) == pytest.approx(scores)


def test_citation_recall_is_a_default_only_for_a_pipeline_that_cites():
    def recall(*answers):
        cases = [{"question": answer} for answer in answers]
        run = ragstage.evaluate(
            cases, lambda question: {"answer": question, "context": CHUNKS}, judge=by_quotes
        )
        return run.metrics.get("citation_recall")

    assert recall(f"{LATE}.") is None
    assert recall(f"{LATE}.", f"{LOST} [2].").mean == 0.5

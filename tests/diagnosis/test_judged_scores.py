import pytest

import ragstage
from ragstage import Assessment, Claim


def judge_saying(**assessments):
    def judge(criterion, sample):
        return assessments.get(criterion)

    return judge


def test_scores_are_computed_from_claims_and_grades():
    claims = (
        Claim("a", "supported", chunks=(0,)),
        Claim("b", "unsupported"),
        Claim("c", "supported", chunks=(0,)),
    )
    judge = judge_saying(
        faithfulness=Assessment(claims=claims), retrieval=Assessment(grades=(1, 3, 0, 2), claims=claims[:2])
    )
    scores = ragstage.score(
        question="q", answer="a [1]. b [2, 9]. c.", context=list("wxyz"), reference="r", judge=judge
    )
    expected = {
        "faithfulness": 2 / 3,
        "hallucination_rate": 1,
        "citation_precision": 1 / 3,
        "context_precision": (1 / 2 + 2 / 4) / 2,
        "context_recall": 0.5,
    }
    assert {name: scores[name].value for name in expected} == pytest.approx(expected)


def test_keywords_need_no_judge():
    scores = ragstage.score(
        question="q", answer="It is 15% of the Invoice.", keywords=["5%", "invoice"], judge="none"
    )
    assert (scores["keywords"].value, scores["keywords"].reason) == (0.5, "missing: 5%")


def test_a_negated_answer_is_unsupported_and_incorrect():
    result = ragstage.diagnose(
        question="What is the fee?",
        answer="the fee is not 10%",
        context="the fee is 10%",
        reference="the fee is 10%",
        evidence=["the fee is 10%"],
    )
    assert [result.value(name) for name in ("faithfulness", "hallucination_rate", "correctness")] == [0, 1, 0]
    assert (result.stage, result.detail) == ("generation", "contradicts")


def test_claims_made_with_an_empty_context_are_unsupported():
    assert ragstage.score(question="Fee?", answer="The fee is 10%.", context=[""])["faithfulness"].value == 0


@pytest.mark.parametrize("answerable", [True, False])
def test_a_refusal_makes_no_claims_and_is_right_only_where_there_is_no_answer(answerable):
    scores = ragstage.score(
        question="Fee?", answer="I don't know", context="The fee is 10%.", answerable=answerable
    )
    assert (scores["faithfulness"].status, scores["hallucination_rate"].value) == ("skipped", 0)
    assert scores["correctness"].value == scores["refusal_accuracy"].value == (not answerable)


@pytest.mark.parametrize("ending", ["", "。"])
def test_the_last_sentence_counts_however_it_ends(ending):
    answer = f"The fee is 10%. Refunds are paid in gold coins{ending}"
    assert (
        ragstage.score(
            question="What is the fee?", answer=answer, context="The fee is 10%.", metrics="faithfulness"
        )["faithfulness"].value
        == 0.5
    )

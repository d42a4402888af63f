import pytest

STEPS = (
    "There are a few easy steps. 1. Open Settings. 2. Choose Billing. 3. Click Cancel subscription. "
    "4. Confirm by email. We hope this was useful."
)


def test_filler_and_step_numbers_are_not_required(assess):
    answer = "Go to **Settings > Billing**, click Cancel subscription, then confirm by email."
    found = assess("correctness", question="How do I cancel?", reference=[STEPS], answer=answer)
    assert found.label == "correct"
    weighed = [point for point in found.points if point.weight]
    assert len(weighed) == 4 and min(point.given for point in weighed) > 0.5


def test_the_missing_points_are_named(assess):
    found = assess("correctness", question="How do I cancel?", reference=[STEPS], answer="Open Settings.")
    assert found.label == "incomplete"
    assert [point.text for point in found.points if point.given > 0.5 and point.weight] == ["Open Settings."]


def test_the_fact_that_was_asked_for_outweighs_its_explanation(assess):
    reference = "They are stored in Oslo and Lyon. Backups are kept for 90 days."
    found = assess(
        "correctness", question="How long are backups kept?", reference=[reference], answer="90 days"
    )
    aside, fact = found.points
    assert (found.label, fact.given) == ("correct", 1) and fact.weight > 5 * aside.weight


@pytest.mark.parametrize(("days", "label"), [(14, "correct"), (30, "wrong")])
def test_one_wrong_point_among_right_ones_makes_the_answer_wrong(assess, days, label):
    text = "Items must be unused. Refunds are paid within {} days. Postage is free. Gift cards are excluded."
    found = assess(
        "correctness",
        question="Explain returns.",
        reference=[text.format(14)],
        answer=f"Sure. {text.format(days)}",
    )
    assert found.label == label


@pytest.mark.parametrize(("verb", "label"), [("did not cover", "correct"), ("easily covered", "wrong")])
def test_a_point_that_is_denied_in_other_words_makes_the_answer_wrong(assess, verb, label):
    assessment = assess(
        "correctness",
        question="Describe what the biochar trial found.",
        answer=f"Maize yield rose by 14% on sandy soil. At current prices the extra yield {verb} the cost.",
        reference=[
            "Biochar raised maize yield by 14% on sandy soil. The gain in yield did not cover the cost."
        ],
    )
    assert assessment.label == label

import pytest

FEE = "What is the late fee?"
LONG = (
    "Backups are kept for 90 days. They are stored in a second region and tested each quarter. "
    "Older ones are deleted automatically."
)


@pytest.mark.parametrize(
    ("question", "reference", "answer", "label"),
    [
        (FEE, "the fee is 10%", "the fee is not 10%", "wrong"),
        (FEE, "10%", "The fee is not 10%.", "wrong"),
        (FEE, "10%", "It is 110%.", "wrong"),
        (FEE, "10%", "According to the documents, it is ten percent [1].", "correct"),
        (FEE, "The late fee is 10%.", "10%", "correct"),
        (FEE, "10%", "I'm not sure, but probably 10%.", "correct"),
        (FEE, "10%", "I don't know, maybe 20%.", "wrong"),
        ("Who discovered X-rays?", "Wilhelm Conrad Röntgen", "Wilhelm Rontgen did.", "correct"),
        ("Who discovered X-rays?", "Wilhelm Conrad Röntgen", "Marie Curie", "wrong"),
        ("When did it open?", "2021-03-05", "On the 5th of March 2021.", "correct"),
        ("When did it open?", "2021-03-05", "On the 5th of March 2012.", "wrong"),
        ("Which colours?", "red, green and blue", "Blue, red and green.", "correct"),
        ("Which colours?", "red, green and blue", "red", "incomplete"),
        ("Which king had six wives?", "Henry VIII", "Henry VII", "wrong"),
        ("What is the fee?", "$0.50", "50 cents", "correct"),
        ("Which language?", "C++", "C", "wrong"),
        ("How many came?", "Roughly 45,000 people came.", "About 4,500 people came.", "wrong"),
        ("How do I cancel?", "Open Settings. Choose Billing. Click Cancel.", "Open Settings.", "incomplete"),
        ("How cold was it?", "-5 degrees", "5 degrees", "wrong"),
        ("Is there a trial?", "No", "No, there is none.", "correct"),
        ("Is there a trial?", "No, there is no trial.", "Yes, there is a trial.", "wrong"),
        ("How long are backups kept?", LONG, "For 90 days.", "correct"),
        ("How long are backups kept?", LONG, "For 30 days. They are stored in a second region.", "wrong"),
        (
            "How long are backups and logs kept?",
            "Backups are kept for 90 days. Logs are deleted after a week.",
            "Backups are kept for 90 days.",
            "incomplete",
        ),
    ],
)
def test_labels(assess, question, reference, answer, label):
    found = assess("correctness", question=question, answer=answer, reference=[reference])
    assert found.label == label
    assert (found.probability >= 0.5) == (label == "correct")


def test_giving_several_acceptable_answers_is_right(assess):
    answer = "Area codes for the city: 415, and also 628 and 650."
    found = assess(
        "correctness", question="What is its area code?", answer=answer, reference=["415", "628", "650"]
    )
    assert found.label == "correct"


def test_any_one_reference_will_do(assess):
    references = ["Bombay", "Mumbai", "Bom Bahia", "Mumbai City", "BOM"]
    assert (
        assess("correctness", question="Which city?", answer="It is Mumbai.", reference=references).label
        == "correct"
    )


@pytest.mark.parametrize(
    ("answer", "label", "verdicts"),
    [
        ("Bring your passport. The visa costs forty euros.", "correct", ["supported", "supported"]),
        ("You need to bring a passport.", "incomplete", ["supported", "unsupported"]),
        ("Bring your passport. The visa costs €90.", "wrong", ["supported", "contradicted"]),
        ("Just turn up at the desk.", "wrong", None),
    ],
)
def test_every_fact_is_required(assess, answer, label, verdicts):
    facts = ["A passport is needed.", "The visa costs €40."]
    found = assess("correctness", question="What do I need for a visa?", answer=answer, facts=facts)
    assert found.label == label
    assert [claim.text for claim in found.claims] == facts
    assert verdicts in (None, [claim.verdict for claim in found.claims])


def test_one_fact_of_several_does_not_deny_the_others(assess):
    found = assess("correctness", question="Which colours?", answer="Red.", facts=["red", "green", "blue"])
    assert found.label == "incomplete"
    assert [claim.verdict for claim in found.claims] == ["supported", "unsupported", "unsupported"]

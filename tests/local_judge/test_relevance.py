import pytest

from ragstage.records.case import Turn

CHUNKS = [
    "Our mascot is a green otter called Pim.",
    "Late payments incur a fee of 10% of the invoice.",
    " ",
    "Invoices are sent by email on the first day of the month.",
]


@pytest.mark.parametrize(
    ("question", "answer", "label"),
    [
        ("What is the late fee?", "Paying late costs 10% of the invoice.", "relevant"),
        ("What is the late fee?", "It is 10% of the invoice.", "relevant"),
        ("What is the late fee?", "10%", "relevant"),
        ("Who runs the office?", "Maria Gomes", "relevant"),
        ("Can I pay by card?", "Yes.", "relevant"),
        (
            "What is the late fee?",
            "Our mascot is a green otter, and she loves swimming in the river.",
            "off_topic",
        ),
        (
            "Who runs the office?",
            "The Amazon carries more water than the next seven rivers together.",
            "off_topic",
        ),
    ],
)
def test_answer_relevance(assess, question, answer, label):
    found = assess("answer_relevance", question=question, answer=answer)
    assert found.label == label
    assert (found.value >= 0.5) == (label == "relevant")


def test_chunks_are_graded_by_the_question(assess):
    found = assess("retrieval", question="What is the fee for paying late?", context=CHUNKS)
    assert [grade >= 2 for grade in found.grades] == [False, True, False, False]
    assert found.claims == ()


def test_a_follow_up_is_read_with_the_turn_before(assess):
    history = [
        Turn(role="user", content="Is there a fee for late payments?"),
        Turn(role="assistant", content="Yes."),
    ]
    found = assess("retrieval", question="How much is it?", history=history, context=CHUNKS)
    assert found.grades[1] >= 2 > found.grades[0]


def test_the_end_of_a_long_chunk_counts(assess):
    chunk = "Our mascot is a green otter called Pim. " * 80 + CHUNKS[1]
    assert assess("retrieval", question="What is the fee for paying late?", context=[chunk]).grades[0] >= 2


def test_the_claims_of_the_reference_are_looked_for_in_the_context(assess):
    reference = "The late fee is 10% of the invoice. Charities never have to pay it."
    found = assess("retrieval", question="What is the late fee?", reference=[reference], context=CHUNKS)
    assert [(claim.verdict == "supported", claim.chunks) for claim in found.claims] == [
        (True, (1,)),
        (False, ()),
    ]
    assert found.grades[1] == 3

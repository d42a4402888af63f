import pytest
from support.judging import assess

from ragstage.records.judgement import Sample


@pytest.mark.parametrize(
    ("reference", "answer", "label"),
    [
        ("Paris", "It is PARIS, of course.", "correct"),
        ("Paris", "A Parisian.", "wrong"),
        ("10%", "The fee is 10 %.", "correct"),
        ("10%", "The fee is 10 euros.", "wrong"),
        ("10", "It is 10.", "correct"),
        *(("10", f"It is {other}.", "wrong") for other in ("110", "10.5", "10,000", "-10", "0.10", ".10")),
        ("1995", "From 1990–1995.", "correct"),
        ("C", "It is written in C++.", "wrong"),
        ("O'Neill", "“O’Neill” did.", "correct"),
        ("well-known", "It is well known.", "correct"),
        ("Straße", "Die STRASSE", "correct"),
        ("北京", "首都是北京。", "correct"),
        ("308", "一共308分", "correct"),
        ("서울", "서울입니다", "correct"),
        ("राम", "रामायण", "wrong"),
        ("राम", "वह राम है", "correct"),
        ("Paris", "I don't know about Paris.", "refused"),
        ("Paris", "", "refused"),
        ("Unknown", "unknown.", "correct"),
        ("?", "Paris", "wrong"),
    ],
)
def test_a_reference_counts_as_whole_words(reference, answer, label):
    assert assess("correctness", Sample("?", answer, (), ("other", reference)), name="exact").label == label


@pytest.mark.parametrize(
    ("answer", "label"), [("443 and 80", "correct"), ("443 and 8080", "incomplete"), ("22", "wrong")]
)
def test_every_fact_is_needed(answer, label):
    assert assess("correctness", Sample("?", answer, facts=("80", "443")), name="exact").label == label


def test_without_labels_it_only_tells_a_refusal():
    assert assess("correctness", Sample("?", "Paris"), name="exact").label == "answered"

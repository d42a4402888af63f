import pytest
from hypothesis import given
from hypothesis import strategies as st

from ragstage.metrics.passage_search import PASSAGE_LENGTH, PassageSearch, passages_of
from ragstage.records.trace import Chunk
from ragstage.testset.repeats import DuplicateFinder
from ragstage.testset.screening import DroppedError, screened_question, screened_quote

ENGLISH = (
    "Guests may park behind the hotel. "
    "Late payments incur a fee of\n10% of the “net” invoice. We close in May."
)
GERMAN = "Die Gäste können hinter dem Hotel parken. Bei Verzug wird eine Gebühr von 10 % der Rechnung fällig."
CHINESE = "客人可以在酒店后面停车。逾期付款将收取发票金额百分之十的滞纳金。"


@pytest.mark.parametrize(
    ("question", "passage", "reason"),
    [
        ("What does paying late cost?", ENGLISH, None),
        ("late fee", ENGLISH, None),
        ("How do I upload the document for my claim?", ENGLISH, None),
        ("What is the passage of ownership?", ENGLISH, None),
        ("Wie teuer ist es, wenn ich zu spät zahle?", GERMAN, None),
        ("晚交钱要多付多少？", CHINESE, None),
        ("Do late payments incur a fee of 10% of the net invoice?", ENGLISH, "copies_passage"),
        ("逾期付款将收取发票金额多少的滞纳金？", CHINESE, "copies_passage"),
        ("According to the text, what is the fee?", ENGLISH, "leans_on_passage"),
        ("What fee is mentioned above?", ENGLISH, "leans_on_passage"),
        ("Was kostet laut dem Text der Verzug?", GERMAN, "leans_on_passage"),
        ("根据本文，要多付多少？", CHINESE, "leans_on_passage"),
        ("What is the fee when I pay late?", GERMAN, "wrong_language"),
        ("What is the fee when I pay late?", CHINESE, "wrong_language"),
        ("Wie teuer ist es, wenn ich zu spät zahle?", ENGLISH, "wrong_language"),
        ("?", ENGLISH, "incomplete"),
    ],
)
def test_questions(question, passage, reason):
    if reason is None:
        assert screened_question(question, [passage]) == question
    else:
        with pytest.raises(DroppedError, match=reason):
            screened_question(question, [passage])


def test_a_quote_is_kept_in_the_documents_own_spelling():
    sentence = "Late payments incur a fee of\n10% of the “net” invoice."
    assert screened_quote('late payments incur a fee of 10% of the "net" invoice.', ENGLISH) == sentence
    assert screened_quote("10%", ENGLISH) == sentence
    assert screened_quote("...park behind the hotel. Late...", ENGLISH) == "park behind the hotel. Late"


@pytest.mark.parametrize(
    "quote", ["0% of the “net” invoice", "Late payments incur a fee of 5%", "Guests ... May."]
)
def test_a_quote_that_is_not_there(quote):
    with pytest.raises(DroppedError, match="quote_not_found"):
        screened_quote(quote, ENGLISH)


def test_a_whole_passage_is_no_quote():
    with pytest.raises(DroppedError, match="quote_too_long"):
        screened_quote(f"{ENGLISH} " * 6, f"{ENGLISH} " * 7)


@given(st.text("ab ß。.\n-“ﬁ5", max_size=60), st.integers(0, 60), st.integers(0, 60))
def test_any_quote_that_passes_stands_in_the_passage(passage, start, end):
    try:
        quote = screened_quote(passage[start:end], passage)
    except DroppedError:
        return
    assert quote.strip()
    assert quote in passage


@given(st.lists(st.sampled_from(["word ", "End. ", "\n\n", "字" * 50, "x" * 700]), max_size=60).map("".join))
def test_cutting_a_document_loses_no_text(text):
    passages = passages_of([Chunk(text, "a.md", "a.md")])
    assert "".join("".join(passage.text for passage in passages).split()) == "".join(text.split())
    assert all(len(passage.text) <= 1.3 * PASSAGE_LENGTH for passage in passages)


def test_search_in_any_script():
    search = PassageSearch(passages_of([Chunk(text) for text in (ENGLISH, GERMAN, CHINESE)]))
    found = [
        [passage.text for passage in search.best(query, 5)] for query in ("GEBÜHR", "滞纳金", "the zebra")
    ]
    assert found == [[GERMAN], [CHINESE], []]


@pytest.mark.parametrize(
    ("first", "second", "repeat"),
    [
        ("What is the late fee?", "what is the  late fee", (0, True)),
        ("滞纳金是多少？", "滞纳金是多少", (0, True)),
        ("What is the late fee?", "Hi, what's the late fee please?", (0, False)),
        ("How do I reset my password?", "How do I reset my pasword?", (0, False)),
        ("Flights from Oslo to Rome", "Flights from Rome to Oslo", None),
        ("What is the fee in 2025?", "What is the fee in 2026?", None),
        ("Is it 1.5 or more?", "Is it 15 or more?", None),
        ("Can I cancel?", "Can I not cancel?", None),
        ("When does it open?", "Where does it open?", None),
        ("Docs for C++", "Docs for C#", None),
        ("Does plan A cover glasses?", "Does plan B cover glasses?", None),
    ],
)
def test_repeats(first, second, repeat):
    asked = DuplicateFinder()
    assert (asked.note(first), asked.note(second), asked.note(second, "another tenant")) == (
        None,
        repeat,
        None,
    )

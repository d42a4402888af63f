import pytest
from hypothesis import given
from hypothesis import strategies as st

from ragstage.text.sentences import split_sentences


@pytest.mark.parametrize(
    "expected",
    [
        ["The fee is 10%.", " ", "It is due in May"],
        ["费用是10%。", "", "五月到期。"],
        ["Dr. Lee paid $3.50 to the U.S. office.", " ", "It was late."],
        ["Late payments incur a fee\nof 10% of the invoice.", " ", "Pay early."],
        ["Invoices that are still open after thirty days are handed over to\r\nHalden Collections."],
        ["Steps:", "\n", "1. Open the lid", "\n", "2. Press start.", " ", "Wait.", "\n", "- done"],
        ["# Fees and other charges", "\n", "late fees are 10%."],
        ["| Plan | Note |", "\n", "|---|---|", "\n", "| Pro | Billed yearly. No trial. |"],
        ["```", "\n", "client = open it. Then", "\n", "close(client)", "\n", "```"],
        ["The fee is 10%. [1]", " ", "It is due in May.[2][3]", " ", "Pay early [4]."],
        ["name: the first of its kind", "\n", "port: 80"],
    ],
)
def test_text_splits_where_a_reader_would(expected):
    assert [sentence.text for sentence in split_sentences("".join(expected))] == expected[::2]


@given(st.lists(st.sampled_from([*'aB .!?。\n\r\t|-"é\x1c\u2028', "1. ", "[1]", "```", "the"])).map("".join))
def test_only_white_space_is_lost(text):
    sentences = split_sentences(text)
    assert all(text[sentence.start : sentence.end] == sentence.text for sentence in sentences)
    assert "".join("".join(sentence.text for sentence in sentences).split()) == "".join(text.split())

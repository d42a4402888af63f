"""Highlights stand exactly where the matcher found the evidence."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from ragstage.metrics.evidence import target_of
from ragstage.metrics.places import other_version_of, places_of
from ragstage.records.case import Evidence
from ragstage.records.trace import Chunk

WORDS = [
    "fee",
    "Ofﬁce",
    "STRASSE",
    "straße",
    "café",
    "cafe\u0301",
    "10%",
    "-5",
    "“so”",
    "费用",
    "😀",
    "co-op",
    "3.5",
]
GAPS = [" ", "  ", "\n", "\u00a0", ", ", " \u200b"]


def words(least, most):
    pairs = st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(GAPS)), min_size=least, max_size=most)
    return pairs.map(lambda found: "".join(word + gap for word, gap in found))


def highlighted(item, chunk, **options):
    return [(chunk.text[start:end], extent) for start, end, extent in places_of(item, chunk, **options)]


@pytest.mark.parametrize(
    ("quote", "text", "expected"),
    [
        ("the FEE is 10%.", "Note:  The fee\nis 10%. Pay.", "The fee\nis 10%"),
        ("office hours", "😀 Our ofﬁce   hours vary", "ofﬁce   hours"),
        ("late payments", "For late pay-\nments, call.", "late pay-\nments"),
        ("5%", "Not 15% but 5% now", "5%"),
        ("-5 degrees", "It is -5 degrees", "-5 degrees"),
        ("un café", "Pour un cafe\u0301 noir", "un cafe\u0301"),
        ("滞纳金为百分之十", "请注意：滞纳金为 百分之十。", "滞纳金为 百分之十"),
    ],
)
def test_a_quote_is_marked_as_the_chunk_spells_it(quote, text, expected):
    ((start, end, extent),) = places_of(Evidence(quote), Chunk(text))
    assert (start, end, extent) == (text.rindex(expected), text.rindex(expected) + len(expected), "whole")


@given(words(0, 8), words(0, 5), words(0, 8))
def test_a_planted_quote_is_marked_to_the_letter(before, middle, after):
    planted = f"Alpha {middle}omega"
    quote = Evidence(" ".join(planted.upper().split()))
    assert places_of(quote, Chunk(f"{before}{planted} {after}")) == [
        (len(before), len(before) + len(planted), "whole")
    ]


@given(words(1, 3), words(1, 10))
def test_a_chunk_is_marked_whole_exactly_where_the_matcher_finds_the_quote(quote, text):
    item, chunk = Evidence(quote), Chunk(text)
    match = target_of(item).locate([chunk])
    extents = {place.extent for place in places_of(item, chunk)}
    assert ("whole" in extents) == bool(match.holders)
    assume(not match.holders)
    assert ("part" in extents) == (match.cut_at is not None)


def test_the_pieces_of_a_cut_quote_are_marked_at_the_edges():
    item = Evidence("Late payments incur a fee of 10% of the invoice.")
    assert highlighted(item, Chunk("Terms. Late payments incur...")) == [("Late payments incur", "part")]
    assert highlighted(item, Chunk("10% of the invoice. Refunds")) == [("10% of the invoice", "part")]
    assert highlighted(item, Chunk(" incur a fee of 10% ")) == [("incur a fee of 10%", "part")]
    assert highlighted(item, Chunk("Terms. Late")) == []
    assert highlighted(item, Chunk("Terms. Late"), any_part=True) == [("Late", "part")]


def test_spans_alternatives_and_other_documents():
    chunk = Chunk("0123456789", doc_id="docs/a.md", start=100)
    assert highlighted(Evidence(doc_id="a.md", start=102, end=105), chunk) == [("234", "whole")]
    assert highlighted(Evidence(doc_id="a.md", start=107, end=120), chunk) == [("789", "part")]
    assert highlighted(Evidence("0123456789", doc_id="b.md"), chunk) == []
    assert highlighted(Evidence(chunk_id="c1"), chunk) == []
    either = Evidence(any=(Evidence("red bikes"), Evidence("blue bikes")))
    assert highlighted(either, Chunk("We have blue bikes.")) == [("blue bikes", "whole")]


def test_another_version_is_marked():
    text = "Terms of 2019. Late payments incur a fee of 12% of the invoice. Call us."
    ((start, end, _),) = other_version_of(
        Evidence("Late payments incur a fee of 10% of the invoice."), Chunk(text)
    )
    assert text[start:end] == "Late payments incur a fee of 12% of the invoice"

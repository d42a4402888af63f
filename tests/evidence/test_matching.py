import json
import random
from difflib import SequenceMatcher

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.scoring import values

import ragstage
from ragstage.metrics.evidence import target_of
from ragstage.metrics.quotes import shares_half
from ragstage.records.case import Evidence
from ragstage.records.trace import Chunk

FEE = "Late payments incur a fee of 10% of the invoice."


def found(evidence, *chunks, **more):
    return values([evidence], "recall", retrieved=list(chunks), **more) == [1]


@pytest.mark.parametrize(
    ("quote", "chunks"),
    [
        (FEE, ["LATE  payments\nincur a fee of 10 % of the invoice"]),
        (FEE, ["Late pay-\nments incur a fee of 10% of the in\u00advoice."]),
        ('The "final" offer - it\'s off', ["The “ﬁnal” oﬀer — it’s off."]),
        ("Late payments incur a fee of 1…", [FEE]),
        ("Late payments incur […]", [FEE]),
        ("Die Straße ist für Fußgänger „gesperrt“.", ['DIE STRASSE IST FU\u0308R FUSSGÄNGER "GESPERRT".']),
        ("滞纳金为发票金额的10%。", ["须知：滞纳金为发票", "金额的１０％。其他"]),
        ("İstanbul'da kayıt ücreti", ["İSTANBUL’DA KAYIT ÜCRETİ"]),
        ("Η τιμή της πρωτεΐνης", ["Η τιμή της πρωτεΐνης".upper()]),
        ('他说"滞纳金"。很高', ["他说＂滞纳金＂｡很高"]),
        ("בית-ספר 10%", ["בית\u05beספר \u200e10%\u200f"]),
        ("l'oeuvre complète", ["LʼŒUVRE COMPLÈTE"]),
        ("滞纳金", ["本公司收取滞纳金额度不限"]),
        (FEE, ["First. Late payments in", "cur a fee of 1", "0% of the invoice. Last."]),
        (FEE, ["a fee of 10% of the invoice. Last.", "First. Late payments incur a fee of"]),
        ("It is due in May. It is never waived.", ["Fees. It is due in May", "It is never waived"]),
        ("10% of the invoice", ["In 2019 10% of the invoice was due"]),
        ("The average size was 3.07", ["average size was 3.07, and the average", "Homes. The"]),
        ("The range is 10-15 metres long", ["The range is 10-", "15 metres long."]),
    ],
)
def test_a_quote_is_found(quote, chunks):
    assert found(quote, *chunks)


@pytest.mark.parametrize(
    ("quote", "chunks"),
    [
        (FEE, ["Late payments incur a fee of 5%", "the deposit is 10% of the invoice"]),
        (FEE, ["Late payments incur a", "of 10% of the invoice."]),
        (FEE, ["of 10% of the invoice. Other things. Late payments incur a fee"]),
        (
            FEE,
            [
                {"doc_id": "a", "text": "Late payments incur a fee"},
                {"doc_id": "b", "text": "of 10% of the invoice."},
            ],
        ),
        ({"doc_id": "terms.md", "text": FEE}, [{"doc_id": "old-terms.md", "text": FEE}]),
        ("5% of the invoice is due at once", ["15% of the invoice is due at once"]),
        ("5% of the invoice is due at once", ["2.5% of the invoice is due at once"]),
        ("The fee for a late payment is 10.", ["The fee for a late payment is 100."]),
        ("The balance stood at -5 euros", ["The balance stood at 5 euros"]),
        ("-5 degrees is the lowest allowed", ["5 degrees is the lowest allowed"]),
        ("The parcel may weigh up to 5", ["The parcel may weigh up to", "50 of them fit a van."]),
        ("legal", ["It is illegal."]),
        ("c1", ["c10"]),
        ("12", ["1", "2"]),
        (FEE, [""]),
    ],
)
def test_a_quote_is_not_found(quote, chunks):
    assert not found(quote, *chunks)


@pytest.mark.parametrize(
    "alphabet", ["abcdefghijklmnop  ", "äöüßenrst  ", "的一是不了人我在有他这为之大来以个中"]
)
def test_quotes_agree_with_offsets_under_any_chunking(alphabet):
    draw = random.Random(alphabet)
    for _ in range(300):
        document = "".join(draw.choices(alphabet, k=600))
        start, size = draw.randrange(400), draw.randint(20, 200)
        end, step = start + draw.randint(50, 150), draw.randint(size // 2, size)
        picked = draw.sample(range(0, 600, step), k=draw.randint(1, 600 // step))
        covered = {at for first in picked for at in range(first, first + size)}
        lacking = sum(at not in covered and document[at] != " " for at in range(start, end))
        chunks = [Chunk(document[first : first + size]) for first in picked]
        match = target_of(Evidence(document[start:end])).locate(chunks)
        if not 0 < lacking < 5:  # a letter or two can stand at another chunk's edge by chance
            assert bool(match.holders) == (lacking == 0)


@given(st.text("abc", min_size=12, max_size=30), st.text("abc", min_size=12, max_size=30))
def test_a_passage_matches_when_half_of_the_shorter_is_shared(passage, chunk):
    longest = SequenceMatcher(None, passage, chunk, autojunk=False).find_longest_match().size
    assert shares_half(passage, chunk) == (2 * longest >= min(len(passage), len(chunk)))


def test_a_passage_is_not_matched_by_a_scrap():
    assert found({"passage": f"{FEE} They are due in May."}, f"Terms. {FEE}")
    assert not found({"passage": FEE}, "fee", "")


def test_ids_documents_and_alternatives():
    assert found({"doc_id": "terms.md"}, {"doc_id": "C:\\docs\\terms.md"})
    assert found({"doc_id": "17"}, {"id": 17})
    assert not found({"doc_id": "terms.md"}, {"doc_id": "/docs/old-terms.md"})
    assert found({"any": [{"chunk_id": "x"}, FEE]}, {"id": "y", "text": FEE})
    assert found({"chunk_id": "old-id", "text": FEE}, {"id": "new-id", "text": FEE})
    assert found({"chunk_id": "x", "text": FEE}, {"id": "x"})


def test_spans_by_offsets():
    span = {"doc_id": "d", "start": 10, "end": 30}
    first, second = {"doc_id": "d", "start": 0, "end": 20}, {"doc_id": "d", "start": 20, "end": 40}
    assert found(span, second, first)
    assert not found(span, first, second | {"doc_id": "e"})
    assert not found(span, first, second | {"start": 21})


def test_spans_by_the_corpus_match_their_own_place_only():
    corpus = [{"id": "d", "text": "😀 The fee is 10%. Then the tax is 10%. End."}]
    span = {"doc_id": "d", "start": 34, "end": 37}
    assert found(span, "the tax is 10%. End.", corpus=corpus)
    assert not found(span, "The fee is 10%.", corpus=corpus)


def test_chunks_that_are_ids_get_their_text_from_the_corpus_or_an_earlier_list():
    assert found(FEE, {"id": "c1"}, corpus=[{"id": "c1", "text": FEE}])
    assert values([FEE], "context.recall", retrieved=[{"id": "c1", "text": FEE}], context=[{"id": "c1"}]) == [
        1
    ]
    assert values(
        [{"chunk_id": "c1"}], "context.recall", retrieved=[{"id": "c1", "text": FEE}], context=[f"[1] {FEE}"]
    ) == [1]


def test_a_chunk_is_followed_into_bare_text_and_not_taken_for_a_look_alike():
    chunks = [{"id": n, "text": f"The standard terms apply to product {n} in every shop."} for n in range(3)]

    def arrives(*context):
        return values([{"chunk_id": 2}], "context.recall", retrieved=chunks, context=context) == [1]

    assert not arrives(chunks[0]["text"], f"[2] {chunks[1]['text']}")
    assert arrives(chunks[0]["text"], chunks[2]["text"][:40])


def test_an_item_listed_twice_counts_once():
    assert values([{"chunk_id": 7}, {"chunk_id": "7"}, {"chunk_id": 8}], "recall", retrieved=[7]) == [0.5]


def test_a_later_list_of_ids_has_the_text_of_an_earlier_one_or_is_an_error():
    search = {"retrieved": [{"id": "c1", "text": FEE}], "reranked": [{"id": "c1"}]}
    assert values([FEE], "recall", **search) == values([FEE], "recall", searches=[search]) == [1]
    with pytest.raises(ragstage.InputError, match="carry no text"):
        values([FEE], "recall", retrieved=[FEE], reranked=[{"id": "c1"}])
    with pytest.raises(ragstage.InputError, match="carry no id"):
        values([{"chunk_id": "c1"}], "recall", retrieved=[{"id": "c1"}], context=[FEE])


@pytest.mark.parametrize("language", ["en", "de", "zh"])
def test_real_labels_outlive_rechunking(public_data, language):
    folder = public_data / "xquad" / language
    texts = {
        row["id"]: row["text"]
        for row in map(json.loads, (folder / "corpus.jsonl").read_text("utf-8").splitlines())
    }
    cases = [json.loads(line) for line in (folder / "cases.jsonl").read_text("utf-8").splitlines()][::6]
    for size in (97, 333):
        for case in cases:
            text = texts[case["evidence"][0]["doc_id"]]
            case["retrieved"] = [text[at : at + size] for at in range(0, len(text), size)][::-1]
        assert ragstage.evaluate(cases, judge="none", metrics="recall").metrics["recall"].mean == 1

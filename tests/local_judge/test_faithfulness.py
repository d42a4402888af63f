import asyncio
import json

import pytest

from ragstage.judges.local.judge import LocalJudge
from ragstage.records.judgement import Sample

TERMS = [
    "Invoices are due within 30 days. Late payments incur a fee of 10% of the invoice.",
    "Refunds are paid within 14 days. Gift cards cannot be refunded.",
    "The office moved to Porto on 2021-03-05. It has 45,000 square metres of storage.",
]
PORTS = "| Service | Port |\n|---|---|\n| Mail relay | 2525 |\n| Metrics | 9100 |"
HOTEL = json.dumps({"name": "Hotel Arno", "rooms": 48, "amenities": {"freeParking": False, "pool": True}})


def verdicts(assessment):
    return [claim.verdict for claim in assessment.claims]


@pytest.mark.parametrize(
    ("question", "answer", "context", "expected"),
    [
        ("", "the fee is not 10%", ["the fee is 10%"], ["contradicted"]),
        ("", "Paying late costs ten percent of the invoice", TERMS, ["supported"]),
        ("", "Late payments incur a fee of 15% of the invoice.", TERMS, ["contradicted"]),
        ("", "Refunds are paid within 14 weeks.", TERMS, ["contradicted"]),
        ("", "Refunds are paid within two weeks.", TERMS, ["supported"]),
        ("", "The office moved to Porto on March 5th, 2021.", TERMS, ["supported"]),
        ("", "The founder studied marine biology in Canada.", TERMS, ["unsupported"]),
        ("", "Based on the passages, **gift cards** are not refundable [2].", TERMS, ["supported"]),
        ("How long do refunds take?", "14 days", TERMS, ["supported"]),
        ("How long do refunds take?", "60 days", TERMS, ["contradicted"]),
        ("Can gift cards be refunded?", "No.", TERMS, ["supported"]),
        ("Can gift cards be refunded?", "Yes. Refunds take 14 days.", TERMS, ["contradicted", "supported"]),
        ("", "The office is lovely and everyone adores it.", TERMS, ["unsupported"]),
        ("Can gift cards be refunded?", "Yes.", TERMS, ["contradicted"]),
        ("What is the late fee?", "I don't know, but it is probably 25%.", TERMS, ["contradicted"]),
        (
            "",
            "Refunds are paid within 14 days. They are due within 30 days.",
            TERMS,
            ["supported", "contradicted"],
        ),
        ("", "The mail relay listens on port 2525.", [PORTS], ["supported"]),
        ("", "The mail relay listens on port 9100.", [PORTS], ["contradicted"]),
        ("", "The warranty lasts 24 months.", ["The warranty lasts a year."], ["contradicted"]),
        ("", "Add 0.5 cup of sugar.", ["Add 1/2 cup of sugar and stir."], ["supported"]),
        ("", "Hotel Arno has 48 rooms and a pool.", [HOTEL], ["supported"]),
        ("", "Hotel Arno offers free parking.", [HOTEL], ["contradicted"]),
    ],
)
def test_verdicts(assess, question, answer, context, expected):
    assert verdicts(assess("faithfulness", question=question, answer=answer, context=context)) == expected


def test_a_markdown_answer_has_one_claim_for_each_thing_it_asserts(assess):
    answer = (
        "Sure! Here is a summary of the terms:\n\n## Billing\n"
        "1. Invoices must be paid within 30 days (Passage 1).\n"
        "2. Refunds take up to 14 days, and come with a free voucher for our restaurant.\n\n"
        "I hope this helps!"
    )
    first, second = assess("faithfulness", answer=answer, context=TERMS).claims
    assert (first.verdict, first.chunks, first.passage) == (
        "supported",
        (0,),
        "Invoices are due within 30 days.",
    )
    assert (second.verdict, second.chunks) == ("unsupported", ())
    assert "voucher" in second.unsupported_words
    assert answer[second.start : second.end] == second.text
    assert second.probability < 0.5 <= first.probability


@pytest.mark.parametrize(
    ("aside", "claims"),
    [
        ("Passage 2 is not directly relevant to refunds.", 1),
        ("If anything is unclear, please refer to the documents for more details.", 1),
        ("To get one, you can follow these steps.", 1),
        ("To get one, you can follow the link in your email.", 2),
    ],
)
def test_a_remark_on_the_sources_is_no_claim(assess, aside, claims):
    answer = f"Refunds are paid within 14 days. {aside}"
    assert len(assess("faithfulness", answer=answer, context=TERMS).claims) == claims


def test_every_chunk_that_supports_a_claim_is_listed(assess):
    context = [
        "Refunds are paid within 14 days.",
        "Refunds are never paid in cash.",
        "We pay all refunds within 14 days of the request.",
        "Bonuses are paid within 14 days.",
    ]
    (claim,) = assess("faithfulness", answer="A refund is paid within 14 days.", context=context).claims
    assert claim.chunks == (0, 2)


def test_a_claim_can_rest_on_two_chunks(assess):
    answer = "Invoices are due within 30 days, and gift cards cannot be refunded."
    (claim,) = assess("faithfulness", answer=answer, context=TERMS).claims
    assert (claim.verdict, claim.chunks) == ("supported", (0, 1))


@pytest.mark.parametrize("separator", [". ", " "], ids=["sentences", "no punctuation"])
def test_nothing_of_a_long_context_is_dropped(assess, separator):
    filler = separator.join(f"Shelf {number} holds boxes of spare parts" for number in range(3000))
    context = [f"{filler}{separator}The night guard is called Wilma{separator}{filler}"]
    assert verdicts(assess("faithfulness", answer="Wilma is the night guard.", context=context)) == [
        "supported"
    ]


def test_the_end_of_a_very_long_claim_is_checked(assess):
    true = ", ".join(f"shelf {number} holds spare parts" for number in range(60))
    answer = f"{true}, and the manager was arrested for smuggling parrots"
    assert verdicts(assess("faithfulness", answer=answer, context=[true])) != ["supported"]


def test_a_score_does_not_depend_on_its_batch_mates_or_their_order():
    answers = [
        "Paying late costs 10%.",
        "Refunds take a month.",
        "The office is in Porto.",
        "Cards are sold.",
    ]
    samples = [Sample(answer=answer, context=tuple(TERMS)) for answer in answers]
    judge = LocalJudge(None)

    async def together(batch):
        return await asyncio.gather(*(judge.assess("faithfulness", sample) for sample in batch))

    alone = [asyncio.run(judge.assess("faithfulness", sample)) for sample in samples]
    assert asyncio.run(together(samples[::-1] * 2)) == alone[::-1] * 2


PET = json.dumps({"name": "Biscuit", "species": "dog", "adoption_fee_gbp": 175})
ORDERS = 'channel,spend_usd,orders\nSearch,"18,000",720\nSocial,12000,300'
DEDUCTIBLE = "Water damage is covered. A deductible of $750 is taken from each claim."
YEARS = "(in millions)\n| Year | Revenue |\n|---|---|\n| 2023 | 4,512 |\n| 2022 | 3,980 |"
CARDS = "A credit card builds your credit history. Debit cards do not build credit."


@pytest.mark.parametrize(
    ("question", "answer", "context", "is_faithful"),
    [
        ("", "The adoption fee is £175.", PET, True),
        ("", "The adoption fee is £157.", PET, False),
        ("", "The adoption fee is £175. His age isn't stated.", PET, True),
        ("", "The adoption fee is £175. It does not give any details on his age.", PET, True),
        ("", "Search brought 720 orders on a spend of $18,000.", ORDERS, True),
        ("", "Social brought 720 orders.", ORDERS, False),
        ("", "Social brought 720 orders for $12,000.", ORDERS, False),
        (
            "My water damage is $4,000. What is paid?",
            "$3,250 is paid, after the deductible.",
            DEDUCTIBLE,
            True,
        ),
        (
            "My water damage is $4,000. What is paid?",
            "$3,350 is paid, after the deductible.",
            DEDUCTIBLE,
            False,
        ),
        ("What is the late fee?", "The late fee is 15%.", "The late fee is 10%. Members save 5%.", False),
        ("", "Revenue was about $4.5 billion in 2023.", YEARS, True),
        ("", "Revenue was about $4.0 billion in 2023.", YEARS, False),
        ("", "Debit cards:\n- Don't build credit", CARDS, True),
        ("", "A credit card:\n- Doesn't build credit", CARDS, False),
        ("", "The alarm is reset on exit.", "The alarm is reset on exit, even if a fault occurs.", True),
    ],
)
def test_records_calculations_and_lists(assess, question, answer, context, is_faithful):
    found = verdicts(assess("faithfulness", question=question, answer=answer, context=[context]))
    assert (set(found) == {"supported"}) == is_faithful

"""Kinds of answer that mislead a judge which goes by words, each beside its opposite."""

import pytest

MILLIONS = "What were Brindle's 2023 net sales (in USD millions)?"
WORKED = """To find the ratio, we divide current assets by current liabilities.

- Current assets: $5,121.3 million
- Current liabilities: $7,491.5 million

Working capital ratio = 5,121.3 / 7,491.5 ≈ {}

So Brindle's FY2020 working capital ratio is approximately **{}**."""
RATIO = "What is Brindle's FY2020 working capital ratio? Round your answer to two decimal places."


@pytest.mark.parametrize(
    ("question", "reference", "right", "wrong"),
    [
        (MILLIONS, "2340", "Net sales were $2,340 million.", "Net sales were $2,430 million."),
        (MILLIONS, "$1577.00", "They came to about $1.58 billion.", "They came to $1.577 million."),
        ("How much stock, in $ billions?", "$8.70", "Stock was $8,738 million.", "Stock was $8,338 million."),
        ("What was the spend, in thousands?", "$412,000", "412", "421"),
        ("How much was spent?", "$3.2 billion", "It spent $3.214 billion.", "It spent $3.4 billion."),
        ("How much was spent?", "$3,214 million", "It spent $3.2bn.", "It spent $3 billion."),
        ("What was the gross margin?", "0.415", "The margin was 41.5%.", "The margin was 4.15%."),
        ("What share left?", "25%", "A quarter of them left.", "A third of them left."),
        ("What share left?", "two thirds", "67% left.", "76% left."),
        ("What was the growth rate?", "12.3%", "It was 0.123.", "It was 12.9%."),
        ("How did sales change?", "-3.7%", "Sales fell by 3.7%.", "Sales grew by 3.7%."),
        (RATIO, "0.68", WORKED.format("0.6836", "0.684"), WORKED.format("0.7312", "0.73")),
        ("Which version is needed?", "3.1", "Version 3.1.", "Version 3.12."),
        ("When did it open?", "1900", "It opened in 1900.", "It opened in 1903."),
        ("What is the late fee?", "10%", "It is 10%, or $5 on a $50 bill.", "It is 5%, 10% or 15%."),
        ("When did it open?", "1998", "In 1998, and it closed in 2001.", "Maybe 1997, maybe 1998."),
        ("How long is it?", "14 days", "14 days or 2 weeks.", "Either 14 days or 30 days."),
        ("Who chairs it?", "Mira Santos", "Mira Santos does.", "It could be Tom Vale or Mira Santos."),
        ("What colour is it?", "blue", "It is blue.", "It is either red or blue."),
        ("What is the capital?", "Canberra", "Canberra, not Sydney.", "Sydney, Canberra or Melbourne."),
        ("Who was the second US president?", "John Adams", "President John Adams", "John Quincy Adams"),
        ("Who invented it?", "Thomas Edison", "Thomas Alva Edison", "Thomas Young"),
        ("Which state is it in?", "Virginia", "It is in Virginia.", "It is in West Virginia."),
        ("Which phone?", "iPhone 15", "The Apple iPhone 15.", "The iPhone 15 Pro."),
        ("Who wrote the theses?", "Martin Luther", "Doctor Martin Luther", "Martin Luther King"),
        ("True or false: cats bark.", "False", "That statement is false.", "That is correct."),
        (
            "What is the catch with campus printers?",
            "The catch with campus printers is that they may not be available in every building.",
            "Some buildings do not have one.",
            "The catch with campus printers is that they may not take coins, so you need a card. "
            "Colour printing, which is available at the library, costs extra.",
        ),
    ],
)
def test_correctness(assess, question, reference, right, wrong):
    found = [
        assess("correctness", question=question, reference=[reference], answer=one) for one in (right, wrong)
    ]
    assert [one.label == "correct" for one in found] == [True, False]


SCATTERED = (
    "Harlow Mills Ltd\nSummary of results\n(In millions)\nYear ended\n2023\n2022\n"
    "Turnover\n$\n8,410 \n$\n7,905 \n"
    "Operating profit\n1,264 \n1,118 \nTax\n(301)\n(266)"
)
SPACED = (
    "Orla plc, in thousands of dollars\n  2024  2023\nRevenue  $ 912  $ 850\nEarnings per share  1.20  1.10"
)
BARRED = "| Region | Sales ($m) | Shops |\n|---|---|---|\n| North | 420 | 31 |\n| South | 275 | 18 |"
PLANS = ["Starter plan: backups are kept for 7 days.", "Enterprise plan: backups are kept for 90 days."]
MUSEUM = ["The museum is closed on Mondays."]


@pytest.mark.parametrize(
    ("question", "context", "faithful", "unfaithful"),
    [
        (
            "",
            [SCATTERED],
            "Harlow Mills made an operating profit of $1,118 million in 2022.",
            "Harlow Mills made an operating profit of $1,264 million in 2022.",
        ),
        ("", [SCATTERED], "Turnover was $8.4 billion in 2023.", "Turnover was $8.4 million in 2023."),
        ("", ["(In thousands)\nCash\n$\n9,150"], "Cash was $9.15 million.", "Cash was $9.15 billion."),
        ("", [SPACED], "Revenue in 2024 was $912,000.", "Revenue in 2024 was $912 million."),
        ("", [BARRED], "Sales in the North were $420 million.", "Sales in the North were $420 billion."),
        ("", ["Plants cost $3.214 billion."], "Plants cost $3.2 billion.", "Plants cost $3.3 billion."),
        (
            "",
            ["Of the staff, 25% work remotely."],
            "A quarter of staff work remotely.",
            "Half of the staff work remotely.",
        ),
        ("True or false: the museum is open on Mondays.", MUSEUM, "False", "True"),
        ("The museum is shut on Mondays. True or false?", MUSEUM, "True.", "That is false."),
        ("Is it true that the museum is open on Mondays?", MUSEUM, "No. It is closed on Mondays.", "Yes."),
        (
            "How long are backups kept?",
            PLANS,
            "On Enterprise, backups are kept for 90 days.",
            "Backups are kept for 90 days.",
        ),
        (
            "What does delivery cost?",
            ["For members, delivery costs $2. For guests, delivery costs $9."],
            "Delivery costs $2 for members.",
            "Delivery costs $2.",
        ),
        (
            "Can I get a refund?",
            ["Items can be refunded only if they are unopened."],
            "Unopened items can be refunded.",
            "Items can be refunded.",
        ),
        (
            "Which database does the billing service use?",
            ["Last week a colleague gave a lunchtime talk on PostgreSQL.", "Billing runs on MySQL."],
            "MySQL",
            "PostgreSQL",
        ),
        (
            "Where is the company headquartered?",
            ["Our team went to Lisbon for a conference.", "We are based in Porto."],
            "In Porto.",
            "Lisbon",
        ),
    ],
)
def test_faithfulness(assess, question, context, faithful, unfaithful):
    found = [
        assess("faithfulness", question=question, context=context, answer=one)
        for one in (faithful, unfaithful)
    ]
    assert [{claim.verdict for claim in one.claims} == {"supported"} for one in found] == [True, False]


def test_a_condition_that_the_question_states_need_not_be_repeated(assess):
    question = "How long are backups kept on the Enterprise plan?"
    (claim,) = assess(
        "faithfulness", question=question, context=PLANS, answer="They are kept for 90 days."
    ).claims
    assert claim.verdict == "supported"


def test_years_at_the_end_of_a_line_are_not_lost_as_a_header(assess):
    (claim,) = assess(
        "faithfulness", context=["Titles won by Riverton: 1998 2002"], answer="Riverton won a title in 2002."
    ).claims
    assert claim.verdict == "supported"

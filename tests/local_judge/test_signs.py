"""Negative amounts, in every currency and in each way that accounts print them."""

import random
import re

import pytest

from ragstage.judges.local.passages import Context
from ragstage.text.quantities import CURRENCIES

ACCOUNTS = """(in $ millions)
| Item | 2023 | 2022 |
|---|---|---|
| Operating income (loss) | (31) | 27 |
| Net income | (45) | 12 |
| Capital expenditures | (157) | (130) |
| Change in margin | (2.4%) | 1.1% |"""


@pytest.mark.parametrize("context", [ACCOUNTS, re.sub(r"\((\d\S*)\)", r"-\1", ACCOUNTS)], ids=["()", "-"])
@pytest.mark.parametrize(
    ("faithful", "unfaithful"),
    [
        ("It made a net loss of $45 million in 2023.", "It made a net profit of $45 million in 2023."),
        ("Net income was $(45) million in 2023.", "Net income was $45 million in 2023."),
        ("Net income was $12 million in 2022.", "It made a net loss of $12 million in 2022."),
        ("The operating loss was $31 million in 2023.", "Operating income fell to $31 million in 2023."),
        (
            "Capital expenditures were $157 million in 2023.",
            "Capital expenditures were $130 million in 2023.",
        ),
        ("Net income was -$45m in 2023.", "Net income was -$12m in 2022."),
        (
            "It went from a $12 million profit to a $45 million loss.",
            "It went from a $45 million profit to a loss.",
        ),
        ("It lost $45 million in 2023.", "Net income after expenses was $45 million in 2023."),
        ("The margin fell 2.4% in 2023.", "The margin rose 2.4% in 2023."),
    ],
)
def test_a_claim_must_keep_the_sign(assess, context, faithful, unfaithful):
    found = [assess("faithfulness", context=[context], answer=one) for one in (faithful, unfaithful)]
    assert [one.claims[0].verdict == "supported" for one in found] == [True, False]


@pytest.mark.parametrize(
    ("context", "faithful", "unfaithful"),
    [
        (
            "Velmora made a loss of €7.2 million.",
            "Its result was -€7.2 million.",
            "Its result was -€2.7 million.",
        ),
        ("2024 2023\nEPS $ (0.47 ) $ 1.09", "EPS was -$0.47 in 2024.", "EPS was $0.47 in 2024."),
        ("2024 2023\nMargin (2.7%) 5.2%", "The margin was -2.7% in 2024.", "The margin was 2.7% in 2024."),
    ],
)
def test_signs_in_prose_and_in_text_from_a_pdf(assess, context, faithful, unfaithful):
    test_a_claim_must_keep_the_sign(assess, context, faithful, unfaithful)


def test_every_figure_of_a_table_is_read_with_its_sign_scale_and_currency():
    rng = random.Random(0)
    layouts = (
        "| Item | 2023 | 2022 |\n|---|---|---|\n| Result | {} | {} |",
        "Item\t2023\t2022\nResult\t{}\t{}",
        "<table><tr><th>Item</th><th>2023</th><th>2022</th></tr>"
        "<tr><td>Result</td><td>{}</td><td>{}</td></tr></table>",
        "2023 2022\nResult {} {}",
    )
    for _ in range(300):
        sign = rng.choice(CURRENCIES)
        values = [
            rng.choice((1, -1)) * rng.choice((rng.randint(1, 999), rng.randint(3000, 10**5))) for _ in "ab"
        ]
        plain, negative = ("{1:,}", "{0}{1:,}"), ("({1:,})", "-{1:,}", "{0}({1:,})", "({0}{1:,})")
        cells = [rng.choice(plain if one > 0 else negative).format(sign, abs(one)) for one in values]
        chunk = f"(in {sign} thousands)\n{rng.choice(layouts).format(*cells)}"
        found = [(one.size, one.kind) for one in Context([chunk]).quantities if one.kind]
        assert found == [(one * 1000, sign) for one in values], chunk


@pytest.mark.parametrize(
    ("cell", "numbers"), [("120 (45%)", ["120", "45"]), ("(1998)", ["1998"]), ("(3) red", ["3"]), ("-", [])]
)
def test_other_brackets_in_a_cell_are_no_minus(cell, numbers):
    chunk = f"| Group | Size | Note |\n|---|---|---|\n| Adults | {cell} | none |"
    assert [one.number for one in Context([chunk]).quantities] == numbers

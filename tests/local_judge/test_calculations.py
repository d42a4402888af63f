"""Answers that calculate: their equations, the conclusions that rest on them, and amounts by period."""

import random
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ragstage.judges.local.equations import equations
from ragstage.judges.local.lookups import lookups_of
from ragstage.judges.local.passages import Context
from ragstage.judges.local.statements import statements_of
from ragstage.text.numbers import respell


def holding(text):
    return [equation.holds for equation in equations(respell(text))]


@pytest.mark.parametrize(
    ("workings", "right", "wrong"),
    [
        ("6 × $85 = {}", "$510", "$511"),
        ("Base 6.20 + 14 x 1.15 = 6.20 + 16.10 = {}", "22.30", "23.30"),
        ("2 + 3 = 5 × 4 = {}", "20", "21"),
        ("18.7 ÷ 132.5 × 100 ≈ {}", "14.1%", "14.4%"),
        ("325 / 1,250 = {}", "26%", "2.6%"),
        ("$80 + 10% = {}", "$88", "$90"),
        ("15% of $4,000 = {}", "$600", "$60"),
        ("12% - 5% = {}", "7 percentage points", "8 percentage points"),
        ("212 − 87 = {}", "$125 million", "$135 million"),
        ("$1.2 billion - $300 million = {}", "$900 million", "$800 million"),
        ("1 kg + 500 g = {}", "1.5 kg", "1.6 kg"),
        ("3 × 40 minutes = {}", "2 hours", "3 hours"),
        ("18 kg × 15 mg/kg = {}", "270 mg", "280 mg"),
        ("4 nights × $120 per night = {}", "$480", "$460"),
        ("100 guests ÷ 30 seats = {}", "4 buses", "5 buses"),
        ("$1,577 million / $32,765 million = {}", "0.048", "0.058"),
        ("$1,200 million / 400 million shares = {}", "$3 per share", "$5 per share"),
        ("$2,450 million ÷ 7 = {}", "$0.35 billion", "$0.45 billion"),
        ("1,250,000 - 250,000 = {}", "1,000,000", "1,100,000"),
        ("1,500,000 + 45,300 = {}", "1.55 million", "1.65 million"),
        ("52,340 × 12 ≈ {}", "628,000", "648,000"),
        ("(-45) + 120 = {}", "75", "165"),
        ("50 × 40 cents = {}", "$20", "$22"),
        (r"\[ \frac{{64.0 - 39.2}}{{64.0}} = {} \]", r"38.75\%", r"36.75\%"),
        (r"\( \frac{{|5.1 - 6.0|}}{{6.0}} \times 100 = {} \)", r"15\%", r"18\%"),
    ],
)
def test_an_equation_holds_only_with_its_result(workings, right, wrong):
    assert (holding(workings.format(right)), holding(workings.format(wrong))) == ([True], [False])


@pytest.mark.parametrize(
    "text",
    [
        *(
            "x + 5 - 3 = 7",
            "2x + 3 = 7",
            "3 + 2y = 7",
            "Sales × 2 + 5 = 25",
            "1 inch = 2.54 cm",
            "retries = 5",
        ),
        *("Growth 2022-2023 = 15%", "150 ÷ 60 = 2 hours 30 minutes", "9:30 + 45 = 10:15", "5 ÷ 0 = 0"),
        *("1000 × (1 + 0.05)^10 = 1629", "2^3 + 1 = 9", "sqrt(9 + 16) = 5", "√(9 + 16) = 5", "3² + 4² = 25"),
        *(
            "Ages 18-24 = 35%",
            "Scores 90-100 = A, 80-89 = 3.0",
            "1-2 days = $15",
            "5/5 = 10 points",
            "24/7 = 168 hours",
        ),
        *("2H2 + O2 = 2H2O", "Week 1 - 5 runs = 20 km", "Tier 2 - 100 seats = $900", "8 x 10 print = $15"),
        *("max(3 + 4, 9) = 9", "3! + 1 = 7", "2 × 3 = 6 × 10^3 / 1000"),
    ],
)
def test_what_is_no_plain_calculation_is_not_called_wrong(text):
    assert all(holding(text))


def test_equations_agree_with_exact_fractions():
    rng = random.Random(0)
    for _ in range(300):
        a, b, c = (rng.randint(13, 999) for _ in range(3))
        first, second = rng.choices("+×÷", k=2)
        text = rng.choice(["{} {} {} {} {}", "({} {} {}) {} {}"]).format(
            f"F({a})", first, f"F({b})", second, f"F({c})"
        )
        value = float(eval(text.replace("×", "*").replace("÷", "/"), {"F": Fraction}))
        text = text.replace(f"F({a})", str(a)).replace(f"F({b})", str(b)).replace(f"F({c})", str(c))
        assert holding(f"{text} = {value:.2f}") == [True], text
        assert holding(f"{text} = {value * 1.02 + 0.05:.2f}") == [False], text


PARTS = [*"0123456789+-×÷/=≈()|%$.,:x ", " ", " = ", " in 2023", " million", " kg", " rose ", "total ", "\n"]


@given(*[st.lists(st.sampled_from(PARTS), max_size=30).map("".join)] * 2)
def test_no_mix_of_signs_raises(answer, chunk):
    statements = statements_of(answer)
    assert len(lookups_of(statements, Context([f"It was 5 {chunk}"]), "")) == len(statements)


TARIFF = ["Electricity costs £0.26 per kWh on the Steady tariff. There is a standing charge of £0.52 a day."]
BILL = "What is my bill for 30 days and 310 kWh?"
WORKED = """- Energy: 310 × {} = {}
- Standing charge: 30 × £0.52 = £15.60
- Total: {} + £15.60 = {}

Your bill is **{}**."""
YEARS = [
    "($ millions)\n| Item | 2023 | 2022 | 2021 |\n|---|---|---|---|\n| Revenue | 151.2 | 132.5 | 118.0 |"
]
USE = ["The library used 84,000 kWh in 2023 and 73,500 kWh in 2024."]
RIGHT_BILL = WORKED.format("£0.26", "£80.60", "£80.60", "£96.20", "£96.20")


@pytest.mark.parametrize(
    ("question", "context", "faithful", "unfaithful"),
    [
        (BILL, TARIFF, RIGHT_BILL, WORKED.format("£0.26", "£82.60", "£82.60", "£98.20", "£98.20")),
        (BILL, TARIFF, RIGHT_BILL, WORKED.format("£0.29", "£89.90", "£89.90", "£105.50", "£105.50")),
        (BILL, TARIFF, RIGHT_BILL, WORKED.format("£0.26", "£80.60", "£80.60", "£96.20", "£99.20")),
        (BILL, TARIFF, "Energy: 310 × £0.26 = £80.60", "Energy: 12 × 100 = £1,200"),
        (BILL, TARIFF, "Standing charge: 30 × £0.52 = £15.60", "Fraudsters stole 30 × £0.52 = £15.60."),
        (
            "",
            ["The memo claims that 12 × 15 = 200."],
            "By the memo, 12 × 15 = 200.",
            "By the memo, 12 × 15 = 210.",
        ),
        ("", YEARS, "2022 revenue: $132.5 million", "2022 revenue: $118.0 million"),
        ("", YEARS, "Revenue grew by 14.1% in 2023.", "Revenue fell by 14.1% in 2023."),
        ("How did its use change?", USE, "It fell by 10,500 kWh.", "It rose by 10,500 kWh."),
        (
            "What do the three crates weigh together?",
            ["The order has three crates:\n- Pumps: 412 kg\n- Valves: 268 kg\n- Hoses: 147 kg"],
            "The crates weigh 827 kg in total.",
            "The crates weigh 837 kg in total.",
        ),
        (
            "",
            ["Firefighters needed seven hours to contain the blaze, and 40 households were evacuated."],
            "Smoke and flames forced 40 households out.",
            "Smoke and flames forced 80 households out.",
        ),
    ],
)
def test_a_calculation_is_followed_to_its_conclusion(is_supported, question, context, faithful, unfaithful):
    assert [is_supported(question, context, one) for one in (faithful, unfaithful)] == [True, False]


def test_a_slip_is_contradicted_and_the_sound_lines_are_not(assess):
    answer = WORKED.format("£0.26", "£80.60", "£80.60", "£97.20", "£97.20")
    claims = assess("faithfulness", question=BILL, context=TARIFF, answer=answer).claims
    assert [claim.verdict for claim in claims[:3]] == ["supported", "supported", "contradicted"]
    assert claims[3].verdict != "supported"

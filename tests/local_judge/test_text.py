import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ragstage.text.language import is_foreign
from ragstage.text.markup import document_lines
from ragstage.text.numbers import respell
from ragstage.text.quantities import quantities
from ragstage.text.terms import terms

NUMBER_PARTS = [
    *"0123/.-½ IVXL$",
    "twenty",
    "first",
    "fİrst",
    "dozen",
    "half a ",
    " and a half",
    "2020",
    "cent",
]


@pytest.mark.parametrize(
    "spellings",
    [
        ("10%", "ten percent", "10 per cent", "10 %"),
        ("$47.2 million", "$47.2M", "47,200,000 dollars", "USD 47.2 million"),
        ("250", "two hundred and fifty", "Two hundred fifty"),
        ("45000", "45,000", "45k", "forty-five thousand"),
        ("March 5, 2021", "2021-03-05", "5 March 2021", "the 5th of March, 2021", "Mar. 5th 2021"),
        ("10:45 pm", "22:45", "10:45 p.m.", "10.45PM"),
        ("8:00 am-3:00 pm", "08:00-15:00", "8:00-15:00", "8 am-3 pm"),
        ("4 degrees Celsius", "4°C", "4 °C", "four degrees C"),
        ("1 year", "one year", "a year"),
        ("0.5 cup", "1/2 cup", "½ cup", "half a cup", ".5 cup"),
        ("1.5 hours", "1 1/2 hours", "1½ hours", "one and a half hours", "an hour and a half"),
        ("500000", "half a million"),
        ("2.5 million", "two and a half million", "2,5 million", "2 500 000"),
        ("from 12:00 pm to 12:00 am", "from noon to midnight"),
        ("24", "two dozen"),
        ("March 21, 2021", "03/21/2021", "21.03.2021", "the twenty-first of March 2021"),
        ("16th century", "sixteenth century", "Sixteenth century"),
        ("at 4:45 pm", "at a quarter to five in the afternoon", "at 16:45"),
        ("until 6:30 pm", "until half past six in the evening"),
        ("October 23, 1807", "10/23/1807"),
        ("Henry 8", "Henry VIII"),
        ("1234567", "12,34,567", "1'234'567", "1\u202f234\u202f567", r"1{,}234{,}567", r"1\,234\,567"),
        ("€1234.50", "1.234,50 €", "1 234,50 €", "€ 1,234.50", "1\xa0234,50 euros"),
        ("It is -20", "It is −20", "It is –20", "It is minus 20", "It is negative 20", "It is ‑20"),
        ("£450", "£ 450", "450 £", "450 pounds sterling", "450 British pounds"),
        ("₹500", "Rs. 500", "Rs500", "500 rupees"),
        ("$12 × 5 ≈ 15%", r"\(\$12 \times 5 \approx \boxed{15\%}\)", r"$$\text{\$12} \cdot 5 \approx 15\%$$"),
        ("World War 1, stage 4, Super Bowl 49", "World War I, stage IV, Super Bowl XLIX"),
    ],
)
def test_each_value_has_one_spelling(spellings):
    assert {respell(spelling) for spelling in spellings} == {spellings[0]}


@pytest.mark.parametrize(
    "text",
    [
        *("one of them", "version 1.2.3", "10.0.0.1", "5m wide", "COVID-19", "May I?", "24/7", "1/2/2020"),
        *("$9 a year", "IV fluids in size XL", "the part I like", "v1.2.2020", "rooms 2 100", "1,2,3"),
        *(
            "pages 10–20",
            "10 –20",
            "the price minus 5%",
            "192.168.100.200",
            "2023 € million",
            r"C:\times\left.txt",
            r"\(\d+\)",
            "RS232",
            "from a quarter to 5 tonnes",
            "rs12345",
            "It was negative 3 days later",
        ),
    ],
)
def test_what_is_not_an_amount_stays(text):
    assert respell(text) == text


@pytest.mark.parametrize(
    ("first", "second", "equal"),
    [
        ("2 weeks", "14 days", True),
        ("1.5 kg", "1500 grams", True),
        ("2 years", "24 months", True),
        ("50 cents", "$0.50", True),
        ("90 days", "90 weeks", False),
        ("-4", "4", False),
        ("$5", "€5", False),
        ("9 am", "9 pm", False),
    ],
)
def test_quantities_compare_by_amount(first, second, equal):
    (one,), (other,) = quantities(respell(first)), quantities(respell(second))
    assert ((one.kind, one.size) == (other.kind, other.size)) == equal


@given(st.integers(0, 10**15))
def test_a_number_keeps_its_value(number):
    assert terms(respell(f"{number:,} apples")) == [str(number), "appl"]


@given(st.lists(st.sampled_from(NUMBER_PARTS) | st.text(max_size=2), max_size=12).map("".join))
def test_no_mix_of_number_words_raises(text):
    assert all(0 <= one.start < one.end for one in quantities(respell(text)))


def test_terms_survive_inflection_and_accents():
    assert terms("The cafés were closing and she bought") == terms("A cafe closed, buying")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("| Plan | Price |\n|---|---|\n| **Pro** | $9 |", ["For plan Pro, the Price is $9."]),
        ("Plan\tPrice\nPro\t$9", ["For plan Pro, the Price is $9."]),
        (
            "<table><tr><th>Plan</th><th>Price</th></tr>\n<tr><td>Pro</td><td>$9</td></tr></table>",
            ["For plan Pro, the Price is $9."],
        ),
        (
            '{"name": "Pro", "monthlyPrice": 9.50, "trial": false, "owner": null}',
            ["The name is Pro.", "The monthly price is 9.50.", "It has no trial."],
        ),
        ("[1] See [the terms](https://example.com/t).", ["[1] See the terms."]),
    ],
)
def test_structured_text_becomes_sentences(text, expected):
    assert [line.plain for line in document_lines(text)] == expected


@pytest.mark.parametrize(
    "text",
    [
        "Die Gebühr beträgt 10 % der Rechnung.",
        "Wie hoch ist die Gebühr?",
        "Les frais de retard sont de 10 %.",
        "¿Cuál es la tarifa?",
        "La penale è del 10% della fattura.",
        "A taxa de atraso é de 10%.",
        "De boete is tien procent van het bedrag.",
        "Opłata wynosi 10% i jest naliczana co miesiąc.",
        "滞纳金是10%。",
        "API的端口是8080",
        "Штраф составляет 10%.",
        "ค่าปรับคือสิบเปอร์เซ็นต์",
    ],
)
def test_other_languages_are_noticed(text):
    assert is_foreign(text)


@pytest.mark.parametrize(
    "text",
    [
        *("", "No.", "42", "Paris", "São Paulo", "Rio de Janeiro", "Les Misérables", "Ludwig van Beethoven"),
        *(
            "Die Hard",
            "los angeles weather",
            "El Niño",
            "café au lait",
            "5 μm",
            "naïve Bayes",
            "de facto standard",
        ),
        "Tokyo (東京)",
        "Wilhelm Conrad Röntgen won in 1901.",
        "kubectl get pods --all-namespaces",
        "eggs, flour, milk, butter, sugar, salt, yeast, cream, lemon, vanilla, honey, almonds, raisins",
        'The German word "Gebühr" means fee.',
    ],
)
def test_short_english_is_not_mistaken(text):
    assert not is_foreign(text)


@pytest.mark.parametrize(("language", "lowest", "highest"), [("en", 0, 0), ("de", 0.9, 1), ("zh", 1, 1)])
def test_real_questions_are_sorted_by_language(public_data, language, lowest, highest):
    lines = (public_data / "xquad" / language / "cases.jsonl").read_text("utf-8").splitlines()
    share = sum(is_foreign(json.loads(line)["question"]) for line in lines) / len(lines)
    assert lowest <= share <= highest


def test_a_name_with_a_letter_is_no_amount():
    assert respell("Flat 3B has 2B users") == "Flat 3B has 2 billion users"


@pytest.mark.parametrize("text", ["We sold 1,200 units\nThen 3,400 units", "x = f(a,b)\ny = g(c,d)"])
def test_prose_and_code_with_commas_are_no_table(text):
    assert [line.plain for line in document_lines(text)] == text.splitlines()

"""Kinds of answer that mislead a judge which goes by words, each beside its opposite."""

import pytest

from ragstage.judges.local.passages import Context
from ragstage.judges.local.replies import declarative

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
        ("Where is the cocoa from?", "Papua New Guinea", "From New Guinea.", "It comes from Guinea."),
        ("Who chairs it?", "the Provost", "The Provost does.", "It is chaired by the Vice Provost."),
        ("Which floor is it on?", "3rd floor", "On the 3rd.", "It is on either the 2nd or the 3rd floor."),
        (
            "What pest was it?",
            "codling moth",
            "Codling moth.",
            "Possible culprits:\n1. Sawfly\n2. Codling moth",
        ),
        ("How tall is it?", "298.7 metres", "About three hundred metres.", "About 400 metres."),
        ("How long does it take?", "14-21 days", "Two to three weeks.", "Two to three days."),
        (
            "How many lamps were sold?",
            "93,000",
            "| Product | Units ('000) |\n|---|---|\n| Lamp | 93 |",
            "| Product | Units ('000) |\n|---|---|\n| Lamp | 39 |",
        ),
        (
            "How many are left?",
            "34",
            "Is it 28? No.\n\nFinal answer: 34",
            "So 34? No.\n\n**Final answer:** 28",
        ),
        ("Which river is it?", "The Severn", "It is the Severn.", "It is the Wye, the Severn or the Avon."),
        ("What share failed?", "5%", "1 out of every 20 failed.", "1 out of every 4 failed."),
        ("Which phone?", "iPhone 15", "The Apple iPhone 15.", "The iPhone 15 Pro."),
        ("Who wrote the theses?", "Martin Luther", "Doctor Martin Luther", "Martin Luther King"),
        (
            "Where did he study?",
            "University of Michigan",
            "Michigan University",
            "Western Michigan University",
        ),
        ("Who signed?", "Lena Park", "Lena Park, before Tim Wu.", "Possible answers:\n- Tim Wu\n- Lena Park"),
        ("Which day?", "Tuesday", "Tuesday, not Monday or Friday.", "Monday/Tuesday/Wednesday"),
        ("Which year?", "1912", "Some say 1911, but it was 1912.", "Some sources say 1911, others 1912."),
        ("Which vitamin?", "Vitamin B12", "It was vitamin B12.", "Either vitamin D or vitamin B12."),
        (
            "How far did the rate rise?",
            "0.25 percentage points",
            "By 25 basis points.",
            "By 52 basis points.",
        ),
        ("What was the result?", "$(3.2) million", "A loss of $3.2 million.", "A loss of $2.3 million."),
        ("What was the cash flow?", "-€450k", "Negative €450,000.", "€450,000."),
        ("How large was the round?", "$40MM", "40 million dollars", "40 thousand dollars"),
        ("How many users, in lakhs?", "3.5", "350,000 users", "35,000 users"),
        ("What is the fare?", "₹450", "450 rupees", "$450"),
        ("What is the dividend?", "£0.35", "35p a share.", "53p a share."),
        ("What is the current ratio?", "1.5x", "1.48", "1.84"),
        ("How long is the road?", "10 miles", "16 km", "10 km"),
        (
            "How do I dispute a charge?",
            "Freeze the card in the app. Dispute the charge within 60 days. You get a provisional credit.",
            "Freeze the card, and dispute it within 60 days. A provisional credit follows.",
            "Freeze the card in the app. You have 45 days to dispute it. You get a provisional credit.",
        ),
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
STOCK = [
    "In thousands of euros\n| Item | 2024 | 2023 |\n|---|---|---|\n| Inventory | 18,450 | 16,020 |",
    "| €'000 | FY24 | FY23 |\n|---|---|---|\n| Inventory | 18,450 | 16,020 |",
    "Item;2024 (EUR m);2023 (EUR m)\nInventory;18.45;16.02",
    "| Item | 2024 | 2023 |\n|---|---|---|\n| Inventory | 18.45 | 16.02 |\n\nAmounts are in € millions.",
    "<table><caption>€ thousand</caption><tr><th></th><th>2024</th><th>2023</th></tr>"
    "<tr><td>Inventory</td><td>18,450</td><td>16,020</td></tr></table>",
]
HEADS = '[{{"name": "Rosa Imber", "department": "{}"}}, {{"name": "Karl Denny", "department": "{}"}}]'
ROLE = '```json\n{{"location": "Tallinn", "remote": {}, "salary": null}}\n```'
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
        *(
            ("", [table], "Inventory was €18.45 million in 2024.", f"Inventory was {wrong} in 2024.")
            for table in STOCK
            for wrong in ("€16.02 million", "€18.5 billion")
        ),
        ("", ["Amounts in EUR millions", "Sales   2,860"], "Sales were €2.86 billion.", "Sales were €2,860."),
        ("", ["Garnet employs 1,200 people."], '{"employee_count": 1200}', '{"employee_count": 12000}'),
        ("", ["Heat it to 165°F."], "Heat it to 165°F (74°C).", "Heat it to 165°F (94°C)."),
        (
            "",
            ["Rosa Imber heads engineering.", "Karl Denny heads sales."],
            HEADS.format("engineering", "sales"),
            HEADS.format("sales", "engineering"),
        ),
        (
            "",
            ["The role is in Tallinn. Remote work is not offered."],
            ROLE.format("false"),
            ROLE.format("true"),
        ),
        ("True or false: the museum is open on Mondays.", MUSEUM, "False", "True"),
        (
            "State whether T/F: the museum is open on Mondays.",
            MUSEUM,
            "Answer: False",
            "The claim is **true**.",
        ),
        ("", ["Parking is free on weekends."], "Parking is free at the weekend.", "Parking is free."),
        ("", ["Speeds reach up to 500 Mbps."], "The top speed is 500 Mbps.", "Speeds are 500 Mbps."),
        (
            "",
            ["Employees who have completed five years of service receive 30 days of leave."],
            "After five years, employees receive 30 days of leave.",
            "All employees receive 30 days of leave.",
        ),
        (
            "",
            ["Files smaller than 25 MB are scanned for viruses. Larger files skip the scan."],
            "Files under 25 MB are scanned.",
            "Files are scanned for viruses.",
        ),
        (
            "What does it treat?",
            ["It relieves migraine. Some people get nausea from it."],
            "Migraine",
            "Nausea",
        ),
        ("When was the firm founded?", ["The firm started in 1998, and moved in 2004."], "1998", "2004"),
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
        ("", ["The annual fee is £450."], "You pay 450 pounds a year.", "You pay 450 euros a year."),
        ("", ["It sells for £249.", "The cover is 25 pounds."], "The cover is £25.", "The cover is £35."),
        (
            "",
            ["We close at 4 pm.", "The pool is 4.2 km away."],
            "The pool is about 4 km away.",
            "The pool is 4.2 miles away.",
        ),
        (
            "Can I drive home after the scan?",
            ["Patients who have not received sedation may drive themselves home. Results follow by post."],
            "Yes, you can drive yourself home if you were not sedated.",
            "Yes, you can drive yourself home afterwards.",
        ),
        (
            "Can I work from abroad?",
            ["Staff may work from another country for 20 days a year, provided they have passed probation."],
            "Yes, for 20 days a year. You must have finished your probation first.",
            "Yes, you can work from another country for 20 days a year.",
        ),
        (
            "What is the returns policy?",
            ["Purchases are refunded in full within 45 days. This does not apply to clearance items."],
            "Apart from clearance items, your purchases are refunded in full within 45 days.",
            "Your purchases are refunded in full within 45 days.",
        ),
        (
            "Can students borrow laptops?",
            ["The library lends laptops to postgraduate students for two weeks."],
            "Postgraduate students can borrow laptops for two weeks.",
            "Yes, the library lends laptops to students for two weeks.",
        ),
        (
            "",
            ["The median latency was 197.6 ms."],
            "The median was about 200 ms.",
            "The median was about 300 ms.",
        ),
        (
            "",
            ["The appeal raised £1,962,430."],
            "It raised just under £2 million.",
            "It raised just over £2 million.",
        ),
        (
            "",
            ["Of the staff, 75% prefer hybrid work."],
            "Three quarters of them prefer hybrid work.",
            "Two-thirds of them prefer hybrid work.",
        ),
        (
            "",
            ["Headache affects 1 in 50 users."],
            "Headache affects 2% of users.",
            "Headache affects 20% of users.",
        ),
        ("In millions of euros, what did the dam cost?", ["The dam cost €265,000,000."], "265", "26.5"),
        (
            "How long are logs kept on the Team plan?",
            [
                "We keep logs for 30 days on the Starter plan, 180 days on the Team plan "
                "and 730 days on the Pro plan."
            ],
            "On the Team plan, logs are kept for 180 days.",
            "On the Team plan, logs are kept for 730 days.",
        ),
        (
            "Why did the build fail?",
            ["Build 2291 failed at the publish step because the certificate had expired."],
            "The certificate had expired.\n\nSome details:\n- It was build 2291",
            "The certificate had expired.\n\nSome details:\n- It was build 2219",
        ),
        (
            "Can I take it with food?",
            ["Take the tablets with a meal."],
            "Take them with a meal. If you're unsure about anything, please check with your pharmacist.",
            "Take them with a meal. If you're unsure about anything, double the dose.",
        ),
        (
            "",
            ["In all, 19,874 runners started."],
            "Nearly 20,000 runners started.",
            "More than 20,000 runners started.",
        ),
        (
            "How long must it rise?",
            ["Leave the dough for 90 minutes."],
            "Give it 1.5 hours.",
            "Give it 2.5 hours.",
        ),
        (
            "",
            ["Fishermen pulled 112 people out."],
            "Fishermen saved over 100 people.",
            "Fishermen saved over 120 people.",
        ),
        (
            "",
            ["Rick created the game in 1987."],
            "The game was created in the 1980s.",
            "The game was created in 1980.",
        ),
        (
            "",
            ["| Crop | Harvest ('000 tonnes) |\n|---|---|\n| Barley | 320 |\n| Oats | 115 |"],
            "The barley harvest was 320,000 tonnes.",
            "The barley harvest was 32,000 tonnes.",
        ),
        (
            "What does the plan cover?",
            ["The plan covers broken screens for three years. Theft is excluded."],
            "It covers broken screens for 3 years.",
            "It covers theft for 3 years.",
        ),
        ("", ["A parcel may weigh up to 70 lb."], "The limit is 70 pounds.", "The limit is 70 kg."),
        ("", ["The deposit is 1.250,00 €."], "The deposit is €1,250.", "The deposit is €1.25."),
        ("", ["The hall seats 12\u202f500 people."], "It has 12,500 seats.", "It has 500 seats."),
        ("", ["The loan is capped at Rs. 5,00,000."], "The cap is ₹5 lakh.", "The cap is ₹50 lakh."),
        (
            "",
            ["Store the vials at –20 °C."],
            "Keep the vials at minus 20 degrees C.",
            "Keep the vials at 20 °C.",
        ),
    ],
)
def test_faithfulness(is_supported, question, context, faithful, unfaithful):
    assert [is_supported(question, context, one) for one in (faithful, unfaithful)] == [True, False]


def test_a_condition_that_the_question_states_need_not_be_repeated(assess):
    question = "How long are backups kept on the Enterprise plan?"
    (claim,) = assess(
        "faithfulness", question=question, context=PLANS, answer="They are kept for 90 days."
    ).claims
    assert claim.verdict == "supported"


def test_an_asker_may_meet_a_condition_in_other_words(assess):
    (claim,) = assess(
        "faithfulness",
        question="Is parking free if I arrive at 8 pm?",
        context=["Parking at Holloway Mall is free after 6 pm."],
        answer="Parking at Holloway Mall is free then.",
    ).claims
    assert claim.verdict == "supported"


@pytest.mark.parametrize(
    ("question", "reply", "statement"),
    [
        ("Who approved the budget", "Nina Rao", "Nina Rao approved the budget."),
        ("When was the firm founded", "2004.", "The firm was founded in 2004."),
        ("How many sacks did Allen have", "136", "Allen have 136 sacks."),
        ("What's the default port", "8443", "The default port is 8443."),
        ("In which city do I change", "Graz", "You change in Graz."),
        ("It was designed by which architect", "Saranza", "It was designed by Saranza."),
        ("I lost my card, what does a new one cost", "$5", "A new one cost $5."),
        ("Do you know who won the cup, and why", "Riverton", "Riverton won the cup."),
        ("In 2019, who won the cup", "Riverton", "In 2019, Riverton won the cup."),
        ("What about Pro", "$20", None),
        ("What is the fee on my invoice from March", "10%", None),
        ("How do I reset it", "Hold the button", None),
        ("Why did it fail", "Rust", None),
    ],
)
def test_a_short_reply_takes_the_place_of_the_question_word(question, reply, statement):
    assert declarative(question, reply) == statement


def test_prose_in_another_chunk_gives_a_table_no_scale(assess):
    context = ["Our lamps shine in thousands of homes.", "| Shop | Lamps |\n|---|---|\n| Leeds | 45 |"]
    found = [
        assess("faithfulness", context=context, answer=f"The Leeds shop has {count} lamps.").claims[0].verdict
        for count in ("45", "45,000")
    ]
    assert [verdict == "supported" for verdict in found] == [True, False]


@pytest.mark.parametrize(
    ("chunk", "amounts"),
    [
        ("($ millions)\n| Unit | Profit |\n|---|---|\n| Retail | -22 |", [("-22000000", "$")]),
        ("The result was -$45M.", [("-45000000", "$")]),
        ("(₹ millions)\n| Unit | Profit |\n|---|---|\n| Retail | ₹22 |", [("22000000", "₹")]),
        ("It lost -₹4.5k, or 900 yen.", [("-4500", "₹"), ("900", "¥")]),
        ("It costs 5€-10€.", [("5", "€"), ("10", "€")]),
        (
            "(EUR thousands)\n| Store | 2024 | Change pct |\n|---|---|---|\n| Mill | 2000 | 5 |",
            [("2000000", "€"), ("2024", ""), ("5", "")],
        ),
        ("Each read is 150 bp long.", [("150", "")]),
    ],
)
def test_an_amount_keeps_its_sign_and_size(chunk, amounts):
    assert [(one.number, one.kind) for one in Context([chunk]).quantities] == amounts


def test_years_at_the_end_of_a_line_are_not_lost_as_a_header(assess):
    (claim,) = assess(
        "faithfulness", context=["Titles won by Riverton: 1998 2002"], answer="Riverton won a title in 2002."
    ).claims
    assert claim.verdict == "supported"

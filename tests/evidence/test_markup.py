import html
import random
import re

import pytest
from markdown_it import MarkdownIt
from support.pumping import cpu_limit
from support.scoring import diagnose

import ragstage
from ragstage.metrics.evidence import target_of
from ragstage.metrics.places import places_of
from ragstage.records.case import Evidence
from ragstage.records.trace import Chunk
from ragstage.text.rendering import renderings

FEE = "Late payments incur a fee of 10% of the invoice."


def found(quote, *texts):
    return bool(target_of(Evidence(quote)).locate([Chunk(text) for text in texts]).holders)


@pytest.mark.parametrize(
    ("shown", "source"),
    [
        (
            "Set max_size to 5 in the config",
            "Set `max_size` to **5** in [the config](https://x.org/a_(b) 'T').",
        ),
        ("Call __init__ with *args", "Call `__init__` with `*args`."),
        ("Wrap it in a <div> first", "Wrap it in a `<div>` _first_."),
        ("Wrap it in a <div> first", "<p>Wrap it in a <code>&lt;div&gt;</code> first</p>"),
        ("Gold\t25 euros", "| Plan | Price |\n|---|--:|\n| **Gold** | 25 euros |"),
        ("Gold 25 euros", "|Gold||25 euros|"),
        ("Gold 25 euros", "<tr><td class='a'>Gold</td><td>25&nbsp;euros</td></tr>"),
        ("Steps Open it. Tap Pay.", "## Steps ##\n\n1. Open it.\n2. Tap *Pay*."),
        ("1. Open it. 2. Tap Pay.", "1. Open it.\n2. Tap *Pay*."),
        ("Limits: 5 users 10 seats", "Limits:\n- 5 users\n- 10 seats"),
        ("Press now", "Press ![the gear](gear.png) now"),
        ("Press the gear now", "Press ![the gear](gear.png) now"),
        ("Q&A costs 5*3 [net]", r"Q&amp;A costs 5\*3 \[net\]"),
        ("See the guide and http://x.org", "> See [the guide][1]<!-- old -->\n> and <http://x.org>"),
        ("Run: x = a[i] * 2", "Run:\n```python\nx = a[i] * 2\n```"),
        ("滞纳金为发票金额的10%", "滞纳金为**发票金额**的[10%](a.md)"),
    ],
)
def test_a_quote_matches_through_markup_on_either_side(shown, source):
    assert found(shown, source)
    assert found(source.partition("|---|--:|\n")[2] or source, shown)


@pytest.mark.parametrize(
    ("quote", "text"),
    [
        ("The result is 23", "The result is 2*3"),
        ("The result is 23", "The result is 2**3"),
        ("It is written in C and Go", "It is written in C# and Go"),
        ("Wrap it in a <div> first", "Wrap it in a `<span>` first"),
        ("It returns List<String> here", "It returns List<Integer> here"),
        ('Read cfg["db"]["host"] first', 'Read cfg["db"]["port"] first'),
        ("Run make test", "Run make || test"),
        ("Use maxsize here", "Use max_size here"),
        ("Call init first", "Call `__init__` first"),
        ("> 5 kg is refused", "< 5 kg is refused"),
        ("5% of it", "**15%** of it"),
        ("It costs 101 euros", "It costs 10[1] euros"),
        ("The fee is not due", "The fee is [due](not)"),
        ("<div>", "Anything at all"),
    ],
)
def test_what_only_looks_like_markup_still_counts(quote, text):
    assert not found(quote, text)


def test_a_quote_cut_inside_its_markup_is_joined():
    assert found(FEE, "Terms. Late **payments incur a", "fee** of [10%](fees.md) of the invoice. More.")
    assert found(FEE, "Late payments incur [a fee](https://exa", "mple.org/fees) of 10% of the invoice.")


def document(draw):
    def words():
        return " ".join("".join(draw.choices("abcdefghé", k=5)) for _ in range(draw.randint(1, 3)))

    def line():
        forms = [
            "{}",
            "**{}**",
            "*{}*",
            "_{}_",
            "`{}_x`",
            "`<b>{}`",
            "[{}](http://a.b/c_d)",
            "[**{}**](a 'T')",
        ]
        forms += ["~~{}~~", "<em>{}</em>", "{} &amp;", r"\*{}", "![x](y.png) {}", "``{}`z`` a", "{} &#8364;5"]
        return words() + " " + " ".join(draw.choice(forms).format(words()) for _ in range(draw.randint(1, 4)))

    blocks = [
        "{}\n{}",
        "## {}",
        "{}\n===",
        "- {}\n  - {}",
        "1. {}\n2. {}",
        "> {}\n> {}",
        "```sh\nls *.py\n```",
    ]
    blocks += ["| {} | {} |\n|---|:-:|\n| {} | {} |", "---"]
    return "\n\n".join(draw.choice(blocks).format(*(line() for _ in range(4))) for _ in range(4))


def test_quotes_agree_with_what_markdown_it_renders():
    draw, markdown = random.Random(0), MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for _ in range(150):
        source = document(draw)
        page = markdown.render(source)
        shown = html.unescape(re.sub(r"<[^>]*>", "", page)).split()
        plain = [at for at, word in enumerate(shown) if len(word) == 5 and word.isalpha()]
        first, last = sorted(draw.sample(plain, 2))
        quote = " ".join(shown[first : last + 1])
        assert found(source, " ".join(shown)) and found(source, page)
        for text in (source, page):
            (place,) = places_of(Evidence(quote), Chunk(text))
            marked = text[place.start : place.end]
            assert (place.extent, marked[:5], marked[-5:]) == ("whole", shown[first], shown[last])
            assert not found(quote.replace(shown[last], "other"), text)


@pytest.mark.parametrize(
    "unit", ["[", "](", "![a](", "`", "``a", "<a ", "<!--", "*a", "> ", "\n", " ", "_", "a[]"]
)
def test_rendering_takes_linear_time(unit):
    with cpu_limit(5):  # a square would take minutes
        assert renderings("[a]: " + unit * (100_000 // len(unit)) + " x")[-1].text.endswith("x")


def test_the_corpus_is_searched_through_its_markup():
    corpus = [{"id": "a.md", "text": "Set `a` to **5** or [6](x.md), `b` to *7*."}]
    assert diagnose(["Set a to 5 or 6, b to 7"], corpus=corpus, retrieved=["Noise."]).stage == "retrieval"
    assert diagnose(["Set a to 5 or 6, b to 8"], corpus=corpus, retrieved=["Noise."]).stage == "corpus"


@pytest.mark.parametrize(
    "name",
    [
        "passes",
        "Passes.html",
        "https://x.org/help/passes",
        "9f1c2b7e-3d4a-4c5b-8e6f-0a1b2c3d4e5f",
        "17",
        "doc_17",
        "Season tickets",
    ],
)
def test_a_document_that_the_pipeline_names_otherwise_is_found_by_the_words(name):
    chunk, label = {"doc_id": name, "text": FEE}, {"doc_id": "help/passes.md", "text": FEE}
    cases = [{"question": f"q{at}", "evidence": [label], "retrieved": [chunk]} for at in range(25)]
    assert ragstage.evaluate(cases, judge="none").metrics["recall@1"].mean == 1
    assert places_of(Evidence(**label), Chunk(**chunk))
    old = diagnose([label], retrieved=[chunk | {"text": FEE.replace("10%", "5%")}], corpus=[chunk])
    assert (old.stage, old.detail) == ("retrieval", "stale")


@pytest.mark.parametrize(
    "others",
    [["old-passes.md"], ["passes-20190101"], ["fares"], ["2019/passes.md"], ["17", "help/passes.md"]],
)
def test_the_same_words_in_another_document_are_told(others):
    chunks = [{"doc_id": name, "text": text} for name, text in zip(others, [FEE, "Noise."], strict=False)]
    result = diagnose([{"doc_id": "help/passes.md", "text": FEE}], retrieved=chunks)
    assert (result.value("recall@5"), result.detail) == (0, "other_document")

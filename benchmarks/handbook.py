"""A made-up staff handbook in plain English, with questions on it, and the files that hold them."""

import csv
import json
import random
import sys
import time
from pathlib import Path

from synthetic import write_rows

THINGS = (
    "parking permit",
    "travel advance",
    "laptop",
    "training budget",
    "meal allowance",
    "locker",
    "phone",
)
SYLLABLES = ("al", "ber", "cor", "dun", "el", "fen", "gar", "hol", "ick", "mor", "nes", "ston", "tor", "wyn")
RULES = (
    "Requests go to the **office manager**, who replies within {n} working days.",
    "Contractors are covered only if their agreement says so (see section {n}.2).",
    "Keep the receipt, since Finance may ask for it up to {n} months later.",
    "If you move to another site, tell [People Operations](https://hr.example/{n}) first.",
    "- Part-time staff get a share in line with their hours, rounded up to {n}%.",
    "An exception needs the written consent of a director, and lapses after {n} weeks.",
)


def site(number):
    return "".join(SYLLABLES[number // 14**place % 14] for place in range(4)).capitalize()


def fact(number):
    return f"At {site(number)}, the limit for a {THINGS[number % 7]} is {100 + 7 * number:,} euros a year."


def section(number):
    draw = random.Random(number)
    rules = [rule.format(n=draw.randint(2, 30)) for rule in draw.sample(RULES, 5)]
    return f"## {site(number)}\n\n" + " ".join([*rules[:2], fact(number), *rules[2:]])


def question(number):
    return f"How much may I claim for a {THINGS[number % 7]} at {site(number)}? (ticket {number})"


def number_in(question):
    return int(question.rpartition("ticket ")[2].partition(")")[0])


def ranked(number, depth=5):
    """The sections that a search returns. The right one comes first, third, eighth or not at all."""
    found = [number + 1 + step for step in range(depth)]
    found.insert((0, 0, 0, 2, 0, 7, 0, 2, 0, 1000)[number % 10], number)
    return found[:depth]


def answer(context):
    """It cites the first chunk, so it is right only where that one is."""
    sentences = context[0].replace("\n\n", ". ").split(". ")
    stated = next((text for text in sentences if text.startswith("At ")), "I could not find that")
    return f"Thanks for asking! {stated} [1]. {sentences[1]} [2]. Let me know if you need anything else."


def case(number, *, evidence=True):
    row = {"id": f"q{number}", "question": question(number), "reference": f"{100 + 7 * number:,} euros"}
    return row | {"evidence": [fact(number)]} if evidence else row


def trace(number, shift=0):
    chunks = [
        {"id": f"s{at}", "text": section(at), "metadata": {"source": f"{site(at)}.md", "page": at % 9}}
        for at in ranked(number + shift)
    ]
    return {
        "retrieved": chunks,
        "answer": answer([chunk["text"] for chunk in chunks]),
        "tokens": 600 + number % 90,
    }


def recorded(size, wrong_every=0):
    shifts = (bool(wrong_every) and number % wrong_every == 0 for number in range(size))
    return (case(n) | trace(n, shift) | {"tags": [THINGS[n % 7]]} for n, shift in enumerate(shifts))


def sheet(size):
    """As people type it, with their own column names."""
    for row in recorded(size):
        yield {
            "Question": row["question"],
            "Expected answer": row["reference"],
            "Evidence": row["evidence"][0],
            "Bot response": row["answer"],
            "Retrieved contexts": json.dumps([chunk["text"] for chunk in row["retrieved"]]),
        }


def write_excel(path, size):
    from openpyxl import Workbook

    book = Workbook()
    book.active.append(list(next(sheet(1))))
    for row in sheet(size):
        book.active.append(list(row.values()))
    book.save(path)


def write_parquet(path, size):
    import polars

    polars.DataFrame(recorded(size)).write_parquet(path)


def write_nested_csv(path, size):
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = ([question(n), fact(n), json.dumps({"reply": trace(n)})] for n in range(size))
        csv.writer(file).writerows([["question", "evidence", "log"], *rows])


def write_squad(path, size):
    def paragraph(n):
        asked = {"id": str(n), "question": question(n), "answers": [{"text": case(n)["reference"]}]}
        return {"context": section(n), "qas": [asked]}

    path.write_text(
        json.dumps({"data": [{"title": site(n), "paragraphs": [paragraph(n)]} for n in range(size)]})
    )


def spans(size):
    """A line of OTLP JSON for each request, in OpenInference's names."""
    for n, row in enumerate(recorded(size)):
        texts = [chunk["text"] for chunk in row["retrieved"]]
        found = {f"retrieval.documents.{at}.document.content": text for at, text in enumerate(texts)}
        said = {
            "llm.input_messages.0.message.content": "\n\n".join([*texts[:3], row["question"]]),
            "llm.output_messages.0.message.content": row["answer"],
        }
        steps = {"CHAIN": {"output.value": row["answer"]}, "RETRIEVER": found, "LLM": said}
        start = int(_moment(n, size) * 1e9)
        made = [
            {
                "traceId": f"{n + 1:032x}",
                "spanId": f"{at + 1:016x}",
                "parentSpanId": f"{1:016x}" if at else "",
                "startTimeUnixNano": str(start + at * 1000),
                "endTimeUnixNano": str(start + (at or 9) * 1000 + 500),
                "attributes": [
                    {"key": key, "value": {"stringValue": text}}
                    for key, text in {
                        "openinference.span.kind": kind,
                        "input.value": row["question"],
                        **own,
                    }.items()
                ],
            }
            for at, (kind, own) in enumerate(steps.items())
        ]
        yield {"resourceSpans": [{"scopeSpans": [{"spans": made}]}]}


def log(size):
    """Every third request gets its user's feedback in a line of its own."""
    for n in range(size):
        yield {"id": f"r{n}", "time": _moment(n, size), "question": question(n), **trace(n)}
        if n % 3 == 0:
            yield {"id": f"r{n}", "feedback": "down" if n % 4 == 0 else "up"}


def _moment(number, size):
    return time.time() - 14 * 86400 * (1 - number / size)


def _lines(rows_of):
    return lambda path, size: write_rows(path, rows_of(size))


WRITERS = {
    "traces.jsonl": _lines(recorded),
    "worse.jsonl": _lines(lambda size: recorded(size, wrong_every=11)),
    "long.jsonl": _lines(
        lambda size: (row | {"reference": section(n)} for n, row in enumerate(recorded(size)))
    ),
    "cases.jsonl": _lines(lambda size: map(case, range(size))),
    "unlabelled.jsonl": _lines(lambda size: (case(n, evidence=False) for n in range(size))),
    "corpus.jsonl": _lines(lambda size: ({"id": f"s{n}", "text": section(n)} for n in range(size))),
    "spans.jsonl": _lines(spans),
    "log.jsonl": _lines(log),
    "book.xlsx": write_excel,
    "table.parquet": write_parquet,
    "nested.csv": write_nested_csv,
    "squad.json": write_squad,
}

if __name__ == "__main__":
    size, wanted = int(sys.argv[1]), sys.argv[2]
    for name in (name for name in WRITERS if name in wanted and not Path(name).exists()):
        WRITERS[name](Path(name), size)

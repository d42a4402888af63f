"""Production traffic for tests: trace lines, OTLP spans, and a judge that needs no model."""

import json
import random
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from click.testing import CliRunner

from ragstage.cli.main import app
from ragstage.errors import RagstageError

START = datetime(2025, 3, 1, tzinfo=UTC)
FACT = "The late fee is ten percent."
JUDGE = """
def judge(criterion, sample):
    if criterion == "faithfulness":
        return sample.answer in sample.context
    if criterion == "retrieval":
        return [3 if "fee" in chunk else 0 for chunk in sample.context]
    return float("fee" in sample.answer)
"""


def word_judge():
    """Writes the judge into the current folder, and returns its options."""
    Path("judge.py").write_text(JUDGE)
    return "--judge", "judge.py:judge"


def line(number, hours=0.0, **fields):
    return {
        "id": f"t{number}",
        "time": (START + timedelta(hours=hours)).isoformat(),
        "question": "What is the late fee?",
        "retrieved": [{"text": FACT, "score": 0.8}],
        "answer": FACT,
        "latency": 1.0,
        **fields,
    }


def days_of_traffic(days, changed, a_day=120, seed=0):
    """`changed(hours, tag, chance)` gives the fields in which a trace differs from a good one."""
    chance, lines = random.Random(seed), []
    for number in range(days * a_day):
        hours, tag = 24 * number / a_day, chance.choices(["billing", "parking"], [3, 1])[0]
        usual = {"tags": [tag], "latency": chance.lognormvariate(0, 0.3)}
        lines.append(line(number, hours, **usual | changed(hours, tag, chance)))
    return lines


def ending(days_ago, rows):
    """The same lines, moved by whole days so that the last is within a day before then."""
    last = datetime.fromisoformat(rows[-1]["time"])
    shift = timedelta(days=(datetime.now(UTC) - last).days - days_ago)
    return [row | {"time": (datetime.fromisoformat(row["time"]) + shift).isoformat()} for row in rows]


def invented(chance):
    return {"question": f"What is fee {chance.randrange(8)}?", "answer": "The fee is waived."}


def otlp_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": otlp_attributes(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [otlp_value(item) for item in value]}}
    if isinstance(value, int):
        return {"intValue": str(value)}
    return {"doubleValue": value} if isinstance(value, float) else {"stringValue": value}


def otlp_attributes(attributes):
    return [{"key": key, "value": otlp_value(value)} for key, value in attributes.items()]


def span(trace, number, parent, seconds, attributes, **fields):
    start, end = (str(int((START.timestamp() + second) * 1000) * 10**6) for second in seconds)
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "startTimeUnixNano": start,
        "endTimeUnixNano": end,
        "attributes": otlp_attributes(attributes),
        **fields,
    }


def of_kind(kind, asked=None, said=None, **attributes):
    given = {"openinference.span.kind": kind, "input.value": asked, "output.value": said, **attributes}
    return {key: value for key, value in given.items() if value is not None}


def documents(texts, prefix="retrieval.documents"):
    return {
        f"{prefix}.{at}.document.{field}": value
        for at, text in enumerate(texts)
        for field, value in (("content", text), ("score", 1 / (at + 1)))
    }


def rag_spans(trace, question="What is the late fee?", texts=(FACT,), answer=FACT):
    """The root, the retriever and the model."""
    said = {
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": answer,
    }
    return [
        span(trace, 1, None, (0, 2), of_kind("CHAIN", question, answer)),
        span(trace, 2, 1, (0.1, 0.5), of_kind("RETRIEVER", question, **documents(texts))),
        span(trace, 3, 1, (0.6, 1.9), of_kind("LLM", **said, **{"llm.model_name": "tiny"})),
    ]


def request(spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def append(name, rows):
    with Path(name).open("a") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def eventually(check, seconds=90):
    """The first true value of `check`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def in_this_process(*arguments, status=0):
    """The command's JSON, or else its error. It saves the second that a process takes to start."""
    done = CliRunner().invoke(app, [*map(str, arguments), "--json"])
    if isinstance(done.exception, RagstageError):
        assert done.exception.exit_status == status, done.exception
        return json.loads(done.stdout) if done.stdout else str(done.exception)
    assert done.exit_code == status, done.exc_info
    return json.loads(done.stdout)

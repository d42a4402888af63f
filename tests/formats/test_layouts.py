"""Other tools' layouts, --map, and the messages for files that could be misread. All rows are invented."""

import csv
import json
import os
import random
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from ragstage.commands.options import pairs
from ragstage.errors import InputError
from ragstage.formats.cases import entry_to_row, read_test_set
from ragstage.formats.tables import read_rows

REPORTED = Path(__file__).parent / "reported"
Q, REF, ANSWER = "When is rent due?", "On the 3rd of each month.", "Rent is due on the 3rd."
RENT, BINS = "Rent must be paid by the 3rd day of each month.", "Bins are emptied on Tuesdays."
GOLDEN = {"question": Q, "reference": REF}
ANSWERED = GOLDEN | {"answer": ANSWER}
PASSAGE = {"evidence": [{"passage": RENT}]}
FEE = {"question": "What is the late fee?", "reference": "10%"}
HISTORY = [
    {"role": "user", "content": "I have a question about my rent."},
    {"role": "assistant", "content": "Go ahead."},
]


def chunks(*texts):
    return [{"text": text} for text in texts]


def reading(source, at=0, **columns):
    entry = read_test_set(source, columns=columns).entries[at]
    return {
        field: value
        for field, value in entry_to_row(entry).items()
        if field not in ("id", "metadata") and field not in entry.case.metadata
    }


def saved(name, rows):
    with Path(name).open("w", newline="") as file:
        if name.endswith(".csv"):
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
            writer.writeheader()
            for row in rows:
                writer.writerow(
                    {k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in row.items()}
                )
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    return name


RIGHT_READINGS = {
    "joined_contexts.csv": ANSWERED | {"retrieved": chunks(BINS, "Parking is on the street.")},
    "gold_context.csv": GOLDEN | PASSAGE,
    "truth_column.jsonl": ANSWERED | {"context": chunks(RENT), "latency": 1.2},
    "conversation_history.jsonl": {
        "question": "And how is it paid?",
        "reference": "By bank transfer.",
        "evidence": [{"passage": "Rent is paid by bank transfer."}],
        "history": HISTORY,
    },
    "model_answer.jsonl": ANSWERED,
    "evidence_objects.jsonl": GOLDEN | {"evidence": [{"passage": RENT, "doc_id": "lease.pdf"}]},
    "plural_columns.csv": ANSWERED | {"retrieved": chunks(RENT, BINS)},
    "titled_paragraphs.json": GOLDEN | {"evidence": chunks(RENT)},
    "conversation_turns.jsonl": ANSWERED | {"retrieved": chunks(RENT, BINS)},
    "repeated_question.jsonl": {"question": Q, "answer": ANSWER, "context": chunks(RENT)},
    "vars_and_asserts.yaml": GOLDEN | PASSAGE,
    "promptfoo.csv": {"question": FEE["question"], "keywords": ["10%"]},
    **dict.fromkeys(("langfuse.csv", "langfuse.jsonl", "langsmith.jsonl", "phoenix.jsonl"), FEE),
    "mlflow.jsonl": FEE | {"answer": "10 percent"},
}


@pytest.mark.parametrize("name", RIGHT_READINGS)
def test_a_reported_file_is_read_rightly_in_any_order_case_and_format(name):
    assert reading(REPORTED / name) == RIGHT_READINGS[name]
    rows = [row.values for row in read_rows(REPORTED / name, ["vars"])]
    count, chance = len(read_test_set(REPORTED / name).entries), random.Random(0)
    assert count == len(rows)
    for spell in (str, str.upper, str.title):
        order = chance.sample(list(rows[0]), len(rows[0]))
        for copy in ("copy.csv", "copy.jsonl"):
            saved(copy, [{spell(column): row[column] for column in order} for row in rows])
            assert reading(copy) == RIGHT_READINGS[name], (copy, spell)


def bedrock_turn(question, answer):
    return {"prompt": {"content": [{"text": question}]}, "output": {"text": answer}}


SQUAD = GOLDEN | PASSAGE | {"answerable": True}
SPAN = {"text": REF, "answer_start": 0}
TURNS = [{"type": "human", "content": HISTORY[0]["content"]}, {"type": "ai", "content": "Go ahead."}]
TOOL_USE = [{"content": "", "type": "ai", "tool_calls": [{"name": "look"}]}, {"content": "3", "type": "tool"}]


@pytest.mark.parametrize("name", ["set.jsonl", "set.csv"])
@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (
            {
                "title": "T",
                "paragraphs": [{"context": RENT, "qas": [{"question": Q, "answers": [SPAN] * 2}]}],
            },
            SQUAD,
        ),
        ({"context": RENT, "question": Q, "answers": {"text": [REF], "answer_start": [0]}}, SQUAD),
        (
            {"context": RENT, "qas": [{"question": Q, "answers": [], "is_impossible": True}]},
            {"question": Q, "answerable": False},
        ),
        (
            {
                "question": Q,
                "answer": REF,
                "supporting_facts": {"title": ["A", "B"], "sent_id": [1, 0]},
                "context": {"title": ["A"], "sentences": [[BINS, f" {RENT}"]]},
            },
            GOLDEN | {"evidence": [{"text": RENT}, {"doc_id": "B"}]},
        ),
        (
            {
                "user_input": [
                    *TURNS,
                    {"content": Q, "type": "human"},
                    *TOOL_USE,
                    {"content": ANSWER, "type": "ai"},
                ],
                "reference": REF,
            },
            ANSWERED | {"history": HISTORY},
        ),
        (
            {
                "conversationTurns": [
                    bedrock_turn(HISTORY[0]["content"], "Go ahead."),
                    bedrock_turn(Q, ANSWER),
                ]
            },
            {"question": Q, "answer": ANSWER, "history": HISTORY},
        ),
        (
            {"inputs.query": Q, "inputs.ground_truth": REF, "outputs.response": ANSWER, "outputs.f1.f1": 1},
            ANSWERED,
        ),
        (
            {"query": Q, "ground_truth": REF, "response": ANSWER, "context": RENT},
            ANSWERED | {"context": chunks(RENT)},
        ),
        (
            {"inputs": {"messages": [*HISTORY, {"role": "user", "content": Q}]}, "outputs": {"output": REF}},
            GOLDEN | {"history": HISTORY},
        ),
        (
            {"inputs": {"query": Q}, "outputs": {"answer": ANSWER}, "reference_outputs": {"answer": REF}},
            ANSWERED,
        ),
        ({"input": Q, "expected_output": {"answer": REF, "contexts": [RENT]}}, GOLDEN | PASSAGE),
        ({"example_id": "e", "input_question": Q, "output_answer": REF}, GOLDEN),
        (
            {
                "inputs": {"question": Q},
                "outputs": {"response": ANSWER},
                "expectations": {"expected_facts": [REF]},
            },
            {"question": Q, "answer": ANSWER, "facts": [REF]},
        ),
        (
            {"request": Q, "expected_response": REF, "expected_retrieved_context": [{"doc_uri": "a.md"}]},
            GOLDEN | {"evidence": [{"doc_id": "a.md"}]},
        ),
        (
            {
                "question": Q,
                "reference_answer": REF,
                "reference_context": f"Document 7: {RENT}\n\nDocument 9: {BINS}",
            },
            GOLDEN | {"evidence": [{"passage": RENT}, {"passage": BINS}]},
        ),
        (
            {
                "query": Q,
                "__expected1": REF,
                "__expected2": "contains-all: 3rd, month",
                "__expected3": "llm-rubric: Is polite",
                "__expected4": "not-contains: 4th",
                "__expected5": "is-json",
            },
            GOLDEN | {"keywords": ["3rd", "month"]},
        ),
    ],
)
def test_other_forms_of_the_layouts(name, row, expected):
    assert reading(saved(name, [row])) == expected


def test_squad_and_a_wrapper_named_questions():
    paragraph = {"context": RENT, "qas": [{"id": n, "question": Q, "answers": [SPAN]} for n in "ab"]}
    Path("dev.json").write_text(
        json.dumps({"version": "1.1", "data": [{"title": "T", "paragraphs": [paragraph]}]})
    )
    assert [entry.case.id for entry in read_test_set("dev.json").entries] == ["a", "b"]
    assert reading("dev.json", 1) == SQUAD
    assert reading({"questions": [GOLDEN | PASSAGE]}) == GOLDEN | PASSAGE


def test_one_line_says_what_was_read_and_what_was_not():
    assert read_test_set([{"query": Q, "truth": REF, "notes": "x"}]).notices == [
        "cases: Azure AI evaluation layout; read truth as reference, query as question; left unused: notes."
    ]
    assert read_test_set([GOLDEN | {"notes": "x"}]).notices == []


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl"])
@pytest.mark.parametrize(
    "path",
    [
        "said[-1].text",
        "SAID[?by=='me'].Text | [0]",
        "said.1.text",
        "my form.the question",
        '"my form"."the question"',
        "asked (v1.0)",
    ],
)
def test_map_takes_jmespath_column_names_and_dotted_paths(name, path):
    row = {
        "said": [{"text": "Hi"}, {"text": Q, "by": "me"}],
        "my form": {"the question": Q},
        "asked (v1.0)": Q,
    }
    assert reading(saved(name, [row]), **pairs([f"question={path}"])) == {"question": Q}


@pytest.mark.parametrize(
    ("path", "message"), [("said[-1", "nor a JMESPath expression"), ("abs(said)", "item 1: .*does not fit")]
)
def test_a_wrong_path_is_refused(path, message):
    with pytest.raises(InputError, match=message):
        read_test_set([{"said": [Q]}], columns={"question": path})


DOUBTFUL = [
    ({"question": Q, "answer": REF, "context": RENT, "source": "a.pdf"}, GOLDEN | PASSAGE),
    ({"question": Q, "Answer": REF, "Model Answer": ANSWER}, ANSWERED),
    ({"question": Q, "it's $x": 1, "Target Answer": REF, "Bot's reply": 2, "prediction": ANSWER}, ANSWERED),
    ({"n": "1", "what's `asked` $HOME": Q, "refrence": REF}, GOLDEN),
    ({"input": [{"text": "Hi"}, {"text": Q}], "reference": REF}, GOLDEN),
    ({"inputs": {"user text": Q}, "outputs": {"best one": REF}}, GOLDEN),
    ({"question": Q, "reference": REF, "answer": {"choices": [{"text": ANSWER}]}, "n": [1]}, ANSWERED),
    (ANSWERED | {"documents": [RENT]}, ANSWERED | {"retrieved": chunks(RENT)}),
    ({"question": Q, "contexts": [RENT]}, {"question": Q} | PASSAGE),
    ({"question": Q, "reference": REF, "source_text": RENT}, GOLDEN | PASSAGE),
    ({"question": Q, "contexts": [RENT], "answer": REF, "predicted_answer": ANSWER}, ANSWERED | PASSAGE),
    (ANSWERED | {"retrieved": [BINS], "contexts": BINS[:9]}, ANSWERED | {"retrieved": chunks(BINS)}),
]


def refusal(source):
    with pytest.raises(InputError) as caught:
        read_test_set(source)
    return str(caught.value)


def options_in(line):
    words = shlex.split(line[line.index("--map") :])
    return pairs(words[1::2])


@pytest.mark.parametrize(("row", "likeliest"), DOUBTFUL)
def test_each_reading_that_a_refusal_offers_loads(row, likeliest):
    first, *readings, command = refusal(saved("set.jsonl", [row])).splitlines()
    assert "The file has: " in first and readings
    assert reading("set.jsonl", **options_in(command)) == likeliest
    loaded = [reading("set.jsonl", **options_in(line)) for line in readings]
    assert all(loaded.count(one) == 1 for one in loaded)


def test_a_sheet_of_answers_with_no_reference_is_asked_about():
    assert options_in(refusal(REPORTED / "answer_is_gold.csv").splitlines()[2]) == {
        "answer": "answer",
        "context": "context",
    }
    assert "--map reference=answer" in refusal(saved("set.csv", [{"question": Q, "answer": REF}]))


@pytest.mark.parametrize(("row", "name"), [(DOUBTFUL[3][0], "my set's.csv"), (DOUBTFUL[6][0], "-x.jsonl")])
def test_the_command_in_a_refusal_works_in_a_shell(row, name):
    command = refusal(saved(name, [row])).rpartition("For example: ")[2]
    script = f'ragstage() {{ {shlex.quote(sys.executable)} -m ragstage "$@"; }}; {command}'
    Path("ragstage.toml").write_text('judge = "exact"\n')
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True, env=os.environ)
    assert done.returncode == 0 and re.search(r"read .* as question", done.stderr), done.stderr


def test_gold_that_is_the_retrieved_text_on_every_row_is_not_gold():
    row = {
        "user_input": Q,
        "retrieved_contexts": [RENT, BINS],
        "reference_contexts": [f"[1] {BINS}\n[2] {RENT}"],
    }
    assert "evidence" not in reading([row, row])
    assert "evidence" in reading([row, row | {"reference_contexts": [RENT]}])
    own = [{"question": question, "evidence": [RENT, BINS], "retrieved": [RENT, BINS]} for question in "ab"]
    assert "--map evidence=none" in read_test_set(own).notices[0]
    assert "evidence" not in reading(own, evidence="none")
    assert "evidence" in reading([row], passages="reference_contexts")


def test_cells_as_people_type_them():
    typed = [
        (f'- "{RENT}"\r\n\n- {BINS}', "FALSE", "1,234", "1,234.5"),
        ("N/A", "0", "1.234", "1 234,5"),
        (" - ", "no", "1 234", "1.234,5"),
        ("None", "Timed out", "1'234", "1234.5"),
    ]
    names = ("evidence", "error", "tokens", "latency")
    saved("set.csv", [ANSWERED | dict(zip(names, cells, strict=True)) for cells in typed])
    entries = read_test_set("set.csv").entries
    assert [[item.text for item in entry.case.evidence] for entry in entries] == [[RENT, BINS], [], [], []]
    assert [entry.trace.error for entry in entries] == [None, None, None, "Timed out"]
    assert {(entry.trace.tokens, entry.trace.latency) for entry in entries} == {(1234, 1234.5)}
    assert len({entry.case.id for entry in entries}) == 4
    rows = [{"question": Q, "reference": text} for text in ("N/A", "None")] + [{"question": "Total"}]
    assert [e.case.reference for e in read_test_set(saved("set.csv", rows)).entries] == [(), ("None",)]
    assert "Write 1500 or 1.500" in refusal(saved("set.csv", [ANSWERED | {"latency": "1,500"}]))


def test_a_field_that_first_appears_far_down_is_read():
    rows = [{"inputs": {"question": Q}, "expectations": {"expected_response": REF}}] * 1100
    late = {"inputs": {"question": Q}, "expectations": {"expected_facts": [REF]}}
    assert reading([*rows, late], -1) == {"question": Q, "facts": [REF]}

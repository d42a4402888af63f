from pathlib import Path

import pytest

from ragstage.errors import InputError
from ragstage.formats.cases import read_test_set
from ragstage.records.case import Case, Evidence
from ragstage.records.trace import Chunk, Entry, Trace


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"question": "b"', "not valid JSON"),
        ('{"question": "b}', "not valid JSON"),
        ("{'question': 'b'}", "not valid JSON"),
        ('"b"', "expected an object"),
        ('{"reference": "b"}', "'question' is missing"),
        ('{"question": " "}', "'question' is missing"),
        ('{"question": {"text": "b"}}', "'question' must be text"),
        ('{"question": "b", "answerable": "maybe"}', "'answerable' must be true or false"),
        ('{"question": "b", "origin": "mined"}', "'origin' must be 'real' or 'synthetic'"),
        ('{"question": "b", "history": ["hello"]}', "'history' must be a list of turns"),
        ('{"question": "b", "inputs": [1]}', "'inputs' must be an object"),
        ('{"question": "b", "evidence": 7}', "'evidence' item 1: .*chunk_id"),
        ('{"question": "b", "evidence": ["x", ""]}', "'evidence' item 2: is blank"),
        ('{"question": "b", "evidence": [{"doc_id": "d", "txet": "x"}]}', "'evidence' item 1: .*'text'"),
        ('{"question": "b", "evidence": [{"start": 1, "end": 5}]}', "'evidence' item 1: a span needs"),
        (
            '{"question": "b", "evidence": [{"doc_id": "d", "start": 5, "end": 5}]}',
            "'evidence' item 1: 'end'",
        ),
        ('{"question": "b", "evidence": [{"any": []}]}', "'evidence' item 1: is empty"),
        ('{"question": "b", "evidence": [{"text": "x", "grade": "high"}]}', "'evidence' item 1: 'grade'"),
        ('{"question": "b", "retrieved": ["x", null]}', "'retrieved' item 2"),
        ('{"question": "b", "retrieved": [{"id": 1, "score": "top"}]}', "'retrieved' item 1: 'score'"),
        ('{"question": "b", "searches": [{"query": "x"}]}', "'searches' item 1: needs 'retrieved'"),
        ('{"question": "b", "answer": ["x"]}', "'answer' must be text"),
        ('{"question": "b", "id": "7"}', "duplicate 'id' 7, first at line 1"),
    ],
)
def test_a_bad_line_is_named_with_its_file_and_field(line, message):
    Path("cases.jsonl").write_text(f'{{"id": 7, "question": "a"}}\n\n{line}\n{{"question": "c"}}\n')
    with pytest.raises(InputError, match=rf"^cases\.jsonl, line 3: {message}"):
        read_test_set("cases.jsonl")


@pytest.mark.parametrize(
    "content", ["", '{"question": "a"}\n{"question": 1, "pinned": 5}', '{"id": 1, "question": "a"}\n' * 2]
)
@pytest.mark.usefixtures("in_process")
def test_bad_input_stops_a_run_before_any_pipeline_call(cli, content):
    Path("cases.jsonl").write_text(content)
    Path("app.py").write_text("def retrieve(query, k):\n    open('called', 'w').close()\n    return []\n")
    assert (
        "cases.jsonl" in cli("run", "cases.jsonl", "--pipeline", "app.py", "--judge", "none", status=2).stderr
    )
    assert not Path("called").exists()


@pytest.mark.parametrize("name", ["c.jsonl", "c.json", "c.csv", "c.yaml", "c.xlsx", "c.parquet"])
def test_an_empty_file(name):
    Path(name).touch()
    with pytest.raises(InputError, match=f"{name}: holds no cases"):
        read_test_set(name)


def test_a_missing_file_and_a_folder():
    with pytest.raises(InputError, match=r"nothing\.jsonl: no such file"):
        read_test_set("nothing.jsonl")
    with pytest.raises(InputError, match="is a folder"):
        read_test_set(".")


def test_a_message_may_hold_a_list_of_strings_and_come_from_the_model():
    turns = [
        {"role": "user", "content": ["The fee?"]},
        {"role": "model", "content": ["10%", {"text": "net"}]},
    ]
    (entry,) = read_test_set([{"question": turns, "reference": "10%"}]).entries
    assert (entry.case.question, entry.trace.answer) == ("The fee?", "10%\nnet")


def test_the_default_id_follows_question_history_and_inputs():
    rows = [
        {"question": "a"},
        {"question": "a", "inputs": {"tenant": 1}},
        {"question": "a", "history": [{"role": "user", "content": "b"}]},
    ]
    ids = [entry.case.id for entry in read_test_set(rows).entries]
    assert len(set(ids)) == 3
    assert read_test_set([{"question": "a", "reference": "x"}]).entries[0].case.id == ids[0]


def test_numeric_ids_are_strings():
    (entry,) = read_test_set(
        [{"id": 7, "question": "q", "evidence": [{"chunk_id": 7}], "retrieved": [7]}]
    ).entries
    assert (entry.case.id, entry.case.evidence) == ("7", (Evidence(chunk_id="7"),))
    assert entry.trace.retrieved == (Chunk(id="7"),)


def test_unknown_fields_are_metadata_and_make_no_trace():
    extra = {"model": "X200", "error": "E42", "difficulty": 3, "notes": {"by": "Ana"}}
    test_set = read_test_set([{"question": "q"} | extra])
    assert (test_set.entries[0].case.metadata, test_set.entries[0].trace, test_set.notices) == (
        extra,
        None,
        [],
    )


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("refrence", "reference"), ("Evidance", "evidence"), ("tag", "tags"), ("anwser", "answer")],
)
def test_a_near_miss_stops_the_reading_if_scores_rest_on_it(typed, meant):
    rows = [{"question": "q", typed: "x"}]
    if meant == "tags":
        assert "Did you mean 'tags'? Rename it, or pass --map tags=tag" in read_test_set(rows).notices[0]
    else:
        with pytest.raises(InputError, match=f"--map {meant}={typed}"):
            read_test_set(rows)
    assert read_test_set(rows, columns={meant: typed}).entries[0].case.metadata == {}
    assert read_test_set(rows, columns={meant: "none"}).entries[0].case.metadata == {typed: "x"}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "(?s)no field 'question'.*--map question=qestion"),
        ({"question": "qestion", "reference": "Antwort"}, "no field 'Antwort'"),
        ({"qestion": "question"}, "Ours comes first: --map question=qestion"),
    ],
)
def test_a_wrong_map_says_how_to_mend_it(columns, message):
    with pytest.raises(InputError, match=message):
        read_test_set([{"qestion": "q"}], columns=columns)


def test_a_lone_answer_column_may_be_the_reference():
    rows = [{"question": "q", "answer": "a"}]
    assert "--map reference=answer" in read_test_set(rows).notices[0]
    assert read_test_set(rows, columns={"reference": "answer"}).entries[0] == Entry(
        Case(read_test_set(rows).entries[0].case.id, "q", ("a",))
    )


def test_a_lone_case_is_not_taken_for_a_wrapper(jsonl):
    (entry,) = read_test_set(
        jsonl("c.jsonl", [{"question": "q", "sources": [{"id": 1, "query": "w"}]}])
    ).entries
    assert entry.case.question == "q"


def test_records_pass_through():
    entry = Entry(Case("a", "q", ("r",)), Trace(query="w", retrieved=(), answer=""))
    assert read_test_set([entry]).entries == [entry]
    assert read_test_set(iter([entry.case])).entries == [Entry(entry.case)]


CASES = [{"id": 7, "question": "a"}, {"id": "b", "question": "b"}]


def test_no_trace_and_no_case_is_lost_in_silence(jsonl):
    traces = jsonl(
        "t.jsonl", [{"id": "7", "query": "rewritten", "retrieved": []}, {"id": "z", "answer": "x"}]
    )
    test_set = read_test_set(CASES, traces=traces)
    assert test_set.entries[0].trace == Trace(query="rewritten", retrieved=())
    assert test_set.entries[1].trace == Trace(error="t.jsonl has no trace for this case")
    assert ["1 case (b)" in test_set.notices[0], "1 trace (z)" in test_set.notices[1]] == [True, True]
    partly = read_test_set([CASES[0] | {"retrieved": []}, CASES[1]])
    assert partly.entries[1].trace is None
    assert "no trace is recorded for 1 case (b)" in partly.notices[0]


def test_traces_without_ids_are_paired_by_question_and_hold_no_gold():
    test_set = read_test_set(CASES, traces=[{"question": q, "contexts": [q * 2]} for q in "ba"])
    assert [entry.trace.retrieved for entry in test_set.entries] == [(Chunk("aa"),), (Chunk("bb"),)]


@pytest.mark.parametrize(
    ("traces", "message"),
    [
        ([{"id": "x", "answer": "a"}], r"no trace has the 'id' of a case.*\(x\).*\(7, b\)"),
        ([{"id": 7, "answer": "a"}, {"id": "7", "answer": "b"}], "item 2: duplicate 'id' 7"),
        ([{"answer": "a"}], "item 1: 'id' is missing"),
        ([{"id": 7, "hits": ["a"]}], "--map retrieved=hits"),
        ([], "holds no traces"),
    ],
)
def test_traces_that_cannot_be_paired(traces, message):
    with pytest.raises(InputError, match=message):
        read_test_set(CASES, traces=traces)

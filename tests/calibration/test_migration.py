"""judge compare, judge promote and the checklist."""

import tomllib
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.labelling import calibrated, fee_cases, make_run, truth, write_table
from support.llm_server import LlmServer

from ragstage.calibration import load_run
from ragstage.calibration.labels.loading import label_set
from ragstage.calibration.labels.reader import LabelRequest
from ragstage.calibration.store import LabelStore
from ragstage.calibration.switching.compare import compare_judges
from ragstage.calibration.switching.promote import promote_judge
from ragstage.calibration.switching.sides import JudgeSwitch
from ragstage.checklist.checks import checklist
from ragstage.errors import InputError
from ragstage.formats.config import read_config
from ragstage.formats.config_edit import set_run_options
from ragstage.records.settings import JudgeSettings
from ragstage.store.runs import RunStore
from ragstage.triage.store import TriageStore

CONFIG = Path("ragstage.toml")


def label(database, run, raters=("ann",), cases=40, criterion="correctness"):
    rows = [
        {"case": c.id, "rater": r, "criterion": criterion, "score": truth(c.answer)}
        for c in run.cases[:cases]
        for r in raters
    ]
    calibrated(database, write_table("t.csv", rows))


def promoted(database, name, base_url=None):
    new, old, labels = (
        JudgeSettings(name, base_url),
        JudgeSettings("", base_url),
        label_set(LabelRequest(), database),
    )
    return promote_judge(JudgeSwitch(old, new, labels, database), {}, read_config())


def test_compare_then_promote(cli, database):
    label(database, make_run(database, fee_cases()))
    CONFIG.write_text('# ours\njudge = "exact"  # cheap\nk = 3\n')
    report = cli("judge", "compare", "exact", "judges.py:perfect", "--out", "migration.md").stdout
    assert report == Path("migration.md").read_text()
    assert "| correctness, held out | 40 | kappa | 0.400 (" in report
    assert "| correctness | 100 | 0.500 | 0.800 |" in report
    assert LabelStore(database).pinned() is None

    cli(*report.splitlines()[-1].split()[1:])
    assert CONFIG.read_text() == '# ours\njudge = "judges.py:perfect"  # cheap\nk = 3\n'
    assert "not the pinned one, judges.py:perfect" in load_run("latest", database).warnings[-1]
    run = cli("rescore", "--json").json
    assert (run["judge"]["name"], run["calibration"]["state"], run.get("warnings")) == (
        "judges.py:perfect",
        "calibrated",
        None,
    )

    assert "kappa fell from 1.000 to 0.400" in cli("judge", "promote", "exact", status=1).stdout
    assert "perfect" in CONFIG.read_text()
    assert LabelStore(database).pinned().judge == "judges.py:perfect"


@pytest.mark.usefixtures("in_process")
def test_the_new_judge_s_server_does_not_get_the_other_protocol_s_key(cli, database):
    label(database, make_run(database, fee_cases(10)))
    with LlmServer() as usual, LlmServer() as named:
        environment = {"ANTHROPIC_BASE_URL": usual.url, "ANTHROPIC_API_KEY": "for-anthropic-only"}
        cli("judge", "compare", "anthropic:a", "openai:b", "--base-url", named.url, env=environment)
    assert {call.is_anthropic for call in usual.calls} == {True}
    assert {call.is_anthropic for call in named.calls} == {False}


@pytest.mark.usefixtures("in_process")
def test_a_models_options_follow_its_judge_from_a_run_to_the_config(cli, jsonl):
    answers = [
        {"id": f"q{n}", "question": f"Fee {n}?", "reference": "1", "answer": str(n % 2)} for n in range(40)
    ]
    jsonl("cases.jsonl", answers)
    labels = write_table(
        "t.csv",
        [
            {"case": a["id"], "rater": "ann", "criterion": "correctness", "score": a["answer"]}
            for a in answers
        ],
    )
    with LlmServer() as server:
        judge = ("--judge", "openai:a", "--base-url", server.url, "--judge-option", "user=a=b")
        cli("run", "cases.jsonl", "-m", "correctness", *judge)
        CONFIG.write_text('judge_options = ["seed=1"]\n')
        cli(*cli("judge", "calibrate", str(labels)).stdout.splitlines()[-1].split()[1:])
        assert {(call.body.get("user"), call.body.get("seed")) for call in server.calls} == {("a=b", None)}
        assert not cli("rescore", "--json").json.get("warnings")
        cli("judge", "promote", "openai:a", "--judge-option", "seed=2")
        cli("judge", "promote", "openai:a", "--judge-option", "seed=3")
    assert tomllib.loads(CONFIG.read_text()) == {
        "judge": "openai:a",
        "base_url": server.url,
        "judge_options": ["seed=3"],
    }


def test_skipping_the_hard_cases_earns_no_promotion(database):
    label(database, make_run(database, fee_cases()))
    found = promoted(database, "judges.py:picky")
    assert not found.promoted
    assert "no verdict for 12" in found.migration.obstacles[0]
    assert not CONFIG.exists()


def test_an_edited_judge_is_held_to_the_runs_of_the_pinned_one(database):
    Path("mine.py").write_text("def judge(criterion, sample): return 'wrong' not in sample.answer")
    label(database, make_run(database, fee_cases(), "mine.py:judge", metrics=("correctness",)))
    assert promoted(database, "mine.py:judge").migration.old is None
    Path("mine.py").write_text("def judge(criterion, sample): return 'euros' in sample.answer")
    assert "fell from 1.000" in promoted(database, "mine.py:judge").migration.obstacles[0]


def test_examples_of_either_judge_are_not_held_out(database):
    rubric = "version: 1.0.0\nlevels: {pass: a, fail: b}\n"
    example = "examples: [{level: pass, question: 'What is fee 1?', answer: 'It is 1 euros.'}]"
    for folder, text in (("rubrics", rubric), ("next", rubric + example)):
        Path(folder).mkdir()
        Path(folder, "tone.yaml").write_text(text)
    with LlmServer() as server:
        run = make_run(database, fee_cases(10), "openai:tiny", server.url, metrics=("rubric.tone",))
        label(database, run, criterion="rubric.tone")
        new = JudgeSettings("openai:tiny", server.url, rubrics="next")
        found = compare_judges(
            JudgeSwitch(JudgeSettings(run.id), new, label_set(LabelRequest(), database), database)
        )
    assert [(change.labels, change.new.cases) for change in found.agreement] == [("held out", 9), ("all", 10)]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", 'judge = "new"\n'),
        ("# top\n[gate]\nstrict = true\n", '# top\njudge = "new"\n\n[gate]\nstrict = true\n'),
        ("# judge = 'a'\r\njudge='old' # b\r\n", "# judge = 'a'\r\njudge=\"new\" # b\r\n"),
        (
            '[testset.synth]\njudge = "a"\n[run]\njudge = "old"\n',
            '[testset.synth]\njudge = "a"\n[run]\njudge = "new"\n',
        ),
        ("[judge.bias]\nprobes = 5\n", '[judge.bias]\nprobes = 5\n\n[run]\njudge = "new"\n'),
    ],
)
def test_the_config_keeps_all_else(before, after):
    CONFIG.write_bytes(before.encode())
    set_run_options(read_config(), {"judge": "new"})
    assert CONFIG.read_bytes().decode() == after


def test_a_guess_at_the_configs_encoding_is_never_saved():
    CONFIG.write_bytes(content := "# Nastavení členství\n".encode("cp1250"))
    with pytest.raises(InputError, match="Save it as UTF-8"):
        set_run_options(read_config(), {"judge": "new"})
    assert CONFIG.read_bytes() == content


def test_any_name_stays_one_value_in_the_config():
    set_run_options(read_config(), {"judge": (name := 'C:\\my "judge".py\nk = 1')})
    assert tomllib.loads(CONFIG.read_text()) == {"judge": name}


def misses(database):
    return [check.name for check in checklist(read_config(), database).checks if check.status == "miss"]


@pytest.mark.usefixtures("in_process")
def test_a_new_set_up_misses_much_and_each_miss_has_a_command(cli, database):
    make_run(database, fee_cases(10))
    checks = cli("checklist", "--json").json["checks"]
    assert [check["status"] for check in checks].count("miss") == 9
    assert all(check["command"].startswith("ragstage ") for check in checks if check["status"] == "miss")
    assert "MISS  50 or more cases" in cli("checklist", "--strict", status=1).stdout


def test_a_judge_that_scored_nothing_is_not_said_to_agree(database):
    make_run(database, [{"question": "Fee?", "answer": "Ten."}], metrics=("correctness",))
    statuses = {check.name: check.status for check in checklist(read_config(), database).checks}
    assert statuses["the judge agrees with people (kappa 0.7)"] == "n/a"


def test_a_sound_set_up_is_trusted_until_something_slips(database):
    cases = [case | {"origin": "real", "model": "gpt-4o", "tags": ["edge"]} for case in fee_cases(50)]
    run = make_run(database, cases, "judges.py:perfect")
    label(database, run)
    CONFIG.write_text('[gate]\nbaseline = "baseline.json"\n')
    promoted(database, "judges.py:perfect")
    triage = TriageStore(database)
    triage.file(run.id, "008", triage.add_category("Guesses"), rater="ann")
    assert misses(database) == ["2 raters agree with each other (alpha 0.7 on 30 cases)"]
    label(database, run, raters=["bob"])
    assert misses(database) == []
    RunStore(database).save_header(replace(run, seconds=601))
    assert misses(database) == ["the full run takes under 10 minutes"]
    make_run(database, cases, "judges.py:blind")
    assert misses(database) == [
        "the judge agrees with people (kappa 0.7)",
        "the judge's calibration is current",
        "the judge is pinned",
    ]


def test_thin_or_unversioned_rubrics_and_a_kindred_judge_are_missed(database):
    Path("rubrics").mkdir()
    cases = [case | {"model": "gpt-4o"} for case in fee_cases(2)]
    with LlmServer() as server:
        for wording in "ab":
            Path("rubrics/tone.yaml").write_text(f"version: 1.0.0\nlevels: {{pass: {wording}, fail: z}}")
            make_run(
                database, cases, "openai:gpt-5", server.url, metrics=("rubric.tone", "rubric.correctness")
            )
    missed = {
        check.name: check.finding for check in checklist(read_config(), database).checks if check.command
    }
    assert missed["rubrics have a version, and 3 examples for each level"] == (
        "'tone' has too few examples for fail, pass; 'tone' was edited and is still 1.0.0: edit its file"
    )
    assert missed["the judge is of another family than the generator"] == "openai:gpt-5 judges gpt-4o"

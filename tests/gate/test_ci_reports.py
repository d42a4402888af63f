import csv
import io
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support.scoring import recorded

import ragstage
from ragstage.compare.sections import feature_sections
from ragstage.reports.blocks import Section, Table
from ragstage.reports.markdown import plain, render_markdown, to_markdown

HOSTILE = '=cmd|"x" @octocat #12 <img src=x> [a](http://e.com) ![b](c) **b** `c`\n# h \x00 ]]> &lt;'
GFM = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def hostile_run(cases=4, tags=None):
    rows = recorded([0, 1] * (cases // 2), tags or [HOSTILE] * cases, answer=HOSTILE, question=HOSTILE)
    return ragstage.evaluate(rows, judge="none", note=HOSTILE)


@given(st.text("\\`*_[]()!|~<>&#-+=.:@ \n1a", min_size=1, max_size=30))
def test_any_text_renders_as_itself(text):
    expected = " ".join(text.split())
    for markdown, inline in ((plain(text), 0), (to_markdown([Section("", [Table(["h"], [[text]])])]), 1)):
        tokens = [token for token in GFM.parse(markdown) if token.type == "inline"]
        children = tokens[inline].children if expected else []
        assert {child.type for child in children} <= {"text"}
        assert "".join(child.content for child in children).replace("\u200b", "") == expected


def test_markdown_notifies_and_links_nobody(cli):
    hostile_run()
    markdown = cli("report", "--format", "markdown", "--baseline", "latest").stdout
    html = GFM.render(markdown)
    assert "octocat" in html and "Against" in html
    assert not [bad for bad in ("@octocat", "#12", "<img", "<a ", "http://", "<h1") if bad in html]


def test_markdown_stays_within_a_comments_size():
    run = hostile_run(400, [f"{number}" + "😀<" * 500 for number in range(400)])
    assert len(render_markdown(run, feature_sections(run, ragstage.compare(run, run))).encode()) < 65_536


def test_junit_has_a_test_for_each_case_or_each_check(cli):
    hostile_run(10)
    suite = ElementTree.fromstring(cli("report", "--format", "junit").stdout).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("10", "5")
    assert suite.find("testcase/failure").get("message").startswith("retrieval")
    cli("gate", "--min", "mrr=0.9", "--out", "gate.xml", status=1)
    assert [case.get("name") for case in ElementTree.parse("gate.xml").iter("testcase")] == ["mrr"]


def test_csv_defuses_formulas(cli):
    hostile_run()
    cli("report", "--out", "run.csv")
    rows = list(csv.DictReader(io.StringIO(Path("run.csv").read_text("utf-8-sig"))))
    assert [(row["answer"], row["stage"], row["mrr"]) for row in rows[:1]] == [
        (f"'{HOSTILE}", "retrieval", "0.0")
    ]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_github_workflow_passes_actionlint(cli):
    cli("init", "--ci", "github")
    subprocess.run(["actionlint", ".github/workflows/ragstage.yml"], check=True)

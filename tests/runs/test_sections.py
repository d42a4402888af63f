import math
import sys
from html.parser import HTMLParser

import polars as pl
import pytest
from msgspec.structs import replace
from support.scoring import recorded

import ragstage
from ragstage.compare.baseline import as_baseline
from ragstage.errors import InputError
from ragstage.metrics import Metric
from ragstage.records.judgement import Usage
from ragstage.records.run import CASE_COLUMNS, StepLatency
from ragstage.reports.blocks import Notes, Section, Table
from ragstage.reports.html import render_report
from ragstage.reports.markdown import render_markdown
from ragstage.reports.summary import title
from ragstage.reports.terminal import print_run

MARKUP = "<img src=x onerror=alert(1)> $5 or $6 [red]"


def scored(hits, **options):
    rows = recorded(hits, [MARKUP] * len(hits), question=MARKUP)
    return ragstage.evaluate(rows, judge="none", note=MARKUP, **options)


def tags_of(html):
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(html)
    return tags


def test_a_section_appears_in_every_medium_as_text(capsys):
    run = scored([0, 1])
    extra = [
        Section("Sweep", [Table(("setting", ">gain"), [(MARKUP, "0.25"), ("second", "0")], shown=1)]),
        Section("Nothing to say", [None, Notes([]), Table(("a",), [])]),
    ]
    print_run(run, extra)
    terminal, markdown, html = capsys.readouterr().out, render_markdown(run, extra), render_report(run, extra)
    for text in (terminal, markdown, html):
        assert "Sweep" in text and "0.25" in text and "1 more" in text and "Nothing to say" not in text
    assert MARKUP in terminal and "<img" not in markdown and "img" not in tags_of(html)


def test_markdown_has_cost_and_latency():
    run = replace(
        scored([1]), usage=Usage(12, 3400, 56, 0, 1.5), latency={"rerank": StepLatency(9, 0.25, 0.5)}
    )
    markdown = render_markdown(run)
    assert "12 calls" in markdown and "1.50" in markdown and "| rerank | 9 | 250 | 500 |" in markdown


def test_a_baseline_does_not_claim_a_python_pipeline_or_a_free_run():
    run = scored([1])
    settings = replace(run.settings, url="http://127.0.0.1:9/ask")
    baseline = as_baseline(replace(run, steps=("answer",), settings=settings))
    assert title(baseline).endswith("a live pipeline")
    assert "No paid" not in render_markdown(baseline)


@pytest.mark.parametrize("bounds", [(None, None), (None, 5), (-2.5, None), (-2.5, 2.5)])
@pytest.mark.parametrize("value", [0, -2, 0.00002])
def test_reports_draw_a_metric_with_any_bounds(bounds, value):
    run = scored([0, 1], metrics=[Metric("own", lambda case, trace: value, bounds)])
    assert ": 2 cases. " in render_report(run)
    row = next(line for line in render_markdown(run).splitlines() if line.startswith("| own"))
    assert float(row.split("|")[2].replace("\\", "")) == (round(value, 3) if all(bounds) else value)


def test_frames_have_a_row_for_each_case_and_a_column_for_each_metric():
    run = scored([0, 1, 1], metrics=["mrr", Metric("never", lambda case, trace: None)])
    frame = run.to_polars()
    assert frame["mrr"].to_list() == [case.value("mrr") for case in run.cases] == [0, 1, 1]
    assert (frame.schema["never"], frame.schema["group"]) == (pl.Float64, pl.String)
    assert frame["tags"].to_list() == [[MARKUP]] * 3
    assert replace(run, cases=[]).to_polars().schema == frame.schema
    table = run.to_pandas()
    assert list(table.columns) == frame.columns
    assert table["mrr"].mean() == pytest.approx(run.metrics["mrr"].mean) and math.isnan(table["never"][0])
    assert len(table[table["stage"] == "retrieval"]) == 1


@pytest.mark.parametrize("column", CASE_COLUMNS)
def test_no_metric_can_take_the_name_of_a_cases_column(column):
    with pytest.raises(InputError, match="another name"):
        scored([1], metrics=[Metric(column, lambda case, trace: 1)])


def test_a_comparisons_frame_has_a_row_for_each_metric():
    comparison = ragstage.compare(scored([0, 1]), scored([1, 1]))
    row = comparison.to_pandas().set_index("metric").loc["mrr"]
    assert (row["before"], row["after"], row["change"], row["pairs"]) == (0.5, 1, 0.5, 2)
    assert comparison.to_polars()["metric"].to_list() == list(comparison.metrics)


def test_to_pandas_says_what_to_install(monkeypatch):
    run = scored([1])
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        run.to_pandas()


def test_notebooks_get_short_text_and_html_without_styles_or_users_markup():
    before, after = scored([1] * 300), scored([0] * 300)
    gate = ragstage.gate(after, baseline=before)
    for result, words in ((after, "mrr"), (gate.comparison, "300 cases broke"), (gate, "FAILED")):
        html = result._repr_html_()
        assert words in html and words in repr(result)
        assert "&lt;img" in html and not tags_of(html) & {"img", "style", "script", "link"}
        assert len(html) < 30_000 and len(repr(result)) < 600

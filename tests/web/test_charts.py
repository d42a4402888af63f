"""The numbers behind the charts."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ragstage.records.judgement import Usage
from ragstage.records.run import MetricSummary, Run
from ragstage.reports.charts import ChartPoint, LineSeries, line_chart, round_ticks
from ragstage.reports.figures import histograms


def counts(metric, values):
    run = Run(1, "run", {metric: MetricSummary(0, 0, 0, len(values), 0, 0)}, {}, Usage(), [])
    (histogram,) = histograms(run, {metric: np.array([*values, np.nan])})
    return [column.cases for column in histogram.columns]


@given(st.lists(st.integers(0, 100), max_size=30))
def test_a_histogram_counts_as_numpy_does_on_whole_numbers(hundredths):
    hundredths = [*hundredths, 30]
    expected = np.histogram(hundredths, bins=10, range=(0, 100))[0].tolist()
    assert counts("faithfulness", [value / 100 for value in hundredths]) == expected


def test_yes_or_no_gets_two_columns_and_latency_follows_its_data():
    assert counts("correctness", [1.0, 1.0, 0.0]) == [1, 2]
    assert counts("latency", [0.0, 0.0]) == [2] + [0] * 9
    assert counts("latency", [1.0, 11.0, 20.0]) == [1, 0, 0, 0, 0, 1, 0, 0, 0, 1]


@given(st.integers(-(10**6), 10**6), st.integers(0, 10**6), st.sampled_from([1e-6, 1, 1e3]))
def test_a_few_ticks_enclose_any_range(low, span, unit):
    low, high = low * unit, (low + span) * unit
    ticks = round_ticks(low, high)
    assert 2 <= len(ticks) <= 6
    assert min(ticks[0], low) == pytest.approx(ticks[0], abs=1e-9)
    assert max(ticks[-1], high) == pytest.approx(ticks[-1], abs=1e-9)


def test_a_line_is_drawn_to_scale_with_a_gap_where_there_is_no_value():
    points = [ChartPoint(0, 0), ChartPoint(1, 10, 5, 20), ChartPoint(2, None), ChartPoint(4, 15)]
    chart = line_chart("", [LineSeries("", points)], [], bounds=(0, math.inf))
    assert [(tick.at, tick.label) for tick in chart.y_ticks][::2] == [(100, "0"), (50, "10"), (0, "20")]
    assert [(marker.x, marker.y) for marker in chart.lines[0].markers] == [(0, 100), (25, 50), (100, 25)]
    assert chart.lines[0].path.count("M") == 2

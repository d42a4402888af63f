"""Two runs side by side: comparisons, the CI gate, baselines and the history.

It uses `calibration` for corrected means. No other feature uses it; the shells register its `commands`
and `pages`, and the Python API calls `comparison.compare_runs` and `gate.decide.decide`.
"""

"""Sweeps: the search for a pipeline's best setting, and a measure of its gain that luck cannot inflate.

`search` leads a sweep, with the statistics in `choice`. `trials` runs each setting as an ordinary run, on
pipelines from `builds`. No other feature uses it; the shells register its `commands` and `pages`.
"""

"""Comparing runs, gating one in CI, and the history of all."""

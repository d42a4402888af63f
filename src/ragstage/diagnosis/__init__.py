"""Verdict rules and the probes that feed them."""

"""Watching production: take in a sample of traces, score it, and alert on drift."""

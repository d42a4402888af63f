"""Judges: one protocol, one adapter per kind."""

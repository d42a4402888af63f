"""Pipelines: one protocol, one adapter per transport."""

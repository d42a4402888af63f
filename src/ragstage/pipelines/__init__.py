"""Calls the user's RAG pipeline, step by step, and reads what each step returns.

- `protocol`: `Pipeline`, the base class of the adapters, and the names of the steps.
- `registry`: `open_pipeline`, which chooses the adapter: `python`, `command`, `http` or `endpoint`.
- `session`: `Session` runs one case and its probes. `Driver` holds what a run's cases share.
- `results` reads a step's return value, and `kinds` builds chunks of the pipeline's own type.
"""

"""Judges read an answer, its context and its reference, and give the verdicts that scores are made from.

- `protocol`: `Judge`, the base class of every judge.
- `capabilities`: what a judge can do, such as cost money or run on a worker.
- `registry`: `open_judge` and `capabilities_of`, which take a judge's name.
- `local`, `exact`, `llm` and `own`: the judges themselves. `caching` stores the verdicts of any of them.
- `cascade`: the local judge first, and an LLM for what that leaves open.
- `versions`: the built-in judges' identities.
"""

"""Runs an app as it is, and watches what it does. Nothing here imports a framework that the app has not.

- `watch`: a `Watch` records one run of an app, and puts a probe's chunks in. `step` marks plain functions.
- `steps`: a `Step` says how to read and change the arguments and the result of a watched function.
- `patches` puts wrappers on classes for the length of a run, and carries the watch to other threads.
- `adapter`: `App`, and what the module of a framework must offer, as `langchain` does.
- `reading` turns a watch into a trace, and `session` runs a case and its probes.
"""

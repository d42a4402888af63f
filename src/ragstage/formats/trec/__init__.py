"""Reads qrels and runs in the layouts of TREC, BEIR and MS MARCO, and from tables, dicts and data frames.

`qrels.read_qrels` reads qrels whole. `rankings.open_listing` gives a run in parts, to read in parallel.
"""

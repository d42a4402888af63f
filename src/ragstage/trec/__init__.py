"""Scores TREC, BEIR and MS MARCO runs against qrels, as trec_eval does, and compares them.

`scoring.score_retrieval` is the entry point, and `ragstage retrieval` its command.
"""

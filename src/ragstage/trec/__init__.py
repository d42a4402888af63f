"""Scoring TREC, BEIR and MS MARCO runs as trec_eval does."""

"""Qrels and ranked lists, in the layouts of TREC, BEIR and MS MARCO."""

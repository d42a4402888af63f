"""The SQLite store: the connection, runs, the journal and judges' replies.

A feature keeps its own tables in the same database, with its scripts in its own `migrations` folder.
"""

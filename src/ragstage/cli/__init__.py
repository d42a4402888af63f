"""The command line: it registers the commands that features offer, and has those that run and show.

A command imports what it needs inside its function, which keeps `--help` fast.
"""

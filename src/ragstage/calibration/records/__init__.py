"""The records of labels, and of what they say about a judge."""

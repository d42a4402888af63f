"""People's labels: drawing cases to label, and reading and writing files of labels."""

"""Judges that ask a large language model."""

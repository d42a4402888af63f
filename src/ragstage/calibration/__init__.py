"""Checking a judge against people: labels, agreement, corrected means, biases, and changing the judge."""

"""Making, converting, checking and editing test sets."""

"""Evidence matching, ranking measures and judged metrics."""

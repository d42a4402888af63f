"""What the `judge` commands print."""

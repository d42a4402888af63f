"""pytest assertions."""

"""Text handling that judges and metrics share."""

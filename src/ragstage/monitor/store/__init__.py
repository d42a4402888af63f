"""The tables that hold production traces, their hourly sums and alerts."""

"""`judge compare` and `judge promote`: replacing one judge with another."""

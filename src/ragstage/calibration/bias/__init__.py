"""`judge pairwise` and `judge bias`: which answer a judge prefers, and what sways it besides quality."""

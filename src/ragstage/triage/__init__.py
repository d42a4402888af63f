"""Error analysis: filing the worst cases, and what later runs made of them."""

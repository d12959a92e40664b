"""Scoring on held-out rows: what automatic size and `dfs.evaluate` share."""

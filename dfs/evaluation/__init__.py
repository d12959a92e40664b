"""Scores of selections on unseen rows, and their report."""

"""Supervised projections."""

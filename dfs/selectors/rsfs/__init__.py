"""Random subset feature selection."""

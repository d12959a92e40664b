"""The selectors: what they share, and one folder for each method."""

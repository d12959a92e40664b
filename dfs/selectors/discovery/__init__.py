"""What can be claimed of features: selection at a false discovery rate, and the summary of a ranking."""

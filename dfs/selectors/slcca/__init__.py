"""The thesis's linear CCA on random partitions."""

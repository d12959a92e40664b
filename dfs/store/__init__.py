"""Everything that knows zarr or writes files: stores, checked reads, checkpoints."""

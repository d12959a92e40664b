"""mRMR and CFS, which pick one feature at a time."""

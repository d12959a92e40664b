"""Sources, column statistics and the executors that every method runs on."""

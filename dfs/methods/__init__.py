"""Each method's steps: plan the work, run kernels on the engine, reduce the results."""

"""The mathematics: functions from NumPy arrays to NumPy arrays, free of Dask, zarr and scikit-learn."""

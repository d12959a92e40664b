"""The mathematics that several methods share: NumPy arrays in and out, free of Dask, zarr and scikit-learn."""

"""The executor for a Dask cluster: the one package that talks to a scheduler."""

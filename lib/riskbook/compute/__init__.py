"""The fit cache, its keys, and the local and Dask executors."""

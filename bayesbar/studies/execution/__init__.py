"""Running a study's fits on Dask, and caching their rows."""

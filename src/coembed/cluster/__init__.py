"""Running on Dask workers: the connection, the tasks, and pairs that stay in their files."""

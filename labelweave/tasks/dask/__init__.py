"""Starting or reaching a Dask cluster, and moving tasks and data to its workers."""

"""The engines behind a job: threads or Dask compute its tasks, and Prefect records them."""

"""Prefect tasks that run the core's steps on Dask."""

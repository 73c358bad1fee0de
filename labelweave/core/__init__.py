"""Estimators, metrics, folds and statistics. Arrays in, arrays out: no files, Prefect or Dask."""

"""ARFF: `reader` reads the `header`, and then each block of rows by `digits` or else by `values`."""

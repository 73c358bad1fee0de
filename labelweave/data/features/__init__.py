"""From typed columns to the matrices that estimators take."""

"""What a table's columns are: their names, their types, and how their cells are written."""

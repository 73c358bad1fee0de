"""Finding, opening and reading files, as tables of cells that have no meaning yet."""

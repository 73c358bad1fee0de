"""IFTWLE, and the fuzzy membership degrees by which it and Weave choose the rows to score again."""

"""The two regression models of the IFTWLE paper, and their solvers."""

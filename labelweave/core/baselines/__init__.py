"""The methods that IFTWLE is compared with, and the solvers that they share."""

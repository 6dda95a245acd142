"""Marginal distributions, element by element, with the methods of a frozen SciPy distribution."""

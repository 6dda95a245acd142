"""Hamiltonian steps, and the changes of variables that make their targets nearly standard normal."""

"""Empirical Bayes: the groups of a hierarchy, the search for its hyperparameters, and their tables."""

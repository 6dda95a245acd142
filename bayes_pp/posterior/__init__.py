"""Sampling-free posteriors, empirical Bayes and derivations."""

"""Pictures of a Bayesian network."""

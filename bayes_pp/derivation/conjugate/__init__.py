"""The textbook's steps for a conjugate family: prior, likelihood, kernel, parameters, result."""

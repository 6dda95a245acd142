"""`check`: hold a derivation made by hand against the model's own density."""

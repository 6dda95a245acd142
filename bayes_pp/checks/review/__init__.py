"""`review`: what is wrong with the model itself, from its structure and from its posterior."""

"""The book's examples as plain PyMC models."""

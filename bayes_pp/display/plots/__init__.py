"""Matplotlib figures, drawn from plain arrays."""

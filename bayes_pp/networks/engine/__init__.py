"""Compiled message passing, for putting many rows of evidence to the same tables."""

"""Compiled message passing, for putting many rows of evidence to the same tables."""

UNKNOWN = -1  # in a row of evidence, in place of a state

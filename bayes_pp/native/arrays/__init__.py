"""Compiled functions of whole arrays, and the linear algebra of normal blocks."""

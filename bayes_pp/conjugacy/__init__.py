"""Families, conditionals and collapsing."""

"""Verdicts on samplers and on hand derivations."""

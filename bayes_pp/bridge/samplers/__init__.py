"""Run PyMC's samplers and nutpie."""

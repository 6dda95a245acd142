"""Tests of a sampler on data simulated from the model: `calibrate` and `geweke`."""

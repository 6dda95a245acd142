"""From a PyMC model to a factor graph."""

"""Find the variables of a PyMC model that can be shifted and stretched, and give them new coordinates."""

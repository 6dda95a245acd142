"""`compare`: decide whether draws come from a given distribution."""

"""The factor graph, and the questions that can be put to it."""

"""The kinds of step. Each file has one: how it is described, compiled and tuned."""

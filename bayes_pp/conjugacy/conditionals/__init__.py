"""The kinds of conditional law that a block of variables can have."""

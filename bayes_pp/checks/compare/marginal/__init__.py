"""The tests of single numbers, each against its own reference."""

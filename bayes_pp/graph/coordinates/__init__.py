"""The same posterior in other variables."""

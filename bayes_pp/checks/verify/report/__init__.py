"""The report that `verify` returns, and its saved form."""

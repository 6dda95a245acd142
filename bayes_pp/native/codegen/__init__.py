"""From expressions to compiled routines."""

"""Decide what to collapse, and which step updates each remaining variable."""

"""Textbook samplers, finite chains and planted faults, for teaching."""

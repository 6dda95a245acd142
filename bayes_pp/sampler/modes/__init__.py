"""The moves that carry a chain between modes, and what is done with their draws."""

"""Exact symmetries of a posterior: exchangeable labels and flips of sign."""

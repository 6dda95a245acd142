"""Series in which each step is computed from those before it, in time linear in their length."""

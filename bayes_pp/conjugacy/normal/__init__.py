"""The linear algebra of normal blocks: find one in the terms, solve it, and take a scale out of it."""

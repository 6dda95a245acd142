"""The posterior and the full conditionals, set out as a textbook would derive them."""

"""Find the modes of a posterior, weigh them, and recognise the symmetries that copy them."""

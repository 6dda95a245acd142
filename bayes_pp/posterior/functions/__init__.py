"""The marginals of functions of the variables: Deterministics, and the remainder's own elements."""

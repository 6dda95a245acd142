"""Random PyMC models, on which `exact`, `update`, `check` and `gibbs` are held against brute force."""

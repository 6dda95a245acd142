"""Give a model new coordinates, in which NUTS samples the same posterior well."""

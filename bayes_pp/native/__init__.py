"""Machine code through Numba: compiling and caching, random numbers, special functions, linear algebra."""

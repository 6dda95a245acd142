"""Small dense linear algebra for compiled code, on flat row-major storage."""

import math
from typing import Any

from .jit import vectorised

# A pivot this much smaller than its diagonal entry is rounding error, not information.
LEAST_PIVOT = 1e-14


@vectorised
def factorise(a: Any, order: int) -> float:
    """Overwrite the lower triangle by its Cholesky factor. Gives the log-determinant, or else NaN."""
    log_determinant = 0.0
    for j in range(order):  # by columns, whose entries do not wait for each other
        row = j * order
        pivot = a[row + j]
        for k in range(j):
            pivot -= a[row + k] * a[row + k]
        if not pivot > LEAST_PIVOT * abs(a[row + j]):
            return math.nan
        log_determinant += math.log(pivot)
        a[row + j] = root = math.sqrt(pivot)
        for i in range(j + 1, order, 2):  # two rows share each pass; an odd last one is done twice
            upper, lower = i * order, min(i + 1, order - 1) * order
            first, second = a[upper + j], a[lower + j]
            for k in range(j):
                first -= a[upper + k] * a[row + k]
                second -= a[lower + k] * a[row + k]
            a[upper + j], a[lower + j] = first / root, second / root
    return log_determinant

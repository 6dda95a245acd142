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
    for i in range(order):
        for j in range(i + 1):
            entry = a[i * order + j]
            for k in range(j):
                entry -= a[i * order + k] * a[j * order + k]
            if j < i:
                a[i * order + j] = entry / a[j * order + j]
            elif entry > LEAST_PIVOT * abs(a[i * order + i]):
                a[i * order + i] = math.sqrt(entry)
                log_determinant += math.log(entry)
            else:
                return math.nan
    return log_determinant

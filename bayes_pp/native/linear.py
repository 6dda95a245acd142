"""Kernels for matrices: the sparse factorisation of a Gaussian block, and small dense operations."""

from typing import Any

from .dense import factorise
from .jit import primitive
from .pointers import shifted, unpack
from .positional import kernel


@primitive
def _invert(a: Any, inverse: Any, n: int) -> None:
    """Gauss-Jordan with partial pivoting; `a` is destroyed."""
    for i in range(n * n):
        inverse[i] = 1.0 if i % (n + 1) == 0 else 0.0
    for j in range(n):
        best = j
        for i in range(j + 1, n):
            best = i if abs(a[i * n + j]) > abs(a[best * n + j]) else best
        scale = 1 / a[best * n + j]
        for k in range(n):
            a[best * n + k], a[j * n + k] = a[j * n + k], a[best * n + k] * scale
            inverse[best * n + k], inverse[j * n + k] = inverse[j * n + k], inverse[best * n + k] * scale
        for i in range(n):
            times = a[i * n + j] if i != j else 0.0
            for k in range(n):
                a[i * n + k] -= times * a[j * n + k]
                inverse[i * n + k] -= times * inverse[j * n + k]


@kernel
def _inverse(args: Any, _: int) -> float:
    matrices, result, count, n = unpack(args, "FFnn")
    for c in range(count):
        _invert(shifted(matrices, c * n * n), shifted(result, c * n * n), n)
    return 0.0


@kernel
def _cholesky(args: Any, _: int) -> float:
    matrices, result, count, n = unpack(args, "FFnn")
    for c in range(count):
        poison = 0 * factorise(shifted(matrices, c * n * n), n)
        for i in range(n * n):
            result[c * n * n + i] = poison + (matrices[c * n * n + i] if i % n <= i // n else 0.0)
    return 0.0


@kernel
def _log_determinant(args: Any, _: int) -> float:
    matrices, result, count, n = unpack(args, "FFnn")
    for c in range(count):
        result[c] = factorise(shifted(matrices, c * n * n), n)
    return 0.0


MATRIX_KERNELS = {"inverse": _inverse, "cholesky": _cholesky, "log_determinant": _log_determinant}

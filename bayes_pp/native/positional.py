"""Kernels with positional arguments, until the last of them has moved to `kernel.py`."""

from collections.abc import Callable
from functools import cache
from typing import Any

from .compiler import address_of
from .kernel import fingerprint
from .routine import Routine


def kernel(function: Callable[[Any, int], float]) -> Callable[..., Routine]:
    identity = cache(lambda: fingerprint(function))
    return lambda *args: Routine(address_of(identity(), lambda: function), args)

"""Compiled functions that Python calls with arrays and that may allocate, kept in the one cache."""

import pickle
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from . import cache


class _Entries(NullCache):
    """What a Numba dispatcher asks of its cache, answered from ours."""

    def __init__(self, identity: str) -> None:
        self._identity = identity

    def load_overload(self, signature: Any, context: Any) -> Any:
        content = cache.load(f"{self._identity} {signature}")
        if content is None:
            return None
        context.refresh()
        return CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, result: Any) -> None:
        cache.store(f"{self._identity} {signature}", dumps(result._reduce()))


def cached_jit(sources: Iterable[Path]) -> Callable[[Callable[..., Any]], Any]:
    """A decorator that compiles on first use. Sums may be reordered; infinities and NaN keep their meaning.

    `sources` are the files that define the decorated functions and all that they call or read.
    """
    digest = cache.source_digest([Path(__file__), *sources])

    def jit(function: Callable[..., Any]) -> Any:
        dispatcher = njit(function, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
        dispatcher._cache = _Entries(f"{digest} {function.__module__}.{function.__qualname__}")
        return dispatcher

    return jit

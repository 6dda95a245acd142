"""Numba compilation that passes over a stale, damaged or read-only disk cache."""

import contextlib
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.serialize import dumps

# Numba notices an edit to a function's own file, but not to the files of the functions that it calls.
_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).digest()


class _Checksummed(CompileResultCacheImpl):
    """Damaged machine code can still unpickle, and would then run."""

    def reduce(self, compiled: Any) -> bytes:
        content = dumps(super().reduce(compiled))
        return hashlib.sha256(content).digest() + content

    def rebuild(self, context: Any, entry: bytes) -> Any:
        intact = hashlib.sha256(entry[32:]).digest() == entry[:32]
        return super().rebuild(context, pickle.loads(entry[32:])) if intact else None


class _ForgivingCache(FunctionCache):
    _impl_class = _Checksummed

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _SOURCES

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use. Sums may be reordered, but infinities and NaN keep their meaning."""
    dispatcher = njit(function, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
    with contextlib.suppress(RuntimeError):  # there is no folder to write to
        dispatcher._cache = _ForgivingCache(function)
    return dispatcher

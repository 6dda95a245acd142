"""Compile routines with Numba, and load their machine code from the cache in later processes."""

import threading
from collections.abc import Callable
from functools import cache as memoised
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core.codegen import get_host_cpu_features
from numba.core.registry import cpu_target

from . import cache, jit
from .pointers import SIGNATURE

_addresses: dict[str, int] = {}
_alive: list[Any] = []  # machine code lasts as long as the object that owns it
_lock = threading.Lock()


def address_of(identity: str, function: Callable[[], Callable[..., float]]) -> int:
    """Where a routine's machine code starts. Equal identities must mean equal code."""
    if identity not in _addresses:
        with _lock:
            if identity not in _addresses:
                key = _own_source() + identity
                entry = cache.load(key)
                _addresses[identity] = _compile(function(), key) if entry is None else _link(entry)
    return _addresses[identity]


@memoised
def _own_source() -> str:
    return cache.source_digest([Path(__file__), Path(jit.__file__)])


def _machine() -> Any:
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(llvm.get_host_cpu_name(), get_host_cpu_features(), opt=3, jit=True)


def _link(entry: bytes) -> int:
    symbol, _, code = entry.partition(b"\n")
    cpu_target.target_context.codegen()  # starts LLVM and registers the C functions that Numba's code calls
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _alive.append(engine)
    return int(engine.get_function_address(symbol.decode()))


def _compile(function: Callable[..., float], key: str) -> int:
    compiled = numba.cfunc(SIGNATURE, fastmath=False, **jit.OPTIONS)(function)
    _alive.append(compiled)
    code = _machine().emit_object(llvm.parse_assembly(compiled.inspect_llvm()))
    cache.store(key, compiled.native_name.encode() + b"\n" + code)
    return int(compiled.address)

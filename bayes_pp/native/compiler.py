"""Compile routines with Numba, and keep their machine code on disk.

An entry is named by everything that determines it and carries its own checksum, so a stale, damaged or
half-written one is never run. If the cache cannot be written, the routine is just compiled again next time.
"""

import hashlib
import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
import platformdirs
from numba.core.codegen import get_host_cpu_features
from numba.core.registry import cpu_target

from .jit import OPTIONS
from .pointers import SIGNATURE

PACKAGE = Path(__file__).parents[1]
_addresses: dict[str, int] = {}
_alive: list[Any] = []  # machine code lasts as long as the object that owns it
_lock = threading.Lock()


def cache_folder() -> Path:
    return Path(os.environ.get("BAYES_PP_CACHE") or platformdirs.user_cache_dir("bayes_pp"))


def address_of(identity: str, function: Callable[[], Callable[..., float]]) -> int:
    """Where a routine's machine code starts. Equal identities must mean equal code."""
    if identity not in _addresses:
        with _lock:
            if identity not in _addresses:
                path = cache_folder() / hashlib.sha256(_environment() + identity.encode()).hexdigest()
                _addresses[identity] = _load(path) or _compile(function(), path)
    return _addresses[identity]


@cache
def _environment() -> bytes:
    digest = hashlib.sha256(
        f"{numba.__version__} {llvm.get_host_cpu_name()} {get_host_cpu_features()}".encode()
    )
    for folder in ("conjugacy", "native", "sampler/steps"):
        for source in sorted((PACKAGE / folder).rglob("*.py")):
            text = source.read_bytes()
            if any(
                marker in text
                for marker in (b"@primitive", b"@inlined", b"@vectorised", b"@intrinsic", b"njit(**")
            ):
                digest.update(text)
    return digest.digest()


def _machine() -> Any:
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(llvm.get_host_cpu_name(), get_host_cpu_features(), opt=3, jit=True)


def _load(path: Path) -> int | None:
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    checksum, content = entry[:32], entry[32:]
    if checksum != hashlib.sha256(path.name.encode() + content).digest():
        return None
    symbol, _, code = content.partition(b"\n")
    cpu_target.target_context.codegen()  # starts LLVM and registers the C functions that Numba's code calls
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _alive.append(engine)
    return int(engine.get_function_address(symbol.decode()))


def _compile(function: Callable[..., float], path: Path) -> int:
    compiled = numba.cfunc(SIGNATURE, fastmath=False, **OPTIONS)(function)
    _alive.append(compiled)
    content = (
        compiled.native_name.encode()
        + b"\n"
        + _machine().emit_object(llvm.parse_assembly(compiled.inspect_llvm()))
    )
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete_on_close=False) as file:
            file.write(hashlib.sha256(path.name.encode() + content).digest() + content)
            file.close()
            os.replace(file.name, path)
    return int(compiled.address)

"""The one store of machine code on disk.

An entry is named by everything that determines it and carries its own checksum, so a stale, damaged or
half-written one is never run. If the store cannot be written, the code is just compiled again next time.
"""

import hashlib
import os
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import llvmlite.binding as llvm
import numba
import platformdirs
from numba.core.codegen import get_host_cpu_features

CHECKSUM_BYTES = hashlib.sha256().digest_size
# Those of Numba's settings that change the machine code.
SETTINGS = (
    "OPT",
    "LOOP_VECTORIZE",
    "SLP_VECTORIZE",
    "ENABLE_AVX",
    "DISABLE_INTEL_SVML",
    "CPU_NAME",
    "CPU_FEATURES",
    "BOUNDSCHECK",
    "DEBUGINFO_DEFAULT",
)


def cache_folder() -> Path:
    return Path(os.environ.get("BAYES_PP_CACHE") or platformdirs.user_cache_dir("bayes_pp"))


def source_digest(files: Iterable[Path]) -> str:
    """Part of an identity, which changes when any of these files does."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()


def load(identity: str) -> bytes | None:
    """What was stored under `identity` by the same compiler on the same kind of machine, if it is intact."""
    path = _path(identity)
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    content = entry[CHECKSUM_BYTES:]
    return content if entry[:CHECKSUM_BYTES] == _checksum(path, content) else None


def store(identity: str, content: bytes) -> None:
    """Equal identities must mean equal source code."""
    path = _path(identity)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete_on_close=False) as file:
            file.write(_checksum(path, content) + content)
            file.close()
            os.replace(file.name, path)


def _path(identity: str) -> Path:
    settings = [getattr(numba.config, name) for name in SETTINGS]
    machine = [llvm.get_process_triple(), llvm.get_host_cpu_name(), get_host_cpu_features()]
    key = repr([sys.implementation.cache_tag, numba.__version__, settings, machine, identity])
    return cache_folder() / hashlib.sha256(key.encode()).hexdigest()


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()

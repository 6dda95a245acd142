"""Routines with their arguments, described once and given memory of their own for each chain."""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from .compiler import address_of

NATIVE = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_int64)
CACHE_LINE = 64


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array that each chain has for itself."""

    size: int
    fill: float = 0.0
    dtype: type[np.number] = np.float64

    def at(self, offset: int) -> View:
        return View(self, offset)


@dataclass(frozen=True)
class View:
    buffer: Buffer
    offset: int


@dataclass(frozen=True, eq=False)
class Routine:
    """Compiled code and its arguments. Arrays among them are shared by all chains and only read."""

    address: int
    args: tuple[Argument, ...]


@dataclass(frozen=True, eq=False)
class Callback:
    """A Python function of some buffers, which compiled code calls like any routine."""

    function: Callable[..., None]
    buffers: tuple[Buffer, ...]


type Argument = int | np.ndarray | Buffer | View | Routine | Callback | list[Routine]


def kernel(function: Callable[[Any, int], float]) -> Callable[..., Routine]:
    """Turn a function of (args, j) into a maker of routines, compiled on first use."""

    @cache
    def identity() -> str:
        return function.__name__ + Path(inspect.getfile(function)).read_text(encoding="utf-8")

    return lambda *args: Routine(address_of(identity(), lambda: function), args)


class Memory:
    """One chain's arrays. `given` supplies those that the caller wants to own."""

    def __init__(self, given: dict[Buffer, np.ndarray]) -> None:
        self._arrays: dict[Any, np.ndarray] = dict(given)
        self._addresses: dict[int, int] = {}
        self._alive: list[Any] = []
        self.error: BaseException | None = None

    def __getitem__(self, place: Buffer | View) -> np.ndarray:
        if isinstance(place, View):
            return self[place.buffer][place.offset :]
        if place not in self._arrays:
            self._arrays[place] = self._private(place.size, place.dtype)
            self._arrays[place][:] = place.fill
        return self._arrays[place]

    @staticmethod
    def _private(size: int, dtype: type) -> np.ndarray:
        """Padded, or chains on different cores would fight over the cache lines of small arrays."""
        margin = 2 * CACHE_LINE // 8
        return np.empty(size + 2 * margin, dtype=dtype)[margin : margin + size]

    def runner(self, routine: Routine) -> Callable[[int], float]:
        """A Python function of j that runs the routine with the interpreter's lock released."""
        function, args = NATIVE(routine.address), self._word(routine) + 8
        return lambda j: function(args, j)

    def _word(self, argument: Argument) -> int:
        if isinstance(argument, int | np.integer):
            return int(argument)
        if isinstance(argument, View):
            return self._word(argument.buffer) + 8 * argument.offset
        if id(argument) not in self._addresses:
            array = self._array(argument)
            assert array.flags.c_contiguous and array.itemsize == 8
            self._alive += [argument, array]
            self._addresses[id(argument)] = array.__array_interface__["data"][0]
        return self._addresses[id(argument)]

    def _array(self, argument: np.ndarray | Buffer | Routine | Callback | list[Routine]) -> np.ndarray:
        match argument:
            case Buffer():
                return self[argument]
            case Routine():
                return np.array([argument.address, *map(self._word, argument.args)], dtype=np.int64)
            case list():
                return np.array([self._word(routine) for routine in argument], dtype=np.int64)
            case Callback():
                self._alive.append(native := NATIVE(self._guarded(argument)))
                return np.array([ctypes.cast(native, ctypes.c_void_p).value], dtype=np.int64)
        return np.ascontiguousarray(argument)

    def _guarded(self, callback: Callback) -> Callable[[Any, int], float]:
        arrays = [self[buffer] for buffer in callback.buffers]

        def run(_: Any, __: int) -> float:
            try:
                callback.function(*arrays)
            except BaseException as error:  # it cannot cross compiled code, so the chain raises it afterwards
                self.error = self.error or error
                arrays[-1][:] = np.nan
            return 0.0

        return run

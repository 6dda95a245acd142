"""A chain's memory: one block that holds the argument table of every routine, and then every buffer."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from .routine import Argument, Buffer, Callback, Place, Routine, View

NATIVE = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_int64)
WORD = 8  # bytes in every number and address
CACHE_LINE = 8  # words; vector loops are faster on arrays that start at one


class Layout:
    """Where everything that some routines reach will lie. It is worked out once and serves every chain.

    The arrays of the `external` buffers are supplied by the caller, as are the traces of draws.
    """

    def __init__(self, routines: Iterable[Routine], external: Iterable[Buffer] = ()) -> None:
        self.size = 0
        self.offsets: dict[Buffer | Routine | Callback, int] = {}
        self.external: dict[Buffer, list[tuple[int, int]]] = {buffer: [] for buffer in external}
        self._constants: dict[int, int] = {}  # the words that are the same in every chain, by position
        self._links: dict[int, int] = {}  # the words that point into the block itself
        self._data: list[np.ndarray] = []  # kept alive, since tables hold their addresses
        for routine in routines:
            self._offset(routine)
        self.constants = np.array(list(self._constants.items()), dtype=np.int64).reshape(-1, 2).T
        self.links = np.array(list(self._links.items()), dtype=np.int64).reshape(-1, 2).T
        self.filled = [item for item in self.offsets if isinstance(item, Buffer) and item.fill != 0]
        self.callbacks = [item for item in self.offsets if isinstance(item, Callback)]

    def _reserve(self, words: int) -> int:
        if words >= CACHE_LINE:
            self.size += -self.size % CACHE_LINE
        self.size += words
        return self.size - words

    def _offset(self, item: Buffer | Routine | Callback) -> int:
        if item not in self.offsets:
            match item:
                case Buffer():
                    self.offsets[item] = self._reserve(item.size)
                case Routine():
                    self.offsets[item] = self._table([item.address, *item.args])
                case Callback():
                    self.offsets[item] = self._reserve(1)
        return self.offsets[item]

    def _table(self, arguments: list[Any]) -> int:
        start = self._reserve(len(arguments))
        for position, argument in enumerate(arguments, start):
            self._write(position, argument)
        return start

    def _write(self, position: int, argument: Argument) -> None:
        match argument:
            case int() | np.integer():
                self._constants[position] = int(argument)
            case float():
                self._constants[position] = int(np.float64(argument).view(np.int64))
            case np.ndarray():
                self._data.append(np.ascontiguousarray(argument))
                self._constants[position] = _address(self._data[-1])
            case Buffer():
                self._write(position, argument.at(0))
            case View() if argument.buffer in self.external:
                self.external[argument.buffer].append((position, argument.offset))
            case View():
                self._links[position] = self._offset(argument.buffer) + argument.offset
            case list():
                self._links[position] = self._table(argument)
            case _:
                self._links[position] = self._offset(argument)


class Memory:
    """One chain's arrays. `external` holds those that the layout leaves to the caller."""

    def __init__(self, layout: Layout, external: Mapping[Buffer, np.ndarray] | None = None) -> None:
        self.layout = layout
        self.error: BaseException | None = None
        self._arrays = dict(external or {})
        self._callbacks: list[Any] = []  # kept alive, since tables hold their addresses
        # The margins keep chains on different cores from fighting over a cache line.
        block = np.zeros(layout.size + 4 * CACHE_LINE, dtype=np.int64)
        self._words = block[CACHE_LINE + -_address(block) // WORD % CACHE_LINE :]
        self._base = _address(self._words)

        positions, constants = layout.constants
        self._words[positions] = constants
        positions, offsets = layout.links
        self._words[positions] = self._base + WORD * offsets
        for buffer, uses in layout.external.items():
            for position, offset in uses:
                self._words[position] = _address(self._arrays[buffer]) + WORD * offset
        for buffer in layout.filled:
            self[buffer][:] = buffer.fill
        for callback in layout.callbacks:
            self._callbacks.append(NATIVE(self._guarded(callback)))
            address = ctypes.cast(self._callbacks[-1], ctypes.c_void_p).value
            self._words[layout.offsets[callback]] = address or 0

    def __getitem__(self, place: Place) -> np.ndarray:
        if isinstance(place, View):
            return self[place.buffer][place.offset :]
        if place not in self._arrays:
            if place in self.layout.offsets:
                start = self.layout.offsets[place]
                self._arrays[place] = self._words[start : start + place.size].view(place.dtype)
            else:  # no routine reads it, only Python
                self._arrays[place] = np.full(place.size, place.fill, place.dtype)
        return self._arrays[place]

    def run(self, routine: Routine, j: int = 0) -> float:
        """Run a routine of the layout, with the interpreter's lock released."""
        arguments = self._base + WORD * (self.layout.offsets[routine] + 1)
        result = NATIVE(routine.address)(arguments, j)
        if self.error is not None:
            raise self.error
        return result

    def _guarded(self, callback: Callback) -> Callable[[Any, int], float]:
        arrays = [self[buffer] for buffer in callback.buffers]

        def run(_: Any, __: int) -> float:
            try:
                callback.function(*arrays)
            except BaseException as error:  # it cannot cross compiled code, so `run` raises it afterwards
                self.error = self.error or error
                arrays[-1][:] = np.nan
            return 0.0

        return run


def _address(array: np.ndarray) -> int:
    assert array.itemsize == WORD
    return int(array.__array_interface__["data"][0])

"""Routines and their arguments. They are described once, and each chain runs them on memory of its own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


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
    """A buffer from some element onwards."""

    buffer: Buffer
    offset: int

    @property
    def dtype(self) -> type[np.number]:
        return self.buffer.dtype

    def at(self, offset: int) -> View:
        return View(self.buffer, self.offset + offset)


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


type Place = Buffer | View
type Argument = int | float | np.ndarray | Place | Routine | Callback | list[Routine]

"""Read a network from a file in the Bayesian Interchange Format."""

import gzip
import io
import math
import os
import zlib
from array import array
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bayes_pp.networks.network import Network
from bayes_pp.networks.node import (
    MAX_CELLS,
    Node,
    Variable,
    checked_node,
    listing,
    row_name,
    table_shape,
    unknown_node,
)

from . import syntax
from .syntax import BifError

MAX_BYTES = 2**27  # after decompression
MAX_NODES = 100_000


def read_bif(path: str | os.PathLike[str], encoding: str = "utf-8-sig") -> Network:
    """Read a BIF file, gzipped if its name ends in .gz. Nodes and states are strings.

    Rows within 0.001 of summing to 1 are rescaled. Any other fault raises a ValueError that names the place.
    """
    path = Path(path).expanduser()
    try:
        return Network._from_nodes(_nodes(_text(path, encoding)))
    except ValueError as error:
        raise BifError(f"{path}: {error}") from None


def _text(path: Path, encoding: str) -> str:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            file.seek(MAX_BYTES)  # a gzipped file gets there without keeping what it passes
            if file.read(1):
                raise ValueError(f"the file is past the limit of {MAX_BYTES >> 20} MiB of text")
            file.seek(0)
            with io.TextIOWrapper(file, encoding) as text:
                return text.read()
    except UnicodeError as error:
        raise ValueError(f"the file is not {encoding} text ({error}); name its `encoding`") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"the gzip file is cut off or damaged ({error})") from None


def _nodes(text: str) -> list[Node]:
    if text.count("{") > 3 * MAX_NODES + 1:
        raise ValueError(f"the file is past the limit of {MAX_NODES:,} nodes")
    blocks = syntax.blocks(text)
    variables: dict[str, Variable] = {}
    declared_on: dict[str, int] = {}
    for heading, count, listed in blocks["variable"]:
        with syntax.OnLine(heading.line):
            name, states = syntax.unquoted(heading), syntax.names(listed[1:-1], int(count))
            if name in variables:
                raise ValueError(f"node {name!r} was already declared on line {declared_on[name]}")
            if len(states) != int(count):
                raise ValueError(
                    f"node {name!r} declares {count} states but lists {len(states)}: {listing(states)}"
                )
            variables[name], declared_on[name] = Variable(name, tuple(states)), heading.line

    nodes: dict[str, Node] = {}
    room = MAX_CELLS
    for heading, *entries in blocks["probability"]:
        with syntax.OnLine(heading.line):
            name, *parents = _known(syntax.family(heading, variables), variables)
            if name in nodes:
                raise ValueError(f"node {name!r} has a second probability block")
            table = _Table(variables[name], [variables[parent] for parent in parents], room, heading.line)
        for entry in entries:
            table.read(entry)
        nodes[name] = table.node()
        room -= nodes[name].table.size
    for name, line in declared_on.items():
        if name not in nodes:
            raise ValueError(f"line {line}: node {name!r} has no probability block; is the file cut off?")
    return [nodes[name] for name in variables]


def _known(names: list[str], variables: Mapping[str, Variable]) -> list[str]:
    for name in names:
        if name not in variables:
            raise ValueError(unknown_node(name, variables))
    return names


class _Table:
    """One probability block, filled entry by entry."""

    def __init__(self, variable: Variable, parents: Sequence[Variable], room: int, line: int) -> None:
        self.variable, self.parents, self.line = variable, parents, line
        self.shape = table_shape(variable, parents, room)
        self.rows = np.zeros((math.prod(self.shape[:-1]), self.shape[-1]))
        self.lines = np.zeros(len(self.rows), np.int32)  # where each row was given; 0 until it is
        self.default: tuple[int, list[float]] | None = None

    def read(self, entry: Any) -> None:
        if entry.type == "ROWS":
            self._read_rows(entry)
            return
        with syntax.OnLine(entry.line):
            numbers = entry[len(entry.type) : -1]
            if self.default if entry.type == "DEFAULT" else self.lines.any():
                raise ValueError(f"this entry repeats rows of {self.variable.name!r}")
            if entry.type == "DEFAULT":
                self.default = entry.line, self._numbers(numbers, self.shape[-1])
            else:
                # The node's own state changes slowest, and the last parent's fastest.
                self.rows[:] = np.reshape(self._numbers(numbers, self.rows.size), (self.shape[-1], -1)).T
                self.lines[:] = entry.line

    def node(self) -> Node:
        if self.default:
            absent = self.lines == 0
            self.lines[absent], self.rows[absent] = self.default
        table = self.rows.reshape(self.shape)
        return checked_node(
            self.variable,
            self.parents,
            table,
            self.lines > 0,
            lambda row: f"line {self.lines[row] or self.line}: ",
        )

    def _read_rows(self, run: Any) -> None:
        values = array("d")
        lines: dict[int, int] = {}
        with syntax.OnLine(run.line) as place:
            for line, key, numbers in syntax.rows(run):
                place.line = line
                row = self._row(key)
                if row in lines or self.lines[row]:
                    raise ValueError(f"{row_name(self.variable, self.parents, row)} appears twice")
                values.fromlist(self._numbers(numbers, self.shape[-1]))
                lines[row] = line
        at = list(lines)
        self.rows[at], self.lines[at] = np.frombuffer(values).reshape(len(at), -1), list(lines.values())

    def _row(self, key: str) -> int:
        """The row for these states of the parents."""
        states = syntax.names(key, len(self.parents))
        if len(states) != len(self.parents):
            raise ValueError(
                f"a row of {self.variable.name!r} needs a state for each of its {len(self.parents)} parents "
                f"and must end in ';', but this one begins {'(' + key[:60]!r}"
            )
        row = 0
        for parent, state in zip(self.parents, states, strict=True):
            row = row * len(parent.states) + parent.code(state)
        return row

    def _numbers(self, text: str, count: int) -> list[float]:
        words = text.replace(",", " ").split()
        if len(words) != count:
            raise ValueError(
                f"this entry of {self.variable.name!r} needs {count} probabilities but has {len(words)}"
            )
        try:
            return list(map(float, words))
        except ValueError as error:
            raise ValueError(f"in the table of {self.variable.name!r}: {str(error)[:100]}") from None

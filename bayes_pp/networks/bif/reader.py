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

from bayes_pp.networks.domain import Domain
from bayes_pp.networks.network import Network
from bayes_pp.networks.node import MAX_CELLS, Node, checked_node, row_name, table_shape
from bayes_pp.networks.wording import LONGEST_QUOTE, listing, unknown_node

from . import other_formats, syntax
from .syntax import BifError

MAX_BYTES = 2**27  # after decompression
MAX_NODES = 100_000


def read_bif(path: str | os.PathLike[str], encoding: str = "utf-8-sig") -> Network:
    """Read a network from a file, gzipped if its name ends in .gz. Nodes and states are strings.

    The file may be BIF or, with the `networks` extra installed, XMLBIF, Hugin, GeNIe or UAI.
    Rows within 0.001 of summing to 1 are rescaled. Any other fault raises a ValueError that names the place.
    """
    path = Path(path).expanduser()
    try:
        text = _text(path, encoding)
        other = other_formats.recognise(text)
        return Network._from_nodes(_nodes(text) if other is None else other_formats.read(text, other))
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
    if text.count("{") > 3 * MAX_NODES + 1:  # a node opens three braces, and the header one
        raise ValueError(f"the file is past the limit of {MAX_NODES:,} nodes")
    blocks = syntax.blocks(text)
    domains, declared_on = _declarations(blocks["variable"])
    nodes: dict[str, Node] = {}
    room = MAX_CELLS
    for heading, *entries in blocks["probability"]:
        with syntax.OnLine(heading.line):
            name, *parents = _known(syntax.family(heading, domains), domains)
            if name in nodes:
                raise ValueError(f"node {name!r} has a second probability block")
            block = _ProbabilityBlock(
                domains[name], [domains[parent] for parent in parents], room, heading.line
            )
        for entry in entries:
            block.read(entry)
        nodes[name] = block.node()
        room -= nodes[name].table.size
    for name, line in declared_on.items():
        if name not in nodes:
            raise ValueError(f"line {line}: node {name!r} has no probability block; is the file cut off?")
    return [nodes[name] for name in domains]


def _declarations(blocks: list[Any]) -> tuple[dict[str, Domain], dict[str, int]]:
    """Each node's states, and the line that declares them."""
    domains: dict[str, Domain] = {}
    declared_on: dict[str, int] = {}
    for heading, count, listed in blocks:
        with syntax.OnLine(heading.line):
            name = syntax.unquoted(heading)
            states = syntax.names(listed[1:-1], int(count))
            if name in domains:
                raise ValueError(f"node {name!r} was already declared on line {declared_on[name]}")
            if len(states) != int(count):
                raise ValueError(
                    f"node {name!r} declares {count} states but lists {len(states)}: {listing(states)}"
                )
            domains[name] = Domain(name, tuple(states))
            declared_on[name] = heading.line
    return domains, declared_on


def _known(names: list[str], domains: Mapping[str, Domain]) -> list[str]:
    for name in names:
        if name not in domains:
            raise ValueError(unknown_node(name, domains))
    return names


class _ProbabilityBlock:
    """One probability block, filled entry by entry."""

    def __init__(self, domain: Domain, parents: Sequence[Domain], room: int, line: int) -> None:
        self.domain = domain
        self.parents = parents
        self.line = line
        self.shape = table_shape(domain, parents, room)
        self.rows = np.zeros((math.prod(self.shape[:-1]), self.shape[-1]))
        self.lines = np.zeros(len(self.rows), np.int32)  # where each row was given; 0 until it is
        self.default: tuple[int, list[float]] | None = None

    def read(self, entry: Any) -> None:
        if entry.type == "ROWS":
            self._read_rows(entry)
            return
        with syntax.OnLine(entry.line):
            numbers = entry[len(entry.type) : -1]
            given_before = self.default is not None if entry.type == "DEFAULT" else self.lines.any()
            if given_before:
                raise ValueError(f"this entry repeats rows of {self.domain.name!r}")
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
            self.domain,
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
                    raise ValueError(f"{row_name(self.domain, self.parents, row)} appears twice")
                values.fromlist(self._numbers(numbers, self.shape[-1]))
                lines[row] = line
        at = list(lines)
        self.rows[at] = np.frombuffer(values).reshape(len(at), -1)
        self.lines[at] = list(lines.values())

    def _row(self, key: str) -> int:
        """The row for these states of the parents."""
        states = syntax.names(key, len(self.parents))
        if len(states) != len(self.parents):
            raise ValueError(
                f"a row of {self.domain.name!r} needs a state for each of its {len(self.parents)} parents "
                f"and must end in ';', but this one begins {'(' + key[:LONGEST_QUOTE]!r}"
            )
        row = 0
        for parent, state in zip(self.parents, states, strict=True):
            row = row * len(parent.states) + parent.code(state)
        return row

    def _numbers(self, text: str, count: int) -> list[float]:
        words = text.replace(",", " ").split()
        if len(words) != count:
            raise ValueError(
                f"this entry of {self.domain.name!r} needs {count} probabilities but has {len(words)}"
            )
        try:
            return list(map(float, words))
        except ValueError as error:
            raise ValueError(
                f"in the table of {self.domain.name!r}: {str(error)[: 2 * LONGEST_QUOTE]}"
            ) from None

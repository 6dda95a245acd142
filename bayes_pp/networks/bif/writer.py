"""Write a network in the Bayesian Interchange Format."""

import gzip
import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from bayes_pp.display.files import replace_file
from bayes_pp.networks.node import Node, repeated

_BARE = re.compile(r'(?!.*/[/*])[^\s",;{}()\[\]|]+')


def write_bif(nodes: Collection[Node], path: str | os.PathLike[str]) -> None:
    """Save `nodes` with every digit of their tables. Names become text."""
    content = "\n".join(_lines(nodes)).encode() + b"\n"
    replace_file(path, gzip.compress(content, 6, mtime=0) if Path(path).suffix.lower() == ".gz" else content)


def _lines(nodes: Collection[Node]) -> Iterator[str]:
    yield "network unknown {\n}"
    for name, node in zip(_spelt(node.variable.name for node in nodes), nodes, strict=True):
        states = _spelt(node.variable.states)
        yield f"variable {name} {{\n  type discrete [ {len(states)} ] {{ {', '.join(states)} }};\n}}"
    for node in nodes:
        *parents, name = _spelt(node.scope)
        yield f"probability ( {name} | {', '.join(parents)} ) {{" if parents else f"probability ( {name} ) {{"
        keys = itertools.product(*(_spelt(parent.states) for parent in node.parents))
        for key, row in zip(keys, node.table.reshape(-1, node.table.shape[-1]).tolist(), strict=True):
            start = f"({', '.join(key)})" if parents else "table"
            yield f"  {start} {', '.join(map(repr, row))};"
        yield "}"


def _spelt(names: Iterable[Any]) -> list[str]:
    """The names as BIF spells them, in quotes only where they must be, since some readers take none."""
    texts = [str(name) for name in names]
    if len(set(texts)) < len(texts):
        raise ValueError(f"two names would both be written as {repeated(texts)!r}")
    for text in texts:
        if "\n" in text or "\r" in text:
            raise ValueError(f"BIF cannot hold the line break in {text!r}")
    return [
        text if _BARE.fullmatch(text) else '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"' for text in texts
    ]

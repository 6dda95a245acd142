"""Write a network in the Bayesian Interchange Format."""

import gzip
import itertools
import os
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from bayes_pp.display.files import replace_file
from bayes_pp.networks.node import Node
from bayes_pp.networks.wording import listing, repeated

_BARE = re.compile(r'(?!.*/[/*])[^\s",;{}()\[\]|]+')
# What both pgmpy and pyAgrum read back unchanged: a word that is not BIF's own, or a numbered state.
_KEYWORDS = "network|variable|probability|property|type|discrete|table|default"
_PORTABLE_NODE = re.compile(rf"(?!(?:{_KEYWORDS})$)[A-Za-z_][A-Za-z0-9_]*")
_PORTABLE_STATE = re.compile(rf"{_PORTABLE_NODE.pattern}|0|[1-9][0-9]{{0,8}}")
COMPRESSION = 6  # gzip's own default; Python's is slower and gains little


def write_bif(nodes: Collection[Node], path: str | os.PathLike[str]) -> None:
    """Save `nodes` with every digit of their tables. Names become text."""
    content = "\n".join(_lines(nodes)).encode() + b"\n"
    if Path(path).suffix.lower() == ".gz":
        content = gzip.compress(content, COMPRESSION, mtime=0)
    replace_file(path, content)
    if fragile := list(_fragile_names(nodes)):
        warnings.warn(
            f"The file is saved and read_bif reads it back, but other tools may refuse or change "
            f"{listing(fragile, str)}. A safe name has only the letters A to Z, digits and underscores, "
            "starts with a letter, and is not one of BIF's own words, such as 'table'.",
            stacklevel=3,
        )


def _fragile_names(nodes: Iterable[Node]) -> Iterator[str]:
    for node in nodes:
        name = str(node.domain.name)
        if not _PORTABLE_NODE.fullmatch(name):
            yield f"the node {name!r}"
        for state in map(str, node.domain.states):
            if not _PORTABLE_STATE.fullmatch(state):
                yield f"the state {state!r} of {name!r}"


def _lines(nodes: Collection[Node]) -> Iterator[str]:
    yield "network unknown {\n}"
    for name, node in zip(_spelt(node.domain.name for node in nodes), nodes, strict=True):
        states = _spelt(node.domain.states)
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

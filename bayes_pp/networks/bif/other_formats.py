"""XMLBIF, Hugin, GeNIe and UAI files, which pyAgrum parses. Its tables are then checked as any others are."""

import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from bayes_pp.networks.domain import Domain
from bayes_pp.networks.node import MAX_CELLS, Node, checked_node, table_shape


class Format(NamedTuple):
    """`opening` matches the start of such a file, and pyAgrum knows it by `suffix`."""

    name: str
    opening: str
    suffix: str
    single_precision: bool = False  # pyAgrum keeps about seven digits


_COMMENTS = r"(?:\s++|[%#][^\n]*+)*+"
XMLBIF = Format("XMLBIF", r"\s*+<(?s:.*?)(?<=<)BIF\b", "bifxml")
GENIE = Format("GeNIe", r"\s*+<(?s:.*?)(?<=<)smile\b", "xdsl")
HUGIN = Format(
    "Hugin", rf"{_COMMENTS}(?:net{_COMMENTS}\{{|(?:discrete\s++)?node\s)", "net", single_precision=True
)
UAI = Format("UAI", rf"{_COMMENTS}(?:BAYES|MARKOV)\b", "uai", single_precision=True)

# pyAgrum signs its GeNIe files, and follows the scope of each table in its UAI files with the node's name.
_WRITTEN_BY_PYAGRUM = re.compile(r'app="aGrUM|^1 \d+ {3}# ', re.MULTILINE)


def recognise(text: str) -> Format | None:
    """The format that the text begins like, or None for BIF."""
    return next((known for known in (XMLBIF, GENIE, HUGIN, UAI) if re.match(known.opening, text)), None)


def read(text: str, form: Format) -> list[Node]:
    if form is UAI and re.match(rf"{_COMMENTS}MARKOV", text):
        raise ValueError(
            "this UAI file holds a Markov network, whose links have no direction; only BAYES is read"
        )
    parsed = _parsed(_plain_genie(text) if form is GENIE else text, form)
    # GeNIe and UAI let the last parent change fastest. pyAgrum reads and writes them as if the first did.
    misread = form in (GENIE, UAI) and not _WRITTEN_BY_PYAGRUM.search(text)

    variables = [parsed.variable(number) for number in sorted(parsed.nodes())]
    domains = {v.name(): Domain(v.name(), tuple(v.labels())) for v in variables}
    nodes = []
    room = MAX_CELLS
    for name, domain in domains.items():
        table = parsed.cpt(name)
        fastest_first = [domains[parent] for parent in table.names[1:]]
        parents = fastest_first if misread else fastest_first[::-1]
        values = table.toarray().reshape(table_shape(domain, parents, room))
        if form.single_precision:  # back to the shortest decimals that give these numbers
            values = values.astype(np.float32).astype(str).astype(float)
        nodes.append(checked_node(domain, parents, values))
        room -= values.size
    return nodes


def _parsed(text: str, form: Format) -> Any:
    try:
        import pyagrum
    except ImportError:
        raise ImportError(
            f"This file is in the {form.name} format, which needs the `networks` extra: "
            'pip install "bayes-pp[networks]"'
        ) from None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"network.{form.suffix}")
        path.write_text(text, encoding="utf-8")
        try:
            return pyagrum.loadBN(str(path))
        except pyagrum.GumException as error:
            reason = str(error).partition("\n")[0]
            if placed := re.search(r":(\d+): \d+ : error : (.*)", reason):
                raise ValueError(f"line {placed[1]}: it cannot be read as {form.name}: {placed[2]}") from None
            raise ValueError(f"it cannot be read as {form.name}: {reason}") from None


def _plain_genie(text: str) -> str:
    """The file without its layout, from which pyAgrum would take captions in place of the nodes' names.

    pyAgrum would also pass over any node that has no plain table, so those are refused.
    """
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise ValueError(f"it cannot be read as GeNIe: {error}") from None
    for node in root.iterfind("nodes/*"):
        if node.tag != "cpt":
            raise ValueError(
                f"node {node.get('id')!r} is of the type {node.tag!r}, and only nodes with a full table are "
                "read; in GeNIe, change its type to Chance - General"
            )
    for layout in root.findall("extensions"):
        root.remove(layout)
    ElementTree.SubElement(ElementTree.SubElement(root, "extensions"), "genie")
    return ElementTree.tostring(root, encoding="unicode")

"""XMLBIF, Hugin, GeNIe and UAI files, which pyAgrum parses. Its tables are then checked as any others are.

pyAgrum misreads or refuses some valid files, so each format's text is first put in a form that it reads
rightly.
"""

import re
import tempfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from bayes_pp.networks.domain import Domain
from bayes_pp.networks.node import MAX_CELLS, Node, checked_node, table_shape

_COMMENTS = r"(?:\s++|[%#][^\n]*+)*+"
_ESCAPED = re.compile(r"&#(\d+);")
# pyAgrum signs its GeNIe files, and follows the scope of each table in its UAI files with the node's name.
_WRITTEN_BY_PYAGRUM = re.compile(r'app="aGrUM|^1 \d+ {3}# ', re.MULTILINE)


class Format(NamedTuple):
    """A format that pyAgrum knows by `suffix`.

    Attributes:
        opening: matches the start of such a file.
        prepared: the text to hand to pyAgrum.
        single_precision: whether pyAgrum keeps only about seven digits.
        parents_reversed: whether pyAgrum reads and writes tables as if the first parent changed fastest,
            though the format says the last.
    """

    name: str
    suffix: str
    opening: str
    prepared: Callable[[str], str]
    single_precision: bool = False
    parents_reversed: bool = False


def _plain_xmlbif(text: str) -> str:
    """Without the usual DOCTYPE, at which pyAgrum stops."""
    return ElementTree.tostring(ElementTree.fromstring(text), encoding="unicode")


def _plain_genie(text: str) -> str:
    """Without the layout, from which pyAgrum would take captions in place of the nodes' names.

    It would also pass over any node that has no plain table, so those are refused.
    """
    root = ElementTree.fromstring(text)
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


def _plain_hugin(text: str) -> str:
    """Without the optional word `discrete`, and with escapes for the letters that pyAgrum would drop."""
    text = re.sub(r"\bdiscrete(?=\s+node\s)", "", text)
    return text.encode("ascii", "xmlcharrefreplace").decode()


def _checked_uai(text: str) -> str:
    """pyAgrum gives the first table to node 0 and so on, whichever node the file says that it belongs to."""
    words = (match[0] for match in re.finditer(r"\S+", re.sub("#.*", "", text)))
    if next(words) != "BAYES":
        raise ValueError(
            "this UAI file holds a Markov network, whose links have no direction; only BAYES is read"
        )

    def counted_list() -> list[str]:
        return list(islice(words, int(next(words, 0))))

    nodes = counted_list()
    next(words, None)  # the number of tables
    for node in range(len(nodes)):
        if counted_list()[-1:] != [str(node)]:
            raise ValueError(
                f"table {node} does not belong to node {node}; list the tables in the order of their nodes"
            )
    return text


FORMATS = (
    Format("XMLBIF", "bifxml", r"\s*+<(?s:.*?)(?<=<)BIF\b", _plain_xmlbif),
    Format("GeNIe", "xdsl", r"\s*+<(?s:.*?)(?<=<)smile\b", _plain_genie, parents_reversed=True),
    Format(
        "Hugin",
        "net",
        rf"{_COMMENTS}(?:net{_COMMENTS}\{{|(?:discrete\s++)?node\s)",
        _plain_hugin,
        single_precision=True,
    ),
    Format(
        "UAI",
        "uai",
        rf"{_COMMENTS}(?:BAYES|MARKOV)\b",
        _checked_uai,
        single_precision=True,
        parents_reversed=True,
    ),
)


def recognise(text: str) -> Format | None:
    """The format that the text begins like, or None for BIF."""
    return next((form for form in FORMATS if re.match(form.opening, text)), None)


def read(text: str, form: Format) -> list[Node]:
    parsed = _parsed(text, form)
    misread = form.parents_reversed and not _WRITTEN_BY_PYAGRUM.search(text)
    variables = [parsed.variable(number) for number in sorted(parsed.nodes())]
    domains = {v.name(): Domain(v.name(), tuple(map(_unescaped, v.labels()))) for v in variables}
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
        try:
            path.write_text(form.prepared(text), encoding="utf-8")
            return pyagrum.loadBN(str(path))
        except (pyagrum.GumException, ElementTree.ParseError) as error:
            reason = str(error).partition("\n")[0]
            if placed := re.search(r":(\d+): \d+ : error : (.*)", reason):
                raise ValueError(f"line {placed[1]}: it cannot be read as {form.name}: {placed[2]}") from None
            raise ValueError(f"it cannot be read as {form.name}: {reason}") from None


def _unescaped(label: str) -> str:
    return _ESCAPED.sub(lambda match: chr(int(match[1])), label)

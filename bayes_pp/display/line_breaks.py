"""Break a long LaTeX formula into lines, which neither LaTeX nor a notebook's MathJax does by itself.

Widths are rough estimates in em, the size of the font.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

MATH_LETTER = 0.52
TEXT_LETTER = 0.47
SCRIPT = 0.72  # the size of an exponent or an index
INDENT = 2.0  # of each line after the first, as \qquad
SHORTEST_LINE = 0.25  # of the room; a better place to break is not worth a line shorter than this

_DELIMITER = r"(?![A-Za-z])(?:\\[A-Za-z]+|\\?.)"
_TOKEN = re.compile(
    rf"\\(?:left|right){_DELIMITER}|\\(?:begin|end|text|mathrm|operatorname)\{{[^{{}}]*\}}|\\[A-Za-z]+|\\.|."
)
_RELATIONS = {"=", r"\propto", r"\sim"}
_WIDTHS = {
    **dict.fromkeys([*_RELATIONS, "+", "-", r"\times", "<", ">", r"\le", r"\ge", r"\dots"], 1.3),
    **dict.fromkeys([r"\sum", r"\prod", r"\log", r"\exp"], 1.6),
    **dict.fromkeys([r"\,", r"\ ", ".", "'"], 0.27),
    **{r"\mid": 0.85, r"\cdot": 0.72, r"\quad": 1.0, r"\qquad": 2.0, "&": 1.0, " ": 0.0},
}
# How reluctantly a line is broken before a sign, or after a comma or a factor. Each bracket adds _NESTED.
_BEFORE = {**dict.fromkeys(_RELATIONS, 0), r"\qquad": 0, "+": 2, "-": 2, r"\cdot": 3, r"\Big/": 1}
_AFTER = {r"\ ": 1, r"\,": 3}
_NESTED = 4
_NAMED_ARGUMENT = 3  # added for the = of "mean = 0", which within brackets is no place to break


@dataclass(frozen=True)
class _Group:
    """One token, or a group: braces, a pair of brackets, an environment, a fraction or a script."""

    opening: str
    children: tuple[_Group, ...] = ()
    closing: str = ""

    @property
    def latex(self) -> str:
        return self.opening + "".join(child.latex for child in self.children) + self.closing

    @property
    def width(self) -> float:
        widths = [child.width for child in self.children]
        if self.opening in (r"\frac", r"\tfrac"):
            return max(widths) + MATH_LETTER
        if self.opening in ("^", "_"):
            return SCRIPT * sum(widths)
        if self.opening.startswith(r"\begin"):
            rows = self.latex[len(self.opening) : -len(self.closing)].split(r"\\")
            return max(map(width_of, rows)) + 4 * MATH_LETTER
        if self.closing:
            return sum(widths) + (0 if self.opening == "{" else 2 * MATH_LETTER)
        if self.opening.endswith("}"):
            return TEXT_LETTER * len(self.opening.partition("{")[2][:-1])
        return _WIDTHS.get(self.opening, MATH_LETTER)


class _Fragment(NamedTuple):
    latex: str
    width: float
    reluctance: int | None  # to start a line with it; None if no line may


def width_of(latex: str) -> float:
    return sum(node.width for node in _parsed(latex))


def broken(latex: str, room: float) -> list[str]:
    """Lines that are each at most about `room` wide, unless one part cannot be broken."""
    nodes = _parsed(latex)
    if sum(node.width for node in nodes) <= room:
        return [latex]
    fragments = list(_fragments(nodes, room - INDENT, depth=0))
    lines: list[str] = []
    while fragments:
        end = _line_end(fragments, room - INDENT if lines else room)
        line = "".join(fragment.latex for fragment in fragments[:end])
        lines.append(rf"\qquad {{}}{line}" if lines else line)
        fragments = fragments[end:]
    return lines


def _line_end(fragments: list[_Fragment], room: float) -> int:
    """How many fragments the next line takes: up to the most natural place to break, and the last such."""
    places = []  # the least is the best: not too short a line, then the least reluctance, then the latest
    width = 0.0
    for k, fragment in enumerate(fragments):
        if k > 0 and fragment.reluctance is not None:
            places.append((width < SHORTEST_LINE * room, fragment.reluctance, -k))
        width += fragment.width
        if width > room and places:
            return -min(places)[-1]
    return len(fragments)


def _fragments(nodes: tuple[_Group, ...], room: float, depth: int) -> Iterator[_Fragment]:
    """The nodes in a row, with the brackets of any that is too wide opened up."""
    previous = ""
    for node in (part for whole in nodes for part in _loosened(whole, room)):
        reluctance = _BEFORE.get(node.opening, _AFTER.get(previous)) if previous else None
        if reluctance is not None:
            reluctance += _NESTED * depth + (_NAMED_ARGUMENT if depth and node.opening in _RELATIONS else 0)
        if node.opening.startswith(r"\left") and node.width > (1 - SHORTEST_LINE) * room:
            # A \left must meet its \right on the same line; brackets of a fixed size need not.
            yield _Fragment(node.opening.replace("left", "Bigl") + " ", MATH_LETTER, reluctance)
            yield from _fragments(node.children, room, depth + 1)
            yield _Fragment(node.closing.replace("right", "Bigr"), MATH_LETTER, None)
        else:
            yield _Fragment(node.latex, node.width, reluctance)
        previous = previous if node.opening == " " else node.opening


def _loosened(node: _Group, room: float) -> tuple[_Group, ...]:
    """The same mathematics in a form that can be broken, if it is too wide for a line."""
    if node.width <= room - INDENT:
        return (node,)
    if node.opening == r"\frac":
        above, below = (_Group(r"\left(", part.children or (part,), r"\right)") for part in node.children)
        return above, _Group(r"\Big/"), below
    if node.opening == "{" and len(node.children) == 1:
        return _loosened(node.children[0], room)
    return (node,)


def _parsed(latex: str) -> tuple[_Group, ...]:
    tokens = iter(_TOKEN.findall(latex))
    return tuple(_node(token, tokens) for token in tokens)


def _node(token: str, rest: Iterator[str]) -> _Group:
    """The node that begins with `token`, which takes what else it needs from `rest`."""
    if token in (r"\frac", r"\tfrac", "^", "_"):
        arguments = 1 if token in "^_" else 2
        return _Group(token, tuple(_node(next(rest), rest) for _ in range(arguments)))
    if not re.match(rf"\{{|\\begin|\\left{_DELIMITER}", token):
        return _Group(token)
    children: list[_Group] = []
    for inner in rest:
        if re.match(rf"\}}|\\end|\\right{_DELIMITER}", inner):
            return _Group(token, tuple(children), inner)
        children.append(_node(inner, rest))
    return _Group(token, tuple(children))

"""The syntax of the Bayesian Interchange Format: from text to blocks that remember where they stood."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import lark

from bayes_pp.networks.wording import LONGEST_QUOTE

STRING = r'(?<!\\)"(?:[^"\\\n]++|\\.)*+"'
_PLAIN = rf'(?:[^";{{}}]++|{STRING})'
_ROW = rf"\({_PLAIN}*+;"

# A run of rows is one token, since tables are nearly all of a file and a token for each number is slow.
_GRAMMAR = rf"""
start: (network | variable | probability | ";")*
network: "network"i HEADING? "{{" (_PROPERTY | ";")* "}}"
variable: "variable"i HEADING "{{" _PROPERTY* "type"i "discrete"i "[" COUNT "]" STATES (_PROPERTY | ";")* "}}"
probability: "probability"i HEADING "{{" (_PROPERTY | TABLE | DEFAULT | ROWS | ";")* "}}"

HEADING: /(?!\s){_PLAIN}++/
COUNT: /[0-9]{{1,9}}/
STATES: /\{{{_PLAIN}*+\}}/
TABLE: /table\b[^;{{}}()]*+;/i
DEFAULT: /default\b[^;{{}}()]*+;/i
ROWS: /(?:{_ROW}\s*+)++/
_PROPERTY: /property\b(?:[^";]++|{STRING}|")*+;/i
%ignore /\s+/
"""
_EXPECTED = {
    "HEADING": "a name",
    "COUNT": "the number of states",
    "STATES": "a list of states in braces",
    "TABLE": "'table ...;'",
    "DEFAULT": "'default ...;'",
    "ROWS": "a row '(states) probabilities;'",
    "_PROPERTY": "'property ...;'",
}
_COMMENT = re.compile(rf"({STRING}|://)|//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)")  # :// is an address in a property
_INTERVAL = r'[\[(][^\s,"()\[\]]++,\s*+[^\s,"()\[\]]++[\])]'  # as R and pandas label their bins
_BY_COMMA = re.compile(rf'{STRING}|{_INTERVAL}|[^\s,"][^,"]*+')
_BY_SPACE = re.compile(rf'{STRING}|[^\s,"]++')
_FAMILY = re.compile(rf'\(((?:[^"|]|{STRING})*+)(?:\|(.*))?', re.DOTALL)


class BifError(ValueError):
    """A BIF file does not describe a network; the message names the place."""


@dataclass
class OnLine:
    """Puts the line number before the message of a ValueError raised inside the block."""

    line: int

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ValueError):
            raise BifError(f"line {self.line}: {error}") from None


@cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, parser="lalr")


def blocks(text: str) -> dict[str, list[Any]]:
    """The tokens of each "variable" block and each "probability" block. They carry their line numbers."""
    if "//" in text or "/*" in text:
        text = _COMMENT.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)
    try:
        tree: Any = _parser().parse(text)
    except (lark.UnexpectedToken, lark.UnexpectedCharacters) as error:
        at_end = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        rest = "" if at_end else text[error.pos_in_stream :]
        half_a_keyword = any(word.startswith(rest.strip()) for word in ("variable", "probability"))
        if half_a_keyword or ("}" not in rest and text.count("{") > text.count("}")):
            last = text.rstrip().count("\n") + 1
            raise BifError(f"line {last}: the file ends inside a block; it seems to be cut off") from None
        names = error.expected if isinstance(error, lark.UnexpectedToken) else error.allowed
        expected = sorted(_EXPECTED.get(n) or repr(_parser().get_terminal(n).pattern.value) for n in names)
        found = rest[:LONGEST_QUOTE].partition("\n")[0]
        raise BifError(f"line {error.line}: expected {' or '.join(expected)}, but found {found!r}") from None
    return {
        kind: [b.children for b in tree.children if b.data == kind] for kind in ("variable", "probability")
    }


def rows(run: lark.Token) -> Iterator[tuple[int, str, str]]:
    """Each row's line, parents' states and probabilities."""
    line = run.line or 0
    for row in re.findall(rf"\s*+{_ROW}", run) if '"' in run else run.split(";")[:-1]:
        before, _, inside = row.partition("(")
        key, _, numbers = inside.rpartition(")")
        line += before.count("\n")
        yield line, key, numbers.removesuffix(";")
        line += inside.count("\n")


def names(text: str, count: int) -> list[str]:
    """The names in a list, which commas separate or, if that does not give `count` of them, spaces."""
    found = _BY_COMMA.findall(text)
    if len(found) != count and len(spaced := _BY_SPACE.findall(text)) == count:
        found = spaced
    return [unquoted(name) for name in found]


def family(heading: str, declared: Container[str]) -> list[str]:
    """The node and its parents in `( node | parent, parent )`, or in the older `( node parent parent )`."""
    heading = heading.rstrip()
    match = _FAMILY.fullmatch(heading[:-1]) if heading.endswith(")") else None
    if not match or not _BY_COMMA.search(match[1]):
        raise ValueError(f"expected '( node | parents )', but found {heading[:LONGEST_QUOTE]!r}")
    found = []
    for name in _BY_COMMA.findall(f"{match[1]},{match[2] or ''}"):
        found += [name] if unquoted(name) in declared else _BY_SPACE.findall(name)
    return [unquoted(name) for name in found]


def unquoted(name: str) -> str:
    """A name without the space or the quotes around it."""
    name = name.strip()
    return re.sub(r'\\(["\\])', r"\1", name[1:-1]) if name[:1] == '"' == name[-1:] else name

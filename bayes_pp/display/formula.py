"""Formulas that are written twice over as they are built: as plain text and as LaTeX."""

from __future__ import annotations

import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .text import WRITTEN_OUT_BELOW, printable

# How tightly a formula holds together, loosest first: "a = b", "a + b", "Σ a" or "a/b", "a·b", "a^b", "a".
# LARGE is looser than PRODUCT since a Σ or Π swallows whatever follows it.
CLAUSE, SUM, LARGE, PRODUCT, POWER, ATOM = range(6)

GREEK = (
    *("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa", "lambda", "mu"),
    *("nu", "xi", "pi", "rho", "sigma", "tau", "upsilon", "phi", "chi", "psi", "omega"),
    *("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Upsilon", "Phi", "Psi", "Omega"),
)


def _greek_letter(name: str) -> str:
    case = "CAPITAL" if name.istitle() else "SMALL"
    return unicodedata.lookup(f"GREEK {case} LETTER {name.replace('ambda', 'amda')}")  # as Unicode spells it


_SIGNS = {
    **{c: "\\" + c for c in "#$%&_{}"},
    **{"\\": r"\backslash{}", "^": r"{\wedge}", "~": r"{\sim}", "<": r"{<}", ">": r"{>}", "|": r"{|}"},
    **{"`": "{'}", '"': "{''}", "−": "{-}", "∝": r"{\propto}", "…": r"{\dots}", "′": "{'}", "·": r"{\cdot}"},
    **{_greek_letter(name): f"{{\\{name}}}" for name in GREEK},
}
_AS_TEXT = {r"\,": "", r"\cdot": "·", r"\ge": "≥", r"\le": "≤", r"\prod": "Π", r"\sum": "Σ", " - ": " − "}


@dataclass(frozen=True)
class Formula:
    """`text` and `latex` leave out the sign, which `written` puts in."""

    text: str
    latex: str
    level: int = ATOM
    negative: bool = False

    def __neg__(self) -> Formula:
        if self.negative:
            return replace(self, negative=False)
        return replace(self.at_least(LARGE), negative=True)

    @property
    def written(self) -> Formula:
        return Formula("−" + self.text, "-" + self.latex, SUM) if self.negative else self

    def at_least(self, level: int) -> Formula:
        """In brackets, if it holds together less tightly than this."""
        whole = self.written
        return whole if whole.level >= level else fill("({})", r"\left({}\right)", whole)


def fill(text: str, latex: str, *parts: Formula, level: int = ATOM) -> Formula:
    """Put the parts in place of each `{}` of two templates; other braces stay as they are."""

    def filled(template: str, pieces: list[str]) -> str:
        return "".join(a + b for a, b in zip(template.split("{}"), [*pieces, ""], strict=True))

    whole = [part.written for part in parts]
    return Formula(filled(text, [p.text for p in whole]), filled(latex, [p.latex for p in whole]), level)


def joined(parts: Iterable[Formula], text: str = ", ", latex: str = r",\ ", level: int = CLAUSE) -> Formula:
    whole = [part.written for part in parts]
    if len(whole) == 1:
        return whole[0]
    return Formula(text.join(part.text for part in whole), latex.join(part.latex for part in whole), level)


def words(text: object) -> Formula:
    """Any text, upright. What LaTeX treats specially is set as mathematics, where every renderer agrees."""
    plain = printable(text)
    runs = itertools.groupby(plain, _SIGNS.__contains__)
    latex = [
        "".join(map(_SIGNS.__getitem__, run)) if sign else rf"\text{{{''.join(run)}}}" for sign, run in runs
    ]
    return Formula(plain, "".join(latex))


def symbol(name: str, subscripts: Sequence[Formula] = ()) -> Formula:
    """A variable: `sigma_a` with the subscript j is σ_{a,j} in LaTeX and sigma_a[j] as text."""

    head, _, tail = name.partition("_")
    below = [part.written.latex for part in subscripts]
    if _letter(head) and re.fullmatch("[A-Za-z]+", tail) and tail not in "ijkl":  # y_i is not y[i]
        latex = _letter(head)
        below.insert(0, _letter(tail) or rf"\mathrm{{{tail}}}")
    else:
        latex = _letter(name) or words(name).latex
    text = printable(name)
    if subscripts:
        text += f"[{', '.join(part.written.text for part in subscripts)}]"
    return Formula(text, f"{{{latex}}}_{{{','.join(below)}}}" if below else f"{{{latex}}}")


def _letter(word: str) -> str | None:
    """The LaTeX of a word that is one Latin letter or the name of a Greek one."""
    if word in GREEK:
        return f"\\{word}"
    return word if re.fullmatch("[A-Za-z]", word) else None


def number(value: Any) -> Formula:
    """Six significant digits, and more where that would hide a half added to a large count."""
    size = abs(float(value))
    negative = bool(value < 0)
    if not math.isfinite(size):
        return Formula("∞", r"\infty", ATOM, negative) if size > 0 else words("undefined")
    figures = len(str(int(size))) + 3 if 1000 <= size < WRITTEN_OUT_BELOW else 6
    text = f"{size:.{figures}g}"
    digits, _, exponent = text.partition("e")
    if not exponent:
        return Formula(text, text, ATOM, negative)
    latex = ("" if digits == "1" else rf"{digits} \times ") + f"10^{{{int(exponent)}}}"
    return Formula(text, latex, PRODUCT, negative)


def array(values: np.ndarray, most: int = 8) -> Formula:
    """A number, a vector or a matrix; a long one is cut short."""
    if values.size == 1:
        return number(values.item())
    if values.ndim == 2 and max(values.shape) <= most:
        rows = [joined(map(number, row), latex=" & ") for row in values]
        return fill("[[{}]]", r"\begin{pmatrix}{}\end{pmatrix}", joined(rows, "], [", r" \\ "))
    flat = values.reshape(-1)
    if len(flat) <= most:
        shown = list(map(number, flat))
    else:
        shown = [*map(number, flat[: most - 2]), words("…"), number(flat[-1])]
    return fill("({})", r"\left({}\right)", joined(shown))


ZERO = number(0)
ONE = number(1)


def total(parts: Sequence[Formula]) -> Formula:
    if len(parts) <= 1:
        return parts[0] if parts else ZERO
    first, *rest = (part if part.negative else part.at_least(SUM) for part in parts)
    text = first.written.text + "".join(f" {'+−'[part.negative]} {part.text}" for part in rest)
    latex = first.written.latex + "".join(f" {'+-'[part.negative]} {part.latex}" for part in rest)
    return Formula(text.replace(" + −", " − "), latex.replace(" + -", " - "), SUM)


def _factors(parts: Sequence[Formula]) -> Formula:
    """The product without its sign: plain factors first, then brackets, functions and sums."""
    unsigned = [replace(part, negative=False) for part in parts]
    plain = [part for part in unsigned if part != ONE]
    if len(plain) <= 1:
        return plain[0] if plain else ONE
    plain.sort(
        key=lambda part: (part.level == LARGE, part.text.startswith(("log", "exp(")), part.level <= SUM)
    )
    held = [part.at_least(PRODUCT) for part in plain[:-1]] + [plain[-1].at_least(LARGE)]
    latex = held[0].latex + "".join(
        (r" \cdot " if p.latex[0].isdigit() else r"\,") + p.latex for p in held[1:]
    )
    return Formula("·".join(part.text for part in held), latex, min(PRODUCT, held[-1].level))


def product(above: Sequence[Formula], below: Sequence[Formula] = ()) -> Formula:
    negative = sum(part.negative for part in (*above, *below)) % 2 == 1
    top, bottom = _factors(above), _factors(below)
    if bottom == ONE:
        return -top if negative else top
    text = f"{top.at_least(PRODUCT).text}/{bottom.at_least(POWER).text}"
    return Formula(text, rf"\frac{{{top.latex}}}{{{bottom.latex}}}", LARGE, negative)


def raised(base: Formula, exponent: Formula) -> Formula:
    if exponent == ONE:
        return base
    base = base.at_least(ATOM)
    above = exponent.written.latex.replace(r"\frac", r"\tfrac")
    return Formula(f"{base.text}^{exponent.at_least(ATOM).text}", f"{{{base.latex}}}^{{{above}}}", POWER)


def call(name: str, *arguments: Formula) -> Formula:
    return fill("{}({})", r"{}\left({}\right)", words(name), joined(arguments))


def summed(over: Formula, body: Formula, sign: str = "sum") -> Formula:
    """A large sum, or with `sign="prod"` a product."""
    if body.negative and sign == "sum":
        return -summed(over, -body)
    body = body.at_least(LARGE)
    index = over.text if len(over.text) == 1 else f"{{{over.text}}}"
    return Formula(
        f"{_AS_TEXT['\\' + sign]}_{index} {body.text}", rf"\{sign}_{{{over.latex}}} {body.latex}", LARGE
    )


def chain(*sides: Formula, text: str = "=", latex: str = "=") -> Formula:
    """a = b = c, without a side that repeats the one before."""
    distinct = [next(same) for _, same in itertools.groupby(sides, lambda side: side.written.text)]
    return joined(distinct, f" {text} ", f" {latex} ")


def proportional(*sides: Formula) -> Formula:
    return chain(*sides, text="∝", latex=r"\propto")


def from_template(template: str, values: Mapping[str, Formula]) -> Formula:
    """LaTeX in which <name> stands for a value; the text is the same with its commands spelled out."""
    text = re.sub(r"\\operatorname\{(\w+)\}|\\(log|exp)\b", r"\1\2", template)
    for command, spelled in _AS_TEXT.items():
        text = text.replace(command, spelled)
    text = re.sub(r"(?<=>) (?=[<(])", "·", text)
    text = " ".join(re.sub(r"\be\^\{", "exp{", text).translate(str.maketrans("{}-", "()−", "\\")).split())

    def held(match: re.Match[str]) -> Formula:
        """The value, in brackets where a division before it or a script after it would take only a part."""
        tightly = match["divisor"] or match["script"]
        return values[match["name"]].at_least(ATOM if tightly else PRODUCT)

    place = r"(?:(?<=(?P<divisor>/ ))|)<(?P<name>\w+)>(?=(?P<script>\^|_)?)"
    return Formula(
        re.sub(place, lambda match: held(match).text, text),
        re.sub(place, lambda match: f"{{{held(match).latex}}}", template),
        LARGE,
    )

"""What all the steps of a derivation share, and the model's own statements."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pymc as pm

from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.display import formula as f
from bayes_pp.display.formula import Formula
from bayes_pp.display.steps import Section
from bayes_pp.expr.algebra import add, is_number, is_op, split_power
from bayes_pp.expr.algebra import factors as multiplied
from bayes_pp.expr.matrices import transpose
from bayes_pp.expr.nodes import Const, Expr
from bayes_pp.expr.rows import reduce
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.factors import Factor, Graph, user_name
from bayes_pp.graph.laws import LAWS
from bayes_pp.graph.points import random_point
from bayes_pp.graph.terms import Term

from .data_symbols import Column
from .notation import Notation, Rows, Unwieldy
from .symbols import legend_of, with_symbols

_LAW_NAMES = {
    "t": "StudentT",
    "invgamma": "InverseGamma",
    "halfnormal": "HalfNormal",
    "halfcauchy": "HalfCauchy",
    "lognormal": "LogNormal",
    "multivariate_normal": "MvNormal",
}
MOST_NAMES = 8


class Writer:
    """`graph` holds numbers and `symbolic` symbols for the same data; `state` gives values to both."""

    def __init__(self, model: pm.Model, graph: Graph) -> None:
        self.graph = graph
        self.legend = legend_of(model, graph)
        rng = np.random.default_rng(0)
        self._point = {name: random_point(variable, rng, 1.0) for name, variable in graph.variables.items()}
        self.symbolic = with_symbols(graph, self.legend, self._point)
        self.symbols = Notation.of(graph, self.legend)
        self.numbers = replace(self.symbols, numbers=True)
        self.observed = [name for name, factor in graph.factors.items() if factor.role == "likelihood"]

    @property
    def state(self) -> dict[str, np.ndarray]:
        return self._point | self.legend.state

    def attempt(self, notation: Notation, expr: Expr, rows: Rows) -> Formula | None:
        """None if the expression is unwieldy, and then it leaves no symbols in the legend."""
        used = dict(self.legend.used)
        try:
            return notation(expr, rows)
        except Unwieldy:
            self.legend.used = used
            return None

    def names(self, names: Iterable[str]) -> Formula:
        listed = [f.symbol(user_name(name)) for name in names]
        return f.joined(listed if len(listed) <= MOST_NAMES else [*listed[:3], f.words("…"), listed[-1]])

    def given(self, subject: Formula, names: Iterable[str]) -> Formula:
        others = list(names)
        return f.fill("{} | {}", r"{} \mid {}", subject, self.names(others)) if others else subject

    def density(self, subject: Formula, given: Iterable[str] = ()) -> Formula:
        return f.fill("p({})", r"p\left({}\right)", self.given(subject, given))

    def conditioning(self, graph: Graph, of: Conditional | list[str]) -> list[str]:
        """What a block's conditional depends on: other variables, then the data that bear on it."""
        block = of if isinstance(of, list) else of.names
        near = [name for name in graph.blanket(block) if isinstance(of, list) or name in of.parents]
        origins = {term.origin for term in graph.touching(block)}
        collapsed = graph.variables.keys() != self.graph.variables.keys()
        return near + [name for name in self.observed if collapsed or name in origins]

    def origins(self, terms: Iterable[Term], block: list[str]) -> list[str]:
        """The factors that the terms came from, with the block's own priors first."""
        return sorted(dict.fromkeys(term.origin for term in terms), key=lambda origin: origin not in block)

    def factor_density(self, name: str) -> Formula:
        """p(y | theta), or for a Potential its own name."""
        if self.graph.factors[name].role == "potential":
            return f.call("exp", f.symbol(name))
        return self.density(f.symbol(name), self.graph.parents(name))

    def role(self, origin: str, block: list[str]) -> str:
        if origin in block:
            return "prior"
        return "potential" if self.graph.factors[origin].role == "potential" else "likelihood"

    def log_terms(self, terms: list[Term]) -> Formula | None:
        """The sum of some terms, with those over the same rows under one Σ."""
        by_rows: dict[int, list[Expr]] = {}
        for term in terms:
            if is_op(term.expr, "require"):  # an indicator may be stated twice
                term = replace(term, weight=np.ones(term.rows))
                if any(expr == term.expr for expr in by_rows.get(term.rows, ())):
                    continue
            uniform = (term.weight == term.weight[0]).all()
            by_rows.setdefault(term.rows, []).append(
                term.expr * float(term.weight[0]) if uniform else term.weighted
            )
        parts = []
        for rows, exprs in by_rows.items():
            body = add(*exprs)
            if is_number(body, 0):
                continue
            written = self.attempt(self.symbols, body, self.symbols.each(rows, observation=True))
            if written is None:
                return None
            if rows > 1:
                summed = f.summed(self.symbols.letters[0], written)
                written = summed if body.size > 1 else self.symbols(reduce("add", body, np.array([0, rows])))
            parts.append(written)
        return f.total(parts)

    def statement(self, name: str) -> Formula:
        """Such as y[i] ~ Poisson(theta[i]·t[i])."""
        factor = self.symbolic.factors[name]
        unwritten = self.names(self.graph.parents(name)) if self.graph.parents(name) else f.words("…")
        if factor.value is None:
            terms = self.log_terms(
                [term for term in self.symbolic.terms if term.origin == name and term.expr.variables]
            )
            return f.chain(f.symbol(name), terms or f.call("f", unwritten))
        law = LAWS.get(factor.law)
        whole = law is None or law.event_ndim > 0
        rows = self.symbols.each(factor.value.size, factor.role == "likelihood")
        subject = f.symbol(name, rows.letters if not whole else ())
        arguments = []
        for label, value in _usual_parameters(factor):
            own = Rows(size=value.size, shape=value.shape) if whole or factor.law == "categorical" else rows
            written = self.attempt(self.symbols, value.expr, own) or f.words("…")
            named = len(factor.parameters) > 1 or label == "rate"
            arguments.append(argument(label, written) if named else written)
        title = _LAW_NAMES.get(factor.law) or "".join(w[:1].upper() + w[1:] for w in factor.law.split("_"))
        distribution = (
            f.call(title, *arguments or [unwritten]) if arguments or law is None else f.words(title)
        )
        return distributed(subject, distribution)

    def model_section(self, statements: dict[str, Formula]) -> Section:
        """Written last, since it explains the symbols that the other sections turned out to need."""
        section = Section(f.words("Model"))
        for name, statement in statements.items():
            section.add(self.graph.factors[name].role, statement)
            if restriction := self._restriction(name):
                section.add("", restriction)
        columns = self.legend.columns.items()
        shown = [column for key, column in columns if key in self.legend.used or column.name in self.observed]
        section.add("data", *map(_data_line, shown))
        return section

    def _restriction(self, name: str) -> str | None:
        factor = self.graph.factors[name]
        if factor.role != "prior" or factor.normalised or factor.law not in LAWS or not factor.proper:
            return None
        low = self.graph.variables[name].lower.min()
        high = self.graph.variables[name].upper.max()
        ends = f" to the range {low:g} to {high:g}" if np.isfinite([low, high]).any() else ""
        return f"restricted{ends} by a transform or by other factors"


def _data_line(column: Column) -> Formula:
    line = f.chain(f.symbol(column.name or ""), f.array(column.values))
    remarks = []
    if column.values.size > 1:
        remarks.append(" by ".join(f"{n:,}" for n in column.shape) + " values")
        if len(column.shape) > 1:
            remarks.append("row by row")
    if column.meaning:
        remarks.append(column.meaning)
    return f.fill("{}   {}", r"{} \qquad {}", line, f.words(", ".join(remarks))) if remarks else line


def distributed(subject: Formula, law: Formula) -> Formula:
    return f.chain(subject, law, text="~", latex=r"\sim")


def argument(label: str, value: Formula) -> Formula:
    return f.fill("{}={}", "{} = {}", f.words(label), value)


def _usual_parameters(factor: Factor) -> list[tuple[str, Tensor]]:
    """The parameters as the user is likely to have given them, not as PyTensor holds them."""
    return [
        _usual_parameter(factor.law, name, value)
        for name, value in factor.parameters.items()
        if not (factor.law == "halfnormal" and name == "mu" and is_number(value.expr, 0))
    ]


def _usual_parameter(law: str, name: str, value: Tensor) -> tuple[str, Tensor]:
    if name == "scale" and law in ("gamma", "exponential"):
        return "rate", 1 / value
    if name == "sigma" and law != "t":
        powers = {split_power(part)[1] for part in multiplied(value.expr) if not isinstance(part, Const)}
        if powers == {-0.5}:
            return "precision", value**-2
        return ("variance", value**2) if powers == {0.5} else ("sd", value)
    if name == "scale_factor":
        return "scale", value @ transpose(value)
    if name == "mu" and law in ("normal", "multivariate_normal"):
        return "mean", value
    return name, value

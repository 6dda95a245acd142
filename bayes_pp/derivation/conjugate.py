"""The textbook's steps for a conjugate family: prior, likelihood, kernel, parameters, result."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_pp.conjugacy.conditional import Conjugate, conditional, totals
from bayes_pp.conjugacy.statistics import LOG, LOG_COMPLEMENT, LOG_DETERMINANT, Declined, Statistic
from bayes_pp.display import formula as f
from bayes_pp.display.formula import Formula
from bayes_pp.display.steps import Section
from bayes_pp.expr.algebra import ZERO, add, is_number
from bayes_pp.expr.evaluate import evaluate
from bayes_pp.expr.nodes import Const, Expr
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.charts import user_name
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.labels import element_names

from .model import Writer, distributed
from .notation import Rows
from .symbols import agree

TABLE_ROWS = 10
MOST_PIECES = 8


def table(graph: Graph, names: list[str], columns: dict[str, np.ndarray]) -> list[pd.DataFrame | str]:
    """A row for each of the first elements."""
    elements = [(name, k) for name in names for k in range(min(graph.variables[name].size, TABLE_ROWS))]
    starts = dict(zip(names, np.cumsum([0] + [graph.variables[name].size for name in names]), strict=False))
    chosen = [starts[name] + k for name, k in elements]
    frame = pd.DataFrame({"": [element_names(graph, name, np.array([k]))[0] for name, k in elements]})
    for label, values in columns.items():
        frame[label] = np.reshape(values, -1)[chosen].astype(float)
    more = sum(graph.variables[name].size for name in names) - len(chosen)
    return [frame, *[f"and {more:,} more elements"] * bool(more)]


@dataclass(frozen=True)
class Steps:
    """`law` has the numbers. `symbolic` is the same law with symbols for the data, or `law` again."""

    writer: Writer
    graph: Graph
    law: Conjugate
    symbolic: Conjugate

    @classmethod
    def of(cls, writer: Writer, graph: Graph, law: Conjugate) -> "Steps":
        try:
            other = conditional(writer.symbolic, [law.variable.name]) if graph is writer.graph else law
        except Declined:
            other = law
        if not (isinstance(other, Conjugate) and other.family is law.family):
            return cls(writer, graph, law, law)
        same = all(agree(a, b, writer.state) for a, b in zip(law.parameters, other.parameters, strict=True))
        return cls(writer, graph, law, other if same else law)

    @property
    def name(self) -> str:
        return self.law.variable.name

    @property
    def rows(self) -> Rows:
        return self.writer.symbols.each(self.law.variable.size)

    @property
    def _nameless(self) -> bool:
        """Whether all is numbers already, which new symbols would only hide."""
        return self.symbolic is self.law and not self.law.parents

    @property
    def origins(self) -> list[str]:
        """The prior first."""
        return sorted(
            dict.fromkeys(c.origin for c in self.symbolic.contributions), key=lambda o: o != self.name
        )

    def write(self, section: Section) -> None:
        writer, family, name = self.writer, self.law.family, user_name(self.name)
        x = f.symbol(name, () if family.event_ndim else self.rows.letters)
        given = writer.conditioning(self.graph, self.law)
        if self.graph is writer.graph:
            for origin in self.origins[:MOST_PIECES]:
                section.add(writer.role(origin, [name]), self._factor(origin))
            if len(self.origins) > MOST_PIECES:
                section.add("", f"and {len(self.origins) - MOST_PIECES:,} more factors")
        primed = {p: f.fill("{}′", "{}'", f.words(p.replace("_", " "))) for p in family.parameter_names}
        section.add(
            "kernel",
            f.proportional(writer.density(x, given), f.from_template(family.kernel, {"x": x, **primed})),
        )
        results = []
        for k, (label, symbol) in enumerate(primed.items()):
            sides = self._parameter(k, list(primed.values()))
            entry = (
                f.fill("{}[{}]", "{{}}_{{}}", symbol, *self.rows.letters)
                if family.event_ndim == 1
                else symbol
            )
            section.add("" if k else "where", f.chain(entry, *sides))
            brief = (
                sides
                and len(sides[-1].text) <= 40
                and not (family.event_ndim and self.law.parameters[k].size > 1 and self.law.parents)
            )
            results.append(f.fill("{}={}", "{} = {}", f.words(label), sides[-1]) if brief else symbol)
        section.add("result", distributed(writer.given(x, given), f.call(family.name, *results)))
        if family.remark:
            section.add("", family.remark.replace("<x>", name))
        if self.law.variable.size > 1 and not family.event_ndim:
            section.add("", "independently for each element")
        if not self.law.parents:
            self._summary(section)

    def _written(self, expr: Expr, shape: tuple[int, ...], numbers: bool) -> Formula | None:
        events = self.law.family.event_ndim
        whole = isinstance(expr, Const) and (events > 1 or (events and numbers and not self.law.parents))
        rows = Rows(size=expr.size, shape=shape) if whole else self.rows
        return self.writer.attempt(self.writer.numbers if numbers else self.writer.symbols, expr, rows)

    def _factor(self, origin: str) -> Formula:
        """A factor as a function of the variable: first with symbols, then with the data summed."""
        writer, family = self.writer, self.law.family
        density = writer.factor_density(origin)
        if family.event_ndim > 1:
            return writer.statement(origin)
        symbolic, plain = (
            totals(family, [c for c in law.contributions if c.origin == origin], False)
            for law in (self.symbolic, self.law)
        )
        sides = [self._kernel(symbolic, False), self._kernel(plain, True) or self._kernel(symbolic, True)]
        if not any(
            _base(s, f.ONE) and not is_number(c, 0) for s, c in zip(family.statistics, plain, strict=True)
        ):
            # With no power of the variable to collect, the factor reads best as it stands.
            terms = writer.log_terms([t for t in writer.symbolic.touching([self.name]) if t.origin == origin])
            if terms and terms != f.ZERO:
                sides = [f.call("exp", terms), self._kernel(plain, True)]
        if origin == self.name and not family.event_ndim and writer.graph.factors[origin].normalised:
            prior = family.parameters(
                self.law.variable,
                *totals(family, [c for c in self.symbolic.contributions if c.origin == origin]),
            )
            values = [writer.attempt(writer.symbols, p, self.rows) for p in prior]
            proper = all(
                p.bounds[0] >= 0 and p.bounds[1] > 0
                for p in family.must_be_positive(self.law.variable, *prior)
            )
            if proper and all(values):
                named = dict(zip(family.parameter_names, filter(None, values), strict=True))
                kernel = f.from_template(family.kernel, {"x": f.symbol(origin, self.rows.letters), **named})
                sides = [self._over_elements(kernel)]
        written = [side for side in sides if side]
        return f.proportional(density, *written) if written else writer.statement(origin)

    def _over_elements(self, kernel: Formula) -> Formula:
        return (
            f.summed(self.rows.letters[0], kernel, "prod")
            if self.rows.letters and kernel != f.ONE
            else kernel
        )

    def _kernel(self, coefficients: tuple[Expr, ...], numbers: bool) -> Formula | None:
        x = f.symbol(self.name, self.rows.letters)
        powers, exponents = [], []
        for statistic, coefficient in zip(self.law.family.statistics, coefficients, strict=True):
            if is_number(coefficient, 0):
                continue
            notation = self.writer.numbers if numbers else self.writer.symbols
            if statistic.kind == "power":
                coefficient = coefficient * self.law.variable.elements**statistic.exponent
            if (written := self.writer.attempt(notation, coefficient, self.rows)) is None:
                return None
            if (base := _base(statistic, x)) is not None:
                powers.append(f.raised(base, written))
            else:
                own = [] if statistic.kind == "power" else [f.words(statistic.of(x.text))]
                exponents.append(f.product([written, *own]))
        return self._over_elements(f.product(powers + [f.call("exp", f.total(exponents))] * bool(exponents)))

    def _pieces(self, law: Conjugate, of: Callable[[tuple[Expr, ...]], Expr]) -> list[Expr] | None:
        """What each factor adds to a function of the parameters, if it is a sum of such shares."""
        family, variable = law.family, law.variable

        def at(values: np.ndarray) -> Expr:
            return of(family.parameters(variable, *map(Const, values)))

        first, second = np.random.default_rng(0).uniform(1, 2, (2, len(family.statistics)))
        nothing = nothing if np.isfinite((nothing := at(0 * first)).bounds).all() else ZERO
        if not agree(at(first + second), at(first) + at(second) - nothing, {}):
            return None
        pieces = []
        for origin in dict.fromkeys([self.name, *self.origins]):
            own = [c for c in law.contributions if c.origin == origin]
            piece = of(family.parameters(variable, *totals(family, own, origin == self.name)))
            pieces.append(
                (piece if own or np.isfinite(piece.bounds).all() else ZERO)
                if origin == self.name
                else piece - nothing
            )
        return pieces if agree(add(*pieces), of(law.parameters), self.writer.state) else None

    def _parameter(self, k: int, primed: list[Formula]) -> list[Formula]:
        """The sides of an equation for one parameter: in symbols, with the data summed, and in all."""
        law, shape = self.law, self.law.family.parameter_shapes(self.law.variable)[k]
        sides: list[Formula | None] = []
        # A mean is no sum of shares, but its product with the precision is.
        for divisor in (None, *[m for m in range(len(primed)) if m != k]):

            def of(parameters: tuple[Expr, ...], m: int | None = divisor) -> Expr:
                return parameters[k] if m is None else parameters[k] * parameters[m]

            symbolic, plain = self._pieces(self.symbolic, of), self._pieces(law, of)
            if symbolic is None or plain is None or len(plain) > MOST_PIECES:
                continue
            kept = [i for i, piece in enumerate(symbolic) if not is_number(piece, 0)]
            origins = list(dict.fromkeys([self.name, *self.origins]))
            first = [
                self._scatter_matrix(origins[i], plain[i], shape)
                or self._written(symbolic[i], shape, self._nameless)
                for i in kept
            ]
            second = [
                self._written(plain[i], shape, True)
                or (
                    None
                    if len(shape) > 1 and law.family.event_ndim > 1
                    else self._written(symbolic[i], shape, True)
                )
                for i in kept
            ]
            for parts in (first, second):
                if all(parts):
                    sides.append(
                        f.product(
                            [f.total([p for p in parts if p])], [] if divisor is None else [primed[divisor]]
                        )
                    )
            break
        whole = self._written(law.parameters[k], shape, True)
        if (
            not sides
            or isinstance(law.parameters[k], Const)
            or (whole and sides[-1] and len(whole.text) < len(sides[-1].text) - 2)
        ):
            sides.append(whole)
        if not any(sides):
            sides.append(
                self._written(self.symbolic.parameters[k], shape, False)
                or f.call("f", self.writer.names(sorted(law.parents)))
            )
        return [side for side in sides if side]

    def _scatter_matrix(self, origin: str, piece: Expr, shape: tuple[int, ...]) -> Formula | None:
        """c Σ (y − m)(y − m)ᵀ, where that is what a multivariate normal adds to a matrix."""
        writer, factor = self.writer, self.writer.graph.factors[origin]
        if (
            len(shape) != 2
            or factor.law != "multivariate_normal"
            or factor.value is None
            or self.graph is not writer.graph
        ):
            return None
        mean: Tensor = factor.parameters["mu"]
        deviation = factor.value - mean
        rows = np.broadcast_to(evaluate(deviation.expr, writer.state), deviation.size).reshape(-1, shape[0])
        scatter, value = (rows.T @ rows).reshape(-1), evaluate(piece, writer.state)
        scale, letter = value[0] / scatter[0], writer.symbols.letters[0]
        centre = writer.attempt(writer.symbols, mean.expr, Rows(size=mean.size, shape=mean.shape))
        precision = writer.graph.factors[origin].parameters["cov"].expr.variables
        if (
            centre is None
            or precision != {self.name}
            or mean.size > shape[0]
            or not np.allclose(value, scale * scatter)
        ):
            return None
        y = f.symbol(origin, [letter] * (len(rows) > 1))
        y = (y if is_number(mean.expr, 0) else f.total([y, -centre])).at_least(f.ATOM)
        outer = f.fill("{} {}ᵀ", r"{}{{}}^{\top}", y, y, level=f.PRODUCT)
        return f.product([f.number(round(scale, 12)), f.summed(letter, outer) if len(rows) > 1 else outer])

    def _summary(self, section: Section) -> None:
        family, variable, values = self.law.family, self.law.variable, self.law.values({})
        if not all(p.positive for p in family.must_be_positive(variable, *self.law.parameters)):
            section.add("", "These parameters are out of range: the posterior is improper.")
        elif not family.event_ndim:
            law = family.distribution(*values)
            summary = {"mean": law.mean(), "sd": law.std(), "2.5%": law.ppf(0.025), "97.5%": law.ppf(0.975)}
            if variable.size > 1:
                section.add(
                    "",
                    *table(
                        self.graph,
                        [self.name],
                        dict(zip(family.parameter_names, values, strict=True)) | summary,
                    ),
                )
            else:
                mean, sd, low, high = (f.number(np.reshape(x, ())).written.text for x in summary.values())
                section.add("", f"mean {mean}, sd {sd}, 95% interval {low} to {high}")


def _base(statistic: Statistic, x: Formula) -> Formula | None:
    """The b for which exp(c × statistic) is b to the power c."""
    return {LOG: x, LOG_COMPLEMENT: f.total([f.ONE, -x]), LOG_DETERMINANT: f.call("det", x)}.get(statistic)

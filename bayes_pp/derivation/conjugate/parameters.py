"""The equation for one parameter of a conjugate conditional, as a sum of what each factor adds to it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayes_pp.conjugacy.conditionals.conjugate import Conjugate, totals
from bayes_pp.conjugacy.family import Exprs
from bayes_pp.derivation.notation import Notation, Rows
from bayes_pp.derivation.symbols import agree
from bayes_pp.derivation.tables import MOST_PIECES
from bayes_pp.display import formula as f
from bayes_pp.display.formula import Formula
from bayes_pp.expr.algebra import ZERO, add, is_number, lift
from bayes_pp.expr.evaluate import evaluate
from bayes_pp.expr.nodes import Const, Expr

from .setting import Setting

WORTH_SIMPLIFYING = 3  # characters that a further side of the equation must save


@dataclass(frozen=True)
class Parameter:
    """The parameter at position `k`. `symbols` has the symbol of each of the family's parameters."""

    setting: Setting
    k: int
    symbols: Sequence[Formula]

    @property
    def shape(self) -> tuple[int, ...]:
        law = self.setting.law
        return law.family.parameter_shapes(law.variable)[self.k]

    def sides(self) -> list[Formula]:
        """Up to three: the shares in symbols, the shares with the data summed, and their total."""
        setting = self.setting
        writer = setting.writer
        value = setting.law.parameters[self.k]
        sides = self._as_sums()
        total = self._written(value, writer.numbers)
        if total and (
            not sides
            or isinstance(value, Const)
            or len(total.text) <= len(sides[-1].text) - WORTH_SIMPLIFYING
        ):
            sides.append(total)
        if sides:
            return sides
        symbolic = self._written(setting.symbolic.parameters[self.k], writer.symbols)
        return [symbolic or f.call("f", writer.names(sorted(setting.law.parents)))]

    def _as_sums(self) -> list[Formula]:
        """A mean is no sum of shares, but its product with the precision is; so try such products too."""
        others = [m for m in range(len(self.symbols)) if m != self.k]
        for multiplier in (None, *others):
            symbolic = self._shares(self.setting.symbolic, multiplier)
            plain = self._shares(self.setting.law, multiplier)
            if symbolic is None or plain is None or len(plain) > MOST_PIECES:
                continue
            origins = [origin for origin, share in symbolic.items() if not is_number(share, 0)]
            in_symbols = [self._in_symbols(origin, symbolic[origin], plain[origin]) for origin in origins]
            in_numbers = [self._in_numbers(symbolic[origin], plain[origin]) for origin in origins]
            divisors = [] if multiplier is None else [self.symbols[multiplier]]
            return [
                f.product([f.total([share for share in shares if share])], divisors)
                for shares in (in_symbols, in_numbers)
                if all(shares)
            ]
        return []

    def _shares(self, law: Conjugate, multiplier: int | None) -> dict[str, Expr] | None:
        """What each factor adds to the parameter times the multiplier, if that is a sum of such shares."""
        name = self.setting.name

        def product(parameters: Exprs) -> Expr:
            return parameters[self.k] if multiplier is None else parameters[self.k] * parameters[multiplier]

        def at(sums: Sequence[Expr] | np.ndarray) -> Expr:
            return product(law.family.parameters(law.variable, *map(lift, sums)))

        first, second = np.random.default_rng(0).uniform(1, 2, (2, len(law.family.statistics)))
        offset = _or_zero(at(0 * first))
        if not agree(at(first + second), at(first) + at(second) - offset, {}):
            return None
        prior = law.prior()
        shares = {name: product(prior.parameters)}
        if not prior.contributions:
            shares[name] = _or_zero(shares[name])
        for origin in self.setting.origins:
            if origin != name:
                own = [c for c in law.contributions if c.origin == origin]
                shares[origin] = at(totals(law.family, own, with_base=False)) - offset
        return (
            shares
            if agree(add(*shares.values()), product(law.parameters), self.setting.writer.state)
            else None
        )

    def _in_symbols(self, origin: str, symbolic: Expr, plain: Expr) -> Formula | None:
        setting = self.setting
        # Where all is numbers already, new symbols would only hide them.
        all_numbers = setting.symbolic is setting.law and not setting.law.parents
        notation = setting.writer.numbers if all_numbers else setting.writer.symbols
        return self._scatter_matrix(origin, plain) or self._written(symbolic, notation)

    def _in_numbers(self, symbolic: Expr, plain: Expr) -> Formula | None:
        numbers = self.setting.writer.numbers
        written = self._written(plain, numbers)
        is_matrix = len(self.shape) > 1 and self.setting.law.family.event_ndim > 1
        return written if written or is_matrix else self._written(symbolic, numbers)

    def _written(self, expr: Expr, notation: Notation) -> Formula | None:
        """A constant matrix is written out, and so is a vector once it is all numbers."""
        law = self.setting.law
        numeric_vector = law.family.event_ndim == 1 and notation.numbers and not law.parents
        whole = isinstance(expr, Const) and (law.family.event_ndim > 1 or numeric_vector)
        rows = Rows(size=expr.size, shape=self.shape) if whole else self.setting.rows
        return self.setting.writer.attempt(notation, expr, rows)

    def _scatter_matrix(self, origin: str, share: Expr) -> Formula | None:
        """c Σ (y − m)(y − m)ᵀ, where that is what a multivariate normal adds to a matrix."""
        writer = self.setting.writer
        factor = writer.graph.factors[origin]
        if len(self.shape) != 2 or factor.law != "multivariate_normal" or factor.value is None:
            return None
        order = self.shape[0]
        mean = factor.parameters["mu"]
        own_matrix = factor.parameters["cov"].expr.variables == {self.setting.name}
        if self.setting.graph is not writer.graph or not own_matrix or mean.size > order:
            return None
        deviation = factor.value - mean
        rows = np.broadcast_to(evaluate(deviation.expr, writer.state), deviation.size).reshape(-1, order)
        scatter = (rows.T @ rows).reshape(-1)
        value = evaluate(share, writer.state)
        multiple = value[0] / scatter[0]
        centre = writer.attempt(writer.symbols, mean.expr, Rows(size=mean.size, shape=mean.shape))
        if centre is None or not np.allclose(value, multiple * scatter):
            return None
        letter = writer.symbols.letters[0]
        y = f.symbol(origin, [letter] if len(rows) > 1 else [])
        y = (y if is_number(mean.expr, 0) else f.total([y, -centre])).at_least(f.ATOM)
        outer = f.fill("{} {}ᵀ", r"{}{{}}^{\top}", y, y, level=f.PRODUCT)
        return f.product([f.number(round(multiple, 12)), f.summed(letter, outer) if len(rows) > 1 else outer])


def _or_zero(value: Expr) -> Expr:
    """Without any statistics, a mean is 0 / 0, which adds nothing."""
    return value if np.isfinite(value.bounds).all() else ZERO

"""The posterior of one connected part of a model: collapsed laws over an integrated remainder."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from bayes_pp.conjugacy.collapse import Improper
from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.conjugacy.conditionals.conjugate import Conjugate
from bayes_pp.conjugacy.elements import NORMAL
from bayes_pp.conjugacy.linear_forms import LinearForm
from bayes_pp.conjugacy.statistics import Declined, decompose
from bayes_pp.expr.algebra import ZERO, is_op
from bayes_pp.expr.cost import batches
from bayes_pp.expr.nodes import Const, Expr, Ref
from bayes_pp.expr.rows import full, is_identity
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.charts import SUFFIX, user_name
from bayes_pp.graph.factors import Graph
from bayes_pp.posterior.marginals.averages import Average
from bayes_pp.posterior.marginals.base import Marginal, Selection, Tabulated
from bayes_pp.posterior.marginals.composed import Affine, SideBySide
from bayes_pp.posterior.marginals.curves import Curves
from bayes_pp.posterior.marginals.given import Given, of_function
from bayes_pp.posterior.marginals.kernels import LAW_KERNELS
from bayes_pp.posterior.marginals.mixture import Mixture
from bayes_pp.posterior.quadrature.rules import Rule, integrate

from .errors import NoExactPosterior
from .plan import Plan, make_plan
from .rounding import guarded, qr_may_help

MOST_ROUNDING = 5e-5  # in posterior standard deviations


class Solution:
    def __init__(self, plan: Plan, rule: Rule) -> None:
        self.plan, self.rule = plan, rule
        self._blocks: dict[Conditional, Given] = {}
        self.law_of = {v.name: law for law in plan.laws for v in law.variables}

    @classmethod
    def of(cls, graph: Graph, keep: Collection[str] = ()) -> "Solution":
        """Gaussian blocks go through their precision matrices; if rounding spoils that, through QR."""
        try:
            plan = make_plan(graph, keep)
        except Improper:
            return cls._solved(make_plan(graph, keep, careful=True))
        try:
            return cls._solved(plan)
        except NoExactPosterior:
            if not any(map(qr_may_help, plan.laws)):
                raise
        return cls._solved(make_plan(graph, keep, careful=True))

    @classmethod
    def _solved(cls, plan: Plan) -> "Solution":
        solution = cls(plan, integrate(guarded(plan.rest, plan.laws)))
        for law in plan.laws:
            if law.normal:
                solution.rule = solution._with_rounding(law)
        return solution

    def _with_rounding(self, law: Conditional) -> Rule:
        """Count the rounding of a normal block into the error, or refuse if it is too much."""
        rule, rng = self.rule, np.random.default_rng(0)
        # Picked by the root of their weight, since rounding is worst in the tails, where a scale is small.
        flatter = replace(rule.nodes, log_weights=rule.nodes.log_weights / 2)
        picked = flatter.spread(int(np.clip(1e6 / law.cost, 5, 200)))
        state, weights = dict(rule.nodes[picked].state), np.sqrt(rule.nodes.weights[picked])
        for scale in self.collapsed(law.parents):
            state |= scale.draw(state, len(picked), rng)
        relative, in_sds = (
            float((np.fmin(x, 1) * weights).sum() / weights.sum()) for x in law.rounding(state)
        )
        if rule.grid is not None and relative + in_sds < MOST_ROUNDING:
            return replace(rule, error=max(rule.error, relative + in_sds))
        try_qr = qr_may_help(law) and not self.plan.careful
        if rule.grid is None and relative < (1e-12 if try_qr else 1e-9) and in_sds < 1e-3:
            return rule
        names = ", ".join(user_name(v.name) for v in law.variables)
        raise NoExactPosterior(
            f"floating point cannot resolve {names}: the posterior is improper, "
            "the covariates nearly collinear or the data too far from zero; try centring them"
        )

    @property
    def method(self) -> str:
        if self.rule.grid is not None:
            return "quadrature"
        summed = any(law.discrete for law in self.plan.laws)
        return "enumeration" if summed or self.rule.surface.listed else "closed form"

    def collapsed(self, names: Iterable[str]) -> list[Conditional]:
        return list(dict.fromkeys(self.law_of[name] for name in sorted(names) if name in self.law_of))

    def mixture(self, shape: tuple[int, ...], given: Given) -> Marginal:
        return Mixture(shape, self._average(given))

    def _average(self, given: Given, with_cdf: bool = True) -> Average:
        return Average.over(self.rule, given, with_cdf)

    def marginal(self, tensor: Tensor) -> Marginal:
        """The law of each element of a function of the variables; Declined if this plan cannot give it."""
        expr, shape = tensor.expr, tensor.shape
        laws = self.collapsed(expr.variables)
        if not laws:
            return self._of_remainder(tensor)
        if isinstance(expr, Ref) and isinstance(expr.index, Const):
            variable = next(v for v in laws[0].variables if v.name == expr.name)
            if tensor.size == variable.size and is_identity(expr.index, variable.size):
                return self._of_collapsed(expr.name, shape)
            whole = self._of_collapsed(expr.name, variable.shape)
            return Selection(whole, full(expr.index.values, tensor.size).reshape(shape))
        if all(law.normal for law in laws) and is_op(expr, "exp"):
            given = self.linear(expr.children[0], tensor.size)
            if given.kernel is NORMAL:
                return self.mixture(shape, replace(given, kernel=LAW_KERNELS["lognormal"]))
        if len(laws) == 1 and isinstance(laws[0], Conjugate) and not laws[0].normal:
            return self._of_power(laws[0], tensor)
        return self.mixture(shape, self.linear(expr, tensor.size))

    def _of_power(self, law: Conjugate, tensor: Tensor) -> Marginal:
        """A multiple of one element plus a constant; for the gamma families, of any power of it."""
        size = tensor.size
        form = decompose(tensor.expr, size, frozenset([law.variable.name]))
        if form is None or len(form.parts) != 1:
            raise Declined("it is not a simple function of one collapsed variable")
        (part,) = form.parts
        index, offset, multiple = (
            x.values if isinstance(x, Const) else None for x in (part.index, form.rest, part.coefficient)
        )
        if index is None or offset is None or multiple is None or not multiple.all() or part.rows is not None:
            raise Declined("it mixes a collapsed variable with others")
        kernel = law.family.power_law(part.statistic.exponent) if part.statistic.kind == "power" else None
        if kernel is None:
            raise Declined("it is not linear in a collapsed variable")
        given = replace(self.given(law.variable.name), kernel=kernel)
        inner = Selection(self.mixture(law.variable.shape, given), full(index, size).reshape(tensor.shape))
        return Affine(inner, full(offset, size), full(multiple, size))

    def linear(self, expr: Expr, size: int, noise: Expr = ZERO) -> Given:
        """A linear form in collapsed normal variables, with normal noise of that standard deviation."""
        laws = self.collapsed(expr.variables | noise.variables)
        return self._over_scale(LinearForm.of(expr, size, [law for law in laws if law.normal], noise), laws)

    def _over_scale(self, form: LinearForm, laws: list[Conditional]) -> Given:
        """The form's law, averaged over the one collapsed scale that `laws` may hold or depend on."""
        parents = frozenset().union(*[law.parents for law in laws if law.normal])
        scales = list(dict.fromkeys(self.collapsed(parents) + [law for law in laws if not law.normal]))
        if not scales:
            return Given.of(form.normal())
        if len(scales) > 1 or self.collapsed(scales[0].parents):
            raise Declined("it is not a linear form in normal variables")
        return Given.of(form.student(scales[0]))

    def given(self, name: str) -> Given:
        """A collapsed variable's elements; for a finite one, the chance of each value of each element."""
        law = self.law_of[name]
        if not law.normal or (law.independent and not self.collapsed(law.parents)):
            return Given.of(law.marginal(name))
        if law not in self._blocks:
            self._blocks[law] = self._over_scale(LinearForm.of_block(law), [law])
        return self._blocks[law].part(law.spans[name])

    def _of_collapsed(self, name: str, shape: tuple[int, ...]) -> Marginal:
        variable, given = next(v for v in self.law_of[name].variables if v.name == name), self.given(name)
        if not variable.discrete:
            return self.mixture(shape, given)
        return self.table(shape, given, variable.lower.min() + np.arange(variable.states))

    def table(self, shape: tuple[int, ...], chances: Given, values: np.ndarray) -> Marginal:
        average = self._average(chances, with_cdf=False)
        return Tabulated(shape, values, average.moments()[0].reshape(-1, len(values)), average.rule.error)

    @staticmethod
    def _is_tied(expr: Expr) -> bool:
        """Whether it reads a manifold's coordinates, of which a triangular factor's zeros are a function."""
        return all(name.endswith(SUFFIX) for name in expr.variables)

    def _of_remainder(self, tensor: Tensor) -> Marginal:
        expr, shape, size, surface = tensor.expr, tensor.shape, tensor.size, self.rule.surface
        given = of_function(expr, size)
        if expr.variables <= surface.listed.keys():
            rule = self._average(given, with_cdf=False).rule
            return Tabulated.of_atoms(
                shape, given.parameters(rule.nodes.state)[0], rule.nodes.weights, rule.error
            )
        if not expr.variables.isdisjoint(surface.listed):
            raise Declined("it mixes discrete and continuous variables")
        trial = given.parameters(self.rule.nodes[:: 1 + len(self.rule.nodes) * size // 10**6].state)[0]
        if len(trial) > 9 and (fixed := np.ptp(trial, axis=0) == 0).any() and self._is_tied(expr):
            known, moving = np.flatnonzero(fixed), np.flatnonzero(~fixed)
            if not len(moving):
                return Tabulated(shape, trial[:1].T, np.ones((size, 1)))
            parts = [
                (known, Tabulated(known.shape, trial[0, known, None], np.ones((len(known), 1)))),
                (moving, self._of_remainder(tensor.pick(moving))),
            ]
            return SideBySide(shape, parts)
        lower, upper = (np.full(size, bound) for bound in expr.bounds)
        if isinstance(expr, Ref) and isinstance(expr.index, Const):
            variable = surface.graph.variables[expr.name]
            lower, upper = (
                full(x, variable.size)[full(expr.index.values, size)]
                for x in (variable.lower, variable.upper)
            )
        return Curves(shape, self._average(given, with_cdf=False), lower, upper)

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Independent joint draws: the remainder, then each collapsed block in the reverse order."""
        state = self.rule.draw(count, rng)
        for law in reversed(self.plan.laws):
            parts = [
                law.draw({name: state[name][rows] for name in law.parents}, rows.stop - rows.start, rng)
                for rows in batches(count, law.cost / 4)
            ]
            state |= {v.name: np.concatenate([part[v.name] for part in parts]) for v in law.variables}
        return state

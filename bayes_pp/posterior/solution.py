"""The posterior of one connected part of a model: collapsed laws over an integrated remainder."""

from __future__ import annotations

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
from bayes_pp.graph.factors import Graph
from bayes_pp.posterior.functions.gridded import Gridded
from bayes_pp.posterior.marginals.averages import AveragedLaws
from bayes_pp.posterior.marginals.base import Marginal
from bayes_pp.posterior.marginals.composed import Affine
from bayes_pp.posterior.marginals.given import Given
from bayes_pp.posterior.marginals.laws import STATED_LAWS, with_points
from bayes_pp.posterior.marginals.mixture import Mixture
from bayes_pp.posterior.marginals.tabulated import Tabulated
from bayes_pp.posterior.quadrature.rules import QuadratureRule, integrate

from .errors import NoExactPosterior, TooMuchWork
from .plan import ExactPlan, make_plan
from .rounding import guarded, qr_may_help
from .surface import listing

# On the rounding of a normal block, relative and in standard deviations together, beside a quadrature.
MOST_ROUNDING = 5e-5
# On that of a closed form. A block that QR could solve better is held to the second relative limit.
MOST_RELATIVE_ROUNDING = 1e-9
MOST_RELATIVE_ROUNDING_BEFORE_QR = 1e-12
MOST_ROUNDING_IN_SDS = 1e-3
ROUNDING_WORK = 1e6
ROUNDING_NODES = (5, 200)  # the fewest and the most at which rounding is measured
MOST_SEPARATE_VARIABLES = 8  # a block of more is tested as one vector, since each test solves it all
ATOM_NODES = 64  # at which a point mass is tested for staying in place


class Solution:
    """A plan, with a rule that integrates over its remainder."""

    def __init__(self, plan: ExactPlan, rule: QuadratureRule) -> None:
        self.plan = plan
        self.rule = rule
        self.law_of = {name: law for law in plan.laws for name in law.names}
        self._blocks: dict[Conditional, Given] = {}
        self._block_marginals: dict[Conditional, Marginal] = {}

    @classmethod
    def of(cls, graph: Graph, keep: Collection[str] = ()) -> Solution:
        """Gaussian blocks go through their precision matrices; if rounding spoils that, through QR."""
        try:
            plan = make_plan(graph, keep)
        except Improper:
            return cls._solved(make_plan(graph, keep, careful=True))
        try:
            return cls._solved(plan)
        except NoExactPosterior as refusal:
            if isinstance(refusal, TooMuchWork) or not any(map(qr_may_help, plan.laws)):
                raise
        return cls._solved(make_plan(graph, keep, careful=True))

    @classmethod
    def _solved(cls, plan: ExactPlan) -> Solution:
        solution = cls(plan, integrate(guarded(plan.rest, plan.laws)))
        for law in plan.laws:
            if law.normal:
                solution.rule = solution._with_rounding(law)
        return solution

    def _with_rounding(self, law: Conditional) -> QuadratureRule:
        """Count the rounding of a normal block into the error, or refuse if it is too much."""
        relative, in_sds = self._rounding(law)
        if self.rule.grid is not None:
            if relative + in_sds < MOST_ROUNDING:
                return replace(self.rule, error=max(self.rule.error, relative + in_sds))
        else:
            qr_is_next = qr_may_help(law) and not self.plan.careful
            limit = MOST_RELATIVE_ROUNDING_BEFORE_QR if qr_is_next else MOST_RELATIVE_ROUNDING
            if relative < limit and in_sds < MOST_ROUNDING_IN_SDS:
                return self.rule
        raise NoExactPosterior(
            f"Floating point cannot resolve {listing(law.names)}: the posterior is improper, the covariates "
            "are nearly collinear, or the data are too far from zero. Try centring them."
        )

    def _rounding(self, law: Conditional) -> tuple[float, float]:
        """The average relative error of a normal block's solution, and that of its mean in sds."""
        nodes = self.rule.nodes
        # Picked by the root of their weight, since rounding is worst in the tails, where a scale is small.
        flatter = replace(nodes, log_weights=nodes.log_weights / 2)
        picked = flatter.spread(int(np.clip(ROUNDING_WORK / law.cost, *ROUNDING_NODES)))
        state = dict(nodes[picked].state)
        rng = np.random.default_rng(0)
        for scale in self.collapsed(law.parents):
            state |= scale.draw(state, len(picked), rng)
        weights = np.sqrt(nodes.weights[picked])
        relative, in_sds = (
            float((np.fmin(x, 1) * weights).sum() / weights.sum()) for x in law.rounding(state)
        )
        return relative, in_sds

    @property
    def method(self) -> str:
        if self.rule.grid is not None:
            return "quadrature"
        summed = self.rule.surface.listed or any(law.discrete for law in self.plan.laws)
        return "enumeration" if summed else "closed form"

    def collapsed(self, names: Iterable[str]) -> list[Conditional]:
        """The laws of those of the named variables that are not in the remainder."""
        return list(dict.fromkeys(self.law_of[name] for name in sorted(names) if name in self.law_of))

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Independent joint draws: the remainder, then each collapsed block in the reverse order."""
        state = self.rule.draw(count, rng)
        for law in reversed(self.plan.laws):
            parts = [
                law.draw({name: state[name][rows] for name in law.parents}, rows.stop - rows.start, rng)
                for rows in batches(count, law.cost)
            ]
            state |= {name: np.concatenate([part[name] for part in parts]) for name in law.names}
        return state

    def given(self, name: str) -> Given:
        """A collapsed variable's elements; for a finite one, the chance of each value of each element."""
        law = self.law_of[name]
        if not law.normal or (law.independent and not self.collapsed(law.parents)):
            return Given.of(law.marginal(name))
        return self._block(law).part(law.spans[name])

    def linear(self, expr: Expr, size: int, noise: Expr = ZERO) -> Given:
        """A linear form in collapsed normal variables, with normal noise of that standard deviation."""
        laws = self.collapsed(expr.variables | noise.variables)
        return self._over_scale(LinearForm.of(expr, size, [law for law in laws if law.normal], noise), laws)

    def _block(self, law: Conditional) -> Given:
        if law not in self._blocks:
            self._blocks[law] = self._over_scale(LinearForm.of_block(law), [law])
        return self._blocks[law]

    def _over_scale(self, form: LinearForm, laws: list[Conditional]) -> Given:
        """The form's law, averaged over the one collapsed scale that `laws` may hold or depend on."""
        parents = frozenset().union(*[law.parents for law in laws if law.normal])
        scales = list(dict.fromkeys(self.collapsed(parents) + [law for law in laws if not law.normal]))
        if not scales:
            return Given.of(form.normal())
        if len(scales) > 1 or self.collapsed(scales[0].parents):
            raise Declined("it is not a linear form in normal variables")
        return Given.of(form.student(scales[0]))

    def mixture(self, shape: tuple[int, ...], given: Given) -> Marginal:
        return Mixture(shape, AveragedLaws(self.rule, given))

    def table(self, shape: tuple[int, ...], chances: Given, values: np.ndarray) -> Marginal:
        """From the chance of each of some values for each element."""
        average = AveragedLaws(self.rule, chances, with_cdf=False)
        return Tabulated(shape, values, average.moments()[0].reshape(-1, len(values)), average.rule.error)

    def marginal(self, tensor: Tensor) -> Marginal:
        """The law of each element of a function of the variables; Declined if this plan cannot give it."""
        expr = tensor.expr
        laws = self.collapsed(expr.variables)
        if not laws:
            listed = expr.variables <= self.rule.surface.listed.keys()
            return self._of_listed(tensor) if listed else Gridded(self.rule, tensor)
        if isinstance(expr, Ref) and isinstance(expr.index, Const):
            whole = self._of_collapsed(expr.name)
            if whole.shape == tensor.shape and is_identity(expr.index, whole.size):
                return whole
            return whole.select(full(expr.index.values, tensor.size).reshape(tensor.shape))
        if len(laws) == 1 and isinstance(laws[0], Conjugate) and not laws[0].normal:
            return self._of_power(laws[0], tensor)
        return self._of_normal(tensor)

    def _of_listed(self, tensor: Tensor) -> Marginal:
        given = Given.of_function(tensor.expr, tensor.size)
        rule = AveragedLaws(self.rule, given, with_cdf=False).rule
        [values] = given.parameters(rule.nodes.state)
        return Tabulated.of_atoms(tensor.shape, values.T, rule.nodes.weights, rule.error)

    def _of_collapsed(self, name: str) -> Marginal:
        law = self.law_of[name]
        variable = law.variables[law.names.index(name)]
        if variable.discrete:
            return self.table(
                variable.shape, self.given(name), variable.lower.min() + np.arange(variable.states)
            )
        if len(law.variables) <= MOST_SEPARATE_VARIABLES:
            return self.mixture(variable.shape, self.given(name))
        if law not in self._block_marginals:
            self._block_marginals[law] = self.mixture((law.size,), self._block(law))
        return self._block_marginals[law].select(np.arange(law.size)[law.spans[name]].reshape(variable.shape))

    def _of_power(self, law: Conjugate, tensor: Tensor) -> Marginal:
        """A multiple of one element plus a constant; for the gamma families, of any power of it."""
        form = decompose(tensor.expr, tensor.size, frozenset(law.names))
        if form is None or len(form.parts) != 1:
            raise Declined("it is not a simple function of one collapsed variable")
        [part] = form.parts
        index, offset, multiple = part.index, form.rest, part.coefficient
        if not (isinstance(index, Const) and isinstance(offset, Const) and isinstance(multiple, Const)):
            raise Declined("it mixes a collapsed variable with others")
        power_law = law.family.power_law(part.statistic.exponent) if part.statistic.kind == "power" else None
        if power_law is None or part.rows is not None or not multiple.values.all():
            raise Declined("it is not a multiple of a power of a collapsed variable")
        powers = self.mixture(law.variable.shape, replace(self.given(law.variable.name), law=power_law))
        inner = powers.select(full(index.values, tensor.size).reshape(tensor.shape))
        return Affine(inner, full(offset.values, tensor.size), full(multiple.values, tensor.size))

    def _of_normal(self, tensor: Tensor) -> Marginal:
        """A linear form in normal variables, or its exponential. Where it has no spread it is a point."""
        exponential = is_op(tensor.expr, "exp")
        given = self.linear(tensor.expr.children[0] if exponential else tensor.expr, tensor.size)
        if exponential and given.law is not NORMAL:
            raise Declined("it is the exponential of a Student's t")
        if self._has_moving_points(given):
            raise Declined("in some states it is a function of the other continuous variables alone")
        law = with_points(STATED_LAWS["lognormal"], np.exp) if exponential else with_points(given.law)
        return self.mixture(tensor.shape, replace(given, law=law))

    def _has_moving_points(self, given: Given) -> bool:
        """Whether a component with no spread moves over the grid, so that it is no atom of the mixture."""
        if self.rule.grid is None:
            return False
        nodes = self.rule.nodes
        here = nodes[nodes.spread(ATOM_NODES)].state
        elsewhere = {v.name: np.roll(here[v.name], ATOM_NODES // 3, 0) for v in self.rule.surface.continuous}
        *_, place, scale = given.parameters(here)
        *_, other_place, other_scale = given.parameters({**here, **elsewhere})
        return bool(((scale == 0) & (other_scale == 0) & (place != other_place)).any())

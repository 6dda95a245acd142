"""Hold a posterior or conditional that was derived by hand against the model's own density."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pymc as pm

from bayes_pp.bridge.density import LogDensity
from bayes_pp.bridge.reading.read import read_model
from bayes_pp.conjugacy.collapse import Improper
from bayes_pp.display.text import printable
from bayes_pp.expr.evaluate import State
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.labels import element_names
from bayes_pp.posterior.errors import NoExactPosterior

from .laws import Elementwise, Stated
from .marginal import exact_marginal
from .probes import Density, Unusable, ratio
from .reading import Claim, read_claim
from .result import CheckResult, Finding, Outcome
from .states import States, Trial
from .truth import Truth, cells, in_the_way, integrated, of_element
from .verdict import Verdict, brief

STATES, STATES_IF_COSTLY = 10, 4
SMALL_MODEL = 5_000  # numbers in the density, up to which every probe is affordable
MOST_SINGLE_ELEMENTS = 400


def check(model: pm.Model, claims: Mapping[str, Any]) -> CheckResult:
    """Judge claimed posteriors by the model's own density, without sampling.

    Args:
        model: any PyMC model.
        claims: for each free variable, by name, a frozen SciPy distribution, a PyMC `.dist(...)`, a list
            of these with one for each row, or a function that returns any of them. A distribution claims
            the marginal posterior. A function claims the conditional given the variables that its arguments
            name; all others are integrated out.

    Returns:
        A mapping from each name to its finding, with `.ok`, `.outcome` ("right", "rounded", "wrong" or
        "undecided") and `.plot()`. Printed, it names the slip in a wrong claim.

    Raises:
        ValueError: if a claim is not a distribution of the variable's shape, or names an unknown variable.

    Example:
        >>> bp.check(model, {"tau": lambda mu: stats.gamma(3.5, scale=1 / (1 + ((y - mu) ** 2).sum() / 2))})
    """
    graph = read_model(model)
    if not isinstance(claims, Mapping) or not claims:
        raise ValueError("claims must map at least one variable's name to a distribution")
    read = [read_claim(model, graph, name, source) for name, source in claims.items()]
    states, pymc = States(graph), cache(partial(LogDensity, model))
    with np.errstate(all="ignore"):
        return CheckResult([_Hearing(claim, graph, states, pymc).finding() for claim in read])


def assert_posterior(model: pm.Model, claims: Mapping[str, Any], *, rounding: bool = True) -> CheckResult:
    """`check` for a test suite: raises AssertionError, naming the slip, unless every claim is right.

    An undecided claim fails. With `rounding=False`, so does one that is right only up to rounding.
    """
    __tracebackhide__ = True
    result = check(model, claims)
    if not (result.ok if rounding else result.outcome == "right"):
        raise AssertionError(str(result))
    return result


class _Ruling(Exception):
    """A verdict reached without comparing densities."""

    def __init__(self, outcome: Outcome, reason: str) -> None:
        self.outcome, self.reason = outcome, reason


class _Hearing:
    """One claim, heard at state after state until one shows it wrong."""

    def __init__(self, claim: Claim, graph: Graph, states: States, pymc: Any) -> None:
        self.claim, self.graph, self.states, self.pymc = claim, graph, states, pymc
        self.variable, self.name = claim.variable, claim.variable.name
        self.hidden = in_the_way(graph, self.name, claim.given)
        self.varies = bool(claim.given or claim.one_at_a_time)
        self.small = cells(graph) <= SMALL_MODEL
        self.notes: dict[str, None] = {}
        self.state: State = {}
        self._outside = False

    @cached_property
    def truth(self) -> Truth:
        return Truth(
            self.variable, integrated(self.graph, self.name, self.claim.given), self.graph, self.pymc
        )

    def finding(self) -> Finding:
        given = tuple(name for name in self.claim.arguments if name in self.graph.outputs)
        given = tuple("its other elements" if name == self.name else name for name in given)
        finding = partial(Finding, self.name, given)
        try:
            verdict = self._if_independent() or self._worst()
        except _Ruling as ruling:
            return finding(
                ruling.outcome, (ruling.reason,), self._where() if ruling.outcome == "wrong" else ()
            )
        except Improper as error:
            return finding("wrong", (str(error),))
        self.state = verdict.trial.state
        where = self._where() if verdict.outcome != "right" else ()
        slips = tuple(verdict.words()) if verdict.outcome != "right" else ()
        return finding(verdict.outcome, slips, (*where, *self.notes), verdict.curves)

    def _if_independent(self) -> Verdict | None:
        """What cannot be collapsed need not be, if the claim holds whatever values it takes."""
        if not in_the_way(self.truth.graph, self.name, self.claim.given):
            return None
        claim = replace(self.claim, given=(*self.claim.given, *self.hidden))
        direct = _Hearing(claim, self.graph, self.states, self.pymc)
        try:
            verdict = direct._worst()
        except _Ruling:
            return None
        if verdict.outcome != "right":
            return None
        self.notes = direct.notes | {f"it does not depend on {', '.join(self.hidden)}": None}
        return verdict

    def _worst(self) -> Verdict:
        kept, heard, count = None, 0, STATES if self.small else STATES_IF_COSTLY
        for trial in self._trials(count):
            self.state, counted = trial.state, False
            for verdict in self._verdicts(trial, heard, count):
                if verdict.outcome == "wrong":
                    return verdict
                if verdict.outcome != "undecided":
                    counted = True
                    if kept is None or (verdict.outcome, kept.outcome) == ("rounded", "right"):
                        kept = verdict
            heard += counted
        if kept is None or (self.varies and heard < min(count, 3)):
            raise _Ruling("undecided", "too few states were found at which both densities can be computed")
        if self.varies:
            self.notes[f"held at {heard} states of the model"] = None
        return kept

    def _trials(self, count: int) -> Iterator[Trial]:
        if self.varies:
            yield from self.states.spread(self.claim.given, count)
        elif (state := self.states.any()) is not None:
            yield Trial(state, True)

    def _verdicts(self, trial: Trial, rank: int, count: int) -> Iterator[Verdict]:
        if (stated := self._stated(trial.state)) is None:
            return
        thorough = self.small and rank < 2
        truth, name_of = self.truth, self._name_of

        def heard(law: Stated, density: Density, ours: Any = None, name_of: Any = name_of) -> Verdict:
            try:
                return Verdict(
                    self.claim,
                    trial,
                    law,
                    density,
                    ratio(law, density, thorough and not density.confirms),
                    ours,
                    name_of,
                )
            except Unusable:
                raise _Ruling(
                    "undecided", "floating point cannot hold the densities where your distribution lies"
                ) from None

        if self.hidden:
            self.notes[f"{', '.join(self.hidden)} integrated out"] = None
        if in_the_way(truth.graph, self.name, self.claim.given):
            yield heard(stated, self._marginal(stated, trial.state))
            return
        density = truth.at(trial.state)
        if getattr(
            self.claim.source, "error", 0
        ):  # a marginal from `exact` by quadrature is itself only near
            density = replace(density, accuracy=5e-3, negligible=1e-4)
        if self.claim.one_at_a_time:
            if not isinstance(stated, Elementwise):
                raise ValueError(
                    f"the claim for {self.name} takes {self.name}, so it must be one for each element"
                )
            for i in self._elements(rank, count):
                yield heard(
                    stated.element(i), of_element(density, trial.state, i), None, lambda _, i=i: name_of(i)
                )
            return
        apart = isinstance(stated, Elementwise) and not truth.independent
        verdict = heard(stated, density, truth.law)
        if not apart or verdict.found.constant:
            yield verdict
        elif self.varies and not self.hidden:
            self.notes[
                f"the elements of {self.name} may depend on each other: give a multivariate distribution, or "
                f"let the function take {self.name} too, for each element given the others"
            ] = None
            yield verdict
        else:
            self.notes["each element's marginal was judged; together the elements are not independent"] = None
            yield heard(stated, self._marginal(stated, trial.state))

    def _name_of(self, position: int) -> str:
        return element_names(self.graph, self.name, np.array([position]))[0]

    def _elements(self, rank: int, count: int) -> list[int]:
        """A share of the elements for each state, and always both ends, where a formula differs."""
        size = self.variable.size
        chosen = np.unique(np.linspace(0, size - 1, MOST_SINGLE_ELEMENTS).round().astype(int))
        if len(chosen) < size:
            self.notes[f"{len(chosen)} of the {size:,} elements were judged"] = None
        return sorted({0, size - 1, *(chosen if size <= 8 else chosen[rank % count :: count]).tolist()})

    def _stated(self, state: State) -> Stated | None:
        """None where the user's own arithmetic overflowed into NaN, which says nothing of their algebra."""
        overflows: list[str] = []
        try:
            with np.errstate(over="call", under="call", call=lambda kind, _: overflows.append(kind)):
                stated = self.claim.at(state)
        except Exception as error:
            where = f" ({printable(self._where()[0])})" if self._where() else ""
            kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
            raise ValueError(f"the claim for {self.name}{where}: {kind}{error}") from error
        if stated.discrete != self.variable.discrete:
            kinds = ("continuous", "discrete")
            reason = (
                f"{self.name} is {kinds[self.variable.discrete]}, your distribution {kinds[stated.discrete]}"
            )
            raise _Ruling("wrong", reason)
        if isinstance(stated, Elementwise):
            low, middle, high = stated.at([1e-9, 0.5, 1 - 1e-9])
            if np.isnan(middle).any() or np.isnan(stated.parameters.get("p", 0.0)).any():
                if overflows:
                    return None
                raise _Ruling("wrong", f"these are not valid parameters for {stated.family}")
            self._outside = bool((low < self.variable.lower).any() or (high > self.variable.upper).any())
        return stated

    def _marginal(self, stated: Stated, state: State) -> Density:
        """Each element's marginal, from `exact`."""
        try:
            if self.claim.one_at_a_time or not isinstance(stated, Elementwise):
                raise NoExactPosterior(f"the joint density of {self.name}'s elements has no closed form")
            density, error = exact_marginal(self.graph, self.name, {n: state[n] for n in self.claim.given})
            if error and stated.rough:
                raise NoExactPosterior("it takes quadrature, and then a SciPy distribution's quantiles")
        except NoExactPosterior as refusal:
            if isinstance(stated, Elementwise) and self._outside:
                ends = f"{self.variable.lower.min():g} to {self.variable.upper.max():g}"
                raise _Ruling(
                    "wrong", f"your distribution has mass outside the range of {self.name}, {ends}"
                ) from None
            others = [name for name in self.graph.blanket([self.name]) if name not in self.claim.given]
            advice = (
                f"; a function of {', '.join([*self.claim.given, *others])} can be judged" if others else ""
            )
            raise _Ruling("undecided", f"this marginal cannot be integrated: {refusal}{advice}") from None
        if error:
            self.notes[
                f"the marginal comes from quadrature, so probabilities were compared to {error:.0e}"
            ] = None
        return density

    def _where(self) -> tuple[str, ...]:
        values = self.claim.values(self.state) if self.state else {}
        shown = [f"{name} = {brief(x)}" for name, x in values.items() if name in self.graph.outputs]
        return (f"at {', '.join(shown)}",) if shown else ()

"""Hold a posterior or conditional that was derived by hand against the model's own density."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pymc as pm

from bayes_pp.bridge.density import LogDensity
from bayes_pp.bridge.interrupts import interruptible
from bayes_pp.bridge.reading.read import read_model
from bayes_pp.conjugacy.collapse import Improper
from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.display.names import listed, named
from bayes_pp.display.text import printable
from bayes_pp.expr.evaluate import State
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.labels import element_names
from bayes_pp.posterior.errors import NoExactPosterior

from .curves import curves
from .density import TrueDensity
from .distributions import ClaimedLaw, Elementwise
from .judgement import Judgement
from .probes import QUICK, THOROUGH, Effort, Unusable
from .ratio import ratio
from .reading import Claim, read_claim
from .result import CheckResult, ClaimResult, Outcome
from .rounding import rounded_decimals
from .states import States, TrialState
from .truth import Truth, cells, exact_marginal, integrated
from .wording import brief, sentences

SMALL_MODEL = 5_000  # numbers in the density, up to which every probe is affordable
STATES = 10
STATES_IF_LARGE = 4
THOROUGH_STATES = 2  # of a small model; the rest get fewer points
FEWEST_STATES = 3  # at which a conditional has to hold
MOST_SINGLE_ELEMENTS = 400  # each judged given the others, at one of the states
FEW_ELEMENTS = 8  # each judged at every state
FAR_TAIL = 1e-9  # a claim with this much probability outside the variable's range is wrong
# A marginal that `exact` found by quadrature is itself only this near.
QUADRATURE_ACCURACY = 5e-3
QUADRATURE_NEGLIGIBLE = 1e-4


@interruptible()
def check(model: pm.Model, claims: Mapping[str, Any]) -> CheckResult:
    """Judge claimed posteriors by the model's own density, without sampling.

    Args:
        model: any PyMC model.
        claims: for each free variable, by name, a frozen SciPy distribution, a PyMC `.dist(...)`, a list or
            Series of these with one for each row, or a function that returns any of them. A distribution
            claims the marginal posterior. A function claims the conditional given the variables that its
            arguments name; all others are integrated out.

    Returns:
        A mapping from each name to its result, with `.ok`, `.outcome` ("right", "rounded", "wrong" or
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
    states = States(graph)
    pymc = cache(partial(LogDensity, model))
    with np.errstate(all="ignore"):
        return CheckResult([_ClaimCheck(claim, graph, states, pymc).result() for claim in read])


def assert_posterior(model: pm.Model, claims: Mapping[str, Any], *, rounding: bool = True) -> CheckResult:
    """`check` for a test suite: raises AssertionError, naming the slip, unless every claim is right.

    An undecided claim fails. With `rounding=False`, so does one that is right only up to rounding.
    """
    __tracebackhide__ = True
    result = check(model, claims)
    if not (result.ok if rounding else result.outcome == "right"):
        raise AssertionError(str(result))
    return result


class _Settled(Exception):
    """An outcome that was reached without comparing densities."""

    def __init__(self, outcome: Outcome, reason: str) -> None:
        self.outcome = outcome
        self.reason = reason


class _ClaimCheck:
    """One claim, tried at state after state until one shows it wrong."""

    def __init__(self, claim: Claim, graph: Graph, states: States, pymc: Callable[[], LogDensity]) -> None:
        self.claim = claim
        self.graph = graph
        self.states = states
        self.pymc = pymc
        self.name = claim.variable.name
        self.hidden = graph.linked_to(self.name, claim.given)  # the variables to integrate out
        self.is_conditional = bool(claim.given or claim.one_at_a_time)
        self.is_small = cells(graph) <= SMALL_MODEL
        self.state_count = STATES if self.is_small else STATES_IF_LARGE
        self.decimals = rounded_decimals(claim.source, graph)
        self.notes: list[str] = []
        self.state: State = {}  # the one being tried

    @cached_property
    def truth(self) -> Truth:
        collapsed = integrated(self.graph, self.name, self.claim.given)
        return Truth(self.claim.variable, collapsed, self.graph, self.pymc)

    @cached_property
    def uncollapsed(self) -> Truth:
        return Truth(self.claim.variable, self.graph, self.graph, self.pymc)

    def result(self) -> ClaimResult:
        taken = [name for name in self.claim.arguments if name in self.graph.outputs]
        given = tuple("its other elements" if name == self.name else name for name in taken)
        result = partial(ClaimResult, self.name, given)
        try:
            judgement = self._worst()
        except _Settled as settled:
            where = self._state_note() if settled.outcome == "wrong" else ()
            return result(settled.outcome, (settled.reason,), where)
        except Improper as error:
            return result("wrong", (f"No distribution is right, since {str(error).rstrip('.')}.",))
        notes = tuple(dict.fromkeys(self.notes))
        picture = partial(curves, judgement)
        if judgement.outcome == "right":
            return result("right", (), notes, picture)
        self.state = judgement.trial.state
        return result(judgement.outcome, tuple(sentences(judgement)), (*self._state_note(), *notes), picture)

    def _truth_at(self, state: State) -> Truth | None:
        """None if some variable that matters at this state can be neither collapsed nor ignored."""
        if not self.truth.graph.linked_to(self.name, self.claim.given):
            return self.truth
        # The given values may cut a link, as a change point does between the rates before and after it.
        if not self.graph.given({name: state[name] for name in self.claim.given}).linked_to(self.name):
            return self.uncollapsed
        return None

    def _worst(self) -> Judgement:
        """The first wrong judgement; or else the first that is rounded, or right."""
        decided: dict[Outcome, Judgement] = {}
        states_held = 0
        for trial in self._trials():
            self.state = trial.state
            held = False
            for judgement in self._judgements(trial, states_held):
                if judgement.outcome == "wrong":
                    return judgement
                if judgement.outcome != "undecided":
                    held = True
                    decided.setdefault(judgement.outcome, judgement)
            if held:
                states_held += 1
        if states_held < (FEWEST_STATES if self.is_conditional else 1):
            raise _Settled("undecided", "Too few states were found at which both densities can be computed.")
        if self.is_conditional:
            self.notes.append(f"It was tried at {states_held} sets of values of the other variables.")
        return decided.get("rounded") or decided["right"]

    def _trials(self) -> Iterator[TrialState]:
        if self.is_conditional:
            yield from self.states.spread(self.claim.given, self.state_count)
        elif (state := self.states.any()) is not None:
            yield TrialState(state, typical=True)

    def _judgements(self, trial: TrialState, rank: int) -> Iterator[Judgement]:
        """Of the claim at one state, which is preceded by `rank` others."""
        stated = self._stated(trial.state)
        if stated is None:
            return
        judge = partial(self._judge, trial, THOROUGH if self.is_small and rank < THOROUGH_STATES else QUICK)
        truth = self._truth_at(trial.state)
        if truth is self.uncollapsed:
            self.notes.append(f"It does not depend on {named(self.hidden)}.")
        elif self.hidden:
            verb = "was" if len(self.hidden) == 1 else "were"
            self.notes.append(f"{named(self.hidden)} {verb} integrated out.")
        if truth is None:
            yield judge(stated, self._marginal(stated, trial.state))
            return

        density = truth.at(trial.state)
        if getattr(self.claim.source, "error", 0):
            density = replace(density, accuracy=QUADRATURE_ACCURACY, negligible=QUADRATURE_NEGLIGIBLE)
        if self.claim.one_at_a_time:
            if not isinstance(stated, Elementwise):
                raise ValueError(
                    f"the claim for {self.name} takes {self.name}, so it must be one for each element"
                )
            for i in self._elements(rank):
                yield judge(stated.element(i), density.of_element(trial.state, i), first_element=i)
            return

        judgement = judge(stated, density, truth.law)
        if judgement.found.constant or not isinstance(stated, Elementwise) or truth.independent:
            yield judgement
        elif self.is_conditional and not truth.collapsed:  # a Gibbs step, which has to draw them jointly
            self.notes.append(
                f"The elements of `{self.name}` may depend on each other: give a multivariate distribution, "
                f"or let the function take `{self.name}` too, for each element given the others."
            )
            yield judgement
        else:
            self.notes.append("Each element was judged by itself; together they are not independent.")
            yield judge(stated, self._marginal(stated, trial.state))

    def _judge(
        self,
        trial: TrialState,
        effort: Effort,
        stated: ClaimedLaw,
        density: TrueDensity,
        law: Conditional | None = None,
        first_element: int = 0,
    ) -> Judgement:
        def name_of(position: int) -> str:
            return element_names(self.graph, self.name, np.array([first_element + position]))[0]

        try:
            found = ratio(stated, density, effort)
        except Unusable:
            reason = "The densities are too large or too small to compute where your distribution lies."
            raise _Settled("undecided", reason) from None
        return Judgement(stated, density, found, trial, law, self.decimals, name_of)

    def _elements(self, rank: int) -> list[int]:
        """A share of the elements for each state, and always both ends, where a formula differs."""
        size = self.claim.variable.size
        chosen = np.unique(np.linspace(0, size - 1, MOST_SINGLE_ELEMENTS).round().astype(int))
        if len(chosen) < size:
            self.notes.append(f"Of the {size:,} elements, {len(chosen)} were judged.")
        if size > FEW_ELEMENTS:
            chosen = chosen[rank % self.state_count :: self.state_count]
        return sorted({0, size - 1, *chosen.tolist()})

    def _stated(self, state: State) -> ClaimedLaw | None:
        """None where the user's own arithmetic overflowed into NaN, which says nothing of their algebra."""
        overflows: list[str] = []
        try:
            with np.errstate(over="call", under="call", call=lambda kind, _: overflows.append(kind)):
                stated = self.claim.at(state)
        except Exception as error:  # from the user's own function
            where = f" (at {printable(self._arguments())})" if self._arguments() else ""
            kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
            raise ValueError(f"the claim for {self.name}{where}: {kind}{error}") from error
        if stated.discrete != self.claim.variable.discrete:
            yours, true = ("discrete", "continuous") if stated.discrete else ("continuous", "discrete")
            raise _Settled("wrong", f"`{self.name}` is {true}, but your distribution is {yours}.")
        if isinstance(stated, Elementwise) and _is_invalid(stated):
            if overflows:
                return None
            raise _Settled("wrong", "These are not valid parameters for your distribution.")
        return stated

    def _marginal(self, stated: ClaimedLaw, state: State) -> TrueDensity:
        """Each element's marginal, from `exact`."""
        try:
            if self.claim.one_at_a_time or not isinstance(stated, Elementwise):
                raise NoExactPosterior(
                    f"the joint density of the elements of `{self.name}` has no closed form"
                )
            given = {name: state[name] for name in self.claim.given}
            density, error = exact_marginal(self.graph, self.name, given)
            if error and stated.rough:
                raise NoExactPosterior("it takes quadrature, and then a SciPy distribution's quantiles")
        except NoExactPosterior as refusal:
            raise self._without_marginal(stated, refusal) from None
        if error:
            self.notes.append(
                "The true posterior comes from numerical integration (quadrature), so probabilities were "
                f"compared to {error:.0e}."
            )
        return density

    def _without_marginal(self, stated: ClaimedLaw, refusal: NoExactPosterior) -> _Settled:
        variable = self.claim.variable
        if isinstance(stated, Elementwise):
            low, high = stated.at([FAR_TAIL, 1 - FAR_TAIL])
            if (low < variable.lower).any() or (high > variable.upper).any():
                ends = f"{variable.lower.min():g} to {variable.upper.max():g}"
                reason = f"Your distribution has probability outside the range of `{self.name}`, {ends}."
                return _Settled("wrong", reason)
        reason = f"The other variables cannot be integrated out: {str(refusal).rstrip('.')}."
        if others := [name for name in self.graph.blanket([self.name]) if name not in self.claim.given]:
            reason += f" A claim that is a function of {named([*self.claim.given, *others])} can be judged."
        return _Settled("undecided", reason)

    def _arguments(self) -> str:
        """The values of the variables that the function takes, at the state being tried."""
        values = self.claim.values(self.state) if self.state else {}
        return listed(f"`{name}` = {brief(x)}" for name, x in values.items() if name in self.graph.outputs)

    def _state_note(self) -> tuple[str, ...]:
        return (f"These numbers are at {self._arguments()}.",) if self._arguments() else ()


def _is_invalid(stated: Elementwise) -> bool:
    return bool(np.isnan(stated.at([0.5])).any() or np.isnan(stated.parameters.get("p", 0.0)).any())

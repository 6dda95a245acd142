"""The one test of an improper posterior."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import numpy as np

from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.display.names import named
from bayes_pp.expr.cost import cost_of
from bayes_pp.expr.evaluate import State
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.finding import Finding
from bayes_pp.graph.labels import element_names
from bayes_pp.graph.points import random_point
from bayes_pp.graph.terms import Term
from bayes_pp.posterior.modes.start_states import NoStart, repaired

from .paths import STRETCHES, Path, diverges, diverges_with_descendants, is_opaque, toward_end
from .ridges import find_ridge
from .scales import DECADES, ScaleMarginal
from .spikes import spike_findings

NEAR_ZERO = 1e-9
WORK_PER_VARIABLE = 1e7  # numbers computed at each stage, over the elements that are moved one by one
LEAST_ELEMENTS = 16
MOST_ELEMENTS = 300
MOST_PAIRS = 45

type Test = Callable[[Graph, State, list[Variable]], Iterator[Finding]]


def improper_findings(graph: Graph, spikes: bool = True) -> list[Finding]:
    """Where the posterior of a model's graph has infinite mass.

    With `spikes`, there are also warnings for the spikes that tied or exactly fitted data cause.
    """
    suspects = [v for v in graph.variables.values() if _is_suspect(graph, v)]
    if not (suspects or spikes):
        return []
    with np.errstate(all="ignore"):
        state = _possible_state(graph)
        if state is None:
            return []
        findings: list[Finding] = []
        for test in TESTS:
            blamed = {name for finding in findings for name in finding.variables}
            findings += test(graph, state, [v for v in suspects if v.name not in blamed])
        if spikes and not findings:
            findings += spike_findings(graph, state)
        return findings


def _is_suspect(graph: Graph, variable: Variable) -> bool:
    """Whether its prior may be improper, by itself or through a Potential."""
    if variable.space != "real" or not variable.size:
        return False
    return _is_flat(graph, variable) or any(_may_inflate(graph, t) for t in graph.touching([variable.name]))


def _is_flat(graph: Graph, variable: Variable) -> bool:
    factor = graph.factors[variable.name]
    return not factor.proper or factor.custom


def _may_inflate(graph: Graph, term: Term) -> bool:
    """Whether a Potential's term has no known upper bound. Code that we cannot read is a likelihood."""
    in_potential = graph.factors[term.origin].role == "potential"
    return in_potential and term.weighted.bounds[1] == np.inf and not is_opaque(term.expr)


def _possible_state(graph: Graph) -> State | None:
    """Unbounded variables start near zero, where no link function is saturated, whatever the units.

    The others are scattered, since a state with special values would stand for no volume.
    """
    rng = np.random.default_rng(0)
    state = {
        name: random_point(v, rng, NEAR_ZERO if v.ranges_over(-np.inf, np.inf) else 1.0)
        for name, v in graph.variables.items()
    }
    initial = {name: v.initial for name, v in graph.variables.items() if v.initial is not None}
    for fixed in ({}, initial):
        with suppress(NoStart):
            return repaired(graph, state, fixed, rng)
    return None


def _error(names: Iterable[str], cause: str, advice: str = "") -> Finding:
    names = tuple(names)
    message = f"The posterior is improper, which means that its total probability is infinite: {cause}."
    remedy = f"Give {named(names)} a proper prior on the scale of the data, in place of a flat or 1/x one."
    return Finding("improper", "error", names, message, f"{remedy} {advice}".strip())


def _limit(variable: Variable, upper: bool) -> str:
    end = variable.upper.max() if upper else variable.lower.min()
    if np.isfinite(end):
        return f"approaches {end:g}"
    return "grows without limit" if upper else "falls without limit"


def _diverges_held_or_redrawn(graph: Graph, state: State, path: Path) -> bool:
    return diverges(graph, state, path) or diverges_with_descendants(graph, state, path)


def _single_limits(graph: Graph, state: State, suspects: list[Variable]) -> Iterator[Finding]:
    """Each element alone, and then each variable as a whole, at either end of its range."""
    for variable in suspects:
        cost = cost_of(term.expr for term in graph.touching([variable.name]))
        count = min(variable.size, int(np.clip(WORK_PER_VARIABLE / cost, LEAST_ELEMENTS, MOST_ELEMENTS)))
        chosen = list(np.linspace(0, variable.size - 1, count).astype(int)[:, None])
        if variable.size > 1:
            chosen.append(np.arange(variable.size))
        for elements, upper in itertools.product(chosen, (True, False)):
            path = toward_end(variable, state[variable.name], elements, upper)
            if _diverges_held_or_redrawn(graph, state, path):
                label = (
                    element_names(graph, variable.name, elements)[0] if len(elements) == 1 else variable.name
                )
                yield _error([variable.name], f"it does not die away as `{label}` {_limit(variable, upper)}")
                break


def _combinations(graph: Graph, state: State, suspects: list[Variable]) -> Iterator[Finding]:
    """Newton's method is left to the unbounded variables, since the others may be scales."""
    flat = [v for v in suspects if _is_flat(graph, v)]
    unbounded = [v for v in flat if v.ranges_over(-np.inf, np.inf)]
    ridge = find_ridge(graph, state, unbounded, maximise=True)
    if ridge is None and len(flat) > len(unbounded):
        ridge = find_ridge(graph, state, flat, maximise=False)
    if ridge is None:
        return
    if ridge.both_ways:
        cause = f"{named(ridge.names)} can move together in a way that leaves the fit unchanged"
        yield _error(ridge.names, cause, "Or drop a predictor or a level that the others already determine.")
    else:
        cause = (
            f"{named(ridge.names)} can grow without limit in a direction in which the fit never gets worse, "
            "as when the predictors separate the outcomes perfectly"
        )
        yield _error(ridge.names, cause)


def _products_and_ratios(graph: Graph, state: State, suspects: list[Variable]) -> Iterator[Finding]:
    """Two variables of which one is multiplied by a number, and the other multiplied or divided by it."""
    pairs = [(a, b) for a, b in itertools.combinations(suspects, 2) if b.name in graph.blanket([a.name])]
    ways = {(1, 1): "both grow", (1, -1): "one grows as the other shrinks", (-1, -1): "both shrink"}
    ways[-1, 1] = ways[1, -1]
    for pair, (powers, way) in itertools.product(pairs[:MOST_PAIRS], ways.items()):
        stretched = list(zip(pair, powers, strict=True))
        points = {v.name: state[v.name] * STRETCHES[:, None] ** power for v, power in stretched}
        log_volume = sum(v.size * power for v, power in stretched) * np.log(STRETCHES)
        if _diverges_held_or_redrawn(graph, state, Path(points, log_volume)):
            yield _error(points, f"it does not die away where, of {named(points)}, {way}")
            return


def _scale_limits(graph: Graph, state: State, suspects: list[Variable]) -> Iterator[Finding]:
    """Each scale at 0 and at infinity, as flat locations spread with it."""
    for scale in suspects:
        if scale.size != 1 or scale.lower[0] != 0:
            continue
        try:
            marginal = ScaleMarginal(graph, state, scale.name)
        except Declined:
            continue
        here = state[scale.name]
        if np.isinf(scale.upper[0]) and marginal.diverges(here * DECADES):
            cause = f"there are too few data or groups to stop `{scale.name}` from growing without limit"
            yield _error([scale.name], cause)
        elif marginal.diverges(here / DECADES):
            yield _error([scale.name], f"it does not die away as `{scale.name}` approaches 0")


TESTS: tuple[Test, ...] = (_single_limits, _combinations, _scale_limits, _products_and_ratios)

"""Survey a model's modes: read its structure, and search only where that leaves room for several."""

import time
from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
from scipy import special
from scipy.sparse.csgraph import connected_components

from bayes_pp.display.text import counted
from bayes_pp.expr.algebra import is_op
from bayes_pp.expr.cost import cost_of
from bayes_pp.expr.evaluate import State
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.labels import element_names

from .assignments import assigned_starts
from .invariance import find_symmetries, holds
from .mixture import Fit, Mixture, fit_mixture
from .newton import Modes, possible
from .possible import NoStart, random_state, repaired
from .reduced import Reduced, collapsed_for_search
from .result import Approximation, Mode, Survey
from .search import FEW_DIMENSIONS, Problem, dips, find_modes, first_starts
from .structure import is_concave_in, is_log_concave, is_ordinary_hierarchy
from .symmetry import Relabel, Symmetry, canonical

MOST_DIMENSIONS = 300  # after collapsing; the curvature at a mode costs the cube of this
MOST_CURVATURE_COST = 2e6  # the dimension times the numbers computed for one point
FULL_WORK = 5e6  # see `search.WORK`; a survey then takes up to about a second
MOST_INTEGERS = 4  # that are searched as if they were real numbers
FEWEST_ORDERED_VALUES = 10
MOST_SMALL_ELEMENTS = 8  # of a variable that is searched even when the whole density cannot be
QUIET_SPREAD = 0.1
# A hierarchy gets a light search of its scales, if its effects collapse and its data are few.
LIGHT_WORK = 3e5
MOST_LIGHT_COST = 3e4
LAPLACE_MARGIN = 15.0  # in log mass, plus half the dimension: how wrong Laplace's approximation may be
MOST_COMPONENTS = 100
FEWEST_DRAWS = 200  # for each component and round of importance sampling
MOST_DRAWS = 2000
DESCRIBING_DRAWS = 100
LIKELY_STATES = 8
# Components are parts of one mode unless a valley this deep parts them, or one has e² times the volume.
SEPARATING_DIP = 1.0
SEPARATING_LOG_VOLUME = 2.0
MOST_NEIGHBOURS = 3  # to which a component may be joined
LARGEST_WEIGHT_ERROR = 0.02

_SURVEYS: WeakKeyDictionary[Graph, Survey] = WeakKeyDictionary()


def survey_modes(graph: Graph) -> Survey:
    """The result depends on the graph alone, and is remembered for as long as that lives."""
    if graph not in _SURVEYS:
        began = time.perf_counter()
        with np.errstate(all="ignore"):
            # A copy, so that the result does not keep its own key alive.
            survey = _survey(replace(graph, variables={n: v for n, v in graph.variables.items() if v.size}))
        _SURVEYS[graph] = replace(survey, seconds=time.perf_counter() - began)
    return _SURVEYS[graph]


def _survey(graph: Graph) -> Survey:
    if is_log_concave(graph):
        return Survey("The density is log-concave, so it has one mode.", single=True)
    hierarchy = is_ordinary_hierarchy(graph)
    ordinary = Survey("The density is log-concave given its scales, so no search was made.", single=True)
    if hierarchy and cost_of(term.expr for term in graph.terms) > MOST_LIGHT_COST:
        return ordinary
    order = collapsed_for_search(graph)
    if not order.size_left:
        return Survey("Every variable is drawn directly, so no mode can be missed.", single=True)
    if hierarchy and order.size_left > FEW_DIMENSIONS:
        return ordinary
    integers = [v for v in order.rest.variables.values() if v.discrete]
    if sum(v.size for v in integers) > MOST_INTEGERS or not all(_is_number(graph, v) for v in integers):
        return _with_integers(graph, [v.name for v in integers])
    reduced = Reduced(order)
    has_effects = any(v.size > MOST_SMALL_ELEMENTS for v in order.rest.variables.values())
    curvature_cost = order.size_left * reduced.target.surface.cost
    if order.size_left > MOST_DIMENSIONS or (has_effects and curvature_cost > MOST_CURVATURE_COST):
        return _partly_searched(graph, f"a search in {order.size_left:,} dimensions would take too long")
    problem = reduced.problem(LIGHT_WORK) if hierarchy else reduced.problem(FULL_WORK, may_compile=True)
    return _searched(graph, reduced, problem)


def _is_number(graph: Graph, integer: Variable) -> bool:
    """Whether an integer can pass for a real number: it has many values, and no equation pins it down."""
    constraints = [term.expr for term in graph.touching([integer.name]) if is_op(term.expr, "require")]
    pinned = any(is_op(node, "eq") for constraint in constraints for node in constraint.walk())
    return integer.states > FEWEST_ORDERED_VALUES and integer.chart is None and not pinned


def _with_integers(graph: Graph, integers: Sequence[str]) -> Survey:
    """Integers that nothing depends on, such as missing counts, do not keep the rest from being searched."""
    if set(integers) <= set(graph.removable()) and len(integers) < len(graph.variables):
        summary = "The integer variables were left out of the search for modes."
        return _from_part(graph, _survey(graph.without(integers)), summary)
    return _unsearched(graph, "No search for modes was made, since discrete variables remain.")


def _unsearched(graph: Graph, summary: str) -> Survey:
    """Without a search, the symmetries can still be found."""
    state = _quiet_state(graph)
    return Survey(summary, symmetries=() if state is None else _symmetries_at(graph, state))


def _quiet_state(graph: Graph) -> dict[str, np.ndarray] | None:
    """A possible state near the centre of the prior."""
    rng = np.random.default_rng(0)
    initial = {name: v.initial for name, v in graph.variables.items() if v.initial is not None}
    try:
        return repaired(graph, random_state(graph, rng, QUIET_SPREAD), initial, rng)
    except NoStart:
        return None


def _symmetries_at(graph: Graph, state: State) -> tuple[Symmetry, ...]:
    symmetries = find_symmetries(graph, {name: values[None] for name, values in state.items()})
    childless = set(graph.childless())
    return tuple(
        symmetry
        for symmetry in symmetries
        if not childless.issuperset(symmetry.variables) and _may_separate(symmetry, graph)
    )


def _may_separate(symmetry: Symmetry, graph: Graph) -> bool:
    """Exchangeable integers do not make separate modes, nor do variables in which the density is concave."""
    if all(graph.variables[name].discrete for name in symmetry.variables):
        return any(isinstance(action, Relabel) for action in symmetry.actions)
    return not is_concave_in(graph, symmetry.variables)


def _partly_searched(graph: Graph, why: str) -> Survey:
    """Search the small variables, with the large ones and their scales held near the centre of the prior.

    That shows where to start, and whether there are rivals, but not what they weigh.
    """
    large = [name for name, v in graph.variables.items() if v.size > MOST_SMALL_ELEMENTS]
    held = {*large, *graph.parents(*large)}
    size = sum(v.size for name, v in graph.variables.items() if name not in held)
    state = _quiet_state(graph)
    if state is None or not held or not 0 < size <= MOST_DIMENSIONS:
        return _unsearched(graph, f"No search for modes was made, since {why}.")
    part = _survey(graph.given({name: state[name] for name in held}))
    return _from_part(graph, part, f"Only the small variables were searched for modes, since {why}.")


def _from_part(graph: Graph, part: Survey, summary: str) -> Survey:
    """What a survey of some of the variables says about the whole."""
    rivals = [mode for mode in part.modes if mode.weight > LARGEST_WEIGHT_ERROR]
    starts = tuple(mode.location for mode in rivals)
    state = _quiet_state(graph)
    symmetries = () if state is None else _symmetries_at(graph, {**state, **(starts[0] if starts else {})})
    places = " or ".join(mode.description for mode in rivals[:2])
    doubt = f"There may be several modes, with {places}; they could not be weighed."
    return Survey(summary, symmetries=symmetries, doubt=doubt if len(rivals) > 1 else None, starts=starts)


def _searched(graph: Graph, reduced: Reduced, problem: Problem) -> Survey:
    rng = np.random.default_rng(0)
    starts = assigned_starts(problem)
    tried = np.concatenate([starts, first_starts(problem)])
    heights = possible(reduced.target.surface(tried))
    best = np.argsort(-heights)[: min(LIKELY_STATES, np.isfinite(heights).sum())]
    symmetries = find_symmetries(graph, reduced.completed(tried[best], rng)) if len(best) else []

    search = find_modes(reduced.symmetric(problem, symmetries), tried)
    if not len(search.modes):
        return _partly_searched(graph, "the whole density rises without end, as in a funnel")
    margin = LAPLACE_MARGIN + problem.space.dimension / 2
    rivals = search.modes[search.modes.log_masses > search.modes.log_masses[0] - margin]
    at_modes = reduced.completed(rivals.points[:LIKELY_STATES], rng)
    symmetries = [s for s in symmetries if holds(s, graph, at_modes) and _separates(s, reduced, rivals)]

    fit = _weighed(reduced, problem, rivals[:MOST_COMPONENTS], symmetries)
    labels = _group(reduced, fit.mixture, symmetries)
    heaviest = [int(np.argmax(labels == label)) for label in range(labels.max() + 1)]
    draws = [_draws(reduced, fit.mixture[k : k + 1], rng) for k in heaviest]
    symmetries = [symmetry.keyed(draws[0]) for symmetry in symmetries]
    modes = _described(graph, [canonical(symmetries, state) for state in draws], fit, labels)

    mixture = fit.mixture.with_copies(reduced.copies(symmetries))
    left_out = special.softmax(rivals.log_masses)[MOST_COMPONENTS:].sum()
    complete = bool(search.finished and left_out < LARGEST_WEIGHT_ERROR)
    efficiency = float(fit.mixture.weights @ fit.efficiencies)
    return Survey(
        summary=f"The search found {counted(len(modes), 'mode')}.",
        modes=modes,
        symmetries=tuple(symmetries),
        doubt=_doubt(complete, modes),
        complete=complete,
        single=len(modes) == 1,
        approximation=Approximation(
            reduced, mixture, np.resize(labels, len(mixture)), len(labels), efficiency
        ),
    )


def _separates(symmetry: Symmetry, reduced: Reduced, modes: Modes) -> bool:
    """Whether a valley lies between some mode and one of its copies."""
    left = symmetry.among(list(reduced.order.rest.variables))
    if left is None:
        return False
    points = modes.points[:LIKELY_STATES]
    rotation = np.tile(np.roll(np.arange(left.count), 1), (len(points), 1))
    copies = reduced.target.points(left.apply(reduced.target.values(points), rotation))
    return bool((dips(reduced.target.surface, points, copies) > SEPARATING_DIP / 2).any())


def _weighed(reduced: Reduced, problem: Problem, modes: Modes, symmetries: Sequence[Symmetry]) -> Fit:
    if len(modes) == 1:
        return Fit(Mixture(modes.points, modes.roots, np.zeros(1)), np.ones(1), 1)
    draws = problem.affordable(len(modes), 2, FEWEST_DRAWS, MOST_DRAWS)
    return fit_mixture(reduced.target.surface, modes, reduced.copies(symmetries), draws)


def _group(reduced: Reduced, mixture: Mixture, symmetries: Sequence[Symmetry]) -> np.ndarray:
    """The number of each component's mode, by falling weight."""
    log_volumes = np.linalg.slogdet(mixture.roots)[1]
    copies = reduced.copies(symmetries)(mixture.centres)
    joined = np.eye(len(mixture), dtype=bool)
    for k in range(1, len(mixture)):
        distances = np.linalg.norm((copies[:, :k] - mixture.centres[k]) @ mixture.whiteners[k].T, axis=-1)
        distances[:, np.abs(log_volumes[:k] - log_volumes[k]) > SEPARATING_LOG_VOLUME] = np.inf
        copy, heavier = np.unravel_index(np.argsort(distances, axis=None)[:MOST_NEIGHBOURS], distances.shape)
        shallow = dips(reduced.target.surface, copies[copy, heavier], mixture.centres[k]) < SEPARATING_DIP
        joined[k, heavier[shallow & np.isfinite(distances[copy, heavier])]] = True
    labels = connected_components(joined, directed=False)[1]
    return np.argsort(np.argsort(-np.bincount(labels, mixture.weights), kind="stable"))[labels]


def _draws(reduced: Reduced, component: Mixture, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Approximate draws of every variable from one component."""
    points = component.centres + component.standard_draws(DESCRIBING_DRAWS, rng) @ component.roots[0].T
    allowed = np.isfinite(reduced.target.surface(points))
    return reduced.completed(np.where(allowed[:, None], points, points[allowed.argmax()]), rng)


def _described(graph: Graph, draws: Sequence[State], fit: Fit, labels: np.ndarray) -> tuple[Mode, ...]:
    weights = np.bincount(labels, fit.mixture.weights)
    variances = np.bincount(labels, (fit.mixture.weights * fit.relative_errors) ** 2)
    errors = np.sqrt((1 - weights) ** 2 * variances + weights**2 * (variances.sum() - variances))
    locations = [{name: np.median(state[name], axis=0) for name in graph.variables} for state in draws]
    elements = _telling_elements(graph, draws, locations)
    return tuple(
        Mode(
            location,
            float(weight),
            float(error),
            " and ".join(f"`{label}` near {location[name][k]:.3g}" for label, name, k in elements),
        )
        for location, weight, error in zip(locations, weights, errors, strict=True)
    )


def _telling_elements(
    graph: Graph, draws: Sequence[State], locations: Sequence[State]
) -> list[tuple[str, str, int]]:
    """The label, variable and position of the elements that differ most between modes, in their own sds."""
    scored = []
    for name, variable in graph.variables.items():
        within = np.mean([state[name].std(axis=0) for state in draws], axis=0) + variable.discrete
        places = np.array([location[name] for location in locations])
        # A single mode is told from the origin.
        between = np.ptp(places, axis=0) if len(locations) > 1 else np.abs(places[0])
        scores = np.nan_to_num(between / within)
        scored += [(scores[k], name, int(k)) for k in np.argsort(-scores)[:2]]
    chosen = sorted(scored, key=lambda item: -item[0])[: 1 if len(locations) <= 2 else 2]
    return [(element_names(graph, name, np.array([k]))[0], name, k) for _, name, k in chosen]


def _doubt(complete: bool, modes: Sequence[Mode]) -> str | None:
    if not complete:
        return "The search for modes was still finding new ones when it stopped, so some may be missing."
    error = max(mode.error for mode in modes)
    if error > LARGEST_WEIGHT_ERROR:
        return (
            f"The posterior has {len(modes)} modes, whose weights are known only to about ±{2 * error:.0%}."
        )
    return None

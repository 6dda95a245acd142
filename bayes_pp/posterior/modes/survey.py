"""Survey a model's modes: read its structure, and search only where that leaves room for several."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
from scipy import special

from bayes_pp.conjugacy.conditionals.stated import Stated
from bayes_pp.conjugacy.order import CollapseSequence
from bayes_pp.display.text import counted
from bayes_pp.expr.algebra import is_op
from bayes_pp.expr.cost import cost_of
from bayes_pp.expr.evaluate import State
from bayes_pp.expr.incidence import widest_row
from bayes_pp.expr.nodes import Reduce
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.posterior.modes.symmetries.invariance import find_symmetries, holds
from bayes_pp.posterior.modes.symmetries.symmetry import Relabel, Symmetry, canonical

from .assignments import Assignments
from .description import SEPARATING_DIP, SEPARATING_LOG_VOLUME, component_draws, described, mode_labels
from .mixture import MixtureFit, TMixture, fit_mixture
from .newton import Modes, possible
from .reduced import Reduced, collapsed_for_search
from .result import Approximation, Mode, Survey
from .search import FEW_DIMENSIONS, NOTABLE, Problem, dips, find_modes, first_starts
from .start_states import NoStart, random_state, repaired
from .structure import is_concave_in, is_log_concave, is_ordinary_hierarchy

MOST_DIMENSIONS = 300  # after collapsing; the curvature at a mode costs the cube of this
MOST_CURVATURE_COST = 2e6  # the dimension times the numbers computed for one point
FULL_WORK = 5e6  # see `search.WORK`; a survey then takes up to about a second
MOST_INTEGERS = 4  # that are searched as if they were real numbers
FEWEST_ORDERED_VALUES = 10
MOST_SMALL_ELEMENTS = 8  # of a variable that is searched even when the whole density cannot be
CENTRAL_SPREAD = 0.1  # in free coordinates
# A hierarchy gets a light search of its scales, if its effects collapse and its data are few.
LIGHT_WORK = 3e5
MOST_LIGHT_COST = 3e4
LAPLACE_MARGIN = 15.0  # in log mass, plus half the dimension: how wrong Laplace's approximation may be
MOST_COMPONENTS = 100
FEWEST_DRAWS = 200  # for each component and round of importance sampling
MOST_DRAWS = 2000
LIKELY_STATES = 8  # at which symmetries are tested
HIDING_SDS = 3.0  # within which one peak overlaps another
LARGEST_WEIGHT_ERROR = 0.02

ONE_MODE_PRESUMED = Survey(
    "The density is log-concave given its scales, so one mode is presumed and none was sought."
)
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
    fitted = graph.without(Stated.names_in(graph))
    if is_log_concave(fitted):
        return Survey("The density is log-concave, so it has one mode.")
    if is_ordinary_hierarchy(fitted):
        return _of_hierarchy(graph)
    return _of_any_model(graph, collapsed_for_search(graph))


def _of_hierarchy(graph: Graph) -> Survey:
    if cost_of(term.expr for term in graph.terms) <= MOST_LIGHT_COST:
        order = collapsed_for_search(graph)
        if 0 < order.size_left <= FEW_DIMENSIONS:
            reduced = Reduced(order)
            return _searched(graph, reduced, reduced.problem(LIGHT_WORK))
    return ONE_MODE_PRESUMED


def _of_any_model(graph: Graph, order: CollapseSequence) -> Survey:
    if not order.size_left:
        return Survey("Every variable is drawn directly, so no mode can be missed.")
    integers = [v for v in order.rest.variables.values() if v.discrete]
    if sum(v.size for v in integers) > MOST_INTEGERS or not all(_can_be_relaxed(graph, v) for v in integers):
        return _with_integers(graph, [v.name for v in integers])
    reduced = Reduced(order)
    if _has_funnel(reduced.target.graph):
        return _partly_searched(graph, "the whole density rises without end, as in a funnel")
    has_effects = any(v.size > MOST_SMALL_ELEMENTS for v in order.rest.variables.values())
    curvature_cost = order.size_left * reduced.target.surface.cost
    if order.size_left > MOST_DIMENSIONS or (has_effects and curvature_cost > MOST_CURVATURE_COST):
        return _partly_searched(graph, f"a search in {order.size_left:,} dimensions would take too long")
    return _searched(graph, reduced, reduced.problem(FULL_WORK, may_compile=True))


def _has_funnel(graph: Graph) -> bool:
    """Whether many elements share a latent scale. The modes that such a density has can be of no account."""
    for name, variable in graph.variables.items():
        if variable.size > MOST_SMALL_ELEMENTS and variable.space == "real":
            nodes = (node for term in graph.terms if term.origin == name for node in term.expr.walk())
            mixture = any(isinstance(node, Reduce) and node.op == "logsumexp" for node in nodes)
            if not mixture and any(
                graph.variables[parent].ranges_over(0, np.inf) for parent in graph.parents(name)
            ):
                return True
    return False


def _can_be_relaxed(graph: Graph, integer: Variable) -> bool:
    """Whether an integer can pass for a real number: it has many values, and no equation or sum ties it."""
    constraints = [term.expr for term in graph.touching([integer.name]) if is_op(term.expr, "require")]
    pinned = any(is_op(node, "eq") for constraint in constraints for node in constraint.walk())
    summed = any(
        widest_row(t.expr, t.rows, integer.name, integer.size) > 1 for t in graph.touching([integer.name])
    )
    return integer.states > FEWEST_ORDERED_VALUES and integer.transform is None and not (pinned or summed)


def _with_integers(graph: Graph, integers: Sequence[str]) -> Survey:
    """Integers that nothing depends on, such as missing counts, do not keep the rest from being searched."""
    if set(integers) <= set(graph.removable()) and len(integers) < len(graph.variables):
        summary = "The integer variables were left out of the search for modes."
        return _from_part(graph, _survey(graph.without(integers)), summary)
    return _unsearched(graph, "No search for modes was made, since discrete variables remain.")


def _unsearched(graph: Graph, summary: str) -> Survey:
    """Without a search, the symmetries can still be found."""
    state = _near_prior_centre(graph)
    return Survey(summary, symmetries=() if state is None else _symmetries_at(graph, state))


def _near_prior_centre(graph: Graph) -> dict[str, np.ndarray] | None:
    """A possible state near the centre of the prior."""
    rng = np.random.default_rng(0)
    initial = {name: v.initial for name, v in graph.variables.items() if v.initial is not None}
    try:
        return repaired(graph, random_state(graph, rng, CENTRAL_SPREAD), initial, rng)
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
    state = _near_prior_centre(graph)
    if state is None or not held or not 0 < size <= MOST_DIMENSIONS:
        return _unsearched(graph, f"No search for modes was made, since {why}.")
    part = _survey(graph.given({name: state[name] for name in held}))
    return _from_part(graph, part, f"Only the small variables were searched for modes, since {why}.")


def _from_part(graph: Graph, part: Survey, summary: str) -> Survey:
    """What a survey of some of the variables says about the whole."""
    rivals = [mode for mode in part.modes if mode.weight > LARGEST_WEIGHT_ERROR]
    starts = tuple(mode.location for mode in rivals)
    state = _near_prior_centre(graph)
    symmetries = () if state is None else _symmetries_at(graph, {**state, **(starts[0] if starts else {})})
    places = " or ".join(mode.description for mode in rivals[:2])
    doubt = f"There may be several modes, with {places}; they could not be weighed."
    return Survey(summary, symmetries=symmetries, doubt=doubt if len(rivals) > 1 else None, starts=starts)


def _searched(graph: Graph, reduced: Reduced, problem: Problem) -> Survey:
    rng = np.random.default_rng(0)
    assignments = Assignments(problem)
    starts = np.concatenate([assignments.starts(), first_starts(problem)])
    heights = possible(reduced.target.surface(starts))
    best = np.argsort(-heights)[: min(LIKELY_STATES, np.isfinite(heights).sum())]
    symmetries = find_symmetries(graph, reduced.completed(starts[best], rng)) if len(best) else []

    search = find_modes(reduced.symmetric(problem, symmetries), starts)
    if not len(search.modes):
        return _partly_searched(graph, "the whole density rises without end, as in a funnel")
    margin = LAPLACE_MARGIN + problem.space.dimension / 2
    rivals = search.modes[search.modes.log_masses >= search.modes.log_masses[0] - margin]
    at_modes = reduced.completed(rivals.points[:LIKELY_STATES], rng)
    symmetries = [s for s in symmetries if holds(s, graph, at_modes) and _separates(s, reduced, rivals)]

    left_out = special.softmax(rivals.log_masses)[MOST_COMPONENTS:].sum()
    unseen = [_hidden(assignments.components(rivals), rivals), reduced.atoms(rivals)]
    rivals = Modes.joined([rivals[:MOST_COMPONENTS], *unseen])
    if len(rivals) == 1:
        fit = MixtureFit(TMixture(rivals.points, rivals.roots, np.zeros(1)), np.ones(1), 1)
    else:
        draws = problem.affordable(len(rivals), 2, FEWEST_DRAWS, MOST_DRAWS)
        fit = fit_mixture(reduced.target.surface, rivals, reduced.copies(symmetries), draws)
    return _concluded(graph, reduced, fit, symmetries, search.finished and left_out < LARGEST_WEIGHT_ERROR)


def _separates(symmetry: Symmetry, reduced: Reduced, modes: Modes) -> bool:
    """Whether a valley lies between some mode and one of its copies."""
    points = modes.points[:LIKELY_STATES]
    copies = reduced.moved(symmetry, points, np.roll(np.arange(symmetry.count), 1))
    return bool((dips(reduced.target.surface, points, copies) > SEPARATING_DIP / 2).any())


def _hidden(components: Modes, modes: Modes) -> Modes:
    """The components of a mixture that have much mass and lie beneath a far narrower mode."""
    components = components[np.isfinite(components.log_densities)]
    if not len(components):
        return components
    gaps = (modes.points - components.points[:, None]) @ np.linalg.pinv(components.roots).mT
    over = (gaps**2).sum(axis=-1) < HIDING_SDS**2 + modes.points.shape[1]
    narrower = modes.log_volumes < components.log_volumes[:, None] - SEPARATING_LOG_VOLUME
    hidden = over.any(axis=1) & ~(over & ~narrower).any(axis=1)
    return components[hidden & (components.log_masses > modes.log_masses[0] - NOTABLE)]


def _concluded(
    graph: Graph, reduced: Reduced, fit: MixtureFit, symmetries: list[Symmetry], finished: bool
) -> Survey:
    rng = np.random.default_rng(0)
    labels = mode_labels(reduced, fit.mixture, symmetries)
    heaviest = [int(np.argmax(labels == label)) for label in range(labels.max() + 1)]
    draws = [component_draws(reduced, fit.mixture[k : k + 1], rng) for k in heaviest]
    symmetries = [symmetry.keyed(draws[0]) for symmetry in symmetries]
    modes = described(graph, [canonical(symmetries, state) for state in draws], fit, labels)

    mixture = fit.mixture.with_copies(reduced.copies(symmetries))
    listed = len(mixture) > len(fit.mixture) or len(modes) == 1
    countable = listed or not any(_meets_a_copy(symmetry, reduced, mixture) for symmetry in symmetries)
    efficiency = float(fit.mixture.weights @ fit.efficiencies)
    return Survey(
        summary=f"The search found {counted(len(modes), 'mode')}.",
        modes=modes,
        symmetries=tuple(symmetries),
        doubt=_doubt(finished, countable, modes),
        complete=bool(finished and countable),
        approximation=Approximation(
            reduced, mixture, np.resize(labels, len(mixture)), len(labels), efficiency, countable
        ),
    )


def _meets_a_copy(symmetry: Symmetry, reduced: Reduced, mixture: TMixture) -> bool:
    """Whether swapping two things leaves some component about where it is, so that it has fewer copies."""
    for pair in itertools.combinations(range(symmetry.count), 2):
        order = np.arange(symmetry.count)
        order[list(pair)] = pair[::-1]
        gaps = reduced.moved(symmetry, mixture.centres, order) - mixture.centres
        if (np.linalg.norm(np.matvec(mixture.whiteners, gaps), axis=1) < HIDING_SDS).any():
            return True
    return False


def _doubt(finished: bool, countable: bool, modes: Sequence[Mode]) -> str | None:
    if not finished:
        return "The search for modes was still finding new ones when it stopped, so some may be missing."
    if not countable:
        return (
            f"The posterior has {len(modes)} modes, whose symmetric copies are too many to count and weigh."
        )
    error = max(mode.error for mode in modes)
    if error > LARGEST_WEIGHT_ERROR:
        return (
            f"The posterior has {len(modes)} modes, whose weights are known only to about ±{2 * error:.0%}."
        )
    return None

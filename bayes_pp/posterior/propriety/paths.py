"""Follow a path through the states of a model, and judge whether the mass along it dies away."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayes_pp.conjugacy.conditional import conditional
from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.conjugacy.statistics import Declined
from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.nodes import Expr, Whole
from bayes_pp.graph.coordinates.transforms import in_coordinates
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.graph.laws import LAWS
from bayes_pp.graph.priors import frozen_prior
from bayes_pp.graph.terms import Term, pointwise_log_density

# From about 1e4 to 1e64. Powers of two, so that a product of which one factor grows as another shrinks is
# exactly unchanged. Several lie below 1e16, where a probability can still be told from 1.
STRETCHES = 2.0 ** np.array([13, 27, 36, 43, 50, 66, 100, 150, 212])
LEAST_FALL = 1e-6  # in log mass from one stage to the next; a Gamma(0.001) tail falls by 0.005
ROW_ROUNDING = 4 * np.finfo(float).eps
JITTER = 1e-14  # relative: enough to change how every operation rounds
NOISE_MARGIN = 100  # times the change that the jitter makes, since that is a single sample
STAGES_OF_PROOF = 2


class Path(NamedTuple):
    """Stages that lead away from a state.

    Attributes:
        points: the variables that move, with a row for each stage.
        log_volume: of the neighbourhood that each stage stands for.
    """

    points: Mapping[str, np.ndarray]
    log_volume: np.ndarray


def toward_end(variable: Variable, x: np.ndarray, elements: np.ndarray, upper: bool) -> Path:
    """Some elements go to their upper or their lower ends, which may be infinite."""
    ends = np.broadcast_to(variable.upper if upper else variable.lower, x.shape)[elements]
    start = x[elements]
    stretches = STRETCHES[:, None]
    outwards = start + (1 if upper else -1) * (1 + np.abs(start)) * stretches
    moved = np.where(np.isinf(ends), outwards, ends + (start - ends) / stretches)
    distances = np.abs(moved - np.where(np.isinf(ends), start, ends))
    points = np.tile(x, (len(STRETCHES), 1))
    points[:, elements] = moved
    return Path({variable.name: points}, np.log(np.where(distances > 0, distances, np.nan)).sum(axis=1))


def diverges(graph: Graph, state: State, path: Path) -> bool:
    """Whether the mass along the path is infinite, with the other variables held where they are."""
    return _never_falls(graph, graph.touching(path.points), {**state, **path.points}, path)


def diverges_with_descendants(graph: Graph, state: State, path: Path) -> bool:
    """The same, with the variables whose priors depend on the moving ones drawn from those priors.

    That is the non-centred form of any hierarchy: the priors cancel against the volume of their draws.
    """
    staged = {**state, **path.points}
    followers: list[str] = []
    moving = set(path.points)
    for name in graph.variables:
        if name in moving or moving.isdisjoint(graph.parents(name)):
            continue
        if (draws := _from_prior(graph, name, staged, len(path.log_volume))) is not None:
            staged[name] = draws
            followers.append(name)
            moving.add(name)
    terms = [term for term in graph.touching(moving) if term.origin not in followers]
    return bool(followers) and _never_falls(graph, terms, staged, path)


def _never_falls(graph: Graph, terms: list[Term], staged: State, path: Path) -> bool:
    variables = [graph.variables[name] for name in path.points]
    if any(((staged[v.name] < v.lower) | (staged[v.name] > v.upper)).any() for v in variables):
        return False
    rise, error = _rises(terms, staged)
    if not _ends_without_falling(rise + np.diff(path.log_volume), error):
        return False
    # A formula that cancels within itself shows that only by giving other digits at a neighbouring point.
    nearby, _ = _rises(terms, {**staged, **{v.name: _jittered(v, staged[v.name]) for v in variables}})
    noise = np.nan_to_num(NOISE_MARGIN * np.abs(nearby - rise), nan=0.0)
    return _ends_without_falling(rise + np.diff(path.log_volume), error + noise)


def _rises(terms: list[Term], staged: State) -> tuple[np.ndarray, np.ndarray]:
    """The change of log-density from each stage to the next, and its rounding error.

    Rows are subtracted before they are added up, so that those which do not change leave no error.
    """
    rise = error = np.zeros(1)
    for rows in pointwise_log_density(terms, staged).values():
        change = np.diff(rows, axis=0)
        changed_rows = np.where(np.isfinite(change) & (change != 0), rows[1:], 0)
        rise = rise + change.sum(axis=1)
        error = error + ROW_ROUNDING * np.abs(changed_rows).sum(axis=1)
    return rise, error


def _jittered(variable: Variable, points: np.ndarray) -> np.ndarray:
    room = np.minimum(np.abs(points), np.minimum(points - variable.lower, variable.upper - points))
    moves = np.ptp(points, axis=0) > 0
    return points + JITTER * moves * room * np.random.default_rng(0).uniform(-1, 1, points.shape)


def _ends_without_falling(rise: np.ndarray, error: np.ndarray) -> bool:
    """Whether the log mass ends without falling, as far as floating point can tell."""
    falls = np.flatnonzero(rise + error < -LEAST_FALL)
    level_or_rising = np.isfinite(rise) & (rise - error >= -LEAST_FALL)
    after_last_fall = falls[-1] + 1 if falls.size else 0
    return bool(level_or_rising[after_last_fall:].sum() >= STAGES_OF_PROOF)


def is_opaque(expr: Expr) -> bool:
    """Whether it runs code that we cannot read, which may be slow or fail far from the posterior."""
    return any(isinstance(node, Whole) and not node.function.smooth for node in expr.walk())


def _from_prior(graph: Graph, name: str, staged: State, stages: int) -> np.ndarray | None:
    """A draw for each stage, all from the same random numbers; None if the prior offers none."""
    variable = graph.variables[name]
    factor = graph.factors[name]
    if variable.discrete or factor.custom or (factor.law in LAWS and not factor.normalised):
        return None
    states = [{k: x[stage] if x.ndim > 1 else x for k, x in staged.items()} for stage in range(stages)]
    priors = [frozen_prior(factor, state) for state in states]
    if priors[0] is not None:
        return np.stack([_by_scipy(prior, variable.size) for prior in priors])
    try:
        return _by_conditional(graph, variable, states)
    except Declined:
        return None


def _by_scipy(prior: Any, size: int) -> np.ndarray:
    try:
        return prior.rvs(size, random_state=0)
    except ValueError:  # SciPy refuses a parameter that has underflowed or overflowed
        return np.full(size, np.nan)


def _by_conditional(graph: Graph, variable: Variable, states: list[dict[str, np.ndarray]]) -> np.ndarray:
    """For vectors with a joint prior, such as a random walk or a sum-to-zero effect."""
    others = [name for name in graph.factors if name != variable.name]
    on_manifold = [variable.name] if variable.space == "manifold" else []
    prior, transforms = in_coordinates(graph.without(others), on_manifold)
    law = conditional(prior, list(prior.variables))
    value = transforms[variable.name].value if transforms else variable.elements
    draws: list[np.ndarray] = []
    for state in states:
        try:
            drawn = Evaluator(state | law.draw(state, 1, np.random.default_rng(0))).rows(
                value, variable.size
            )[0]
        except ValueError:  # as in `_by_scipy`
            drawn = np.full(variable.size, np.nan)
        # A precision matrix cannot be solved once its parts differ by 1e13, but by then the draw has settled.
        draws.append(
            draws[-1] if draws and np.isnan(drawn).any() and _narrower(law, state, states[0]) else drawn
        )
    return np.stack(draws)


def _narrower(law: Conditional, state: State, than: State) -> bool:
    if not law.normal:
        return False
    precision = law.as_gaussian().precision
    return bool(Evaluator(state)(precision).max() > Evaluator(than)(precision).max())

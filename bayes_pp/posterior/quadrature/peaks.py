"""Where a surface's mass lies: its modes, those of its single states, and the ridges that lead away."""

import numpy as np
from scipy.stats import qmc

from bayes_pp.expr.cost import batches
from bayes_pp.posterior.errors import NoExactPosterior
from bayes_pp.posterior.modes.newton import Modes, maximise, possible, widened_at_jumps
from bayes_pp.posterior.modes.search import (
    FINEST_SCANS,
    MOST_LINE_POINTS,
    MOST_POINTS,
    NEGLIGIBLE,
    RUGGED_FROM,
    Problem,
    find_modes,
    first_starts,
    with_more,
)
from bayes_pp.posterior.modes.space import SearchSpace
from bayes_pp.posterior.modes.starts import POINTS_PER_COUNT, LineScan, prominent_peaks, scan_line
from bayes_pp.posterior.surface import Surface, listing

from .tails import TailProfile, beyond_floating_point, require_proper, trace_ridges

MOST_ROUNDS = 3  # in which a ridge leads to a higher mode
COVERED_SDS = 3.0  # a state whose own mode is this near a known one needs no search
MOST_STATE_STARTS = 24
# A state's own mode gets a finer grid if it is this many times narrower than the others, and has this mass.
NARROWER = 4.0
LEAST_SHARE = 1e-7
PARALLEL_LINES = 12  # along a frequency, spread over the prior of the other coordinates
PEAKS_PER_LINE = 40
# Rounding is measured by steps far too short for a true density to bend: in sds, and in last bits.
NOISE_STEP = 1e-5
NOISE_ULPS = 1_000
NOISE_POINTS = 16  # on each side of the mode
MOST_NOISE = 0.01


def modes_and_ridges(surface: Surface) -> tuple[Modes, list[TailProfile]]:
    """The modes by falling mass, and the ridges from the first; neither if the density is zero everywhere.

    Raises NoExactPosterior if the mass does not die away along some ridge, or modes may have been missed.
    """
    problem = Problem(surface, SearchSpace(surface))
    starts = first_starts(problem)
    modes = with_more(problem, Modes.none(surface.dimension), starts)
    if not len(modes):
        return modes, []
    _require_quiet(surface, modes[:1])
    search = find_modes(problem, modes.points)
    modes = search.modes
    hidden = _hidden_by_other_states(surface, modes, starts)
    modes = with_more(problem, modes, hidden.points)
    axis = search.rugged_axis
    if search.finished and axis is not None and surface.dimension > 1 and problem.space.periodic[axis]:
        modes = with_more(problem, modes, _on_parallel_lines(problem, modes.points[0], axis))
    modes, ridges = _with_ridges(problem, modes)
    if not search.finished:
        raise _too_rugged(surface.names if axis is None else listing([surface.owners[axis].name]))
    return Modes.joined([modes, _too_narrow_for(modes, hidden)]), ridges


def _require_quiet(surface: Surface, mode: Modes) -> None:
    """Where rounding outweighs the density's own changes, it makes peaks without end."""
    point = mode.points[0]
    step = np.maximum(
        NOISE_STEP * np.linalg.norm(mode.roots[0], axis=1), NOISE_ULPS * np.spacing(np.abs(point))
    )
    values = surface(point + np.arange(-NOISE_POINTS, NOISE_POINTS)[:, None] * step)
    second_differences = np.abs(np.diff(values[np.isfinite(values)], 2))
    if np.count_nonzero(second_differences > MOST_NOISE) > NOISE_POINTS / 2:
        raise beyond_floating_point(surface)


def _with_ridges(problem: Problem, modes: Modes) -> tuple[Modes, list[TailProfile]]:
    surface = problem.space.surface
    for _ in range(MOST_ROUNDS):
        modes = _widened(surface, modes)
        ridges = trace_ridges(surface, modes)
        require_proper(surface, modes, ridges)
        highest = modes.log_densities.max()
        bumps = [ridge.points[prominent_peaks(ridge.log_density)] for ridge in ridges]
        modes = with_more(problem, modes, np.concatenate(bumps))
        if modes.log_densities.max() < highest + 1:
            return _widened(surface, modes), ridges
    raise NoExactPosterior(
        f"The density of {surface.names} keeps rising, so the posterior may be improper. "
        "Check that their priors are proper."
    )


def _widened(surface: Surface, modes: Modes) -> Modes:
    if not surface.rough:
        return modes
    widened = widened_at_jumps(surface, modes, surface.widest)
    widened = widened[~widened.repeated()]
    return widened[np.argsort(-widened.log_masses)]


def _too_rugged(names: str) -> NoExactPosterior:
    return NoExactPosterior(
        f"The density of {names} has too many peaks to be sure of them all, or is improper. "
        "A narrower prior leaves fewer."
    )


def _on_parallel_lines(problem: Problem, mode: np.ndarray, axis: int) -> np.ndarray:
    """Peaks along a frequency, for other values of the other coordinates: each may need its own phase."""
    space = problem.space
    count = problem.affordable(POINTS_PER_COUNT, 1, RUGGED_FROM, MOST_POINTS // 2)
    finest = problem.affordable(POINTS_PER_COUNT, FINEST_SCANS, count, MOST_LINE_POINTS)

    def scan(point: np.ndarray, along: int) -> LineScan:
        return scan_line(problem.log_density, space, point, along, count, finest)

    for other in np.flatnonzero(space.periodic).tolist():
        if other != axis and len(scan(mode, other).peaks) > RUGGED_FROM:
            raise _too_rugged(space.surface.names)
    shares = qmc.Halton(space.dimension, rng=0).random(PARALLEL_LINES)
    return np.concatenate([scan(point, axis).peaks[:PEAKS_PER_LINE] for point in space.over_prior(shares)])


def _hidden_by_other_states(surface: Surface, modes: Modes, starts: np.ndarray) -> Modes:
    """The modes of single states that matter and are not yet known.

    In the sum over states, the slopes of a narrow mode can lie wholly beneath the tail of another state.
    """
    found = Modes.none(surface.dimension)
    if surface.states == 1:
        return found
    own = _mode_of_each_state(
        surface, np.concatenate([modes.points[:MOST_STATE_STARTS], starts]), modes.roots[0]
    )
    own = own[own.log_masses > modes.log_masses.max() - NEGLIGIBLE]
    own = _far_from(own, modes.points[:MOST_STATE_STARTS])
    own = own[np.argsort(-own.log_masses)]
    while len(own) and len(found) < MOST_STATE_STARTS:
        found = Modes.joined([found, own[:1]])
        own = _far_from(own, own.points[:1])
    return found


def _too_narrow_for(modes: Modes, of_states: Modes) -> Modes:
    """Those that a grid made for the modes would step over, though in the sum they make no peak."""
    narrowest = np.linalg.norm(modes.roots, axis=2).min(axis=0)
    narrow = (NARROWER * np.linalg.norm(of_states.roots, axis=2) < narrowest).any(axis=1)
    return of_states[narrow & (of_states.log_masses > modes.log_masses[0] + np.log(LEAST_SHARE))]


def _far_from(modes: Modes, points: np.ndarray) -> Modes:
    """Those that are far from all the points, in their own standard deviations."""
    gaps = (points - modes.points[:, None]) @ np.linalg.pinv(modes.roots, rcond=0).mT
    return modes[np.linalg.norm(gaps, axis=-1).min(axis=1) > COVERED_SDS]


def _mode_of_each_state(surface: Surface, candidates: np.ndarray, root: np.ndarray) -> Modes:
    """Newton's method in every state at once. The state's number is a last coordinate, which never moves."""

    def log_density(numbered: np.ndarray) -> np.ndarray:
        result = np.empty(numbered.shape[:-1])
        for rows in batches(len(numbered), surface.cost * result[0].size):
            numbers = np.nan_to_num(numbered[rows, ..., -1]).astype(int)
            state = {name: x[numbers] for name, x in surface.listed.items()}
            result[rows] = surface.in_state(numbered[rows, ..., :-1], state)
        return result

    best = possible(surface.by_state(candidates)).argmax(axis=0)
    starts = np.column_stack([candidates[best], np.arange(surface.states)])
    roots = np.tile(np.pad(root, ((0, 1), (0, 0))), (surface.states, 1, 1))
    found = maximise(log_density, starts, roots, np.append(surface.widest, np.inf))
    found = Modes(found.points[:, :-1], found.log_densities, found.roots[:, :-1])
    return found[np.isfinite(found.log_masses)]

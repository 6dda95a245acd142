"""Where a surface's mass lies: its modes, those of its single states, and the ridges that lead away."""

import numpy as np

from bayes_pp.expr.cost import batches
from bayes_pp.posterior.errors import NoExactPosterior

from .modes import NEGLIGIBLE, find_modes, prominent_peaks, scattered_starts, with_more
from .newton import Modes, maximise
from .surface import Surface
from .tails import Ridge, require_proper, trace_ridges

MOST_ROUNDS = 3  # in which a ridge leads to a higher mode
COVERED_SDS = 3.0  # a state whose own mode is this near a known one needs no search
MOST_STATE_STARTS = 24
STATE_ITERATIONS = 30


def modes_and_ridges(surface: Surface) -> tuple[Modes, list[Ridge]]:
    """The modes by falling mass, and the ridges from the first; neither if the density is zero everywhere.

    Raises ImproperPosterior if the mass does not die away along some ridge.
    """
    modes = find_modes(surface)
    if not len(modes.points):
        return modes, []
    if surface.states > 1:
        modes = with_more(surface, modes, _hidden_by_other_states(surface, modes))
    for _ in range(MOST_ROUNDS):
        ridges = trace_ridges(surface, modes)
        require_proper(surface, modes, ridges)
        highest = modes.log_densities.max()
        bumps = [ridge.points[prominent_peaks(ridge.log_density)] for ridge in ridges]
        modes = with_more(surface, modes, np.concatenate(bumps))
        if modes.log_densities.max() < highest + 1:
            return modes, ridges
    raise NoExactPosterior(
        f"The density of {surface.names} keeps rising, so the posterior may be improper. "
        "Check that their priors are proper."
    )


def _hidden_by_other_states(surface: Surface, modes: Modes) -> np.ndarray:
    """The modes of single states that matter and are not yet known.

    In the sum over states, the slopes of a narrow mode can lie wholly beneath the tail of another state.
    """
    own = _mode_of_each_state(surface, modes)
    own = own.only(own.log_masses > modes.log_masses.max() - NEGLIGIBLE)
    own = own.only(own.distances_to(modes.points).min(axis=1) > COVERED_SDS)
    own = own.only(np.argsort(-own.log_masses))
    starts = []
    while len(own.points) and len(starts) < MOST_STATE_STARTS:
        starts.append(own.points[0])
        own = own.only(own.distances_to(own.points[:1])[:, 0] > COVERED_SDS)
    return np.reshape(starts, (-1, surface.dimension))


def _mode_of_each_state(surface: Surface, modes: Modes) -> Modes:
    """Newton's method in every state at once. The state's number is a last coordinate, which never moves."""

    def log_density(numbered: np.ndarray) -> np.ndarray:
        result = np.empty(numbered.shape[:-1])
        for rows in batches(len(numbered), surface.cost * result[0].size):
            numbers = numbered[rows, ..., -1].astype(int)
            state = {name: x[numbers] for name, x in surface.listed.items()}
            result[rows] = surface.in_state(numbered[rows, ..., :-1], state)
        return result

    candidates = np.concatenate([modes.points[:MOST_STATE_STARTS], scattered_starts(surface)])
    best = np.nan_to_num(surface.by_state(candidates), nan=-np.inf).argmax(axis=0)
    starts = np.column_stack([candidates[best], np.arange(surface.states)])
    roots = np.tile(np.pad(modes.roots[0], ((0, 1), (0, 0))), (surface.states, 1, 1))
    found = maximise(
        log_density, starts, roots, np.append(surface.widest, np.inf), iterations=STATE_ITERATIONS
    )
    found = Modes(found.points[:, :-1], found.log_densities, found.roots[:, :-1])
    return found.only(np.isfinite(found.log_masses))

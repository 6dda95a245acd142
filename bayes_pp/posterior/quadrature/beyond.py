"""Find the most that a sum leaves out beyond its window, in any state of the other variables.

A count that has died away in the likely states may lie far out in another, which then looks unlikely only
because the window misses it. So the counts are maximised anew for every state of the finite variables, and
the result is searched over the continuous ones like any other density.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayes_pp.expr.cost import batches
from bayes_pp.posterior.modes.newton import maximise
from bayes_pp.posterior.modes.search import Problem, first_starts
from bayes_pp.posterior.modes.space import SearchSpace
from bayes_pp.posterior.surface import Surface, split

from .window import CountRange, Cut

FARTHEST = 2.0**40  # beyond this, log-factorials lose too many digits
RUNG_RATIO = 1.5  # between successive distances that are tried along a line
LADDER = np.unique(np.floor(RUNG_RATIO ** np.arange(np.log(FARTHEST) / np.log(RUNG_RATIO))))
MOST_LANDMARKS = 40
PEAKS_REFINED = 3  # on each line, since a narrow peak between two rungs can look lower than a broad one
ZOOM_SHARES = np.linspace(0, 1, 9)
RESOLVED = 0.05  # in log-density between a peak and its neighbours
MOST_SWEEPS = 8  # of coordinate ascent over several counts
# A state at n stands for about n like it, and each adds about n² to the variance.
SIZE_POWER = 3

# Of the numbers of some rows and, for each, several states: the log mass that each state stands for.
type ValueOfPoints = Callable[[np.ndarray, np.ndarray], np.ndarray]


def heaviest_beyond(surface: Surface, window: CountRange, starts: np.ndarray) -> tuple[float, np.ndarray]:
    """An upper estimate of the log mass beyond the window, and the state that holds most of it.

    `starts` are points of the continuous variables that are worth a look.
    """
    beyond = _Beyond(surface, window)
    log_volume = 0.0
    point = np.zeros((1, 0))
    if surface.dimension:
        starts = np.concatenate([starts, first_starts(Problem(beyond, SearchSpace(beyond)))])
        if not len(starts):
            return -np.inf, window.low
        roots = np.tile(0.5 * np.eye(surface.dimension), (len(starts), 1, 1))
        found = maximise(beyond, starts, roots, surface.widest, tolerance=0.1, iterations=25, merge=True)
        best = np.argmax(found.log_masses)
        point = found.points[best, None]
        log_volume = found.log_volumes[best]
    log_mass, state = beyond.heaviest(point)
    return float(log_mass[0] + log_volume + surface.constant), state[0]


class _Beyond(Surface):
    """At each point, the greatest log mass among the states outside a window."""

    def __init__(self, surface: Surface, window: CountRange) -> None:
        self.window = window
        self.counts = np.flatnonzero(window.unbounded)
        start = np.clip(0, window.low, window.high)
        self.contexts = replace(
            window,
            low=np.where(window.unbounded, start, window.low),
            high=np.where(window.unbounded, start, window.high),
        ).table()
        super().__init__(surface.graph, split(self.contexts, window.variables))
        numbers = np.unique(np.rint(surface.numbers()))
        self.landmarks = numbers[:: 1 + len(numbers) // MOST_LANDMARKS]
        self.states = len(self.contexts) * len(LADDER) * len(window.cuts) * len(self.counts)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.heaviest(points.reshape(-1, self.dimension))[0].reshape(points.shape[:-1])

    def heaviest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each point, the log mass of the heaviest state outside the window, and that state."""
        at = np.repeat(points, len(self.contexts), axis=0)
        contexts = np.tile(self.contexts, (len(points), 1))
        found = [
            self._ascend(at[rows], contexts[rows], cut)
            for cut in self.window.cuts
            for rows in batches(len(at), len(LADDER) * self.cost / 4)
        ]
        log_masses = np.concatenate([log_mass for log_mass, _ in found])
        states = np.concatenate([state for _, state in found])
        by_cut = np.arange(len(states)).reshape(len(self.window.cuts), len(points), -1)
        by_point = by_cut.swapaxes(0, 1).reshape(len(points), -1)
        best = by_point[np.arange(len(points)), log_masses[by_point].argmax(axis=1)]
        return log_masses[best], states[best]

    def _ascend(self, points: np.ndarray, states: np.ndarray, cut: Cut) -> tuple[np.ndarray, np.ndarray]:
        """Coordinate ascent over the counts, with one of them held beyond a cut."""
        ends = {-1: self.window.lower.copy(), 1: self.window.upper.copy()}
        ends[-cut.side][cut.element] = self.window.end(cut) + cut.side
        lower = np.maximum(ends[-1], -FARTHEST)
        upper = np.minimum(ends[1], FARTHEST)

        def objective(rows: np.ndarray, tried: np.ndarray) -> np.ndarray:
            log_density = self.in_state(points[rows, None], split(tried, self.window.variables))
            log_size = SIZE_POWER * np.log1p(np.abs(tried[..., cut.element]))
            return np.where(np.isnan(log_density), -np.inf, log_density + log_size)

        search = partial(_line_search, objective, lower, upper)
        states = np.clip(states, lower, upper)
        log_mass = np.full(len(states), -np.inf)
        for _ in range(MOST_SWEEPS):
            before, log_mass_before = states, log_mass
            for element in self.counts:
                axis = np.eye(states.shape[1])[element]
                places = self._places(lower[element], upper[element])
                log_mass, states = search(states * (1 - axis), axis, places, states[:, element])
            if len(self.counts) == 1:
                break
            # Counts that are tied to each other can move far only together.
            steps = np.concatenate([-LADDER[::-1], LADDER])
            for direction in (states - before, self.window.unbounded.astype(float)):
                log_mass, states = search(states, direction, steps, np.zeros(len(states)))
            if not (log_mass > log_mass_before + 1).any():
                break
        return log_mass, states

    def _places(self, lower: float, upper: float) -> np.ndarray:
        """The values of a count at which a search looks first."""
        start = np.clip(0, lower, upper)
        places = np.concatenate([[start], start - LADDER, start + LADDER, self.landmarks, -self.landmarks])
        return np.unique(places.clip(lower, upper))


def _line_search(
    objective: ValueOfPoints,
    lower: np.ndarray,
    upper: np.ndarray,
    origins: np.ndarray,
    directions: np.ndarray,
    steps: np.ndarray,
    current: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the best whole state near origin + step × direction, with its objective.

    The sorted `steps` and each row's `current` step are tried, and the highest peaks among them refined.
    """
    directions = np.broadcast_to(directions, origins.shape)

    def states_at(rows: np.ndarray, tried: np.ndarray) -> np.ndarray:
        return np.rint(origins[rows, None] + tried[..., None] * directions[rows, None]).clip(lower, upper)

    every = np.arange(len(origins))
    tried = np.sort(np.column_stack([np.tile(steps, (len(every), 1)), current]))
    values = objective(every, states_at(every, tried))
    best_value = values.max(axis=1)
    best_step = tried[every, values.argmax(axis=1)]

    rows, places = _highest_peaks(values)
    tried, values = tried[rows], values[rows]
    while True:
        own = np.arange(len(rows))
        # The step beside a peak may repeat it, so its neighbours are the nearest steps that differ.
        peak = tried[own, places][:, None]
        left = np.maximum((tried < peak).sum(axis=1) - 1, 0)
        right = np.minimum((tried <= peak).sum(axis=1), tried.shape[1] - 1)
        low, high = tried[own, left], tried[own, right]
        drop = values[own, places] - np.minimum(values[own, left], values[own, right])
        coarse = (drop > RESOLVED) & (high - low > 2)
        if not coarse.any():
            return best_value, states_at(every, best_step[:, None])[:, 0]
        rows = rows[coarse]
        tried = low[coarse, None] + (high - low)[coarse, None] * ZOOM_SHARES
        values = objective(rows, states_at(rows, tried))
        places = values.argmax(axis=1)
        highest = values.max(axis=1)
        np.maximum.at(best_value, rows, highest)
        improved = highest == best_value[rows]
        best_step[rows[improved]] = tried[improved, places[improved]]


def _highest_peaks(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of each row's highest local maxima."""
    padded = np.pad(values, ((0, 0), (1, 1)), constant_values=-np.inf)
    peaks = np.where((values > padded[:, :-2]) & (values >= padded[:, 2:]), values, -np.inf)
    columns = np.argsort(-peaks, axis=1)[:, :PEAKS_REFINED]
    rows, ranks = np.nonzero(np.isfinite(np.take_along_axis(peaks, columns, axis=1)))
    return rows, columns[rows, ranks]

"""Bring a chain from its start to the typical set by Newton's method, which in z follows the force."""

import numpy as np

from bayes_pp.native.memory import Memory
from bayes_pp.native.routine import Routine
from bayes_pp.sampler.steps.memo import Memo

from .whitening import Whitening

MOST_STEPS = 30
FAR_FROM_TYPICAL = 3.0  # in the typical set, the squared force is about the dimension
MOST_HALVINGS = 40
LONGEST_STEP = 8.0  # longer than Newton's own, to come down an exponential wall
# On the scale of a logarithm or of log-odds. Far out the curvature vanishes, and the step would be huge.
LONGEST_LOG_STEP = 3.0


class Newton:
    """The elements at `held` stay where they are.

    They are the scales of priors. The density grows without bound as a scale shrinks with its effects, so
    following it there would leave the chain in the neck of a funnel, which holds no mass.
    `logarithmic` marks the elements that are free coordinates of bounded variables.
    """

    def __init__(
        self,
        whitening: Whitening,
        current: Memo,
        density_at_z: Routine,
        force_at_z: Routine,
        held: np.ndarray,
        logarithmic: np.ndarray,
    ) -> None:
        self._whitening = whitening
        self._current = current
        self._density_at_z = density_at_z
        self._force_at_z = force_at_z
        self._held = held
        self._logarithms = whitening.positions[logarithmic]
        self.refresh = current.recalling()

    def fit_here(self, memory: Memory) -> None:
        self._whitening.fit_here(memory)
        self._current.forget(memory)

    def approach(self, memory: Memory) -> None:
        """Take steps for as long as they gain mass, and not just height."""
        whitening = self._whitening
        if not whitening.knows_curvature:
            return
        log_density = memory.run(self.refresh)
        for _ in range(MOST_STEPS):
            log_mass = log_density + whitening.log_volume_left_out(memory)
            before = memory[whitening.values][whitening.positions]
            direction = self._direction(memory)
            far = FAR_FROM_TYPICAL * whitening.size < direction @ direction < np.inf
            if not (far and self._search_line(memory, direction, log_density)):
                break
            self.fit_here(memory)
            log_density = memory.run(self.refresh)
            if not log_density + whitening.log_volume_left_out(memory) > log_mass:
                memory[whitening.values][whitening.positions] = before
                self.fit_here(memory)
                break

    def _direction(self, memory: Memory) -> np.ndarray:
        """The force, less its part along the directions in which a held element changes."""
        whitening = self._whitening
        memory.run(self._force_at_z)
        force = memory[whitening.force].copy()
        if not len(self._held) or not np.isfinite(force).all():
            return force
        normals = []
        for element in self._held:
            memory[whitening.gradient][:] = np.arange(whitening.size) == element
            memory.run(whitening.pull_back)
            normals.append(memory[whitening.force].copy())
        basis = np.linalg.qr(np.transpose(normals)).Q
        return force - basis @ (basis.T @ force)

    def _search_line(self, memory: Memory, direction: np.ndarray, best: float) -> bool:
        """Go to the best of the steps 1, 2, 4, ... or to the first of ½, ¼, ... that gains anything."""
        z = memory[self._whitening.z]
        origin = z.copy()
        longest = min(LONGEST_STEP, LONGEST_LOG_STEP / self._log_move(memory, origin + direction))
        found = 0.0
        step = first = min(1.0, longest)
        for _ in range(MOST_HALVINGS):
            z[:] = origin + step * direction
            log_density = memory.run(self._density_at_z)
            gained = best < log_density < np.inf
            if gained:
                best = log_density
                found = step
            if found and not (gained and first <= step <= longest / 2):
                break
            step *= 2 if gained else 0.5
        z[:] = origin + found * direction
        memory.run(self._density_at_z)
        return found > 0

    def _log_move(self, memory: Memory, z: np.ndarray) -> float:
        """The most that a logarithmic element changes on the way to z."""
        values = memory[self._whitening.values]
        before = values[self._logarithms]
        memory[self._whitening.z][:] = z
        memory.run(self._whitening.colour)
        return np.abs(values[self._logarithms] - before).max(initial=0)

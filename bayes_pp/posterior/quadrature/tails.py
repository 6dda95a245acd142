"""Follow the ridge of a surface far out along each axis, to see which integrals converge."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_pp.graph.factors import Graph
from bayes_pp.posterior.errors import ImproperPosterior, NoExactPosterior
from bayes_pp.posterior.modes.newton import Modes, maximise
from bayes_pp.posterior.surface import Surface, listing

# How far a ridge is followed: along a logarithm, and otherwise in standard deviations.
FARTHEST_LOG = 150.0
FARTHEST_SDS = 1e11
FARTHEST_MODE = 1e100
NEAR_SDS = 20.0  # within these the distance doubles at each step; beyond, it grows eightfold
MOST_RETREATS = 3  # halvings of a step that ended where the density is zero or unknown
HOPELESS_DEPTH = 1e9  # in log-density below the mode, where rounding hides the ridge
NEWTON_ITERATIONS = 12

# A tail must fall at least this fast: per unit of a logarithmic axis, and per unit of log distance otherwise.
LEAST_FALL_IN_LOG = 2e-4
LEAST_FALL = 0.02
BLUR = 0.03  # the rounding error of the last log-density before floating point gives out
LEAST_GROWTH = 0.1  # in the log of a factor between the last two points
MOST_INFLATION = 1e10  # of a marginal standard deviation over the conditional one

# In log mass below an integrand's peak: what still matters, and what may not be left out.
MATTERS = 17.0
UNFINISHED = 10.0


@dataclass(frozen=True)
class TailProfile:
    """Points ever farther out along an axis, with the log marginal density there by Laplace's method.

    Attributes:
        vanishes: whether the density is zero beyond the last point, or as good as zero.
        cut_short: whether floating point gave out, which blurs the last values.
    """

    axis: int
    sign: int
    logarithmic: bool
    vanishes: bool
    cut_short: bool
    points: np.ndarray
    distances: np.ndarray
    log_density: np.ndarray

    @property
    def log_mass(self) -> np.ndarray:
        """Per unit of log distance."""
        return self.log_density + np.log(self.distances)

    def ending(self, log_factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For density × each column: whether it fails to fall, and the log mass left out if it grows."""
        count = log_factors.shape[1]
        if self.vanishes or len(self.distances) < 2:
            return np.zeros(count, dtype=bool), np.full(count, -np.inf)
        columns = np.arange(count)
        known = np.cumprod(log_factors < np.inf, axis=0).sum(axis=0)
        last = np.maximum(known - 1, 1)
        x = self.distances if self.logarithmic else np.log(self.distances)
        y = (self.log_density if self.logarithmic else self.log_mass)[:, None] + log_factors
        rise = y[last, columns] - y[last - 1, columns] + (BLUR if self.cut_short else 0.0)
        slope = rise / (x[last] - x[last - 1])
        growing = log_factors[last, columns] > log_factors[last - 1, columns] + LEAST_GROWTH
        left_out = np.where(growing, y[last, columns] - np.log(np.abs(slope)), -np.inf)
        return slope > -(LEAST_FALL_IN_LOG if self.logarithmic else LEAST_FALL), left_out

    @property
    def diverges(self) -> bool:
        """Whether the density itself has no finite integral along it."""
        fails_to_fall, _ = self.ending(np.zeros((len(self.distances), 1)))
        return bool(fails_to_fall[0])


class _Tracer:
    """Follows one ridge: it steps out along an axis, and the other coordinates are then maximised."""

    def __init__(self, mode: Modes, axis: int, sign: int, logarithmic: bool) -> None:
        self.axis = axis
        self.sign = sign
        self.logarithmic = logarithmic
        self.centre = mode.points[0]
        root = mode.roots[0]
        self.sd = float(np.linalg.norm(root[axis]))
        self.limit = FARTHEST_LOG if logarithmic else FARTHEST_SDS * self.sd

        self.point = self.centre
        self.root = root @ np.linalg.svd(root[axis, None])[2][1:].T  # of the others, given this coordinate
        self.root[axis] = 0.0
        self.direction = sign * (root @ root[axis]) / self.sd**2
        self.reached = 0.0
        self.target = min(self.sd, 1.0) if logarithmic else self.sd
        self.barrier = np.inf
        self.retreats = 0
        self.vanishes = False
        self.hopeless = False
        self.trail: list[tuple[np.ndarray, float, float]] = []

    @property
    def going(self) -> bool:
        return self.reached < self.limit and self.retreats <= MOST_RETREATS and not self.hopeless

    def guesses(self) -> np.ndarray:
        """Where the ridge may be at the target: straight on, bending like a logarithm, or level."""
        bent = self.reached * np.log(self.target / self.reached) if self.reached else 0.0
        moves = np.array([self.target - self.reached, bent / 2, bent / 5, 0.0])
        guesses = self.point + moves[:, None] * self.direction
        guesses[:, self.axis] = self.centre[self.axis] + self.sign * self.target
        return guesses

    def advance(self, point: np.ndarray, root: np.ndarray, log_marginal: float) -> None:
        self.trail.append((point, self.target, log_marginal))
        self.direction = (point - self.point) / (self.target - self.reached)
        self.point = point
        self.root = root
        self.reached = self.target
        slowly = self.reached < NEAR_SDS * self.sd or (self.logarithmic and self.reached > 1)
        self.target = min(self.reached * (2 if slowly else 8), 1.5 * self.limit)
        if self.target >= self.barrier:
            self._halve_the_step()

    def retreat(self, impossible: bool) -> None:
        self.barrier = self.target
        self.vanishes = impossible
        self._halve_the_step()

    def _halve_the_step(self) -> None:
        self.retreats += 1
        self.target = (self.reached + self.barrier) / 2

    def ridge(self) -> TailProfile:
        points, distances, log_density = map(np.array, zip(*self.trail, strict=True))
        vanishes = self.vanishes or self.hopeless
        cut_short = self.retreats > 0
        return TailProfile(
            self.axis, self.sign, self.logarithmic, vanishes, cut_short, points, distances, log_density
        )


def trace_ridges(surface: Surface, mode: Modes) -> list[TailProfile]:
    """Two ridges for each axis from the first mode. They are followed in step, to share evaluations."""
    tracers = [
        _Tracer(mode, axis, sign, bool(logarithmic))
        for axis, logarithmic in enumerate(surface.logarithmic)
        for sign in (-1, 1)
    ]
    floor = mode.log_densities[0] - HOPELESS_DEPTH
    while going := [tracer for tracer in tracers if tracer.going]:
        guesses = np.array([tracer.guesses() for tracer in going])
        tried = surface(guesses)
        levels = np.where(np.isnan(tried), -np.inf, tried)
        starts = guesses[np.arange(len(going)), levels.argmax(axis=1)]
        found = Modes(starts, levels.max(axis=1), np.array([tracer.root for tracer in going]))
        if (worthwhile := found.log_densities > floor).any():
            best = maximise(
                surface,
                starts[worthwhile],
                found.roots[worthwhile],
                surface.widest,
                iterations=NEWTON_ITERATIONS,
            )
            found.points[worthwhile] = best.points
            found.log_densities[worthwhile] = best.log_densities
            found.roots[worthwhile] = best.roots
        log_marginals = found.log_masses
        for i, tracer in enumerate(going):
            if found.log_densities[i] == -np.inf:
                tracer.retreat(impossible=bool((tried[i] == -np.inf).all()))
            else:
                tracer.advance(found.points[i], found.roots[i], log_marginals[i])
                tracer.hopeless = not worthwhile[i]
    return [tracer.ridge() for tracer in tracers if tracer.trail]


def require_proper(surface: Surface, mode: Modes, ridges: list[TailProfile]) -> None:
    """Under proper priors, a tail that seems endless is more often one that rounding has hidden."""
    if (reason := _why_improper(surface, mode, ridges)) is not None:
        raise (
            ImproperPosterior(reason) if _may_lack_a_prior(surface.graph) else beyond_floating_point(surface)
        )


def _may_lack_a_prior(graph: Graph) -> bool:
    """Whether there is a flat prior, or a Potential that may undo a continuous variable's prior."""
    integers = {name for name, variable in graph.variables.items() if variable.discrete}
    harmless = {term.origin for term in graph.terms}
    harmless -= {term.origin for term in graph.terms if not term.expr.variables <= integers}
    potentials = {name for name, factor in graph.factors.items() if factor.role == "potential"}
    return bool(potentials - harmless) or not all(factor.proper for factor in graph.factors.values())


def _why_improper(surface: Surface, mode: Modes, ridges: list[TailProfile]) -> str | None:
    root = mode.roots[0]
    inflation = np.linalg.norm(root, axis=1) * np.linalg.norm(np.linalg.pinv(root, rcond=0), axis=0)
    if inflation.max() > MOST_INFLATION or not ridges:
        return (
            f"The posterior looks improper: nothing pins down one combination of {surface.names}. "
            "Give them proper priors."
        )
    # A search that ran to the end of floating point found no mode, only the last place where it could go up.
    far = np.abs(mode.points[0]) > np.where(surface.logarithmic, FARTHEST_LOG, FARTHEST_MODE)
    escapes = [(axis, mode.points[0, axis]) for axis in np.flatnonzero(far).tolist()]
    escapes += [(ridge.axis, ridge.sign) for ridge in ridges if ridge.diverges]
    if escapes:
        axis, sign = escapes[0]
        variable = surface.owners[axis]
        end = variable.upper.max() if sign > 0 else variable.lower.min()
        return (
            f"The posterior looks improper: as {listing([variable.name])} goes to {end:g}, its mass does not "
            "die away as far as floating point can follow it. Give it a prior that falls faster there."
        )
    return None


def beyond_floating_point(surface: Surface) -> NoExactPosterior:
    return NoExactPosterior(
        f"Part of the posterior of {surface.names} lies where floating point cannot compute its density. It "
        "may be improper, or a scale may be far smaller than the others; give that scale a prior that keeps "
        "it away from zero."
    )


class Convergence(NamedTuple):
    """Of ∫ density × factor, for each of some factors.

    Attributes:
        infinite: which integrals diverge.
        unfinished: which of the others have a tail that is out of reach.
        depth: how far below its peak, in logs, the density must be followed for the rest.
    """

    infinite: np.ndarray
    unfinished: np.ndarray
    depth: float


def convergence_of(ridges: list[TailProfile], log_factors: list[np.ndarray]) -> Convergence:
    """`log_factors` holds, for each ridge, a row for each of its points and a column for each factor."""
    masses = [ridge.log_mass[:, None] + factors for ridge, factors in zip(ridges, log_factors, strict=True)]
    peak = np.max([np.where(mass < np.inf, mass, -np.inf).max(axis=0) for mass in masses], axis=0)
    endings = [ridge.ending(factors) for ridge, factors in zip(ridges, log_factors, strict=True)]
    infinite = np.any([fails_to_fall for fails_to_fall, _ in endings], axis=0)
    unfinished = ~infinite & np.any([left_out > peak - UNFINISHED for _, left_out in endings], axis=0)

    density_peak = max(ridge.log_mass.max() for ridge in ridges)
    depth = 0.0
    for ridge, mass in zip(ridges, masses, strict=True):
        matters = (mass > peak - MATTERS) & (mass < np.inf) & ~infinite & ~unfinished
        matters[1:] |= matters[:-1].copy()  # and the next point, since what lies between them matters
        boost = (mass - peak) - (ridge.log_mass - density_peak)[:, None]
        depth = max(depth, MATTERS + boost[matters & np.isfinite(boost)].max(initial=0))
    return Convergence(infinite, unfinished, depth)

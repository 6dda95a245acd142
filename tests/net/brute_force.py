"""A posterior by brute force on PyMC's density, with an estimate of its own error.

Discrete states are enumerated. In each state the continuous variables are integrated by a lattice rule,
stretched to Cauchy tails and fitted to that state's mass. Randomly shifted copies of the lattice are
independent estimates, so their spread measures the error, also where the density jumps.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

COPIES = 6
POINTS = {1: 256, 2: 1024, 3: 2048}  # in each copy, by dimension; more dimensions get the last
PILOT_POINTS = {1: 64, 2: 256, 3: 512}
MOST_PILOTS = 25
MOST_ENUMERATED = 6000  # states, when there is no integral
NEGLIGIBLE = 35.0  # a state this many log units below the best has no mass in double precision
BULK = 4.0  # scale units from a state's centre, within which the density must be a number
FAR = 25.0  # scale units beyond which the lattice is too sparse to trust a moment
MOST_ERROR = 0.01  # of the log evidence; beyond it the brute force gives no answer
MOST_ROUNDING = 1e-8  # of an enumerated log-density; a huge term rounds the small ones away
NEAR_OVERFLOW = 1e150  # the square of a larger value is infinite
LARGEST_LOG_COUNT = 36.0  # larger whole numbers are not exact in floating point


class Unreliable(Exception):
    """The brute force cannot vouch for an answer; the message says why."""


@dataclass
class Truth:
    """Weighted points, with one row for each copy of the lattice."""

    values: dict  # by name: (copy, point, ...)
    weights: np.ndarray  # (copy, point); each row sums to one
    far: np.ndarray  # (copy, point)
    log_evidences: np.ndarray  # (copy,)

    @property
    def enumerated(self):
        return len(self.weights) == 1

    def _pooled(self, estimates):
        return estimates.mean(), 0.0 if self.enumerated else estimates.std(ddof=1) / math.sqrt(COPIES)

    def log_evidence(self):
        """The estimate and its standard error, as in the methods below."""
        return self._pooled(self.log_evidences)

    def element(self, name, index):
        """One element's values, set to a typical one at points of no mass, where they may be NaN."""
        values = self.values[name].reshape(*self.weights.shape, -1)[..., index].astype(float)
        return np.where(self.weights > 0, values, values.flat[self.weights.argmax()])

    def probability(self, event):
        estimate, error = self._pooled((self.weights * event).sum(axis=1))
        # Every copy may by chance put the same points on each side of a jump.
        return estimate, error if self.enumerated else error + self.weights.max() / COPIES

    def mean(self, values):
        terms = self.weights * values
        estimate, error = self._pooled(terms.sum(axis=1))
        return estimate, error + (self.weights * abs(values - estimate))[self.far].sum() / len(terms)

    def quantiles(self, values, levels):
        return np.quantile(values[0], levels, weights=self.weights[0], method="inverted_cdf")


@cache
def lattice(points, dimensions):
    """The most even of some Korobov lattices, by the usual figure of merit P2."""

    def korobov(generator):
        powers = [pow(int(generator), k, points) for k in range(dimensions)]
        return np.outer(np.arange(points), powers) % points / points

    def unevenness(nodes):
        return np.prod(1 + 2 * np.pi**2 * (nodes**2 - nodes + 1 / 6), axis=1).mean()

    generators = np.random.default_rng(0).integers(points // 4, size=60) * 2 + 1
    return min(map(korobov, generators), key=unevenness)


def cauchy_nodes(points, dimensions, rng):
    return np.tan(np.pi * ((lattice(points, dimensions) + rng.random(dimensions)) % 1 - 0.5))


def log_cauchy(nodes):
    return -np.log(np.pi * (1 + nodes**2)).sum(axis=-1)


class Space:
    """The free variables as a table of discrete states, times a vector of real coordinates.

    A count is enumerated up to `window`. With no window it is the exponential of a coordinate, rounded up,
    which reaches counts of any size. Whether it is zero is then part of the state, as zero is often a mode.
    """

    def __init__(self, density, data, supports, prior_draws, window=None):
        self.density = density
        self.data = data
        self.shapes = {name: draws.shape[1:] for name, draws in prior_draws.items()}
        self.counts = [name for name in self.shapes if name in supports and supports[name] is None]
        ranges = {name: support or window for name, support in supports.items() if support or window}
        self.enumerated = [name for name in self.shapes if name in ranges]
        self.integrated = [name for name in self.shapes if name not in ranges]
        axes = [ranges[name] for name in self.enumerated for _ in range(math.prod(self.shapes[name]))]
        self.wide_counts = [name for name in self.counts if name in self.integrated]  # each has one element
        axes += [range(2)] * len(self.wide_counts)
        self.states = np.array(list(itertools.product(*axes)), dtype=int)
        self.dimensions = sum(math.prod(self.shapes[name]) for name in self.integrated)

    def coordinates(self, draws):
        columns = [np.log(draws[n] + 0.5) if n in self.counts else draws[n] for n in self.integrated]
        return np.hstack([column.reshape(len(column), -1) for column in columns])

    def _unpack(self, names, table):
        ends = np.cumsum([math.prod(self.shapes[name]) for name in names], dtype=int)
        parts = np.split(table, ends, axis=1)[:-1]
        return {n: part.reshape(len(table), *self.shapes[n]) for n, part in zip(names, parts, strict=True)}

    def evaluate(self, states, coordinates):
        """The log-density at coordinates shaped (state, point, dimension), and the outputs at each."""
        count, points, _ = coordinates.shape
        table = np.repeat(self.states[states], points, axis=0)
        values = self._unpack(self.enumerated, table)
        values |= self._unpack(self.integrated, coordinates.reshape(count * points, -1))
        log_jacobian = np.zeros(count * points)
        for name, positive in zip(self.wide_counts, table.T[::-1], strict=False):
            logs = values[name].ravel()
            # Where the count is zero its coordinate is idle, and is given a normal density.
            idle = -(logs**2 + np.log(2 * np.pi)) / 2
            log_jacobian += np.where(positive, np.where(logs < LARGEST_LOG_COUNT, logs, -np.inf), idle)
            counts = positive * (1 + np.exp(np.minimum(logs, LARGEST_LOG_COUNT)).astype(int))
            values[name] = counts.reshape(values[name].shape)
        logp, outputs = self.density(values, self.data)
        return (logp + log_jacobian).reshape(count, points), outputs


def usable(logp):
    """Far out in the tails the density overflows; `integrate` makes sure that it does so nowhere else."""
    return np.where(logp < np.inf, logp, -np.inf)


def enumerate_states(space):
    """The exact posterior of a discrete model, or None if a count reaches the end of its window."""
    every = np.arange(len(space.states))
    logp, outputs = space.evaluate(every, np.empty((len(every), 1, 0)))
    logp = logp[:, 0]
    if not (logp < np.inf).all():
        raise Unreliable("the density is not a number in some state")
    if space.counts and not _counts_die_away(space, logp, outputs):
        return None
    if np.isneginf(logp).all():
        raise Unreliable("no state is possible")
    if np.spacing(abs(logp.max())) > MOST_ROUNDING:
        raise Unreliable("the density is beyond floating point")
    values = {name: output[None] for name, output in outputs.items()}
    far = np.zeros((1, len(logp)), bool)
    return Truth(values, special.softmax(logp)[None], far, np.array([special.logsumexp(logp)]))


def _counts_die_away(space, logp, outputs):
    """Whether the end of the window is negligible in each state of the finite variables, however unlikely."""
    if np.isneginf(logp).all():
        return False
    counts = np.hstack([outputs[name].reshape(len(logp), -1) for name in space.counts])
    at_end = (counts > 0.9 * counts.max()).any(axis=1)
    finite = [outputs[name].reshape(len(logp), -1) for name in space.enumerated if name not in space.counts]
    _, state = np.unique(np.hstack([np.zeros((len(logp), 1)), *finite]), axis=0, return_inverse=True)
    best = np.full(state.max() + 1, -np.inf)
    np.maximum.at(best, state, logp)
    return bool((logp <= best[state] - NEGLIGIBLE)[at_end].all())


class Frames:
    """For each state, the centre and the matrix that carry Cauchy nodes to where its mass is."""

    def __init__(self, space, prior_draws):
        low, middle, high = np.nanquantile(
            np.nan_to_num(space.coordinates(prior_draws), posinf=np.nan, neginf=np.nan),
            [0.1, 0.5, 0.9],
            axis=0,
        )
        self.centres = np.tile(middle, (len(space.states), 1))
        self.roots = np.tile(np.diag(np.where(high > low, (high - low) / 2, 1.0)), (len(space.states), 1, 1))

    def place(self, states, nodes):
        return self.centres[states, None] + nodes @ self.roots[states].mT

    def nodes_of(self, states, coordinates):
        return np.linalg.solve(self.roots[states], (coordinates - self.centres[states, None]).mT).mT

    def log_weights(self, states, nodes, logp):
        log_volume = np.log(np.diagonal(self.roots[states], axis1=1, axis2=2)).sum(axis=1)
        return usable(logp) + log_volume[:, None] - log_cauchy(nodes)

    def refit(self, states, nodes, log_weights):
        """Move to the weighted points, and return which states had their weight well spread already."""
        dimensions = nodes.shape[1]
        top = np.sort(log_weights, axis=1)[:, -5 * dimensions :]
        # Capping the heaviest weights keeps a fit from collapsing onto one point.
        cap = np.where(np.isfinite(top), top, np.inf).min(axis=1, keepdims=True)
        weights = special.softmax(np.minimum(log_weights, cap), axis=1)
        settled = special.softmax(log_weights, axis=1).max(axis=1) < 0.1
        # Under heavy tails a few far points would rule the moments.
        weights[settled] /= 1 + (nodes**2).sum(axis=1) / 25
        weights /= weights.sum(axis=1, keepdims=True)
        shift = weights @ nodes
        offsets = nodes - shift[:, None]
        covariance = (offsets * weights[..., None]).mT @ offsets + 0.003 * np.eye(dimensions)
        self.centres[states] += np.einsum("sij,sj->si", self.roots[states], shift)
        self.roots[states] = self.roots[states] @ np.linalg.cholesky(covariance)
        return settled & (abs(np.log(np.diagonal(covariance, axis1=1, axis2=2))) < 2).all(axis=1)


def locate(space, frames, rng, effort):
    """Fit the frames. Return the states that have mass, and every point that was tried on the way."""
    points = PILOT_POINTS[min(space.dimensions, 3)] * effort
    log_masses = np.full(len(space.states), -np.inf)
    rising = np.zeros(len(space.states))
    active = np.arange(len(space.states))
    tried = []
    for pilot in range(MOST_PILOTS):
        nodes = cauchy_nodes(points, space.dimensions, rng)
        coordinates = frames.place(active, nodes)
        logp, _ = space.evaluate(active, coordinates)
        tried.append((active, coordinates, logp))
        log_weights = frames.log_weights(active, nodes, logp)
        latest = special.logsumexp(log_weights, axis=1) - math.log(points)
        rising[active] = abs(latest - log_masses[active])
        log_masses[active] = latest
        found = np.isfinite(latest)
        done = ~found if pilot >= 3 else np.zeros(len(active), bool)
        done[found] = frames.refit(active[found], nodes, log_weights[found])
        hopeless = latest + 10 * rising[active] < log_masses.max() - 10 * NEGLIGIBLE
        active = active[~(done | hopeless)]
        if not len(active):
            break
    if np.isneginf(log_masses).all():
        raise Unreliable("no possible point was found")
    if not log_masses.max() - NEGLIGIBLE < log_masses.max():
        raise Unreliable("the density is beyond floating point")
    if (log_masses[active] + 10 * rising[active] > log_masses.max() - NEGLIGIBLE).any():
        raise Unreliable("the lattice did not settle")
    return np.flatnonzero(log_masses > log_masses.max() - NEGLIGIBLE), tried


def integrate(space, prior_draws, rng, effort):
    frames = Frames(space, prior_draws)
    states, tried = locate(space, frames, rng, effort)
    points = POINTS[min(space.dimensions, 3)] * effort // min(8, 2 ** (len(states).bit_length() - 1))
    copies = []
    for _ in range(COPIES):
        nodes = cauchy_nodes(points, space.dimensions, rng)
        logp, outputs = space.evaluate(states, frames.place(states, nodes))
        distance = abs(nodes).max(axis=1)
        if not (logp[:, distance < BULK] < np.inf).all():
            raise Unreliable("the density is not a number near its mass")
        log_weights = frames.log_weights(states, nodes, logp).ravel() - math.log(points)
        copies.append((outputs, log_weights, np.tile(distance > FAR, len(states))))
    outputs, log_weights, far = zip(*copies, strict=True)
    values = {name: np.stack([copy[name] for copy in outputs]) for name in outputs[0]}
    truth = Truth(
        values, special.softmax(log_weights, axis=1), np.stack(far), special.logsumexp(log_weights, axis=1)
    )
    log_evidence, error = truth.log_evidence()
    if not error < MOST_ERROR:
        raise Unreliable("the copies of the lattice disagree")
    for name in space.integrated:
        huge = (abs(values[name]) > NEAR_OVERFLOW).reshape(*truth.weights.shape, -1).any(axis=-1)
        if truth.weights[huge].sum() > np.exp(-NEGLIGIBLE):
            raise Unreliable("there is mass beyond floating point")
    # A point tried earlier that would outweigh the final points marks mass that they have missed.
    for active, coordinates, logp in tried:
        would_weigh = frames.log_weights(active, frames.nodes_of(active, coordinates), logp)
        if would_weigh.max() - math.log(points * COPIES) - log_evidence > math.log(MOST_ERROR):
            raise Unreliable("there is mass away from the lattice")
    return truth


def brute_force(density, data, supports, prior_draws, rng, effort=1):
    """The posterior, or Unreliable. `effort`, a power of two, multiplies the number of points."""
    with np.errstate(all="ignore"):
        space = Space(density, data, supports, prior_draws)
        if set(space.integrated) <= set(space.counts):
            room = MOST_ENUMERATED * effort / len(space.states)
            window = range(max(2, int(min(room ** (1 / max(space.dimensions, 1)), 3000 * effort))))
            # The density may die away after an atom at zero, and yet rise again beyond the window.
            if all(np.max(prior_draws[name]) < len(window) for name in space.counts):
                truth = enumerate_states(Space(density, data, supports, prior_draws, window))
                if truth is not None:
                    return truth
        return integrate(space, prior_draws, rng, effort)

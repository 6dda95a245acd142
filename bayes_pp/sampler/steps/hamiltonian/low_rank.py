"""A whitening that is learnt from points and gradients: a scale for each element, then a few directions.

x = centre + scale × (z + Σ stretch[k] (direction[k] · z) direction[k]), with orthonormal directions. The fit
minimises the Fisher divergence from a standard normal (Seyboldt, Carlson and Carpenter 2026), which is exact
for a normal target as soon as there are more points than dimensions.
"""

from typing import NamedTuple

import numpy as np

from bayes_pp.native.arrays.products import add_rows, dot_rows
from bayes_pp.native.kernel import Floats, Integers, kernel
from bayes_pp.native.memory import Memory
from bayes_pp.native.pointers import shifted
from bayes_pp.native.program import Program
from bayes_pp.native.routine import Buffer, Routine
from bayes_pp.sampler.steps.history import History

from .whitening import Whitening

LARGEST_DENSE = 128  # dimensions; it is also the most directions
LONGEST_HISTORY = 256
POINTS_PER_DIMENSION = (
    4  # with fewer, the directions must prove themselves on points that they were not fitted to
)
WORTHWHILE_GAIN = 0.7  # the divergence with the directions, over that without
NOTICEABLE_STRETCH = 1.08  # or its inverse
RIDGE = 1e-6  # keeps scatter matrices invertible
DIFFERENCE_STEP = 1e-5  # of the present scale
SMALLEST_CURVATURE = 1e-9
CURVATURE_IF_CONVEX = 0.1  # where the log-density bends upwards, its curvature tells no width
WIDEST_FIRST_SCALE = 1e6
NANOSECONDS_PER_ENTRY = 0.15  # of the directions, in one transform
USUAL_RANK = 8  # in many dimensions, where directions are often not used at all

# The entries of the kernel's `task`.
COLOUR, WHITEN, PULL_BACK = range(3)


class Metric(NamedTuple):
    centre: np.ndarray
    scale: np.ndarray
    directions: np.ndarray
    sds: np.ndarray  # along the directions, after scaling

    def stretched(self, vectors: np.ndarray, power: int) -> np.ndarray:
        return vectors + (vectors @ self.directions.T * (self.sds**power - 1)) @ self.directions

    def divergence(self, points: np.ndarray, gradients: np.ndarray) -> float:
        """For a standard normal, the force is −z."""
        z = self.stretched((points - points.mean(axis=0)) / self.scale, -1)
        force = self.stretched((gradients - gradients.mean(axis=0)) * self.scale, 1)
        return float(np.mean((z + force) ** 2))

    def centred_by(self, point: np.ndarray, gradient: np.ndarray) -> "Metric":
        """With the centre at which a normal of this shape, with that gradient at that point, would peak."""
        return self._replace(centre=point + self.scale * self.stretched(self.scale * gradient, 2))


class LowRank(Whitening):
    def __init__(self, program: Program, names: list[str]) -> None:
        super().__init__(program, names)
        n = self.size
        self.knows_curvature = n <= LARGEST_DENSE
        self.nanoseconds = NANOSECONDS_PER_ENTRY * n * (n if self.knows_curvature else USUAL_RANK)
        self._centre = Buffer(n)
        self._scale = Buffer(n, fill=1.0)
        self._directions = Buffer(min(n, LARGEST_DENSE) * n)
        self._sds = Buffer(min(n, LARGEST_DENSE))
        self._rank = Buffer(1, dtype=np.int64)
        self._points = History(program.values, self.positions, LONGEST_HISTORY)
        self._gradients = History(self.gradient, np.arange(n), LONGEST_HISTORY)
        self.record = [self._points.record, self._gradients.record]
        work = Buffer(n + LARGEST_DENSE)
        self.colour, self.whiten, self.pull_back = (
            _transform(
                task=task,
                values=program.values,
                positions=self.positions,
                z=self.z,
                gradient=self.gradient,
                force=self.force,
                centre=self._centre,
                scale=self._scale,
                directions=self._directions,
                sds=self._sds,
                rank=self._rank,
                n=n,
                work=work,
            )
            for task in (COLOUR, WHITEN, PULL_BACK)
        )

    def follow(self, compute_gradient: Routine) -> None:
        """Take the routine that fills `gradient` at the state."""
        self._compute_gradient = compute_gradient
        self.helpers = [compute_gradient]

    def log_volume_left_out(self, memory: Memory) -> float:
        sds = memory[self._sds][: memory[self._rank][0]]
        return float(np.log(memory[self._scale]).sum() + np.log(sds).sum())

    def fit_here(self, memory: Memory) -> None:
        point = memory[self.values][self.positions]
        if not self.knows_curvature:
            gradient = self._gradient_at(memory, point)
            self._use(memory, _diagonal(point, 1 / np.sqrt(1 + np.abs(gradient))))
            return
        steps = DIFFERENCE_STEP * np.maximum(memory[self._scale], DIFFERENCE_STEP * np.abs(point))
        nearby = np.array(
            [self._gradient_at(memory, shifted_point) for shifted_point in point + np.diag(steps)]
        )
        precision = (self._gradient_at(memory, point) - nearby) / steps[:, None]
        if np.isfinite(precision).all():
            self._use(memory, _from_curvature(point, (precision + precision.T) / 2))

    def fit(self, memory: Memory, start: int, stop: int) -> None:
        points = self._points.between(memory, start, stop)
        gradients = self._gradients.between(memory, start, stop)
        if self.knows_curvature and len(points) < self.size / 2:
            self.fit_here(memory)
            return
        # The gradient is not centred: on an even slope it has no spread, yet the scale is not infinite.
        scale = (points.var(axis=0) / np.mean(gradients**2, axis=0)) ** 0.25
        scale = np.where((scale > 0) & (scale < np.inf), scale, memory[self._scale])
        metric = _diagonal(points.mean(axis=0), scale)
        if len(points) >= POINTS_PER_DIMENSION * self.size or _directions_help(metric, points, gradients):
            metric = _with_directions(metric, points, gradients)
        self._use(memory, metric.centred_by(points.mean(axis=0), gradients.mean(axis=0)))

    def _gradient_at(self, memory: Memory, point: np.ndarray) -> np.ndarray:
        memory[self.values][self.positions] = point
        memory.run(self._compute_gradient)
        return memory[self.gradient].copy()

    def _use(self, memory: Memory, metric: Metric) -> None:
        if all(np.isfinite(part).all() for part in metric) and metric.scale.all() and metric.sds.all():
            memory[self._centre][:] = metric.centre
            memory[self._scale][:] = metric.scale
            memory[self._directions][: metric.directions.size] = metric.directions.ravel()
            memory[self._sds][: len(metric.sds)] = metric.sds
            memory[self._rank][0] = len(metric.sds)


def _diagonal(centre: np.ndarray, scale: np.ndarray) -> Metric:
    return Metric(centre, scale, np.zeros((0, len(centre))), np.zeros(0))


def _from_curvature(point: np.ndarray, precision: np.ndarray) -> Metric:
    scale = np.minimum(np.abs(precision.diagonal()) ** -0.5, WIDEST_FIRST_SCALE)
    scale[precision.diagonal() == 0] = 1
    curvatures, directions = np.linalg.eigh(precision * scale * scale[:, None])
    curvatures = np.where(
        curvatures > SMALLEST_CURVATURE, curvatures, np.maximum(-curvatures, CURVATURE_IF_CONVEX)
    )
    return Metric(point, scale, directions.T, curvatures**-0.5)


def _directions_help(diagonal: Metric, points: np.ndarray, gradients: np.ndarray) -> bool:
    seen = slice(2 * len(points) // 3)
    unseen = points[seen.stop :], gradients[seen.stop :]
    trial = _with_directions(diagonal, points[seen], gradients[seen])
    return trial.divergence(*unseen) < WORTHWHILE_GAIN * diagonal.divergence(*unseen)


def _with_directions(diagonal: Metric, points: np.ndarray, gradients: np.ndarray) -> Metric:
    """The covariance C solves C G C = P, where P and G are the scatter of the points and of the gradients."""
    n = len(diagonal.scale)
    if n > LARGEST_DENSE:
        kept = np.unique(np.linspace(0, len(points) - 1, LARGEST_DENSE // 2).astype(int))
        points = points[kept]
        gradients = gradients[kept]
    x = (points - points.mean(axis=0)) / diagonal.scale
    g = (gradients - gradients.mean(axis=0)) * diagonal.scale
    basis = np.eye(n) if 2 * len(x) >= n else np.linalg.qr(np.concatenate([x, g]).T).Q
    x = x @ basis
    g = g @ basis
    ridge = RIDGE * np.eye(basis.shape[1])
    curvatures, axes = np.linalg.eigh(g.T @ g + ridge)
    root = axes * np.sqrt(np.abs(curvatures))
    squares, turn = np.linalg.eigh(root.T @ (x.T @ x + ridge) @ root)
    factor = axes / np.sqrt(np.abs(curvatures)) @ turn * np.abs(squares) ** 0.25
    if not np.isfinite(factor).all():
        return diagonal
    variances, directions = np.linalg.eigh(factor @ factor.T)
    sds = np.sqrt(np.abs(variances))
    noticeable = np.abs(np.log(sds)) > np.log(NOTICEABLE_STRETCH)
    return diagonal._replace(directions=(basis @ directions[:, noticeable]).T, sds=sds[noticeable])


@kernel
def _transform(
    _: int,
    task: int,
    values: Floats,
    positions: Integers,
    z: Floats,
    gradient: Floats,
    force: Floats,
    centre: Floats,
    scale: Floats,
    directions: Floats,
    sds: Floats,
    rank: Integers,
    n: int,
    work: Floats,
) -> float:
    vector = work
    if task == COLOUR:
        for i in range(n):
            vector[i] = z[i]
    elif task == WHITEN:
        vector = z
        for i in range(n):
            vector[i] = (values[positions[i]] - centre[i]) / scale[i]
    else:
        vector = force
        for i in range(n):
            vector[i] = gradient[i] * scale[i]
    along = shifted(work, n)
    dot_rows(directions, rank[0], n, vector, along)
    for k in range(rank[0]):
        along[k] *= (1 / sds[k] if task == WHITEN else sds[k]) - 1
    add_rows(directions, rank[0], n, along, vector)
    if task == COLOUR:
        for i in range(n):
            values[positions[i]] = centre[i] + scale[i] * vector[i]
    return 0.0

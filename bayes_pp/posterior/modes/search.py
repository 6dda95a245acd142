"""The one search for modes: go uphill from all over the prior, then look along lines through each find."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .ascent import Ascents, ascend
from .newton import Gradient, LogDensityOfPoints, Modes, maximise, possible, widened_at_jumps
from .space import SearchSpace
from .starts import POINTS_PER_COUNT, LineScan, mirror_images, scan_line, scattered_peaks

# Work is counted in numbers computed. A scan gets WORK, and a round of ascents ASCENT_SCANS times that.
WORK = 1e7
ASCENT_SCANS = 20
FINEST_SCANS = 300  # what a line with many peaks may take
FEW_DIMENSIONS = 3  # up to here scattered points cover the space, and Newton's method needs no gradient
FEWEST_POINTS = 32
MOST_POINTS = 1024
MOST_LINE_POINTS = 300_000
FEWEST_ASCENTS = 6
MOST_ASCENTS = 500  # these miss a basin with 1% of the prior less than once in a hundred times
ASCENT_ITERATIONS = 100
GRADIENT_COST = 3  # in evaluations of the density
ASCENT_EVALUATIONS = 50 * GRADIENT_COST  # what a typical ascent costs
NEWTON_EVALUATIONS = 10 * GRADIENT_COST  # likewise for each dimension of a final fit
NEWTON_ITERATIONS = 80
FINISHING_ITERATIONS = 25  # after an ascent
LONGEST_LOG_STEP = 2.0
MOST_FAILED_FITS = 3
MOST_ROUNDS = 8
MOST_EXPLORED = 8  # modes in one round
MOST_MERGED = 200  # with more starts than this, comparing them in each iteration costs more than it saves
# In log mass below the heaviest mode: what changes no result, and what is worth another round of search.
NEGLIGIBLE = 40.0
NOTABLE = 7.0
FAR_BELOW = 400.0  # in log-density: a start this far under a mode is not near the top of a rival
UNTRUSTED_DEPTH = 120.0  # in log-density: the width of a mode so far down may be no more than rounding
POINTS_PER_START = 32  # of the scattered points
SAME_POINT = 1e-9  # a difference of coordinates that is only rounding
COARSE_SCANS = 4  # what the lines along other axes than frequencies may take
MOST_PEAKS = 5000  # on a line; comparing them takes the square of their number
LOG_WIDTH_RATIO = 5.0  # a mode is taken to be at most e⁵ times as wide as the highest, along each axis
RUGGED_FROM = 12  # peaks along one line
LEAST_DIP = 0.1  # in log-density, between two modes
# Where a dip is sought, as shares of the way. They crowd at the start, to see the flank of a narrow peak.
WAY = np.array([1e-4, 1e-3, 0.01, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95])


@dataclass(frozen=True)
class Search:
    """The result of a search.

    Attributes:
        modes: those that may matter, by falling mass. There are none if the density was nowhere finite.
        finished: False if the search was still finding modes when it had to stop.
        rugged_axis: a coordinate along which the density has many peaks, if there is one.
    """

    modes: Modes
    finished: bool
    rugged_axis: int | None


def _unchanged(points: np.ndarray) -> np.ndarray:
    return points


@dataclass(frozen=True)
class Problem:
    """A density to search.

    Attributes:
        gradient: needed in more than a few dimensions.
        canonical: moves each point to the one of its symmetric copies that stands for them all.
        is_mode: which of the points at which Newton's method has ended count as modes.
        has_jumps: whether the density may jump, so that a mode may lie at the top of a jump.
    """

    log_density: LogDensityOfPoints
    space: SearchSpace
    gradient: Gradient | None = None
    canonical: Callable[[np.ndarray], np.ndarray] = field(default=_unchanged)
    is_mode: Callable[[Modes], np.ndarray] = field(default=lambda modes: np.isfinite(modes.log_densities))
    has_jumps: bool = False
    work: float = WORK

    def affordable(self, evaluations: float, scans: float, fewest: int, most: int) -> int:
        """How many tasks of so many evaluations fit in the work of so many scans."""
        return int(np.clip(scans * self.work / (evaluations * self.space.cost), fewest, most))

    @property
    def ascents(self) -> int:
        return self.affordable(ASCENT_EVALUATIONS, ASCENT_SCANS, FEWEST_ASCENTS, MOST_ASCENTS)


def find_modes(problem: Problem, starts: np.ndarray | None = None) -> Search:
    """The result depends on nothing but the problem. `starts` are tried in place of `first_starts`."""
    starts = first_starts(problem) if starts is None else starts
    modes, finished = _with_more(problem, Modes.none(problem.space.dimension), starts)
    explored = Modes.none(problem.space.dimension)
    rugged_axis = None
    for _ in range(MOST_ROUNDS):
        origins = _worth_exploring(problem, modes, explored)
        if not len(origins):
            return Search(modes, finished, rugged_axis)
        explored = Modes.joined([explored, origins])
        around = [_starts_around(problem, point) for point in origins.points]
        rugged_axis = next((a.rugged_axis for a in around if a.rugged_axis is not None), rugged_axis)
        before = modes
        modes, all_tried = _with_more(problem, modes, np.concatenate([a.starts for a in around]))
        finished = finished and all_tried and all(a.resolved for a in around)
        if not len(_notable(modes, unlike=before)):
            return Search(modes, finished, rugged_axis)
    return Search(modes, False, rugged_axis)


def with_more(problem: Problem, modes: Modes, starts: np.ndarray) -> Modes:
    """The known modes, and those reached from some more starts."""
    return _with_more(problem, modes, starts)[0]


def first_starts(problem: Problem) -> np.ndarray:
    space = problem.space
    if space.dimension <= FEW_DIMENSIONS:
        count = problem.affordable(1, 1, FEWEST_POINTS * space.dimension, MOST_POINTS)
        return scattered_peaks(
            problem.log_density, space, count, most=2 * space.dimension + count // POINTS_PER_START
        )
    # Spare draws replace those that constraints rule out.
    draws = space.draws(4 * problem.ascents, np.random.default_rng(0))
    draws[0] = space.centre
    return draws[np.isfinite(problem.log_density(draws))][: problem.ascents]


def dips(log_density: LogDensityOfPoints, points: np.ndarray, end: np.ndarray) -> np.ndarray:
    """How far the density falls on the straight way from each point to the end, before it rises again."""
    shares = np.concatenate([[0.0], WAY, [1.0]])
    values = possible(log_density(points[:, None] + shares[:, None] * (end - points)[:, None]))
    highest_before = np.maximum.accumulate(values, axis=1)
    highest_after = np.maximum.accumulate(values[:, ::-1], axis=1)[:, ::-1]
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(np.minimum(highest_before, highest_after) - values).max(axis=1)


def _notable(modes: Modes, unlike: Modes) -> Modes:
    """The modes with much mass that are not among some others."""
    if not len(modes):
        return modes
    heavy = modes[modes.log_masses > modes.log_masses.max() - NOTABLE]
    known = Modes(unlike.points, np.full(len(unlike), np.inf), unlike.roots)
    return heavy[~Modes.joined([known, heavy]).repeated()[len(known) :]]


def _worth_exploring(problem: Problem, modes: Modes, explored: Modes) -> Modes:
    dimension = problem.space.dimension
    most = 1 if dimension == 1 else problem.affordable(dimension * MOST_POINTS, 2, 1, MOST_EXPLORED)
    return _notable(modes, unlike=explored)[:most]


@dataclass(frozen=True)
class _Around:
    starts: np.ndarray
    resolved: bool
    rugged_axis: int | None


def _line(problem: Problem, point: np.ndarray, axis: int) -> LineScan:
    """Peaks can crowd without limit along a frequency, so only there is the finest scan worth its cost."""
    space = problem.space
    evaluations = POINTS_PER_COUNT * space.dimension
    count = problem.affordable(evaluations, 1, FEWEST_POINTS // 2, MOST_POINTS // 2)
    if space.dimension == 1 or space.periodic[axis]:
        finest = problem.affordable(POINTS_PER_COUNT, FINEST_SCANS, count, MOST_LINE_POINTS)
        return scan_line(problem.log_density, space, point, axis, count, finest)
    finest = problem.affordable(evaluations, COARSE_SCANS, count, MOST_LINE_POINTS)
    line = scan_line(problem.log_density, space, point, axis, count, finest)
    rivals = line.log_densities > problem.log_density(point) - NOTABLE
    return line._replace(resolved=line.resolved or int(rivals.sum()) <= RUGGED_FROM)


def _starts_around(problem: Problem, point: np.ndarray) -> _Around:
    """The peaks on the lines through a mode, and its mirror images where those are high."""
    dimension = len(point)
    few = dimension <= FEW_DIMENSIONS
    lines = [_line(problem, point, axis) for axis in range(dimension)]
    images = mirror_images(point) if few else -point[None]
    heights = possible(problem.log_density(np.concatenate([point[None], images])))
    high = heights[1:] > heights[0] - FAR_BELOW

    starts = np.concatenate([images[high], *[line.peaks for line in lines]])
    values = np.concatenate([heights[1:][high], *[line.log_densities for line in lines]])
    most = max(problem.ascents // MOST_EXPLORED, RUGGED_FROM)
    resolved = all(line.resolved for line in lines)
    if dimension == 1:  # a peak cannot rise off the line, so its height is known
        worthwhile = np.count_nonzero(values > heights[0] - FAR_BELOW)
        most = int(np.clip(worthwhile, MOST_MERGED, MOST_PEAKS))
        matter = values > values.max(initial=heights[0]) - NEGLIGIBLE
        resolved = resolved and int(matter.sum()) <= MOST_PEAKS
    starts = starts[np.argsort(-values)[:most]]
    rugged = [axis for axis, line in enumerate(lines) if len(line.peaks) > RUGGED_FROM or not line.resolved]
    return _Around(starts, resolved, rugged[0] if rugged else None)


def _with_more(problem: Problem, modes: Modes, starts: np.ndarray) -> tuple[Modes, bool]:
    """Also says whether there was time to follow every start that could matter."""
    if not len(starts):
        return modes, True
    space = problem.space
    if space.dimension > FEW_DIMENSIONS:
        gradient = problem.gradient
        assert gradient is not None
        ends = ascend(lambda x, _: gradient(x), starts, space.scale, longest_steps(space), ASCENT_ITERATIONS)
        return _fit_ends(problem, modes, ends)
    if len(modes):
        roots = np.broadcast_to(modes.roots[0], (len(starts), *modes.roots.shape[1:]))
    else:
        widths = np.where(space.logarithmic, 0.5, np.minimum(space.scale, (1 + np.abs(starts)) / 10))
        roots = widths[:, :, None] * np.eye(space.dimension)
    return _distinct(Modes.joined([modes, _fitted(problem, starts, roots)])), True


def longest_steps(space: SearchSpace) -> np.ndarray:
    return np.where(space.logarithmic, LONGEST_LOG_STEP, np.inf)


def _fitted(problem: Problem, starts: np.ndarray, roots: np.ndarray) -> Modes:
    """Newton's method, and once more from the canonical copy of each mode that is not that itself."""
    gradient = problem.gradient if problem.space.dimension > FEW_DIMENSIONS else None

    def newton(points: np.ndarray, roots: np.ndarray) -> Modes:
        merge = len(points) <= MOST_MERGED
        iterations = NEWTON_ITERATIONS if gradient is None else FINISHING_ITERATIONS
        found = maximise(
            problem.log_density,
            points,
            roots,
            problem.space.widest,
            iterations=iterations,
            merge=merge,
            gradient=gradient,
        )
        found = found[np.isfinite(found.log_densities)]
        if problem.has_jumps and len(found):
            found = widened_at_jumps(problem.log_density, found, problem.space.widest)
        found = found[~found.repeated()]
        return found[problem.is_mode(found)] if len(found) else found

    found = newton(starts, roots)
    copies = problem.canonical(found.points)
    moved = ~np.isclose(copies, found.points, rtol=SAME_POINT, atol=SAME_POINT).all(axis=1)
    if not moved.any():
        return found
    return Modes.joined([found[~moved], newton(copies[moved], found.roots[moved])])


def _fit_ends(problem: Problem, modes: Modes, ends: Ascents) -> tuple[Modes, bool]:
    """Fit the most promising ends, and pass over those that lie on the slopes of a known mode."""
    space = problem.space
    points = problem.canonical(ends.points)
    waiting = np.lexsort((-ends.log_densities, ~ends.arrived))
    waiting = waiting[np.isfinite(ends.log_densities[waiting])]
    fits = problem.affordable(NEWTON_EVALUATIONS * space.dimension, 2 * ASCENT_SCANS, 3, MOST_MERGED)
    failure_cost = math.ceil(fits / MOST_FAILED_FITS)
    newest = modes
    batch = 1
    while True:
        if len(modes):
            floor = modes.log_densities.max() - NEGLIGIBLE - LOG_WIDTH_RATIO * space.dimension
            waiting = waiting[ends.log_densities[waiting] > floor]
        for point, root in zip(newest.points, newest.roots, strict=True):
            waiting = waiting[~_leads_to(problem, points[waiting], point, root)]
        if not len(waiting) or fits <= 0:
            break
        chosen, waiting = waiting[:batch], waiting[batch:]
        roots = (ends.widths[chosen, None] * space.scale)[:, :, None] * np.eye(space.dimension)
        newest = _fitted(problem, points[chosen], roots)
        modes = _distinct(Modes.joined([modes, newest]))
        # A start that neither method could bring to rest is on its way up a spike, as are others like it.
        fits -= len(newest) or (1 if ends.arrived[chosen].any() else failure_cost)
        batch = min(2 * len(newest) or 1, RUGGED_FROM)
    left = ends.log_densities[waiting[ends.arrived[waiting]]]
    return modes, not len(modes) or not (left > modes.log_densities[0] - NOTABLE).any()


def _leads_to(problem: Problem, points: np.ndarray, mode: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Which points are at the mode, or can go straight uphill to it."""
    leads = np.linalg.norm((points - mode) @ np.linalg.pinv(root, rcond=0).T, axis=1) < 1
    height = problem.log_density(mode)
    leads &= problem.log_density(points) < height + LEAST_DIP
    if not leads.all():
        others = points[~leads]
        below = problem.log_density(others) < height + LEAST_DIP
        leads[~leads] = below & (dips(problem.log_density, others, mode) < LEAST_DIP)
    return leads


def _distinct(modes: Modes) -> Modes:
    if not len(modes):
        return modes
    depth = UNTRUSTED_DEPTH + LOG_WIDTH_RATIO * modes.points.shape[1]
    modes = modes[~modes.repeated() & (modes.log_densities >= modes.log_densities.max() - depth)]
    masses = modes.log_masses
    order = np.argsort(-masses)
    return modes[order[masses[order] >= masses.max() - NEGLIGIBLE]]

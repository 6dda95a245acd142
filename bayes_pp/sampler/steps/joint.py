"""A few continuous dimensions at once: independent proposals fitted during tuning, backed by slice moves.

The proposal is a multivariate t, stretched differently to each side of each axis so that it follows skewed
targets. The less often it is accepted, the more slice moves are made, along axes that undo the correlations.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayes_pp.graph.factors import Variable
from bayes_pp.native import random as draws
from bayes_pp.native.dense import factorise
from bayes_pp.native.jit import primitive
from bayes_pp.native.pointers import call, choose, shifted, unpack
from bayes_pp.native.positional import kernel
from bayes_pp.native.program import Program
from bayes_pp.native.routine import Buffer, Routine

from .axes import curvature, turn_axes
from .slicing import adaptation_rate, slice_move

FIRST_WINDOW, LONGEST_HISTORY = 12, 4096
CURVATURE_FROM = 4  # dimensions; in fewer, the draws soon tell the correlations
# Slice moves are counted in parts of one. Tuning needs many, or the proposal is fitted to its own draws.
PARTS, LEAST_IN_TUNING = 64, 24
LEAST_PARTS, SPARE_NANOSECONDS, EVALUATIONS_PER_SLICE, MOST_REPEATS = 2, 150, 6, 6
# Places in the step's own small arrays.
LOG_DENSITY, LOG_PROPOSAL = 0, 1
FITTED_AT, ACCEPTED, TRIED, SLICES, OWED, NEXT_AXIS = range(6)


class Effort(NamedTuple):
    """For each sweep: how many proposals, and at least how many parts of a slice move."""

    repeats: int
    slices: int

    @classmethod
    def beside(cls, other_nanoseconds: float, density_nanoseconds: float) -> "Effort":
        """More of both pays while the density is cheap beside the rest of the sweep."""
        repeats = np.clip(np.sqrt(other_nanoseconds / (density_nanoseconds + 80)), 1, MOST_REPEATS)
        spare = (SPARE_NANOSECONDS + other_nanoseconds / 8) / (
            EVALUATIONS_PER_SLICE * (density_nanoseconds + 20)
        )
        return cls(int(repeats), int(np.clip(spare * PARTS, LEAST_PARTS, PARTS)))


def move_jointly(
    first: Variable,
    d: int,
    density: Routine,
    program: Program,
    tune: int,
    effort: Effort,
    alone: bool,
    dragging: bool,
) -> Routine:
    """Move the d numbers that start at `first` in the state.

    `alone` says that nothing else changes the density, so its value carries over between sweeps.
    """
    x, kept = program.state[first.name], min(tune, LONGEST_HISTORY) * d
    # Rows of `axes` are the directions; `shape` holds the centre, then the scales below and above it.
    axes, shape, widths, counts = Buffer(d * d), Buffer(3 * d), Buffer(d, fill=2.0), Buffer(6, dtype=np.int64)
    work, carried = Buffer(2 * d * d + 3 * d), Buffer(2, fill=np.nan)
    curved = [curvature(density, x, d, axes, work)] if (alone or dragging) and d >= CURVATURE_FROM else []
    fit = _fit(x, d, tune, axes, shape, widths, counts, Buffer(kept), Buffer(kept), work, curved, len(curved))
    return _move(
        program.rng, density, fit, x, d, tune, *effort, int(alone), axes, shape, widths, counts, carried, work
    )


@primitive
def _whiten(x: Any, centre: Any, axes: Any, d: int, z: Any) -> None:
    """Solve x = centre + Σ z[k] axes[k]; axis k has no component before the k-th."""
    for i in range(d):
        rest = x[i] - centre[i]
        for k in range(i):
            rest -= z[k] * axes[k * d + i]
        z[i] = rest / axes[i * d + i]


@kernel
def _move(args: Any, sweep: int) -> float:
    rng, density, fit, x, d, tune, repeats, least, alone, axes, shape, widths, counts, carried, work = unpack(
        args, "GRRFnnnnnFFFIFF"
    )
    if sweep == 0:
        counts[SLICES] = d * PARTS
        for k in range(d):
            axes[k * d + k] = 1.0
    now = carried[LOG_DENSITY] if alone and sweep else call(density, 0)
    freedom, before, z = 2.0 + 2 * d, work, shifted(work, d)
    if counts[FITTED_AT]:
        proposal = carried[LOG_PROPOSAL]
        if proposal != proposal or not alone:
            _whiten(x, shape, axes, d, z)
            distance = 0.0
            for k in range(d):
                distance += (z[k] / shape[(2 if z[k] > 0 else 1) * d + k]) ** 2
            proposal = -0.5 * (freedom + d) * math.log1p(distance / freedom)
        for _ in range(repeats if sweep >= tune else 1):
            for k in range(d):
                before[k], x[k] = x[k], shape[k]
            stretch, distance = 1 / math.sqrt(draws.gamma(rng, freedom / 2, freedom / 2)), 0.0
            for k in range(d):
                size, below, above = abs(draws.normal(rng)) * stretch, shape[d + k], shape[2 * d + k]
                along = size * choose(draws.uniform(rng) * (below + above) < above, above, -below)
                distance += size * size
                for i in range(k, d):
                    x[i] += along * axes[k * d + i]
            new, new_proposal = call(density, 0), -0.5 * (freedom + d) * math.log(1 + distance / freedom)
            counts[TRIED] += 1
            if math.log(draws.uniform(rng)) < new - now + proposal - new_proposal < math.inf:
                now, proposal = new, new_proposal
                counts[ACCEPTED] += 1
            else:
                for k in range(d):
                    x[k] = before[k]
        carried[LOG_PROPOSAL] = proposal
    rate = adaptation_rate(sweep - counts[FITTED_AT], sweep < tune)
    counts[OWED] += max(counts[SLICES], least, LEAST_IN_TUNING if sweep < tune else 0)
    while counts[OWED] >= PARTS:
        counts[OWED] -= PARTS
        k = counts[NEXT_AXIS] = (counts[NEXT_AXIS] + 1) % d
        now = slice_move(
            rng, density, k, x, work, shifted(axes, k * d), d, now, shifted(widths, k), rate, 1.0, 0.0
        )
        carried[LOG_PROPOSAL] = math.nan
    carried[LOG_DENSITY] = now
    if sweep < tune and call(fit, sweep):
        carried[LOG_PROPOSAL] = math.nan
    return 0 * now


@kernel
def _fit(args: Any, sweep: int) -> float:
    """Record the state; at the end of each window fit the proposal anew, and then give 1."""
    x, d, tune, axes, shape, widths, counts, history, white, work, curved, use_curvature = unpack(
        args, "FnnFFFIFFFIn"
    )
    for k in range(d):
        history[sweep % LONGEST_HISTORY * d + k] = x[k]
    done = sweep + 1
    if done < FIRST_WINDOW + d or (done < tune and done < counts[FITTED_AT] * 3 // 2):
        return 0.0
    n = min(done - done // (2 if done < tune else 4), LONGEST_HISTORY)
    cover, centre = work, shifted(work, 2 * d * d)
    for i in range(d * d):
        cover[i] = 0.0
    for k in range(d):
        centre[k] = 0.0
        for t in range(done - n, done):
            centre[k] += history[t % LONGEST_HISTORY * d + k] / n
    # The covariance is estimated along the present axes, and shrunk to them while the draws are few.
    for t in range(n):
        z = shifted(white, t * d)
        _whiten(shifted(history, (sweep - t) % LONGEST_HISTORY * d), centre, axes, d, z)
        for i in range(d):
            for k in range(i + 1):
                cover[i * d + k] += z[i] * z[k] / (n if i == k else n + 2 * d)
    if not abs(factorise(cover, d)) < math.inf:
        counts[SLICES] = d * PARTS
        return 0.0
    turn_axes(axes, cover, shifted(work, d * d), d)
    if use_curvature and n < d**3 // 2:
        call(curved[0], 0)
    for t in range(n):
        _whiten(shifted(history, (sweep - t) % LONGEST_HISTORY * d), centre, axes, d, shifted(white, t * d))
    for k in range(d):
        shape[k], widths[k] = centre[k], 3.0
    for k in range(d):
        mode = _two_piece(shifted(white, k), n, d, shifted(shape, d + k), shifted(shape, 2 * d + k))
        for i in range(k, d):
            shape[i] += mode * axes[k * d + i]
    acceptance = counts[ACCEPTED] / (counts[TRIED] + 2)
    shortfall = max(1 - acceptance * (1 + d / 12) / 0.85, 0.0)  # from what a normal target would give
    counts[SLICES] = int(min(3 * shortfall * shortfall, 1.0) * d * PARTS)
    counts[FITTED_AT], counts[ACCEPTED], counts[TRIED] = done, counts[ACCEPTED] // 8, counts[TRIED] // 8
    return 1.0


@primitive
def _two_piece(z: Any, n: int, stride: int, below: Any, above: Any) -> float:
    """The likeliest two-piece normal for standardised draws: its mode, and its scale to each side."""
    best, best_mode = math.inf, 0.0
    for step in range(-5, 6):
        mode, low, high = 0.2 * step, 0.0, 0.0
        for t in range(n):
            gap = z[t * stride] - mode
            low, high = low + choose(gap < 0, gap * gap, 0.0), high + choose(gap < 0, 0.0, gap * gap)
        a, b = ((low + 1) / n) ** (1 / 3), ((high + 1) / n) ** (1 / 3)
        # The skew has to earn its place against the noise in so few draws.
        score = 1.5 * n * math.log(a + b) + 15 * mode * mode
        if score < best:
            below[0], above[0] = a * math.sqrt(a + b), b * math.sqrt(a + b)
            best_mode = mode
            best = score
    return best_mode

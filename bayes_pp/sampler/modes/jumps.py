"""Moves between known modes, corrected by Metropolis' rule so that each is visited in proportion to its mass.

A mixture Q of Student t components follows the posterior π, and the chain's point is written in the standard
coordinates of one component. A jump keeps those coordinates, or draws new ones, and changes the component.
Slice moves then explore the mode along its own axes. See Pompe, Holmes and Łatuszyński (2020).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_pp.native import random
from bayes_pp.native.jit import primitive
from bayes_pp.native.kernel import Callee, Floats, Integers, RandomState, kernel
from bayes_pp.native.pointers import accumulate, call, shifted
from bayes_pp.native.routine import Buffer
from bayes_pp.posterior.modes.mixture import TMixture
from bayes_pp.sampler.steps.enumeration import cumulate, pick
from bayes_pp.sampler.steps.memo import Memo
from bayes_pp.sampler.steps.slicing import slice_move
from bayes_pp.sampler.steps.step import CompiledStep, Context, nan_unless_finite
from bayes_pp.sampler.steps.target import TargetStep

# Jumps in each sweep, of which every other one draws new coordinates. Few are needed if most are accepted.
FEW_JUMPS = 2
MANY_JUMPS = 4
SLICE_WIDTH = 3.0  # standard deviations
JUMPS_ALONE_FROM = 0.75  # of the mixture as an importance sampler, at which the jumps alone would do
FEWEST_SLICES = 0.02  # for each dimension and sweep


@dataclass(frozen=True, eq=False)
class Jumps(TargetStep):
    mixture: TMixture
    efficiency: float

    description = "jumps between modes, with slice moves"

    def compile(self, context: Context) -> CompiledStep:
        program = context.program
        target = self.target
        mixture = self.mixture
        d = mixture.dimension
        prepare, density = program.function(target.log_density, target.names)
        current = Memo(program, density, target.names)
        # Triangular roots line the modes' axes up, so that a jump keeps what the modes have in common.
        axes = np.linalg.qr(mixture.roots.mT, mode="r")
        axes *= np.sign(np.diagonal(axes, axis1=1, axis2=2))[:, :, None]
        shortfall = 2 * (1 - self.efficiency / JUMPS_ALONE_FROM)
        move = _move(
            rng=program.rng,
            density=density,
            values=program.values,
            positions=program.positions(target.names),
            d=d,
            count=len(mixture),
            freedom=mixture.freedom,
            centres=mixture.centres.ravel(),
            axes=axes.ravel(),
            whiteners=np.linalg.inv(axes.mT).ravel(),
            log_heights=mixture.log_heights,
            cumulative_weights=mixture.weights.cumsum(),
            current=current.value,
            jumps=MANY_JUMPS if shortfall > 0 else FEW_JUMPS,
            slices=d * float(np.clip(shortfall, FEWEST_SLICES, 1)),
            parts=Buffer(len(mixture)),
            work=Buffer(4 * d + 1),
        )
        return CompiledStep(target.around(program, prepare, current.across(move)))


@primitive
def _whiten(x: Any, centre: Any, whitener: Any, d: int, standard: Any) -> float:
    """Write the point's standard coordinates, and give the sum of their squares."""
    squares = 0.0
    for i in range(d):
        total = 0.0
        for k in range(i + 1):
            total = accumulate(total, whitener[i * d + k] * (x[k] - centre[k]))
        standard[i] = total
        squares += total * total
    return squares


@primitive
def _log_parts(x: Any, mixture: Any, parts: Any, scratch: Any) -> None:
    d, count, freedom, centres, whiteners, log_heights = mixture
    for k in range(count):
        squares = _whiten(x, shifted(centres, k * d), shifted(whiteners, k * d * d), d, scratch)
        parts[k] = log_heights[k] - 0.5 * (freedom + d) * math.log1p(squares / freedom)


@kernel
def _move(
    _: int,
    rng: RandomState,
    density: Callee,
    values: Floats,
    positions: Integers,
    d: int,
    count: int,
    freedom: float,
    centres: Floats,
    axes: Floats,
    whiteners: Floats,
    log_heights: Floats,
    cumulative_weights: Floats,
    current: Floats,
    jumps: int,
    slices: float,
    parts: Floats,
    work: Floats,
) -> float:
    mixture = (d, count, freedom, centres, whiteners, log_heights)
    x = work
    proposal = shifted(work, d)
    standard = shifted(work, 2 * d)
    scratch = shifted(work, 3 * d)
    width = shifted(work, 4 * d)
    width[0] = SLICE_WIDTH
    for i in range(d):
        x[i] = values[positions[i]]
    log_density = current[0]
    _log_parts(x, mixture, parts, scratch)
    log_mixture = cumulate(parts, count)
    if not abs(log_density - log_mixture) < math.inf:
        return math.nan
    component = int(pick(rng, parts, count))

    for jump in range(jumps):
        if jump % 2:
            _whiten(x, shifted(centres, component * d), shifted(whiteners, component * d * d), d, standard)
        else:
            radius = 1 / math.sqrt(random.gamma(rng, freedom / 2, freedom / 2))
            for i in range(d):
                standard[i] = radius * random.normal(rng)
        other = int(pick(rng, cumulative_weights, count))
        for i in range(d):
            proposal[i] = centres[other * d + i]
        for k in range(d):
            for i in range(k, d):
                proposal[i] += standard[k] * axes[(other * d + k) * d + i]
        for i in range(d):
            values[positions[i]] = proposal[i]
        proposed_density = call(density, 0)
        _log_parts(proposal, mixture, parts, scratch)
        proposed_mixture = cumulate(parts, count)
        log_ratio = (proposed_density - proposed_mixture) - (log_density - log_mixture)
        if math.log(random.uniform(rng)) < log_ratio < math.inf:
            component = other
            log_density = proposed_density
            log_mixture = proposed_mixture
            for i in range(d):
                x[i] = proposal[i]

    # Slices along random axes are reversible for π. What remains is the change in the component's share of Q.
    for i in range(d):
        values[positions[i]] = x[i]
    current[0] = log_density
    moves = int(slices + random.uniform(rng))
    if not moves:
        return 0.0
    limits = (np.int64(False), -math.inf, math.inf)
    for _ in range(moves):
        axis = shifted(axes, (component * d + int(d * random.uniform(rng))) * d)
        line = (values, positions, scratch, axis, d)
        log_density = slice_move(rng, density, 0, line, limits, log_density, width, 0.0)
    for i in range(d):
        proposal[i] = values[positions[i]]
    _log_parts(x, mixture, parts, scratch)  # anew, since `cumulate` overwrites them
    share_before = parts[component] - log_mixture
    _log_parts(proposal, mixture, parts, scratch)
    share_after = parts[component]
    share_after -= cumulate(parts, count)
    if math.log(random.uniform(rng)) < share_after - share_before:
        current[0] = log_density
    else:
        for i in range(d):
            values[positions[i]] = x[i]
    return nan_unless_finite(log_density)

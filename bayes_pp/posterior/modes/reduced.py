"""The smallest density in which to look for a graph's modes, and the way back to all its variables."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from bayes_pp.conjugacy.collapse import candidates
from bayes_pp.conjugacy.conditionals.base import Conditional
from bayes_pp.conjugacy.conditionals.stated import Stated
from bayes_pp.conjugacy.order import CollapseSequence, greedy_collapses
from bayes_pp.expr.evaluate import State
from bayes_pp.expr.operations import NoDerivative
from bayes_pp.graph.coordinates.noncentring import non_centred
from bayes_pp.graph.factors import Graph
from bayes_pp.posterior.modes.symmetries.symmetry import SAME_DENSITY, Symmetry, all_copies, canonical

from .compiled import Compiled
from .mixture import Copies
from .newton import Modes, maximise, possible
from .search import FEW_DIMENSIONS, GRADIENT_COST, Problem
from .space import SearchSpace
from .target import Differentiable, SearchTarget

MOST_CELLS = 200_000  # of a discrete variable that is summed out at every evaluation
COMPILED_FROM = 1e4  # numbers computed for one point; below this, compiling takes longer than it saves
COMPILED_GAIN = 3  # how much more work compiled code is given
MOST_COPIES = 24  # beyond this, a mode's symmetric copies are taken to be too far apart to overlap
# A point is a spike if a log scale has run this far from its prior, or if its width is lost in rounding.
FARTHEST_LOGARITHM = 25.0
LEAST_RELATIVE_WIDTH = 1e-11
LEAST_FALL = 0.01  # of the log-density, two standard deviations to one side of a mode
MOST_RISE = 0.5  # and to any side
TINY_STEP = 1e-4  # standard deviations, over which only rounding changes the log-density by MOST_NOISE
MOST_NOISE = 1e-3


def collapsed_for_search(graph: Graph) -> CollapseSequence:
    """Predictions go first, and then discrete variables, since the search needs a continuous density."""
    predictions = [Stated.of(graph, name) for name in Stated.names_in(graph)]

    def choices(order: CollapseSequence) -> Iterator[Conditional]:
        if len(order.steps) < len(predictions):
            return iter([predictions[len(order.steps)]])
        laws = list(candidates(order.rest, most_cells=MOST_CELLS))
        laws = [law for law in laws if not any(selects_among(law, block) for block in laws)]
        return iter(sorted(laws, key=lambda law: not law.discrete))

    return greedy_collapses(graph, choices)


def selects_among(indicators: Conditional, block: Conditional) -> bool:
    """Whether these are indicators that switch the coefficients of a normal block on and off.

    Summing them out would leave a mode for each subset of the coefficients, so the block should go instead.
    """
    several = indicators.discrete and indicators.size > 1 and indicators.variables[0].elements.boolean
    return several and block.normal and block.size >= indicators.size and block.parents >= {*indicators.names}


class Reduced:
    """What is left of a graph after an order of collapses."""

    def __init__(self, order: CollapseSequence) -> None:
        self.order = order
        # Centred effects have no mode: their density rises without end as they and their scale shrink.
        self.target = SearchTarget(non_centred(order.rest))

    @cached_property
    def space(self) -> SearchSpace:
        return SearchSpace(self.target.smooth)

    def problem(self, work: float, may_compile: bool = False) -> Problem:
        """`work` is in the units of `search.WORK`."""
        surface = self.target.smooth
        problem = Problem(surface, self.space, work=work)
        if may_compile and self.space.cost > COMPILED_FROM:
            with suppress(NoDerivative):
                compiled = Compiled(surface.terms, surface.axes)
                problem = Problem(
                    compiled.log_density, self.space, compiled.gradient, work=COMPILED_GAIN * work
                )
        if problem.gradient is None and surface.dimension > FEW_DIMENSIONS:
            gradient = Differentiable(surface.terms, surface.axes)
            costlier = max(1.0, gradient.cost / (GRADIENT_COST * self.space.cost))
            problem = replace(problem, gradient=gradient, work=work / costlier)
        return replace(problem, is_mode=partial(_is_regular, problem), has_jumps=surface.rough)

    def atoms(self, near: Modes) -> Modes:
        """The peaks with counts at zero, where an atom or a step may lie that the smooth density misses."""
        surface = self.target.surface
        graph = self.order.rest
        state = self.target.values(near.points[:1])
        found = [Modes.none(surface.dimension)]
        for name in [name for name, v in graph.variables.items() if v.discrete and (v.lower <= 0).all()]:
            axes = np.flatnonzero([owner is self.target.reals[name] for owner in surface.owners])
            for zeroed in list(itertools.product((False, True), repeat=len(axes)))[1:]:
                start = self.target.points({**state, name: np.where(zeroed, 0.0, state[name])})
                found.append(self._peak_beside(start, axes[list(zeroed)], near.roots[0]))
        atoms = Modes.joined(found)
        return atoms[np.isfinite(atoms.log_densities)]

    def _peak_beside(self, start: np.ndarray, held: np.ndarray, root: np.ndarray) -> Modes:
        """Maximise over the other coordinates. In the held ones, zero's unit interval is about 1 wide."""
        identity = np.eye(len(root))
        guess = np.delete(identity * np.linalg.norm(root, axis=1), held, axis=1)
        peak = maximise(self.target.surface, start, guess[None], self.space.widest)
        return replace(peak, roots=np.concatenate([peak.roots, identity[None][..., held]], axis=-1))

    def symmetric(self, problem: Problem, symmetries: Sequence[Symmetry]) -> Problem:
        """The same search for one copy of each mode."""
        left = self._left(symmetries)

        def checked_copies(points: np.ndarray) -> np.ndarray:
            if not len(points):
                return points
            copies = self.target.points(canonical(left, self.target.values(points)))
            # The symmetries are not yet confirmed at the modes.
            same = np.isclose(problem.log_density(copies), problem.log_density(points), rtol=SAME_DENSITY)
            return np.where(same[:, None], copies, points)

        return replace(problem, canonical=checked_copies) if left else problem

    def copies(self, symmetries: Sequence[Symmetry]) -> Copies:
        left = self._left(symmetries)
        if not left or math.prod(math.factorial(symmetry.count) for symmetry in left) > MOST_COPIES:
            return lambda points: points[None]
        target = self.target
        return lambda points: np.stack(
            [points, *map(target.points, all_copies(left, target.values(points))[1:])]
        )

    def moved(self, symmetry: Symmetry, points: np.ndarray, order: np.ndarray) -> np.ndarray:
        """The points under one permutation."""
        left = symmetry.among(list(self.order.rest.variables))
        if left is None:
            return points
        return self.target.points(left.apply(self.target.values(points), np.tile(order, (len(points), 1))))

    def canonical_points(self, symmetries: Sequence[Symmetry], state: State) -> np.ndarray:
        own = {name: np.asarray(state[name], float) for name in self.order.rest.variables}
        return self.target.points(canonical(self._left(symmetries), own))

    def completed(self, points: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Every variable: those at the points, and a draw of the collapsed ones given them."""
        state = self.target.values(points)
        for law in reversed(self.order.laws):
            state |= law.draw(state, len(points), rng)
        return state

    def _left(self, symmetries: Sequence[Symmetry]) -> list[Symmetry]:
        names = list(self.order.rest.variables)
        return [left for symmetry in symmetries if (left := symmetry.among(names))]


def _is_regular(problem: Problem, modes: Modes) -> np.ndarray:
    """Neither a spike, as on tied values or in a funnel's neck, nor a slope or an endless plateau."""
    space = problem.space
    strays = np.abs(modes.points - space.centre)[:, space.logarithmic]
    near = (strays < FARTHEST_LOGARITHM).all(axis=1)
    widths = np.linalg.norm(modes.roots, axis=2)
    resolved = (widths > LEAST_RELATIVE_WIDTH * np.abs(modes.points)).all(axis=1)
    sides = np.stack([modes.points[:, None] + sds * modes.roots.mT for sds in (-2, 2)])
    rises = possible(problem.log_density(sides)) - modes.log_densities[:, None]
    peaked = (rises.max(axis=0) < MOST_RISE) & (rises.min(axis=0) < -LEAST_FALL)
    # On the way to an infinite concentration, rounding grows until it makes peaks of its own.
    beside = np.stack([modes.points[:, None] + sds * modes.roots.mT for sds in (-TINY_STEP, TINY_STEP)])
    noise = np.abs(possible(problem.log_density(beside)) - modes.log_densities[:, None]).min(axis=0)
    regular = near & resolved & peaked.all(axis=1) & (noise.mean(axis=1) < MOST_NOISE)
    # The way up a spike is a curved ridge, along which Newton's method keeps gaining.
    kept = modes[regular]
    gradient = problem.gradient if space.dimension > FEW_DIMENSIONS else None
    further = maximise(
        problem.log_density, kept.points, kept.roots, space.widest, iterations=3, gradient=gradient
    )
    regular[regular] = further.log_densities - kept.log_densities < MOST_RISE
    return regular

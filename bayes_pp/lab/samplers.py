"""Metropolis, Metropolis-Hastings and Gibbs as a textbook has them, remembering every proposal.

Each takes a `target`: a function that returns the log-density up to a constant, a frozen SciPy distribution,
or a PyMC model. They share these options:

    draws, warmup: each chain takes warmup + draws steps. The warm-up stays in the path but not in `.draws`.
    start, chains: where the chains begin (a number, a list or {name: value}), and how many there are.
    starts: instead, a different start for each chain.
    names: of the coordinates, if the target is not a model.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from bayes_pp.bridge.interrupts import interruptible
from bayes_pp.checks.options import require_count
from bayes_pp.graph.frames import as_pandas

from .run import Run
from .targets import LabTarget, as_target

Move = tuple[Any, Any, bool]  # the proposal, the state that follows, and whether it was accepted
Propose = Callable[[Any, Generator], Any]


def metropolis_hastings_moves(
    log_p: LabTarget, x: Any, rng: Generator, propose: Propose, log_q: Callable[[Any, Any], float] | None
) -> Iterator[Move]:
    """Propose x′, and accept it with probability min(1, P(x′) q(x | x′) / (P(x) q(x′ | x)))."""
    log_p_x = log_p(x)
    while True:
        proposal = propose(x, rng)
        log_p_proposal = log_p(proposal)
        log_ratio = log_p_proposal - log_p_x
        if log_q is not None and log_p_proposal > -math.inf:  # Hastings' term; 0 for a symmetric proposal
            log_ratio += log_q(x, proposal) - log_q(proposal, x)
        accepted = log_ratio >= 0 or rng.random() < math.exp(log_ratio)
        if accepted:
            x = proposal
            log_p_x = log_p_proposal
        yield proposal, x, accepted  # after a rejection, the old state counts again


def gibbs_moves(
    x: np.ndarray, rng: Generator, draw: Callable[[int, np.ndarray, Generator], float]
) -> Iterator[Move]:
    """Replace each coordinate in turn by a draw from its conditional given the others."""
    while True:
        for i in range(len(x)):
            x = x.copy()
            x[i] = draw(i, x, rng)
            yield x, x, True


def slice_step(log_p: LabTarget, i: int, x: np.ndarray, rng: Generator, width: float) -> float:
    """Move x[i] in a way that keeps its conditional exactly, though that has no name (Neal's slice sampler).

    Pick a height under the density, then a point at which the density is above that height. Each miss shrinks
    the interval towards x[i], so a width that is far too large costs little.
    """
    height = log_p(x) - rng.exponential()
    lower = x[i] - width * rng.random()
    upper = lower + width
    trial = x.copy()
    while True:
        trial[i] = rng.uniform(lower, upper)
        if trial[i] == x[i] or log_p(trial) > height:
            return trial[i]
        if trial[i] < x[i]:
            lower = trial[i]
        else:
            upper = trial[i]


def metropolis(target: Any, step: Any = 1.0, **options: Any) -> Run:
    """Random-walk Metropolis: propose x + ε, with ε normal and of sd `step` (a number, or one a coordinate).

    Options: draws=2000, warmup=0, start, chains=1, starts, names, random_seed.
    """

    def moves(log_p: LabTarget, x: Any, rng: Generator) -> Iterator[Move]:
        sd = log_p.vector(step, "step", default=np.full(np.size(x), np.nan))
        if not np.all((sd > 0) & np.isfinite(sd)):
            raise ValueError(f"step must be a positive number, or one for each coordinate; got {step!r}.")
        if sd.size not in (1, np.size(x)):
            raise ValueError(f"step has {sd.size} numbers, and the target {np.size(x)} coordinates.")
        scale = sd.item() if sd.size == 1 else sd
        shape = np.shape(x) or None

        def propose(x: Any, rng: Generator) -> Any:
            return x + scale * rng.normal(size=shape)

        return metropolis_hastings_moves(log_p, x, rng, propose, None)

    return _run("metropolis", moves, target, **options)


def metropolis_hastings(
    target: Any, propose: Propose, log_proposal: Callable[[Any, Any], float] | None, **options: Any
) -> Run:
    """Metropolis-Hastings with your own proposal.

    `propose(x, rng)` draws x′, and `log_proposal(to, given)` is log q(to | given). Pass None for the latter
    only if the proposal is symmetric. The options are those of `metropolis`.
    """

    def on_a_copy(x: Any, rng: Generator) -> Any:  # so that a proposal made in place can still be rejected
        proposal = np.array(propose(np.copy(x) if np.ndim(x) else x, rng), dtype=float)
        if proposal.size != np.size(x):
            raise ValueError(f"propose returned {proposal.size} numbers for {np.size(x)} coordinates.")
        return proposal.ravel() if np.ndim(x) else proposal.item()

    def moves(log_p: LabTarget, x: Any, rng: Generator) -> Iterator[Move]:
        return metropolis_hastings_moves(log_p, x, rng, on_a_copy, log_proposal)

    return _run("metropolis", moves, target, **options)


def gibbs(
    target: Any,
    conditionals: Sequence[Callable[..., float]] | Mapping[str, Callable[..., float]] | None = None,
    width: float = 100.0,
    **options: Any,
) -> Run:
    """Gibbs sampling, one coordinate at a time. A draw is one sweep through all of them.

    `conditionals` holds a function for each coordinate, which is given the other coordinates and a generator:
    with two variables, `[draw_x(y, rng), draw_y(x, rng)]`. Without them, each coordinate takes a slice step
    within an interval of this `width`. The options are those of `metropolis`.
    """
    if not 0 < width < math.inf:
        raise ValueError(f"width must be a positive number; got {width!r}.")
    if callable(target) and not {"start", "starts", "names"} & set(options):
        options["start"] = np.zeros(2 if conditionals is None else len(conditionals))

    def moves(log_p: LabTarget, x: Any, rng: Generator) -> Iterator[Move]:
        if np.size(x) < 2:
            raise ValueError("Gibbs sampling needs at least two coordinates.")
        if conditionals is None:
            return gibbs_moves(x, rng, lambda i, x, rng: slice_step(log_p, i, x, rng, width))
        draw = _in_order(conditionals, log_p.labels)
        return gibbs_moves(x, rng, lambda i, x, rng: draw[i](*x[:i], *x[i + 1 :], rng))

    return _run("gibbs", moves, target, **options)


def chain_starts(start: Any, chains: int | None, starts: Any) -> list[Any]:
    """Where each chain begins, or None for the target's own start."""
    if starts is None:
        chains = 1 if chains is None else chains
        require_count("chains", chains, least=1)
        return [start] * chains
    if start is not None or len(starts) == 0 or chains not in (None, len(starts)):
        raise ValueError("Give either start and chains, or starts with one point for each chain.")
    starts = as_pandas(starts)
    return [row for _, row in starts.iterrows()] if isinstance(starts, pd.DataFrame) else list(starts)


def _in_order(conditionals: Any, labels: list[str]) -> list[Callable[..., float]]:
    if isinstance(conditionals, Mapping):
        if set(conditionals) != set(labels):
            raise ValueError(f"Give one conditional for each of {labels}; got {list(conditionals)}.")
        return [conditionals[label] for label in labels]
    if len(conditionals) != len(labels):
        raise ValueError(f"Give one conditional for each of {labels}; got {len(conditionals)}.")
    return list(conditionals)


@interruptible()
def _run(
    method: str,
    moves: Callable[[LabTarget, Any, Generator], Iterator[Move]],
    target: Any,
    *,
    draws: int = 2000,
    warmup: int = 0,
    start: Any = None,
    chains: int | None = None,
    starts: Sequence[Any] | None = None,
    names: Sequence[str] | None = None,
    random_seed: Any = None,
) -> Run:
    require_count("draws", draws, least=1)
    require_count("warmup", warmup, least=0)
    starts = chain_starts(start, chains, starts)
    log_p = as_target(target, starts[0], names)
    moves_per_draw = log_p.start.size if method == "gibbs" else 1
    paths, proposals, accepted = [], [], []
    with np.errstate(invalid="ignore", divide="ignore"):  # proposals do stray outside the support
        for point, rng in zip(starts, np.random.default_rng(random_seed).spawn(len(starts)), strict=True):
            x = log_p.state(log_p.start if point is None else point)
            made = islice(moves(log_p, x, rng), (warmup + draws) * moves_per_draw)
            tried, states, taken = zip(*made, strict=True)
            paths.append(np.reshape([x, *states], (len(states) + 1, -1)))
            proposals.append(np.reshape(tried, (len(states), -1)))
            accepted.append(taken)
    return Run(
        method, log_p, np.array(paths), np.array(proposals), np.array(accepted), warmup, moves_per_draw
    )

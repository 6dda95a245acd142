"""How long a chain tunes, in which windows, and how many passes a sweep then makes."""

from collections.abc import Callable

import numpy as np

from bayes_pp.sampler.steps.step import Window

USUAL_LENGTH = 300  # sweeps
LONGEST_TUNING = 9600  # where it goes on until the chain settles
SHORTEST_WINDOW = 10
LAST_SHARE = 0.2  # of the sweeps, in which nothing is refitted and the step sizes come to rest
# A chain has settled once the later half of its path is this many half-lives of its autocorrelation long.
HALF_LIVES_TO_SETTLE = 25
MOST_PASSES = 16


class Schedule:
    """Windows that double in length. With no `length` given, they go on until the chain has settled."""

    def __init__(self, length: int | None) -> None:
        self._open_ended = length is None
        length = USUAL_LENGTH if length is None else length
        ends = [length]
        end = round(length * (1 - LAST_SHARE))
        while end >= SHORTEST_WINDOW:
            ends.insert(0, end)
            end //= 2
        self._ends = ends
        self.window = Window(0, ends[0], last=len(ends) == 1)

    def advance(self, half_life: Callable[[], int]) -> None:
        """Go on to the next window, which must exist."""
        stop = self._ends.pop(0)
        may_go_on = self._open_ended and len(self._ends) == 1 and self._ends[0] < LONGEST_TUNING
        if may_go_on and stop / 2 < HALF_LIVES_TO_SETTLE * half_life():
            self._ends = [2 * stop, round(2 * stop / (1 - LAST_SHARE))]
        self.window = Window(stop, self._ends[0], last=len(self._ends) == 1)


def half_life(path: np.ndarray) -> int:
    """The first lag, among 1, 2, 4, ..., at which no column's autocorrelation is above a half."""
    variances = (path - path[0]).var(axis=0)  # so that a constant has none at all
    lag = 1
    while 4 * lag <= len(path):
        # The mean squared move is 2 × variance × (1 − autocorrelation).
        if not (np.mean((path[lag:] - path[:-lag]) ** 2, axis=0) < variances).any():
            break
        lag *= 2
    return lag


def passes_for(half_life: int) -> int:
    """Enough for the draws to have an autocorrelation of about 0.6, so that 1,000 of them can converge."""
    return int(np.clip(half_life // 2, 1, MOST_PASSES))

"""New data as further rows: they are appended to the old ones, and the model is read again."""

from collections.abc import Collection, Mapping

import numpy as np
import pymc as pm

from bayes_pp.bridge.refill import Readers
from bayes_pp.display.names import named

from .arrival import Arrival
from .batch import Batch


class Appender:
    def __init__(self, model: pm.Model, readers: Readers, earlier: Batch, arrival: Arrival) -> None:
        self.model = model
        self.readers = readers
        self.earlier = earlier
        self.arrival = arrival
        # The names under which the new observations themselves are stored.
        stored = {held for name in arrival.likelihoods for held in readers.observed_from[name] or [name]}
        self.outcomes = stored & arrival.values.keys()

    def appended(self, given: Mapping[str, np.ndarray], own: Mapping[str, np.ndarray]) -> Batch | None:
        """None if the model has no room for more rows, or if the new ones repeat the old units.

        `own` holds the model's value of each `pm.Data`, which stands in for one that is not given.
        """
        new_rows = {name: x for name, x in given.items() if self._has_rows(name, x)}
        settings = given.keys() - new_rows.keys()
        same_settings = all(np.array_equal(given[name], self.earlier.values[name]) for name in settings)
        if not (same_settings and self.outcomes <= new_rows.keys()):
            return None

        repeated = {}
        longer = self._with(new_rows)
        if longer is None and (repeated := self._left_out(given, own)):
            longer = self._with({**new_rows, **repeated})
        return longer if longer and self._has_new_units(longer, new_rows, repeated) else None

    def _left_out(self, given: Collection[str], own: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The covariates that were not given. The new rows have the same ones as the model."""
        read = self._read_by([*self.arrival.likelihoods, *self.earlier.graph.variables])
        return {
            name: x
            for name, x in own.items()
            if name in read and name not in given and self._has_rows(name, x)
        }

    def _read_by(self, names: Collection[str]) -> set[str]:
        return set().union(*[self.readers.reads[name] for name in names])

    def _has_rows(self, name: str, new: np.ndarray) -> bool:
        """Whether these data run alongside the observations, or are those of a Potential."""
        old = self.earlier.values[name]
        if old.ndim != new.ndim or not old.ndim or np.count_nonzero(np.not_equal(old.shape, new.shape)) > 1:
            return False
        if name in self.outcomes or name in self._read_by(
            [potential.name for potential in self.model.potentials]
        ):
            return True
        counts = {
            _counts(self.earlier.values[outcome], self.arrival.values[outcome]) for outcome in self.outcomes
        }
        return _counts(old, new) in counts

    def _with(self, new_rows: Mapping[str, np.ndarray]) -> Batch | None:
        old, coords = self.earlier.values, self.earlier.contents.coords
        values = {
            name: np.concatenate([old[name], x], _row_axis(old[name], x)) for name, x in new_rows.items()
        }
        labels = {dim: [*coords[dim], *new] for dim, new in self.arrival.new_labels.items() if coords[dim]}
        try:
            return self.earlier.refilled(self.model, values, labels)
        except ValueError:
            return None

    def _has_new_units(self, longer: Batch, given: Collection[str], repeated: Collection[str]) -> bool:
        """False if a variable has grown with the rows, although they observe its old elements again."""
        before, after = self.earlier.graph.variables, longer.graph.variables
        grown = [name for name in before if after[name].shape != before[name].shape]
        read = self._read_by(grown)
        if not grown or not read.isdisjoint(given) or self.arrival.new_labels:
            return True
        if unclear := sorted(read.intersection(repeated)):
            raise ValueError(
                f"It is not clear whether the new rows have their own {named(grown)} or share the earlier "
                f"ones. To give them their own, pass {named(unclear)} too."
            )
        # As many unlabelled rows as before, such as a second season of the same players, would double it.
        return any(after[name].size != 2 * before[name].size for name in grown)


def _row_axis(old: np.ndarray, new: np.ndarray) -> int:
    """The axis on which their shapes differ, or else the first."""
    return int(np.not_equal(old.shape, new.shape).argmax())


def _counts(old: np.ndarray, new: np.ndarray) -> tuple[int, int] | None:
    """The numbers of old and of new rows."""
    if old.ndim != new.ndim or not old.ndim:
        return None
    axis = _row_axis(old, new)
    return old.shape[axis], new.shape[axis]

"""Convert between the points of PyMC's step methods, which hold transformed values, and plain values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.graph.replace import clone_replace


class Points:
    def __init__(self, model: pm.Model, updated: Sequence[str]) -> None:
        self.names = [rv.name for rv in model.free_RVs]
        self.value_names = [model.rvs_to_values[rv].name for rv in model.free_RVs]
        values = [model.rvs_to_values[rv] for rv in model.free_RVs]
        self._plain = pytensor.function(
            values, model.replace_rvs_by_values(model.free_RVs), on_unused_input="ignore"
        )

        def forward(rv: Any) -> Any:
            transform = model.rvs_to_transforms[rv]
            return rv if transform is None else transform.forward(rv, *rv.owner.inputs)

        # A transform may read other variables, so one that stays put can get a new transformed value.
        stand_ins = {rv: rv.type() for rv in model.free_RVs}
        outputs = dict(
            zip(
                self.value_names,
                clone_replace([forward(rv) for rv in model.free_RVs], stand_ins),
                strict=True,
            )
        )
        moved = {stand_ins[model[name]] for name in updated}
        outputs = {
            name: x for name, x in outputs.items() if moved & set(pytensor.graph.traversal.ancestors([x]))
        }
        self._changed = list(outputs)
        self._transformed = pytensor.function(
            list(stand_ins.values()), list(outputs.values()), on_unused_input="ignore"
        )

    def plain(self, point: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return dict(zip(self.names, self._plain(*[point[name] for name in self.value_names]), strict=True))

    def transformed(self, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The entries of a point that change with the updated variables."""
        return dict(
            zip(self._changed, self._transformed(*[values[name] for name in self.names]), strict=True)
        )

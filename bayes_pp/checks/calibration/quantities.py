"""Test quantities: the functions of parameters and data on which a sampler is tried.

Parameters alone are not enough. A sampler that ignores the data returns the prior, and the true parameter is
a perfectly typical draw from the prior. The likelihood ties parameters to data, and sees it (Modrák et al.).
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm

from bayes_pp.bridge.density import LogDensity
from bayes_pp.bridge.samplers.points import Point
from bayes_pp.bridge.simulate import starting_point
from bayes_pp.checks.compare.derived import Quantities
from bayes_pp.checks.compare.draws import evenly_spaced
from bayes_pp.graph.labels import axes_of, labels_along

PARAMETER = "parameter"
LIKELIHOOD = "likelihood"
PRIOR = "prior"
OBSERVATION = "observation"
CUSTOM = "custom"

OBSERVATIONS_TRIED = 100  # of each variable; among more, a single one hardly moves the posterior

# Generators underflow and round differently, so values beyond these limits are made to tie.
SMALLEST = 1e-290
SMALLEST_ON_A_SIMPLEX = 1e-13  # NumPy finds a Dirichlet's last element by subtraction, so 1e-16 is 0
LARGEST_BELOW_ONE = 1 - 1e-14
SIGNIFICANT_BITS = 40  # twelve digits
LOG_DENSITY_DECIMALS = 9


class BadSetup(ValueError):
    """A mistake in the call that every replicate would repeat, as opposed to a replicate's failure."""


class _Watched(dict[str, np.ndarray]):
    """The values at one point, which note the names that are looked up."""

    def __init__(self, values: Point, looked_up: set[str]) -> None:
        super().__init__(values)
        self._looked_up = looked_up

    def __getitem__(self, name: str) -> np.ndarray:
        self._looked_up.add(name)
        return super().__getitem__(name)


class _Row(NamedTuple):
    quantity: str
    kind: str
    variable: str = ""
    continuous: bool = False


def _labels(model: pm.Model, name: str, shape: tuple[int, ...], positions: np.ndarray) -> list[str]:
    labelled = SimpleNamespace(dims=model.named_vars_to_dims, coords=model.coords)
    # QuantityTable are looked up by label, so coords that repeat give way to positions.
    axes = [axis if axis.is_unique else pd.RangeIndex(len(axis)) for axis in axes_of(labelled, name, shape)]
    return labels_along(name, axes, positions)


def _tested_names(free: list[str], var_names: Sequence[str] | str | None) -> list[str]:
    if var_names is None:
        return free
    names = [var_names] if isinstance(var_names, str) else list(dict.fromkeys(var_names))
    if unknown := [name for name in names if name not in free]:
        raise ValueError(f"var_names: {unknown[0]!r} is not a free variable of the model.")
    return names


def _on_a_simplex(value: np.ndarray) -> bool:
    return value.ndim > 0 and bool(np.all(value >= 0) and np.allclose(value.sum(axis=-1), 1))


def _away_from_the_edges(values: np.ndarray, floor: float) -> np.ndarray:
    """Draws that underflow to 0 or round to 1 do so differently in each generator: make them all tie."""
    if values.dtype.kind != "f":
        return values
    return np.where((values >= 0) & (values <= 1), np.clip(values, floor, LARGEST_BELOW_ONE), values)


def _without_rounding_noise(values: np.ndarray) -> np.ndarray:
    """Rounded, so that an element fixed by a constraint ties however it was computed."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 2**SIGNIFICANT_BITS), exponent - SIGNIFICANT_BITS)


class QuantityTable:
    """Evaluates every test quantity at many points. `index` lists them, with the kind of each."""

    def __init__(
        self, model: pm.Model, var_names: Sequence[str] | None = None, custom: Quantities | None = None
    ) -> None:
        self.density = LogDensity(model)
        self.custom = dict(custom or {})
        self._looked_up: set[str] = set()
        start = starting_point(model)
        self.shapes = {name: value.shape for name, value in start.items()}
        self.names = _tested_names(list(self.shapes), var_names)
        self._floors = {
            name: SMALLEST_ON_A_SIMPLEX if _on_a_simplex(value) else SMALLEST for name, value in start.items()
        }
        terms = self.density.pointwise(start)
        term_shapes = {name: terms[name].shape for name in self.density.observed}
        self._observations = {
            name: evenly_spaced(terms[name].size, OBSERVATIONS_TRIED)
            for name in self.density.observed
            if terms[name].size > 1
        }
        self.index = pd.DataFrame(self._rows(model, term_shapes), columns=list(_Row._fields))

    @property
    def custom_read_data(self) -> bool:
        """Whether any of the user's own quantities has so far looked at an observed variable."""
        return not self._looked_up.isdisjoint(self.density.observed)

    def _rows(self, model: pm.Model, term_shapes: Mapping[str, tuple[int, ...]]) -> Iterator[_Row]:
        """In the order of the columns that a call returns."""
        for name in self.names:
            shape = self.shapes[name]
            continuous = self.density.dtypes[name].kind == "f"
            for label in _labels(model, name, shape, np.arange(math.prod(shape))):
                yield _Row(label, PARAMETER, name, continuous)
        yield _Row("log prior", PRIOR)
        for name in self.density.observed:
            yield _Row(f"log likelihood of {name}", LIKELIHOOD)
        for name, positions in self._observations.items():
            for label in _labels(model, name, term_shapes[name], positions):
                yield _Row(f"log likelihood of {label}", OBSERVATION)
        for name in self.custom:
            yield _Row(str(name), CUSTOM)

    def __call__(self, parameters: Point, data: Point, data_vary: bool = False) -> np.ndarray:
        """An array (point, quantity). Parameters have a leading axis of points, and the data if they vary.

        The densities are NaN if some free variable is missing.
        """
        count = len(next(iter(parameters.values())))
        parameters = {
            name: _away_from_the_edges(values, self._floors[name]) for name, values in parameters.items()
        }
        if not data_vary:
            data = {name: np.broadcast_to(values, (count, *values.shape)) for name, values in data.items()}
        values = {**parameters, **data}
        columns = [_without_rounding_noise(parameters[name].reshape(count, -1)) for name in self.names]
        if set(self.shapes) <= set(parameters):
            columns.append(self._densities(values, count))
        else:
            width = self.index.kind.isin([PRIOR, LIKELIHOOD, OBSERVATION]).sum()
            columns.append(np.full((count, width), np.nan))
        if self.custom:
            points = [{name: array[i] for name, array in values.items()} for i in range(count)]
            columns += [self._custom(name, points) for name in self.custom]
        return np.column_stack(columns)

    def _densities(self, values: Point, count: int) -> np.ndarray:
        terms = {name: t.reshape(count, -1) for name, t in self.density.pointwise_many(values).items()}
        with np.errstate(all="ignore"):
            columns = [sum(terms[name].sum(axis=1) for name in self.density.free)]
            columns += [terms[name].sum(axis=1) for name in self.density.observed]
            columns += [terms[name][:, flat] for name, flat in self._observations.items()]
            table = np.column_stack(columns).round(LOG_DENSITY_DECIMALS)
        return np.where(np.isnan(table), -np.inf, table)

    def _custom(self, name: str, points: list[Point]) -> np.ndarray:
        try:
            column = np.array(
                [self.custom[name](_Watched(point, self._looked_up)) for point in points], dtype=float
            )
        except (KeyError, TypeError) as error:
            raise BadSetup(f"The test quantity {name!r} could not be evaluated: {error!r}") from error
        if column.shape != (len(points),):
            raise BadSetup(
                f"The test quantity {name!r} must return one number, not shape {column.shape[1:]}."
            )
        if np.isnan(column).any():
            raise FloatingPointError(f"The test quantity {name!r} is NaN.")
        return column

    def checked(self, name: str, returned: Any, leading_axes: int) -> np.ndarray:
        """What a user's function returned for a variable, as an array of the model's shape and type."""
        values = np.asarray(returned)
        shape = self.shapes[name]
        if values.dtype.kind not in "biuf":
            raise BadSetup(f"The values of {name!r} are not numbers: they have type {values.dtype}.")
        if values.ndim != leading_axes + len(shape) or values.shape[leading_axes:] != shape:
            expected = "(" + ", ".join(["draws"] * leading_axes + [str(n) for n in shape]) + ")"
            raise BadSetup(f"{name!r} was returned in shape {values.shape}; expected {expected}.")
        if not np.isfinite(values).all():
            raise FloatingPointError(f"{name!r} was returned with NaN or infinite values.")
        converted = values.astype(self.density.dtypes[name])
        if converted.dtype.kind != "f" and np.any(converted != values):
            raise BadSetup(f"{name!r} is discrete, and was returned with values that are not whole numbers.")
        return converted


def shares_of_alpha(kinds: pd.Series) -> np.ndarray:
    """Each quantity's share of the false-alarm rate. Kinds share alike, so that many cannot drown a few."""
    groups = kinds.replace(PRIOR, LIKELIHOOD)
    return 1 / (groups.nunique() * groups.map(groups.value_counts()).to_numpy())

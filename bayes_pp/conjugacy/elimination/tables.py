"""Variable elimination on log tables, in plain NumPy."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .order import MAX_ENTRIES, TooLarge, plan


class ZeroProbability(ValueError):
    """The product of the tables is zero for every state."""


class FactorTable(NamedTuple):
    """Log values with one axis for each of `variables`. A variable named twice reads the diagonal.

    To `eliminate` a batch of products at once, give every table one more axis at the end. Its length is
    that of the batch, or 1.
    """

    variables: tuple[Any, ...]
    log_values: np.ndarray

    def given(self, states: Mapping[Any, int]) -> "FactorTable":
        """The slice of this table at the known `states`."""
        at = tuple(states.get(variable, slice(None)) for variable in self.variables)
        return FactorTable(
            tuple(v for v in self.variables if v not in states), np.asarray(self.log_values[at])
        )


class _Step(NamedTuple):
    """What recovers a variable from those that outlived it: its conditional, or its best state."""

    variable: Any
    given: tuple[Any, ...]
    values: np.ndarray


@dataclass(frozen=True)
class Elimination:
    """The normalised product of some tables, held as a chain of conditionals. Made by `eliminate`."""

    log_normaliser: Any
    """Log of the product summed over all states; -inf if it is zero everywhere. An array for a batch."""
    _steps: list[_Step]

    def marginals(self) -> dict[Any, np.ndarray]:
        """The probabilities of each variable's states, with any batch along a second axis."""
        _require_mass(self.log_normaliser)
        joints: dict[Any, tuple[tuple[Any, ...], np.ndarray]] = {}
        marginals = {}
        for variable, given, joint in reversed(self._steps):
            if given:
                # The step that removed given[0] covers all of `given`, in the same order.
                scope, wider = joints[given[0]]
                joint = joint * wider.sum(axis=tuple(i for i, v in enumerate(scope) if v not in given))
            joints[variable] = (variable, *given), joint
            mass = joint.sum(axis=tuple(range(1, 1 + len(given))))
            marginals[variable] = mass / np.maximum(mass.sum(axis=0), np.finfo(float).tiny)
        return marginals

    def draw(self, n: int, rng: np.random.Generator) -> dict[Any, np.ndarray]:
        """`n` independent draws from the joint law, as an array of states for each variable.

        The members of a batch take turns.
        """
        _require_mass(self.log_normaliser)
        turns = [np.arange(n) % members for members in np.shape(self.log_normaliser)]
        states: dict[Any, np.ndarray] = {}
        for variable, given, conditional in reversed(self._steps):
            known = [states[v] for v in given] + turns
            states[variable] = draw_states(np.moveaxis(conditional, 0, -1), known, n, rng)
        return states


def eliminate(
    tables: Iterable[FactorTable], limit: float = MAX_ENTRIES, order: Sequence[Hashable] | None = None
) -> Elimination:
    """Sum every variable out of the product of `tables`, keeping what recovers each afterwards.

    An `order` from `plan` saves finding it again.
    """
    steps, constants = _sweep(tables, (), _sum_first_axis, limit, order)
    return Elimination(_total(constants), steps)


def sum_out(
    tables: Iterable[FactorTable], keep: Sequence[Hashable], limit: float = MAX_ENTRIES
) -> list[FactorTable]:
    """Tables over `keep` alone (constants among them) whose product is the sum over all other variables."""
    return _sweep(tables, keep, _sum_first_axis, limit)[1]


def joint_marginal(
    tables: Iterable[FactorTable], variables: Sequence[Hashable], limit: float = MAX_ENTRIES
) -> np.ndarray:
    """The joint probabilities of distinct `variables`, with one axis for each in the order given."""
    tables = list(tables)
    sizes = _sizes(tables)
    entries = math.prod(sizes[variable] for variable in variables)
    if entries > limit:
        raise TooLarge(
            f"the joint table of {len(variables)} variables is past the limit of {limit:,.0f} entries"
        )
    log_joint = _product(sum_out(tables, variables, limit), tuple(variables), sizes)
    log_total, joint = _sum_first_axis(log_joint.reshape(-1))
    _require_mass(float(log_total))
    return joint.reshape(log_joint.shape)


def most_probable(tables: Iterable[FactorTable], limit: float = MAX_ENTRIES) -> tuple[dict[Any, int], float]:
    """The joint state at which the product of `tables` is largest, and the log of the product there."""
    steps, constants = _sweep(tables, (), lambda values: (values.max(axis=0), values.argmax(axis=0)), limit)
    _require_mass(_total(constants))
    states: dict[Any, int] = {}
    for variable, given, best in reversed(steps):
        states[variable] = int(best[tuple(states[v] for v in given)])
    return states, _total(constants)


def draw_states(
    conditional: np.ndarray, given: Sequence[np.ndarray], n: int, rng: np.random.Generator
) -> np.ndarray:
    """`n` states along the last axis of `conditional`, whose other axes are at the states `given`."""
    cumulative = conditional.cumsum(axis=-1).reshape(-1, conditional.shape[-1])
    rows = np.ravel_multi_index(tuple(given), conditional.shape[:-1]) if given else 0
    # In (0, total], so that a state of probability zero is never drawn.
    level = (1 - rng.random(n)) * cumulative[rows, -1]
    if not given:
        return np.searchsorted(cumulative[0], level)
    states = np.zeros(n, dtype=np.int64)
    for column in cumulative.T[:-1]:
        states += column[rows] < level
    return states


def _sweep(
    tables: Iterable[FactorTable],
    keep: Sequence[Hashable],
    reduce: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    limit: float,
    order: Sequence[Hashable] | None = None,
) -> tuple[list[_Step], list[FactorTable]]:
    """Bucket elimination: each table waits for the first of its variables to go."""
    tables = list(tables)
    sizes = _sizes(tables)
    only_state = {variable: 0 for variable, size in sizes.items() if size == 1}
    tables = [_diagonal(table.given(only_state) if only_state else table) for table in tables]
    batch = np.broadcast_shapes(*{table.log_values.shape[len(table.variables) :] for table in tables})
    if order is None:
        order = plan([table.variables for table in tables], sizes, keep, limit).order
    rank = {variable: i for i, variable in enumerate([*order, *keep])}
    end = len(order)

    buckets: dict[int, list[FactorTable]] = defaultdict(list)

    def file(table: FactorTable) -> None:
        buckets[min([end, *map(rank.__getitem__, table.variables)])].append(table)

    for table in tables:
        file(table)
    steps = []
    for i, variable in enumerate(order):
        bucket = buckets.pop(i, [])
        scope = tuple(sorted({variable}.union(*(t.variables for t in bucket)), key=rank.__getitem__))
        message, recovery = reduce(_product(bucket, scope, sizes, batch))
        steps.append(_Step(variable, scope[1:], recovery))
        file(FactorTable(scope[1:], np.asarray(message)))
    return steps, buckets[end]


def _product(
    tables: list[FactorTable], scope: tuple[Any, ...], sizes: Mapping[Any, int], batch: tuple[int, ...] = ()
) -> np.ndarray:
    """The log product of `tables`, laid out over `scope`."""
    axis = {variable: i for i, variable in enumerate(scope)}
    product = np.zeros(())
    # Small tables first, so that few additions run at full size.
    for variables, log_values in sorted(tables, key=lambda table: table.log_values.size):
        own = len(variables)
        axes = sorted(range(own), key=lambda i: axis[variables[i]])
        aligned = log_values.transpose([*axes, *range(own, log_values.ndim)])
        lengths = [sizes[v] if v in variables else 1 for v in scope]
        product = product + aligned.reshape([*lengths, *log_values.shape[own:]])
    shape = (*[sizes[variable] for variable in scope], *batch)
    return product if product.shape == shape else np.broadcast_to(product, shape)


def _sum_first_axis(log_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log sum over the first axis, and each entry's share of that sum (zero where the sum is)."""
    peak = log_values.max(axis=0)
    shares = log_values - np.maximum(peak, np.finfo(float).min)
    np.exp(shares, out=shares)
    total = np.maximum(shares.sum(axis=0), 1.0)  # below 1 only where the peak is -inf
    shares /= total
    return peak + np.log(total), shares


def _diagonal(table: FactorTable) -> FactorTable:
    distinct = tuple(dict.fromkeys(table.variables))
    if len(distinct) == len(table.variables):
        return table
    axes = [distinct.index(variable) for variable in table.variables]
    return FactorTable(distinct, np.einsum(table.log_values, [*axes, ...], [*range(len(distinct)), ...]))


def _sizes(tables: list[FactorTable]) -> dict[Any, int]:
    sizes: dict[Any, int] = {}
    for variables, log_values in tables:
        if not (log_values < np.inf).all():
            raise ValueError(f"the table over {variables} holds NaN or +inf")
        for variable, size in zip(variables, log_values.shape[: len(variables)], strict=True):
            if sizes.setdefault(variable, size) != size:
                raise ValueError(
                    f"{variable!r} has {sizes[variable]} states in one table and {size} in another"
                )
    return sizes


def _total(constants: list[FactorTable]) -> Any:
    if any(table.log_values.ndim for table in constants):
        return sum(table.log_values for table in constants)
    return math.fsum(float(table.log_values) for table in constants)


def _require_mass(log_total: float | np.ndarray) -> None:
    """A batch is never refused: its impossible members get probabilities of zero."""
    if np.ndim(log_total) == 0 and log_total == -math.inf:
        raise ZeroProbability("every joint state has probability zero")

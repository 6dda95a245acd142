"""A joint draw of linked integers: sum them out one by one, then draw them in the reverse order.

On a chain this is forward filtering, backward sampling. An element's bucket is a table over the element and
its neighbours, with the element's own axis last. Summing that axis out leaves a message for a later bucket.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_pp.conjugacy.conditionals.linked import Linked
from bayes_pp.native.kernel import Floats, Integers, RandomState, kernel
from bayes_pp.native.pointers import shifted
from bayes_pp.native.program import Store
from bayes_pp.native.routine import Buffer, Routine

from .enumeration import cumulate, pick
from .step import Context


class Bucket(NamedTuple):
    """A bucket's sizes, and where its parts start in the arrays that all buckets share."""

    element: int
    rows: int
    degree: int
    tables: int
    neighbours_start: int
    inputs_start: int
    strides_start: int
    message_start: int
    weights_start: int


ELEMENT, ROWS, DEGREE, TABLES, NEIGHBOURS, INPUTS, STRIDES, MESSAGE, WEIGHTS = range(len(Bucket._fields))
FIELDS = len(Bucket._fields)


class _Buckets:
    """The law's tables lie end to end in one array of `cells` numbers, followed by the messages."""

    def __init__(self, law: Linked) -> None:
        self.states: list[int] = law.states.tolist()
        self.buckets: list[Bucket] = []
        self.neighbours: list[int] = []
        self.inputs: list[int] = []
        self.strides: list[int] = []
        self.cells = 0
        self.weights = 0
        self._rank = {element: place for place, element in enumerate(law.order)}
        self._waiting: list[list[tuple[int, list[int]]]] = [[] for _ in law.order]
        for group in law.tables:
            for scope in group.scope.tolist():
                self._add_table(scope)
        for element, tables in zip(law.order, self._waiting, strict=True):
            self._add_bucket(element, tables)

    def _size(self, scope: list[int]) -> int:
        return math.prod(self.states[element] for element in scope)

    def _add_table(self, scope: list[int]) -> None:
        """It waits in the bucket of whichever of its elements is summed out first."""
        if scope:
            self._waiting[min(self._rank[element] for element in scope)].append((self.cells, scope))
        self.cells += self._size(scope)

    def _add_bucket(self, element: int, tables: list[tuple[int, list[int]]]) -> None:
        others = sorted({other for _, scope in tables for other in scope} - {element})
        starts = len(self.neighbours), len(self.inputs), len(self.strides), self.cells, self.weights
        self.buckets.append(Bucket(element, self._size(others), len(others), len(tables), *starts))
        for start, scope in tables:
            stride = {member: self._size(scope[k + 1 :]) for k, member in enumerate(scope)}
            self.inputs.append(start)
            self.strides += [stride.get(member, 0) for member in (*others, element)]
        self.neighbours += others
        self.weights += self._size([*others, element])
        self._add_table(others)


def draw_by_elimination(law: Linked, context: Context) -> tuple[list[Routine], Routine]:
    program = context.program
    layout = _Buckets(law)
    cells = Buffer(layout.cells)
    prepare = []
    start = 0
    for group, length in zip(law.tables, law.lengths, strict=True):
        prepare += program.store([Store(cells.at(start), group.values, length)])
        start += length
    shared = {
        "cumulative": Buffer(layout.weights),
        "count": len(layout.buckets),
        "buckets": np.array(layout.buckets, dtype=np.int64),
        "neighbours": np.array(layout.neighbours, dtype=np.int64),
        "states": np.array(layout.states, dtype=np.int64),
    }
    sum_out = _sum_out(
        cells=cells,
        position=Buffer(max(bucket.tables for bucket in layout.buckets), dtype=np.int64),
        digits=Buffer(max(bucket.degree for bucket in layout.buckets), dtype=np.int64),
        inputs=np.array(layout.inputs, dtype=np.int64),
        strides=np.array(layout.strides, dtype=np.int64),
        **shared,
    )
    draw = _draw_back(
        rng=program.rng,
        values=program.values,
        positions=program.positions(law.names),
        lowest=np.repeat([v.lower.min() for v in law.variables], [v.size for v in law.variables]),
        **shared,
    )
    return [*prepare, sum_out], draw


@kernel
def _sum_out(
    _: int,
    cells: Floats,
    position: Integers,
    digits: Integers,
    inputs: Integers,
    strides: Integers,
    cumulative: Floats,
    count: int,
    buckets: Integers,
    neighbours: Integers,
    states: Integers,
) -> float:
    for b in range(count):
        bucket = shifted(buckets, FIELDS * b)
        degree = bucket[DEGREE]
        tables = bucket[TABLES]
        width = states[bucket[ELEMENT]]
        stride = shifted(strides, bucket[STRIDES])
        for t in range(tables):
            position[t] = inputs[bucket[INPUTS] + t]
        for a in range(degree):
            digits[a] = 0
        for row in range(bucket[ROWS]):
            weights = shifted(cumulative, bucket[WEIGHTS] + row * width)
            for k in range(width):
                weights[k] = 0.0
                for t in range(tables):
                    weights[k] += cells[position[t] + k * stride[t * (degree + 1) + degree]]
            cells[bucket[MESSAGE] + row] = cumulate(weights, width)
            for a in range(degree - 1, -1, -1):  # count on through the neighbours' states
                move = 1 if digits[a] + 1 < states[neighbours[bucket[NEIGHBOURS] + a]] else -digits[a]
                digits[a] += move
                for t in range(tables):
                    position[t] += move * stride[t * (degree + 1) + a]
                if move == 1:
                    break
    return 0.0


@kernel
def _draw_back(
    _: int,
    rng: RandomState,
    values: Floats,
    positions: Integers,
    lowest: Floats,
    cumulative: Floats,
    count: int,
    buckets: Integers,
    neighbours: Integers,
    states: Integers,
) -> float:
    for b in range(count - 1, -1, -1):
        bucket = shifted(buckets, FIELDS * b)
        element = bucket[ELEMENT]
        row = 0
        for a in range(bucket[DEGREE]):
            neighbour = neighbours[bucket[NEIGHBOURS] + a]
            row = row * states[neighbour] + int(values[positions[neighbour]] - lowest[neighbour])
        state = pick(rng, shifted(cumulative, bucket[WEIGHTS] + row * states[element]), states[element])
        if math.isnan(state):
            return state
        values[positions[element]] = lowest[element] + state
    return 0.0

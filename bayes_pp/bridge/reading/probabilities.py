"""Check that probabilities lie between 0 and 1, and sum to one, in every state of their parents."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayes_pp.expr.evaluate import Evaluator, State
from bayes_pp.expr.incidence import dependencies
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.factors import Variable
from bayes_pp.graph.finding import OutOfSupport
from bayes_pp.graph.points import Probe
from bayes_pp.graph.terms import Term, log_density

ROW_SUM_TOLERANCE = 1.001e-5  # PyMC's own: np.isclose to 1
# Probabilities are checked in every state of their parents if that takes at most this many numbers.
LARGEST_TABLE = 20_000_000
# Otherwise their sum is tried at random states: more of them if a few discrete ones might be at fault.
CONTINUOUS_PROBES = 2
DISCRETE_PROBES = 32


def rows_to_test(p: Tensor, variables: Mapping[str, Variable], probe: Probe) -> Tensor | None:
    """The rows whose sum the density must test. It is an error if a sum is not one at some random state.

    A sum may also be undefined, as it is where an ordered model's cutpoints are out of order. One row stands
    for all if they are undefined at the same states.
    """
    discrete = any(variables[name].discrete for name in p.expr.variables)
    states = [probe(p.expr.variables) for _ in range(DISCRETE_PROBES if discrete else CONTINUOUS_PROBES)]
    totals = np.array([_row_totals(p, state) for state in states])
    if np.isnan(totals).all():
        in_order = {name: np.sort(values) for name, values in states[0].items()}
        totals = np.vstack([totals, _row_totals(p, in_order)])
    undefined = np.isnan(totals)
    wrong = np.abs(totals - 1) > ROW_SUM_TOLERANCE
    if wrong.any():
        raise OutOfSupport(
            f"its probabilities do not always sum to 1: one row sums to {totals[wrong][0]:.6g}"
        )
    if not undefined.any() or (discrete and not undefined.all()):  # an index out of range has its own term
        return None
    alike = (undefined == undefined[:, :1]).all() and not undefined.all()
    return p[(0,) * (len(p.shape) - 1)] if alike else p


def _row_totals(p: Tensor, state: State) -> np.ndarray:
    return Evaluator(state).rows(p.expr, p.size).reshape(-1, p.shape[-1]).sum(axis=-1)


@dataclass(frozen=True)
class ProbabilityTable:
    """Probabilities in every state of their discrete parents.

    Attributes:
        columns: what each column of `cases` sets: one element of a parent, or with None all of them.
        cases: a row for each combination of values.
        state: the parents in each case.
        probabilities: by case, row and class.
        must_sum_to_one: whether each row must sum to one.
    """

    columns: list[tuple[Variable, int | None]]
    cases: np.ndarray
    state: State
    probabilities: np.ndarray
    must_sum_to_one: bool

    @classmethod
    def of(cls, p: Tensor, domain: str, variables: Mapping[str, Variable]) -> "ProbabilityTable | None":
        """None if the parents' states cannot be listed."""
        parents = [v for name, v in variables.items() if name in p.expr.variables]
        if not all(v.states < np.inf for v in parents) or not p.size:
            return None
        width = p.shape[-1] if domain == "probabilities" else 1
        columns: list[tuple[Variable, int | None]]
        if all(v.size == 1 or _reads_one_element_a_row(p, width, v) for v in parents):
            columns = [(v, None) for v in parents]  # all rows can be tried at once
        else:
            columns = [(v, i) for v in parents for i in range(v.size)]
        log_cases = sum(math.log(v.states) for v, _ in columns)
        if parents and log_cases > math.log(LARGEST_TABLE / p.size):
            return None
        combinations = list(
            itertools.product(*[np.arange(v.lower.min(), v.upper.max() + 1) for v, _ in columns])
        )
        cases = np.array(combinations).reshape(len(combinations), len(columns))
        state = {}
        for v in parents:
            own = cases[:, [v is owner for owner, _ in columns]]
            state[v.name] = np.clip(np.broadcast_to(own, (len(cases), v.size)), v.lower, v.upper)
        values = np.broadcast_to(Evaluator(state)(p.expr), (len(cases), p.size))
        return cls(columns, cases, state, values.reshape(len(cases), -1, width), domain == "probabilities")

    def is_right_everywhere(self, terms: list[Term]) -> bool:
        """A wrong row is an error, unless the terms read so far rule its case out."""
        p = self.probabilities
        outside = ((p < 0) | (p > 1 + ROW_SUM_TOLERANCE)).any(axis=-1)
        if not self.columns:  # with parents, NaN stands for an index out of range
            outside |= np.isnan(p).any(axis=-1)
        totals = p.sum(axis=-1)
        off = self.must_sum_to_one & (np.abs(totals - 1) > ROW_SUM_TOLERANCE)
        if not (outside | off).any():
            return True
        of_parents = [term for term in terms if term.expr.variables <= self.state.keys()]
        possible = log_density(of_parents, self.state) > -np.inf
        faults = np.argwhere((outside | off) & possible[..., None])
        if not len(faults):
            return False
        case, row = faults[0]
        subject = f"its probabilities{self._place(case, row)}"
        if off[case, row]:
            raise OutOfSupport(f"{subject} sum to {totals[case, row]:.6g}, not 1")
        raise OutOfSupport(f"{subject} must be between 0 and 1, but are {p[case, row].tolist()}")

    def _place(self, case: int, row: int) -> str:
        if not self.columns:
            return f" in row {row}" if self.probabilities.shape[1] > 1 else ""
        names = [v.name if i is None or v.size == 1 else f"{v.name}[{i}]" for v, i in self.columns]
        return " given " + ", ".join(f"{name}={x:g}" for name, x in zip(names, self.cases[case], strict=True))


def _reads_one_element_a_row(p: Tensor, width: int, parent: Variable) -> bool:
    row, element = dependencies(p.expr, p.size, parent.name, parent.size)
    pairs = np.unique(row // width * parent.size + element)
    return len(pairs) == len(np.unique(pairs // parent.size))

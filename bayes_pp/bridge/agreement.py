"""Hold our reading of a model against PyMC's own density, so that no sampler is blamed for our fault."""

from collections.abc import Mapping

import numpy as np
import pymc as pm

from bayes_pp.graph.factors import Graph
from bayes_pp.graph.laws import LAWS
from bayes_pp.graph.terms import log_density, pointwise_log_density

from .density import LogDensity

type Point = dict[str, np.ndarray]

# PyMC's density is walked in Python, so only this many of the states are tried.
MOST_STATES = 12
# A difference of log-densities below this changes no probability by more than a hundredth of itself.
NEGLIGIBLE = 0.01
# PyTensor keeps some constants in single precision, whose rounding is a share of each term.
SINGLE_PRECISION = 2e-7
# Rounding that cancellation has magnified is measured: by how the difference scatters when a state is moved
# in its last few digits. A real difference is many times that scatter.
JITTER = 1e-12
JITTERED_STATES = 6
TIMES_THE_SCATTER = 10
# PyMC may find a probability below exp(this) to be zero, if it takes it as 1 minus another.
LOST_IN_SUBTRACTION = -30.0


def reading_mismatch(model: pm.Model, graph: Graph, states: Mapping[str, np.ndarray]) -> str | None:
    """A sentence that says where the graph's density is not PyMC's, or None if they agree.

    Args:
        model: the model.
        graph: what `read_model` made of it.
        states: for each free variable, its values at some states along a first axis. Other names are ignored.
    """
    if not graph.variables:
        return None
    comparison = _Comparison(LogDensity(model), graph)
    count = min(len(states[name]) for name in graph.variables)
    for k in np.unique(np.linspace(0, count - 1, min(count, MOST_STATES)).astype(int)):
        point = {name: np.asarray(states[name][k], dtype=float).ravel() for name in graph.variables}
        if all(np.isfinite(x).all() for x in point.values()) and (found := comparison.mismatch(point)):
            return found
    return None


class _Comparison:
    def __init__(self, density: LogDensity, graph: Graph) -> None:
        self.density = density
        self.graph = graph

    def mismatch(self, point: Point) -> str | None:
        theirs = self._theirs(point)
        ours = pointwise_log_density(self.graph.terms, point)
        if self._is_ruled_out(point):
            possible = all(np.isfinite(rows).all() for rows in theirs.values())
            return "We read a state as impossible that PyMC's density allows." if possible else None
        for name, rows in theirs.items():
            our_rows = ours.get(name, np.zeros(1))
            if self._differs(name, our_rows, rows, point):
                return (
                    f"We read the log-density of `{name}` as {our_rows.sum():.6g} at a state where PyMC "
                    f"computes {rows.sum():.6g}."
                )
        return None

    def _theirs(self, point: Point) -> dict[str, np.ndarray]:
        """The rows of each of our factors. We keep the seen part of a vector with its missing part."""
        values = {name: point[name].reshape(v.shape) for name, v in self.graph.variables.items()}
        parts: dict[str, list[np.ndarray]] = {}
        for name, rows in self.density.pointwise(values).items():
            factor = name if name in self.graph.factors else name.removesuffix("observed") + "unobserved"
            parts.setdefault(factor, []).append(rows)
        return {name: np.concatenate(rows, axis=None).astype(float) for name, rows in parts.items()}

    def _is_ruled_out(self, point: Point) -> bool:
        outside = any(
            ((point[name] < v.lower) | (point[name] > v.upper)).any()
            for name, v in self.graph.variables.items()
        )
        return outside or log_density(self.graph.terms, point, unknown=np.nan) == -np.inf

    def _differs(self, name: str, ours: np.ndarray, theirs: np.ndarray, point: Point) -> bool:
        if not np.isfinite(ours).all() or np.isnan(theirs).any() or np.isposinf(theirs).any():
            return False  # one side has overflowed
        if np.isneginf(theirs).any():
            return bool(ours.sum() > LOST_IN_SUBTRACTION and not self._is_at_a_bound(point))
        tolerance = NEGLIGIBLE + SINGLE_PRECISION * max(np.abs(ours).sum(), np.abs(theirs).sum())
        if self._may_subtract(name):  # 1 − p is off by the rounding of 1, however small it is
            with np.errstate(over="ignore"):
                tolerance += TIMES_THE_SCATTER * np.finfo(float).eps * np.exp(-theirs).sum()
        difference = abs(ours.sum() - theirs.sum())
        return bool(difference > tolerance and difference > TIMES_THE_SCATTER * self._scatter(name, point))

    def _is_at_a_bound(self, point: Point) -> bool:
        """Whether a draw has been rounded to the end of its range, where a density is a matter of taste."""
        continuous = [v for v in self.graph.variables.values() if not v.discrete]
        return any(((point[v.name] == v.lower) | (point[v.name] == v.upper)).any() for v in continuous)

    def _may_subtract(self, name: str) -> bool:
        """Whether the factor's rows may be logarithms of probabilities that PyMC takes as 1 − p."""
        factor = self.graph.factors[name]
        if factor.law not in LAWS:
            return factor.role == "likelihood"
        return not {"probability", "probabilities"}.isdisjoint(LAWS[factor.law].domains.values())

    def _scatter(self, name: str, point: Point) -> float:
        rng = np.random.default_rng(0)
        terms = [term for term in self.graph.terms if term.origin == name]
        differences = []
        for _ in range(JITTERED_STATES):
            moved = {
                v.name: point[v.name] * (1 if v.discrete else 1 + JITTER * rng.normal(size=v.size))
                for v in self.graph.variables.values()
            }
            differences.append(log_density(terms, moved) - self._theirs(moved)[name].sum())
        return float(np.ptp(differences))

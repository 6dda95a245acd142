"""A Markov chain on finitely many states, where everything about convergence is linear algebra."""

import bisect
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import arviz as az
import networkx as nx
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from bayes_pp.checks.options import require_count
from bayes_pp.display.document import Displayed, Document, Folded, Paragraph, Table
from bayes_pp.display.plots.lab import finite_chain_figure
from bayes_pp.graph.frames import as_pandas
from bayes_pp.graph.rows_by_label import matched

from .run import r_hat_and_ess

MOST_STATES = 1024  # the matrices are dense, and their eigenvalues take a second at this size
SAME_PROBABILITY = 1e-8  # probabilities that differ by less than this share are taken as equal
LEGEND = (
    "A chain keeps its target if a step leaves that distribution unchanged, and has detailed balance if as "
    "much probability flows each way between any two states. It is irreducible if any state can reach any "
    "other, and has period 1 if it follows no fixed cycle. The spectral gap is the share of its distance "
    "from where it settles that it closes at each step, in the long run."
)


def require_few_states(count: int) -> None:
    if count > MOST_STATES:
        raise ValueError(f"{count:,} states are over the limit of {MOST_STATES:,} for a dense matrix.")


def probabilities(name: str, weights: ArrayLike) -> np.ndarray:
    """Weights, checked and scaled to sum to 1."""
    w = np.asarray(weights, dtype=float)
    if not (np.isfinite(w).all() and np.all(w >= 0) and w.sum() > 0):
        raise ValueError(f"{name} must be finite, not negative and not all zero.")
    return w / w.sum()


def stochastic(name: str, matrix: ArrayLike) -> np.ndarray:
    """A square matrix whose rows are probabilities, checked."""
    S = np.array(matrix, dtype=float)
    if S.ndim != 2 or S.shape[0] != S.shape[1] or S.size == 0:
        raise ValueError(f"{name} must be square; its shape is {S.shape}.")
    require_few_states(len(S))
    for i, row in enumerate(S):
        if not (np.all(row >= 0) and abs(row.sum() - 1) < SAME_PROBABILITY):
            raise ValueError(
                f"Row {i} of {name} is not probabilities: it sums to {row.sum():.6g}, least {row.min():.3g}."
            )
    return S


def in_order_of(states: pd.Index, name: str, matrix: Any) -> Any:
    """A frame's rows and columns, each matched to `states` by label. Any other matrix stays as it is."""
    if isinstance(matrix, xr.DataArray) and matrix.ndim == 2:
        matrix = matrix.to_pandas()
    if not isinstance(matrix, pd.DataFrame) or matrix.shape != (len(states), len(states)):
        return matrix
    rows, columns = (matched(pd.Series(range(len(states)), labels), states, name) for labels in _axes(matrix))
    return matrix.to_numpy()[np.ix_(rows, columns)]


class FiniteChain(Displayed):
    """The chain that moves from state i to state j with probability `matrix[i][j]`.

    `target` is the law that it is meant to reach, up to a constant; by default its stationary law.
    """

    def __init__(
        self,
        matrix: ArrayLike,
        target: ArrayLike | None = None,
        states: Sequence[Any] | pd.Index | None = None,
    ) -> None:
        matrix = matrix.to_pandas() if isinstance(matrix, xr.DataArray) else as_pandas(matrix)
        count = len(stochastic("the transition matrix", matrix))
        if states is None:
            states = _axes(matrix)[0] if isinstance(matrix, pd.DataFrame) else pd.RangeIndex(count)
        self.states = states if isinstance(states, pd.Index) else pd.Index(states)
        if len(self.states) != count or not self.states.is_unique:
            raise ValueError(f"states must be {count} different labels.")
        self._S = np.array(in_order_of(self.states, "the transition matrix", matrix), dtype=float)
        self._target = None if target is None else probabilities("target", self._by_state("target", target))
        self._graph = nx.from_numpy_array(self._S > 0, create_using=nx.DiGraph)

    @property
    def matrix(self) -> pd.DataFrame:
        """S(w → w′), with a row for each present state w."""
        return pd.DataFrame(self._S, self.states, self.states, copy=True)

    @property
    def target(self) -> pd.Series:
        """The law that the chain is meant to reach."""
        if self._target is None:
            return self.stationary
        return pd.Series(self._target, self.states, name="target")

    @cached_property
    def _closed(self) -> list[list[int]]:
        return sorted(sorted(group) for group in nx.attracting_components(self._graph))

    @property
    def closed_classes(self) -> list[list[Any]]:
        """The sets of states that the chain never leaves once it is in them."""
        return [list(self.states[group]) for group in self._closed]

    @property
    def irreducible(self) -> bool:
        """Whether any state reaches any other."""
        return nx.is_strongly_connected(self._graph)

    @property
    def period(self) -> int:
        """The greatest common divisor of the lengths of all loops; 1 means aperiodic.

        With several closed classes, the number of steps after which all their cycles repeat together.
        """
        periods = []
        for group in self._closed:
            graph = self._graph.subgraph(group)
            depth = nx.single_source_shortest_path_length(graph, group[0])
            periods.append(np.gcd.reduce([depth[i] + 1 - depth[j] for i, j in graph.edges]))
        return int(np.lcm.reduce(periods))

    @property
    def ergodic(self) -> bool:
        """Irreducible and aperiodic: from every start the chain converges to one law."""
        return self.irreducible and self.period == 1

    @cached_property
    def _reduced(self) -> np.ndarray:
        """The one closed class, with its states removed from the last on (Grassmann, Taksar and Heyman).

        Row k holds the chances of each earlier state from k, and column k the visits to k from each. Nothing
        is subtracted, so what follows from it stays accurate when modes are joined by a chance of 1e-20.
        """
        group = self._closed[0]
        S = self._S[np.ix_(group, group)]
        for k in range(len(S) - 1, 0, -1):
            S[:k, k] /= S[k, :k].sum()
            S[:k, :k] += np.outer(S[:k, k], S[k, :k])
        return S

    @cached_property
    def stationary(self) -> pd.Series:
        """The law π with π S = π. Raises ValueError if there are several."""
        if len(self._closed) > 1:
            raise ValueError(
                f"The chain has {len(self._closed)} closed classes, each with a stationary law of its own. "
                "Where it settles depends on where it starts."
            )
        S = self._reduced
        weights = np.ones(len(S))
        for k in range(1, len(S)):
            weights[k] = weights[:k] @ S[:k, k]
        pi = np.zeros(len(self._S))
        pi[self._closed[0]] = weights / weights.sum()
        return pd.Series(pi, self.states, name="stationary")

    @property
    def keeps_target(self) -> bool:
        """Whether the target is stationary: P S = P."""
        P = self.target.to_numpy()
        moves = self.flows.to_numpy() * (1 - np.eye(len(P)))  # staying put would drown a small imbalance
        return bool(np.allclose(moves.sum(axis=0), moves.sum(axis=1), rtol=SAME_PROBABILITY, atol=0))

    @property
    def flows(self) -> pd.DataFrame:
        """P(w) S(w → w′): how much probability passes along each arrow in a step, at the target."""
        return self.matrix.mul(self.target, axis=0)

    @property
    def detailed_balance(self) -> bool:
        """Whether every flow equals the flow back. That is enough to keep the target, but not needed."""
        flows = self.flows.to_numpy()
        return bool(np.allclose(flows, flows.T, rtol=SAME_PROBABILITY, atol=0))

    @property
    def spectral_gap(self) -> float:
        """1 − |λ₂|. In the long run, each step shrinks the distance to the stationary law by this share."""
        if len(self._closed) > 1 or self.period > 1:
            return 0.0
        moduli = np.sort(np.abs(np.linalg.eigvals(self._S)))
        return float(max(0, 1 - moduli[:-1].max(initial=0)))

    def distance(self, steps: int = 30, start: Any = None) -> pd.Series:
        """The total variation distance to the target by step, from `start` or from the worst state."""
        require_count("steps", steps, least=0)
        laws = np.eye(len(self._S))
        if start is not None:
            laws = laws[[self._position(start)]]
        P = self.target.to_numpy()
        distances = []
        for _ in range(steps + 1):
            distances.append(np.abs(laws - P).sum(axis=1).max() / 2)
            laws = laws @ self._S
        return pd.Series(distances, name="distance").rename_axis("step")

    def autocorrelation_time(self, f: Callable[[Any], float] | ArrayLike) -> float:
        """τ = 1 + 2 Σ ρ(lag) of f(state), exactly: for its mean, n draws are worth n / τ independent ones."""
        if len(self._closed) > 1:
            return np.inf
        pi = self.stationary.to_numpy()[self._closed[0]]
        values = self._by_state("f", f)[self._closed[0]]
        if np.ptp(values) == 0:
            return np.nan
        g = values - pi @ values
        return float(2 * (pi * g) @ self._summed_ahead(g) / (pi @ g**2) - 1)

    def simulate(self, draws: int = 1000, start: Any = None, random_seed: Any = None) -> pd.Index:
        """The states that one chain visits after `start`, which by default is drawn from the target."""
        return self.states[self._positions(draws, start, np.random.default_rng(random_seed))]

    def autocorrelation(
        self,
        f: Callable[[Any], float] | ArrayLike | None = None,
        draws: int = 10_000,
        chains: int = 4,
        start: Any = None,
        random_seed: Any = None,
    ) -> pd.DataFrame:
        """The true autocorrelation time beside ArviZ's estimate from a simulation.

        Of f(state), or by default of each variable (of its state's position, where states are not numbers).
        """
        require_count("chains", chains, least=1)
        rng = np.random.default_rng(random_seed)
        visited = np.array([self._positions(draws, start, rng) for _ in range(chains)])
        rows = {}
        for name, values in (self._variables() if f is None else {"f": self._by_state("f", f)}).items():
            sample = values[visited]
            estimate = sample.size / float(az.ess(sample, method="mean"))
            rows[name] = (self.autocorrelation_time(values), estimate, r_hat_and_ess(sample)[0])
        return pd.DataFrame.from_dict(rows, orient="index", columns=["true", "arviz", "r_hat"])

    def summary(self) -> pd.Series:
        """The answers to the textbook's questions."""
        answers: dict[str, Any] = {"states": len(self._S)}
        if self._target is not None or len(self._closed) == 1:
            answers |= {"keeps the target": self.keeps_target, "detailed balance": self.detailed_balance}
        answers |= {"irreducible": self.irreducible, "period": self.period, "spectral gap": self.spectral_gap}
        return pd.Series(answers, dtype=object)

    def plot(self, steps: int = 30, start: Any = None) -> Figure:
        """The transition matrix, and the distance to the target step by step."""
        return finite_chain_figure(self.matrix, self.distance(steps, start), self.spectral_gap)

    def document(self) -> Document:
        return Document(
            "Finite chain",
            [Table(self.summary().to_frame().T), Folded("What the columns mean", [Paragraph(LEGEND)])],
        )

    def _summed_ahead(self, g: np.ndarray) -> np.ndarray:
        """g + S g + S² g + ... on the closed class, up to a constant, for a g whose stationary mean is 0."""
        S = self._reduced
        gathered = g.copy()
        for k in range(len(S) - 1, 0, -1):
            gathered[:k] += S[:k, k] * gathered[k]
        summed = np.zeros(len(S))
        for k in range(1, len(S)):
            summed[k] = (gathered[k] + S[k, :k] @ summed[:k]) / S[k, :k].sum()
        return summed

    def _position(self, state: Any) -> int:
        if isinstance(state, dict | pd.Series):
            state = tuple(state.get(name) for name in self.states.names)
            state = state if len(state) > 1 else state[0]
        if state not in (states := self.states.tolist()):
            raise ValueError(f"{state!r} is not a state of the chain, such as {states[0]!r}.")
        return states.index(state)

    def _positions(self, draws: int, start: Any, rng: np.random.Generator) -> np.ndarray:
        require_count("draws", draws, least=1)
        i = rng.choice(len(self._S), p=self.target) if start is None else self._position(start)
        cumulative = self._S.cumsum(axis=1).tolist()
        visited = np.empty(draws, dtype=int)
        for t, u in enumerate(rng.random(draws).tolist()):
            i = visited[t] = bisect.bisect(cumulative[i], u * cumulative[i][-1])
        return visited

    def _by_state(self, name: str, given: Any) -> np.ndarray:
        if isinstance(given, xr.DataArray):
            given = given.to_series()
        if isinstance(given, dict | pd.Series):
            # It may also name impossible states, which the chain leaves out.
            given = matched(pd.Series(given), self.states, name, allow_others=True)
        values = np.array([given(state) for state in self.states] if callable(given) else given, dtype=float)
        if values.shape != (len(self._S),) or not np.isfinite(values).all():
            raise ValueError(f"{name} must give a finite number for each of the {len(self._S)} states.")
        return values

    def _variables(self) -> dict[Any, np.ndarray]:
        variables = {}
        for level, name in enumerate(self.states.names):
            values = self.states.get_level_values(level)
            numbers = values if pd.api.types.is_numeric_dtype(values) else pd.factorize(values)[0]
            unnamed = f"x{level}" if self.states.nlevels > 1 else "state"
            variables[unnamed if name is None else name] = np.asarray(numbers, dtype=float)
        return variables


def _axes(matrix: pd.DataFrame) -> list[pd.Index]:
    """A square frame's row and column labels. A side that is only numbered takes those of the other."""
    for numbered, other in (matrix.axes, matrix.axes[::-1]):
        if isinstance(numbered, pd.RangeIndex) and not other.isin(numbered).all():
            return [other, other]
    return matrix.axes

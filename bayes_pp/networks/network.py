"""A discrete Bayesian network, and the questions that can be put to it."""

import dataclasses
import graphlib
import math
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_pp.bridge.interrupts import interruptible
from bayes_pp.conjugacy.elimination import MAX_ENTRIES, TooLarge, joint_marginal, most_probable
from bayes_pp.display.document import Displayed, Document, Paragraph
from bayes_pp.display.text import counted
from bayes_pp.graph.frames import is_frame
from bayes_pp.networks.bif.writer import write_bif

from .engine import UNKNOWN
from .evidence import Codebook, Evidence, distinct
from .fitting import fit_tables
from .inference import Engine
from .node import Node
from .results import MAX_DRAWN, Diagram, Explanation, Marginals
from .specification import as_list, nodes_from
from .uncertainty import TablePosterior, cell_summary, query_spread
from .wording import listing, repeated

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.figure import Figure

type Seed = int | np.random.Generator | None

# Entries in the answer to a joint query, whose index takes more room than they do.
MAX_JOINT = MAX_ENTRIES // 8


class Network(Displayed):
    """A discrete Bayesian network with named nodes and states. It never changes once built.

    `tables` maps each node to its probabilities, written as

    - {state: probability} or a Series, for a node without parents;
    - {parents' states: row}, where a row is {state: probability} or a list;
    - a DataFrame with a column for each state, and the parents as its named index or as further columns;
    - a long DataFrame, with a column for each parent, one for the node and one of probabilities;
    - a DataArray whose dimensions are named after the node and its parents;
    - an array with an axis for each parent, then one for the node;
    - None, for uniform rows that `fit` will revise.

    `parents` and `states` map nodes to lists, where a table does not name them. Unnamed states are 0, 1, ...
    Rows within 0.001 of summing to 1 are rescaled, worse ones refused. Evidence is {node: state}.
    """

    def __init__(
        self,
        tables: Mapping[Any, Any],
        parents: Mapping[Any, Any] | None = None,
        states: Mapping[Any, Sequence[Any]] | None = None,
    ) -> None:
        self._assemble(nodes_from(tables, parents or {}, states or {}), None)

    @classmethod
    def _from_nodes(cls, nodes: Iterable[Node], posterior: TablePosterior | None = None) -> "Network":
        network = cls.__new__(cls)
        network._assemble(nodes, posterior)
        return network

    def _assemble(self, nodes: Iterable[Node], posterior: TablePosterior | None) -> None:
        self._posterior = posterior
        self._nodes = {node.domain.name: node for node in nodes}
        if not self._nodes:
            raise ValueError("a network needs at least one node")
        try:
            order = graphlib.TopologicalSorter({n: node.scope[:-1] for n, node in self._nodes.items()})
            self._sorted = [self._nodes[name] for name in order.static_order()]
        except graphlib.CycleError as error:
            raise ValueError(f"the network has a cycle: {' -> '.join(map(str, error.args[1]))}") from None
        self._codebook = Codebook([node.domain for node in self._sorted])
        parents = [[self._codebook.number(name) for name in node.scope[:-1]] for node in self._sorted]
        self._engine = Engine(parents, [node.table for node in self._sorted])
        self._numbers = {name: self._codebook.number(name) for name in self._nodes}

    @property
    def nodes(self) -> list[Any]:
        """The nodes' names, in the order given."""
        return list(self._nodes)

    @property
    def states(self) -> dict[Any, list[Any]]:
        """{node: its states}."""
        return {name: list(node.domain.states) for name, node in self._nodes.items()}

    @property
    def parents(self) -> dict[Any, list[Any]]:
        """{node: its parents}."""
        return {name: list(node.scope[:-1]) for name, node in self._nodes.items()}

    def table(self, node: Hashable) -> pd.DataFrame:
        """A node's probabilities, with a row for each state of its parents and a column for its own."""
        return self._sorted[self._codebook.number(node)].to_frame()

    def query(self, nodes: Any, evidence: Evidence = None) -> pd.Series:
        """The probabilities of one node's states given the evidence; for a list of nodes, their joint."""
        wanted = self._wanted(nodes)
        row = self._codebook.row(evidence)
        if len(wanted) == 1:
            return self._marginals(row, wanted, weigh=False)[self._sorted[wanted[0]].domain.name]
        self._require_possible(row)
        indexes = [self._sorted[v].domain.index for v in wanted]
        if math.prod(map(len, indexes)) > MAX_JOINT:
            raise TooLarge(
                f"the joint table of {listing(index.name for index in indexes)} "
                f"is past the limit of {MAX_JOINT:,} entries"
            )
        hidden = [v for v in wanted if row[v] == UNKNOWN]
        joint = np.zeros([len(index) for index in indexes])
        at = tuple(slice(None) if v in hidden else row[v] for v in wanted)
        joint[at] = joint_marginal(self._engine.tables_for(row, hidden), hidden)
        return pd.Series(joint.ravel(), index=pd.MultiIndex.from_product(indexes), name="probability")

    def marginals(self, evidence: Evidence = None) -> Marginals:
        """Every node's probabilities given the evidence, as a mapping from node to Series."""
        return self._marginals(self._codebook.row(evidence), list(range(len(self._sorted))))

    def log_probability(self, evidence: Any) -> Any:
        """The log probability of the evidence (-inf if impossible), or of each row of a DataFrame."""
        if not is_frame(evidence):
            log_evidence, _ = self._engine.marginals(self._codebook.row(evidence)[None], [])
            return float(log_evidence[0])
        observations = self._codebook.observations(evidence)
        unique, which = distinct(observations.rows)
        with interruptible():
            log_evidence, _ = self._engine.marginals(unique, [])
        return pd.Series(log_evidence[which], observations.labels, name="log_probability")

    def probability(self, evidence: Any) -> Any:
        """The probability of the evidence. Where it is tiny, `log_probability` keeps the digits."""
        probability = np.exp(self.log_probability(evidence))
        return probability.rename("probability") if isinstance(probability, pd.Series) else float(probability)

    def most_probable(self, evidence: Evidence = None) -> Explanation:
        """The most probable explanation: the likeliest joint state of all the nodes that are not observed."""
        row = self._codebook.row(evidence)
        log_evidence = self._require_possible(row)
        best, log_joint = most_probable(self._engine.tables_for(row, range(len(row))))
        states = {n: self._nodes[n].domain.states[best[v]] for n, v in self._numbers.items() if v in best}
        return Explanation(states, min(log_joint - log_evidence, 0.0))

    def simulate(self, n: int, evidence: Evidence = None, random_seed: Seed = None) -> pd.DataFrame:
        """`n` independent draws of all the nodes, given the evidence. Columns of text are categorical."""
        if not isinstance(n, int | np.integer) or n < 0:
            raise ValueError(f"n must be a whole number of draws, not {n!r}")
        row = self._codebook.row(evidence)
        if (row != UNKNOWN).any():
            self._require_possible(row)
        draws = self._engine.draw(n, row, np.random.default_rng(random_seed))
        columns = {}
        for name, v in self._numbers.items():
            states = self._nodes[name].domain.index
            if pd.api.types.is_numeric_dtype(states):
                columns[name] = states.to_numpy()[draws[v]]
            else:
                columns[name] = pd.Categorical.from_codes(draws[v], states)
        return pd.DataFrame(columns)

    @interruptible()
    def predict(self, frame: Any, nodes: Any = None) -> pd.DataFrame:
        """Probabilities for each row of `frame`, whose columns are nodes and whose cells may be empty.

        The result has a column (node, state) for each of `nodes`, by default those that are absent or have a
        gap. For a single node, not in a list, its columns are the states.
        """
        rows, labels, columns = self._codebook.observations(frame)
        if nodes is None:
            gaps = (rows == UNKNOWN).any(axis=0)
            wanted = [v for name, v in self._numbers.items() if gaps[v] or name not in columns]
            wanted = wanted or list(self._numbers.values())
        else:
            wanted = self._wanted(nodes)
        unique, which = distinct(rows)
        log_evidence, marginals = self._engine.predict(unique, wanted)
        self._codebook.require_possible(self._engine, rows, log_evidence[which], labels)

        domains = [self._sorted[v].domain for v in wanted]
        if nodes is None or pd.api.types.is_list_like(nodes):
            pairs = [(domain.name, state) for domain in domains for state in domain.states]
            headings = _in_given_order(pairs)
        else:
            headings = domains[0].index.copy()
        return pd.DataFrame(marginals[which], index=labels, columns=headings, copy=False)

    @interruptible()
    def fit(self, frame: Any, prior_strength: Any = None, random_seed: Seed = None) -> "Network":
        """A new network whose tables are revised by the observations in `frame`, which may have gaps.

        Each row has a Dirichlet prior centred on its present values and worth `prior_strength` observations:
        a number, or {node: number}. By default that is one for each state or, on a fitted network, all that
        the row has learned. The new tables are posterior means; see `uncertainty` and `query_interval`.
        """
        observations = self._codebook.observations(frame)
        rng = np.random.default_rng(random_seed)
        posterior = fit_tables(
            self._engine, self._codebook, self._posterior, observations, prior_strength, rng
        )
        means = posterior.cells.split(posterior.cells.normalised(posterior.concentration))
        nodes = [dataclasses.replace(self._sorted[v], table=means[v]) for v in self._numbers.values()]
        return Network._from_nodes(nodes, posterior)

    def uncertainty(self, node: Hashable, prob: float = 0.95) -> pd.DataFrame:
        """For each cell of a fitted table: mean, sd, equal-tailed interval and Dirichlet parameter."""
        v = self._codebook.number(node)
        return cell_summary(self._fitted(node), self._sorted[v], v, prob)

    @interruptible()
    def query_interval(
        self,
        node: Hashable,
        evidence: Evidence = None,
        prob: float = 0.95,
        draws: int = 2000,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """`query` on a fitted network, with its sd and interval over `draws` draws of the tables."""
        v = self._codebook.number(node)
        row = self._codebook.row(evidence)
        table = self.query(node, evidence).to_frame("probability")
        rng = np.random.default_rng(random_seed)
        return table.assign(**query_spread(self._fitted(node), self._engine, v, row, prob, draws, rng))

    def to_pymc(self, evidence: Evidence = None) -> "pm.Model":
        """A plain PyMC model with one Categorical for each node, whose value is the position of its state."""
        import pymc as pm

        row = self._codebook.row(evidence)
        if (row != UNKNOWN).any():
            self._require_possible(row)
        with pm.Model(model=None) as model:
            variables: list[Any] = []
            for node, parents, state in zip(self._sorted, self._engine.parents, row, strict=True):
                p = (
                    pm.math.constant(node.table)[tuple(variables[v] for v in parents)]
                    if parents
                    else node.table
                )
                name = str(node.domain.name).replace("/", "_")  # a DataTree reads a slash as a path
                variables.append(pm.Categorical(name, p=p, observed=None if state == UNKNOWN else state))
        return model

    def to_bif(self, path: str | os.PathLike[str]) -> None:
        """Save as BIF, gzipped if the name ends in .gz. BIF holds the tables, not their uncertainty.

        Warns of any name that other tools would refuse or change.
        """
        write_bif(self._nodes.values(), path)

    def plot(self, evidence: Evidence = None, nodes: Any = None) -> "Figure":
        """Draw the network, or just `nodes`, with each node's probabilities given the evidence."""
        wanted = list(range(len(self._sorted))) if nodes is None else self._wanted(nodes)
        return self._marginals(self._codebook.row(evidence), wanted).plot()

    def document(self) -> Document:
        arcs = sum(len(node.parents) for node in self._sorted)
        factors = [
            f"P({name} | {', '.join(map(str, parents))})" if parents else f"P({name})"
            for name, parents in self.parents.items()
        ]
        title = f"Network of {counted(len(self._nodes), 'node')} and {counted(arcs, 'arc')}"
        tables = Paragraph(listing(factors, str))
        return Document(title, [tables, Diagram(self.marginals)] if len(factors) <= MAX_DRAWN else [tables])

    def _fitted(self, node: Hashable) -> TablePosterior:
        if self._posterior is None:
            raise ValueError(f"the table of {node!r} is fixed; use the network that `fit` returns")
        return self._posterior

    def _wanted(self, nodes: Any) -> list[int]:
        names = [nodes] if isinstance(nodes, Hashable) and nodes in self._nodes else as_list(nodes)
        wanted = [self._codebook.number(name) for name in names]
        if not wanted:
            raise ValueError("name at least one node")
        if len(set(wanted)) < len(wanted):
            raise ValueError(f"node {repeated(names)!r} is asked for twice")
        return wanted

    def _marginals(self, row: np.ndarray, wanted: list[int], weigh: bool = True) -> Marginals:
        log_evidence, values = self._engine.marginals(row[None], wanted, weigh)
        self._codebook.require_possible(self._engine, row[None], log_evidence)
        numbers = self._numbers
        if len(wanted) < len(numbers):
            numbers = {self._sorted[v].domain.name: v for v in wanted}
        evidence = self._codebook.named(row)
        return Marginals(
            self._nodes, numbers, self._engine.columns, values[0], evidence, float(log_evidence[0])
        )

    def _require_possible(self, row: np.ndarray) -> float:
        """The log probability of the row, which must not be zero."""
        return self._marginals(row, []).log_evidence


def _in_given_order(pairs: list[tuple[Any, Any]]) -> pd.MultiIndex:
    """(node, state) labels. Levels are objects, lest pandas merge one node's 1 with another's 1.0."""
    (node_codes, nodes), (state_codes, states) = (
        pd.factorize(pd.Index(level, dtype=object, tupleize_cols=False)) for level in zip(*pairs, strict=True)
    )
    return pd.MultiIndex([nodes, states], [node_codes, state_codes], names=["node", "state"])

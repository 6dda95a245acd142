"""Turn the dicts, DataFrames and arrays that users write into nodes."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_pp.graph.frames import as_pandas

from .domain import Domain
from .node import MAX_CELLS, Node, checked_node, row_name, table_shape
from .wording import listing, unknown_node


class _WrittenTable(NamedTuple):
    """A table as written: an array, a list of (parents' states, row), or None for uniform rows."""

    parents: list[Hashable]
    states: Sequence[Any] | None
    rows: Any


def nodes_from(
    tables: Mapping[Any, Any], parents: Mapping[Any, Any], states: Mapping[Any, Any]
) -> list[Node]:
    """The nodes that the arguments of `Network` describe."""
    for argument, value in {"tables": tables, "parents": parents, "states": states}.items():
        if not isinstance(value, Mapping):
            raise ValueError(f"{argument} must be a dict keyed by node, not a {type(value).__name__}")
    for name, listed in (*parents.items(), *states.items()):
        if name not in tables:
            raise ValueError(unknown_node(name, tables))
        if isinstance(listed, set | frozenset) and len(listed) > 1:
            raise ValueError(f"the parents and states of {name!r} need an order, so give a list, not a set")
    written = {
        name: _read(name, as_pandas(table), as_list(parents.get(name, [])), tables)
        for name, table in tables.items()
    }
    domains = {name: _domain(name, states.get(name), table.states) for name, table in written.items()}

    nodes = []
    room = MAX_CELLS
    for name, table in written.items():
        for parent in table.parents:
            if parent not in domains:
                raise ValueError(f"in the parents of {name!r}: {unknown_node(parent, domains)}")
        nodes.append(_node(domains[name], [domains[parent] for parent in table.parents], table.rows, room))
        room -= nodes[-1].table.size
    return nodes


def as_list(names: Any) -> list[Any]:
    """One name or several, as a list."""
    return list(names) if pd.api.types.is_list_like(names) else [names]


def _domain(name: Hashable, listed: Sequence[Any] | None, in_table: Sequence[Any] | None) -> Domain:
    states = in_table if listed is None else listed
    if states is None:
        raise ValueError(f"node {name!r} has neither a table nor states")
    if listed is None and all(isinstance(state, Integral) for state in states):
        states = sorted(states)  # so that the states 0, 1, ... are also their positions in PyMC
    return Domain(name, tuple(pd.Index(list(states), dtype=object, tupleize_cols=False)))


def _read(name: Hashable, table: Any, parents: list[Hashable], nodes: Mapping[Any, Any]) -> _WrittenTable:
    if table is None:
        return _WrittenTable(parents, None, None)
    if hasattr(type(table), "dims"):  # a DataArray, told without importing xarray
        return _read_data_array(name, table, parents, nodes)
    if isinstance(table, pd.DataFrame) and name in table.columns and len(set(table) - set(nodes)) == 1:
        *keys, values = sorted(table.columns, key=lambda column: column not in nodes)
        table = table.set_index(keys)[values]
    if isinstance(table, pd.Series) and isinstance(table.index, pd.MultiIndex):
        table = (
            _wide(name, table) if table.index.nlevels > 1 else table.set_axis(table.index.get_level_values(0))
        )
    if isinstance(table, pd.DataFrame):
        return _read_frame(name, table, parents, nodes)
    if isinstance(table, Mapping | pd.Series):
        return _read_mapping(name, table, parents)
    return _read_array(name, table, parents)


def _read_mapping(
    name: Hashable, table: Mapping[Any, Any] | pd.Series, parents: list[Hashable]
) -> _WrittenTable:
    if not parents and any(pd.api.types.is_list_like(row) for _, row in table.items()):
        raise ValueError(f"the table of {name!r} has rows, so name its parents: parents={{{name!r}: [...]}}")
    rows: list[Any] = list(table.items()) if parents else [((), table)]
    named = [state for _, row in rows if isinstance(row, Mapping | pd.Series) for state, _ in row.items()]
    if named:
        return _WrittenTable(parents, list(dict.fromkeys(named)), rows)
    return _WrittenTable(parents, range(np.size(rows[0][1]) if rows else 0), rows)


def _read_array(name: Hashable, table: Any, parents: list[Hashable]) -> _WrittenTable:
    if _holds_series(table):
        raise ValueError(
            f"the table of {name!r} is a list of Series, whose labels would be lost; write it as "
            "{parents' states: Series}"
        )
    array = _numbers(table, f"the table of {name!r}")
    if not array.ndim:
        raise ValueError(f"the table of {name!r} needs a probability for each state, not one number")
    return _WrittenTable(parents, range(array.shape[-1]), array)


def _holds_series(table: Any) -> bool:
    if isinstance(table, list | tuple):
        return len(table) > 0 and _holds_series(table[0])
    return isinstance(table, pd.Series)


def _read_data_array(
    name: Hashable, table: Any, parents: list[Hashable], nodes: Mapping[Any, Any]
) -> _WrittenTable:
    """Dimensions are matched to nodes by name, and coordinates to states by label."""
    parents = parents or [dim for dim in table.dims if dim != name]
    if set(table.dims) != {*parents, name}:
        raise ValueError(
            f"the table of {name!r} has the dimensions {list(table.dims)}, but needs {[*parents, name]}"
        )
    table = table.transpose(*parents, name)
    if table.indexes:
        return _read(name, table.to_series(), parents, nodes)
    return _read_array(name, table.to_numpy(), parents)


def _wide(name: Hashable, cells: pd.Series) -> pd.DataFrame:
    """A table with one line for each cell, turned to have a column for each state."""
    if name not in cells.index.names or not cells.index.is_unique:
        raise ValueError(f"the long table of {name!r} needs a level {name!r}, and each cell only once")
    return cells.unstack(name, fill_value=0)[cells.index.unique(name)]


def _read_frame(
    name: Hashable, frame: pd.DataFrame, parents: list[Hashable], nodes: Mapping[Any, Any]
) -> _WrittenTable:
    """The parents' states are the levels of the index, or else the columns named after them."""
    levels = [level for level in frame.index.names if level is not None]
    parents = parents or levels or [c for c in frame.columns if c in nodes and c != name and len(frame) > 1]
    if parents and not levels and all(parent in frame.columns for parent in parents):
        frame, levels = frame.set_index(parents), parents
    if levels and set(levels) != set(parents):
        raise ValueError(f"the table of {name!r} is indexed by {levels}, but its parents are {parents}")
    if len(levels) > 1:
        frame = frame.reorder_levels(parents)
    if not parents and len(frame) != 1:
        raise ValueError(f"the table of {name!r} has {len(frame)} rows, so name its index after its parents")
    keys = frame.index if parents else [()]
    return _WrittenTable(parents, list(frame.columns), list(zip(keys, frame.to_dict("records"), strict=True)))


def _node(domain: Domain, parents: list[Domain], rows: Any, room: int) -> Node:
    shape = table_shape(domain, parents, room)
    if rows is None:
        return checked_node(domain, parents, np.full(shape, 1 / shape[-1]))
    if isinstance(rows, np.ndarray):
        if rows.shape not in (shape, (np.prod(shape[:-1]), shape[-1])):
            raise ValueError(
                f"the table of {domain.name!r} has shape {rows.shape}; its parents and states need {shape}"
            )
        return checked_node(domain, parents, rows.reshape(shape))

    table = np.zeros(shape)
    present = np.zeros(shape[:-1], bool)
    for key, row in rows:
        key = key if isinstance(key, tuple) else (key,)
        try:
            if len(key) != len(parents):
                raise ValueError(
                    f"it needs one state for each of {listing(parent.name for parent in parents)}"
                )
            at = tuple(parent.code(state) for parent, state in zip(parents, key, strict=True))
            table[at] = _row(domain, row)
        except ValueError as error:
            where = f"the row {key!r} of" if key else "the table of"
            raise ValueError(f"in {where} {domain.name!r}: {error}") from None
        if present[at]:
            raise ValueError(
                f"{row_name(domain, parents, int(np.ravel_multi_index(at, shape[:-1])))} appears twice"
            )
        present[at] = True
    return checked_node(domain, parents, table, present)


def _row(domain: Domain, row: Any) -> np.ndarray:
    """A list of probabilities, or {state: probability} in which a state left out has probability zero."""
    if isinstance(row, Mapping | pd.Series):
        values = np.zeros(len(domain.states))
        for state, probability in row.items():
            values[domain.code(state)] += _numbers(probability, "it")
        return values
    values = _numbers(row, "it")
    if values.shape != (len(domain.states),):
        raise ValueError(f"it needs one probability for each of {listing(domain.states)}")
    return values


def _numbers(values: Any, what: str) -> np.ndarray:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must hold probabilities ({error})") from None

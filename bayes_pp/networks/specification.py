"""Turn the dicts, DataFrames and arrays that users write into nodes."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .node import MAX_CELLS, Node, Variable, checked_node, listing, row_name, table_shape, unknown_node


class _Written(NamedTuple):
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
    for name in (*parents, *states):
        if name not in tables:
            raise ValueError(unknown_node(name, tables))
    written = {
        name: _read(name, table, as_list(parents.get(name, [])), tables) for name, table in tables.items()
    }
    variables = {}
    for name, table in written.items():
        named = states.get(name, table.states)
        if named is None:
            raise ValueError(f"node {name!r} has neither a table nor states")
        if name not in states and all(isinstance(state, Integral) for state in named):
            named = sorted(named)  # so that the states 0, 1, ... are also their positions in PyMC
        variables[name] = Variable(name, tuple(pd.Index(list(named), dtype=object, tupleize_cols=False)))

    nodes, room = [], MAX_CELLS
    for name, table in written.items():
        for parent in table.parents:
            if parent not in variables:
                raise ValueError(f"in the parents of {name!r}: {unknown_node(parent, variables)}")
        nodes.append(
            _node(variables[name], [variables[parent] for parent in table.parents], table.rows, room)
        )
        room -= nodes[-1].table.size
    return nodes


def as_list(names: Any) -> list[Any]:
    """One name or several, as a list."""
    return list(names) if pd.api.types.is_list_like(names) else [names]


def _read(name: Hashable, table: Any, parents: list[Hashable], nodes: Mapping[Any, Any]) -> _Written:
    if table is None:
        return _Written(parents, None, None)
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
        rows: list[Any] = list(table.items()) if parents else [((), table)]
        if not parents and any(pd.api.types.is_list_like(row) for _, row in table.items()):
            raise ValueError(
                f"the table of {name!r} has rows, so name its parents: parents={{{name!r}: [...]}}"
            )
        named = [state for _, row in rows if isinstance(row, Mapping | pd.Series) for state, _ in row.items()]
        return _Written(
            parents, list(dict.fromkeys(named)) or range(np.size(rows[0][1]) if rows else 0), rows
        )
    array = _numbers(table, f"the table of {name!r}")
    if not array.ndim:
        raise ValueError(f"the table of {name!r} needs a probability for each state, not one number")
    return _Written(parents, range(array.shape[-1]), array)


def _wide(name: Hashable, cells: pd.Series) -> pd.DataFrame:
    """A table with one line for each cell, turned to have a column for each state."""
    if name not in cells.index.names or not cells.index.is_unique:
        raise ValueError(f"the long table of {name!r} needs a level {name!r}, and each cell only once")
    return cells.unstack(name, fill_value=0)[cells.index.unique(name)]


def _read_frame(
    name: Hashable, frame: pd.DataFrame, parents: list[Hashable], nodes: Mapping[Any, Any]
) -> _Written:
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
    return _Written(parents, list(frame.columns), list(zip(keys, frame.to_dict("records"), strict=True)))


def _node(variable: Variable, parents: list[Variable], rows: Any, room: int) -> Node:
    shape = table_shape(variable, parents, room)
    if rows is None:
        return checked_node(variable, parents, np.full(shape, 1 / shape[-1]))
    if isinstance(rows, np.ndarray):
        if rows.shape not in (shape, (np.prod(shape[:-1]), shape[-1])):
            raise ValueError(
                f"the table of {variable.name!r} has shape {rows.shape}; its parents and states need {shape}"
            )
        return checked_node(variable, parents, rows.reshape(shape))

    table, present = np.zeros(shape), np.zeros(shape[:-1], bool)
    for key, row in rows:
        key = key if isinstance(key, tuple) else (key,)
        try:
            if len(key) != len(parents):
                raise ValueError(
                    f"it needs one state for each of {listing(parent.name for parent in parents)}"
                )
            at = tuple(parent.code(state) for parent, state in zip(parents, key, strict=True))
            table[at] = _row(variable, row)
        except ValueError as error:
            where = f"the row {key!r} of" if key else "the table of"
            raise ValueError(f"in {where} {variable.name!r}: {error}") from None
        if present[at]:
            raise ValueError(
                f"{row_name(variable, parents, int(np.ravel_multi_index(at, shape[:-1])))} appears twice"
            )
        present[at] = True
    return checked_node(variable, parents, table, present)


def _row(variable: Variable, row: Any) -> np.ndarray:
    """A list of probabilities, or {state: probability} in which a state left out has probability zero."""
    if isinstance(row, Mapping | pd.Series):
        values = np.zeros(len(variable.states))
        for state, probability in row.items():
            values[variable.code(state)] += _numbers(probability, "it")
        return values
    values = _numbers(row, "it")
    if values.shape != (len(variable.states),):
        raise ValueError(f"it needs one probability for each of {listing(variable.states)}")
    return values


def _numbers(values: Any, what: str) -> np.ndarray:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must hold probabilities ({error})") from None

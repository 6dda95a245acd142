"""Pieces of messages about nodes and states."""

import difflib
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import pandas as pd

LONGEST_QUOTE = 80  # characters
MOST_LISTED = 12
READ_CSV_ADVICE = (
    "pandas reads text such as None, NA and nan as a gap unless it is given "
    "pd.read_csv(..., keep_default_na=False)"
)


def unknown_node(name: Any, known: Iterable[Hashable]) -> str:
    """The message for a name that is not among the nodes."""
    spellings = {str(node).lower(): node for node in known}
    close = difflib.get_close_matches(str(name).lower()[:LONGEST_QUOTE], spellings, n=1)
    if close:
        return f"there is no node {brief(name)}; did you mean {spellings[close[0]]!r}?"
    return f"there is no node {brief(name)}; the nodes are {listing(spellings.values())}"


def assignments(states: Mapping[Any, Any]) -> str:
    """{"a": 1, "b": "no"} as "a=1, b=no"."""
    return listing([f"{name}={state}" for name, state in states.items()], str)


def brief(value: Any) -> str:
    """`repr`, cut short enough for a message."""
    text = repr(value)
    return text if len(text) <= LONGEST_QUOTE else f"{text[:LONGEST_QUOTE]}..."


def listing(items: Iterable[Any], show: Callable[[Any], str] = brief) -> str:
    """The first few of `items`."""
    items = list(items)
    shown = ", ".join(map(show, items[:MOST_LISTED]))
    return shown if len(items) <= MOST_LISTED else f"{shown} and {len(items) - MOST_LISTED} more"


def repeated(items: Iterable[Any]) -> Any:
    """The first item to appear a second time."""
    index = pd.Index(list(items), dtype=object, tupleize_cols=False)
    return index[index.duplicated()][0]

"""Numbers and tables as plain text."""

import math
import re
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import pandas as pd
from rich.cells import cell_len

WRITTEN_OUT_BELOW = 1e12  # larger numbers are easier to read with an exponent

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def number(value: Any, digits: int = 4) -> Any:
    """A number to `digits` significant figures, a dash for a missing one, and anything else as it is."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return value
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if math.isnan(value):
        return "-"
    if 10**digits <= abs(float(value)) < WRITTEN_OUT_BELOW:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def counted(count: int, noun: str) -> str:
    """As "1 chain" or "2,000 draws"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def is_numeric(column: pd.Series) -> bool:
    """Whether a column holds numbers, which are aligned to the right."""
    return len(column) > 0 and isinstance(column.iloc[0], Real)


def printable(text: Any) -> str:
    """The text with its control characters spelled out, so that a name cannot steer a terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def table(frame: pd.DataFrame, formats: Mapping[str, Callable[[Any], Any]] | None = None) -> str:
    """The frame's columns, without its index, aligned also where characters are double-width."""
    columns = []
    for name, values in frame.items():
        write = (formats or {}).get(name, number)
        cells = [printable(cell) for cell in (name, *map(write, values))]
        width = max(map(cell_len, cells))
        right = is_numeric(values)
        pads = [" " * (width - cell_len(cell)) for cell in cells]
        columns.append([pad + cell if right else cell + pad for pad, cell in zip(pads, cells, strict=True)])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))

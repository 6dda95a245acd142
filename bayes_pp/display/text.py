"""Numbers and tables as plain text."""

import math
import re
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import pandas as pd
from rich.cells import cell_len

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def number(value: Any, digits: int = 4) -> Any:
    """A number to `digits` significant figures, a dash for a missing one, and anything else as it is."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return value
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 10**digits <= abs(float(value)) < 1e12 else f"{value:.{digits}g}"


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
        right = len(values) and isinstance(values.iloc[0], Real)
        pads = [" " * (width - cell_len(cell)) for cell in cells]
        columns.append([pad + cell if right else cell + pad for pad, cell in zip(pads, cells, strict=True)])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))

"""HTML fragments that escape every text they are given and take their colours from the page around them.

Each function returns `Markup`, which the others insert as it is; a plain string is always escaped.
"""

from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, Literal

import pandas as pd
from markupsafe import Markup

from .colours import GREEN, GREY, ORANGE, VERMILION
from .text import number

type Tone = Literal["good", "bad", "unsure", "plain"]

TONES = {"good": GREEN, "bad": VERMILION, "unsure": ORANGE, "plain": GREY}

# Styles are inline because notebook viewers drop <style>, and translucent so as to suit light and dark.
_CELL = "padding:.25em .7em;border-bottom:1px solid #8884;text-align:{}"
# The classes stop MathJax from reading a pair of dollar signs in a user's name as a formula.
_CARD = (
    '<div class="tex2jax_ignore mathjax_ignore" style="border:1px solid #8886;border-left:5px solid {};'
    'border-radius:6px;padding:.7em 1em;margin:.6em 0;line-height:1.45;overflow-wrap:anywhere">'
    '<div style="font-weight:600;font-size:1.1em">{}</div>{}</div>'
)
_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width,initial-scale=1">
<meta name="color-scheme" content="light dark"><title>{}</title></head>
<body style="font-family:system-ui,sans-serif;max-width:68em;margin:1.5em auto;padding:0 1em">
{}</body></html>
"""


def join(parts: Iterable[Any]) -> Markup:
    """The parts one after another."""
    return Markup("").join(parts)


def paragraph(*parts: Any) -> Markup:
    return Markup('<p style="margin:.5em 0">{}</p>').format(join(parts))


def strong(text: Any) -> Markup:
    return Markup("<strong>{}</strong>").format(text)


def small(text: Any) -> Markup:
    return Markup('<small style="opacity:.8">{}</small>').format(text)


def heading(text: Any) -> Markup:
    return Markup("<h2>{}</h2>").format(text)


def badge(text: Any, tone: str = "plain") -> Markup:
    """A word on a tinted ground; `tone` is one of `TONES`."""
    return Markup(
        '<span style="background:{0}33;border:1px solid {0};border-radius:1em;padding:.05em .6em;'
        'white-space:nowrap">{1}</span>'
    ).format(TONES[tone], text)


def table(frame: pd.DataFrame, formats: Mapping[str, Callable[[Any], Any]] | None = None) -> Markup:
    """The frame's columns, without its index. `formats` maps a column to the function that writes a cell."""
    writers = [(formats or {}).get(column, number) for column in frame.columns]
    styles = [
        _CELL.format("right" if len(cells) and isinstance(cells.iloc[0], Real) else "left")
        for _, cells in frame.items()
    ]

    def row(tag: str, cells: Iterable[Any]) -> Markup:
        cell = Markup('<{0} style="{1}">{2}</{0}>')
        return Markup("<tr>{}</tr>").format(
            join(cell.format(tag, style, text) for style, text in zip(styles, cells, strict=True))
        )

    body = join(
        row("td", (write(value) for write, value in zip(writers, values, strict=True)))
        for values in frame.itertuples(index=False)
    )
    return Markup(
        '<div style="overflow-x:auto"><table style="border-collapse:collapse;margin:.5em 0;color:inherit;'
        'overflow-wrap:normal;font-variant-numeric:tabular-nums"><thead>{}</thead><tbody>{}</tbody>'
        "</table></div>"
    ).format(row("th", frame.columns), body)


def card(title: Any, *parts: Any, tone: str = "plain") -> Markup:
    """A bordered box with a heading, edged in the colour of `tone`."""
    return Markup(_CARD).format(TONES[tone], title, join(parts))


def image(source: str, description: str) -> Markup:
    """A picture from a data address, such as `figures.data_uri` gives."""
    return Markup('<img src="{}" alt="{}" style="max-width:100%;border-radius:6px">').format(
        source, description
    )


def page(title: str, *parts: Any) -> Markup:
    """A whole document that follows the reader's light or dark theme."""
    return Markup(_PAGE).format(title, join(parts))

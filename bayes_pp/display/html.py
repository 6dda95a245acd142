"""HTML fragments that escape every text they are given and take their colours from the page around them.

Each function returns `Markup`, which the others insert as it is; a plain string is always escaped.
"""

import base64
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import pandas as pd
from markupsafe import Markup

from .colours import GREEN, GREY, ORANGE, VERMILION
from .text import is_numeric, number

type Tone = Literal["good", "bad", "unsure", "plain"]

TONES = {"good": GREEN, "bad": VERMILION, "unsure": ORANGE, "plain": GREY}

# On a narrow page an image shrinks to this share of its width, at which small print is still legible, and
# then scrolls.
LEAST_IMAGE_SCALE = 0.72
PHONE_WIDTH = 320  # pixels within a card, on a common phone

_NAME = re.compile(r"`([^`]+)`")
# Styles are inline because notebook viewers drop <style>, and translucent so as to suit light and dark.
_CELL = "padding:.25em .7em;border-bottom:1px solid #8884;text-align:{}"
# The classes stop MathJax from reading a pair of dollar signs in a user's name as a formula.
_CARD = (
    '<div class="tex2jax_ignore mathjax_ignore" style="border:1px solid #8886;border-left:5px solid {};'
    'border-radius:6px;padding:.7em 1em;margin:.6em 0;line-height:1.45;overflow-wrap:anywhere">'
    '<div style="font-weight:600;font-size:1.1em">{}</div>{}</div>'
)
# On a phone, each row of a saved page's table wraps, with its heading over each cell, so no column is hidden.
_PHONE_STYLE = Markup("""@media (max-width:46em) {
table, tbody {display:block}
thead {display:none}
tr {display:flex;flex-wrap:wrap;border-bottom:1px solid #8888;padding:.3em 0}
td {border:0!important;text-align:left!important;overflow-wrap:anywhere}
td::before {content:attr(data-heading);display:block;font-size:.75em;opacity:.75}
td:first-child {flex-basis:100%;font-weight:600}
.wide-image::before {content:"Scroll sideways for the whole figure →";font-size:.8em;position:sticky;left:0}
}""")
_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width,initial-scale=1">
<meta name="color-scheme" content="light dark"><title>{}</title><style>{}</style></head>
<body style="font-family:system-ui,sans-serif;max-width:68em;margin:1.5em auto;padding:0 1em">
{}</body></html>
"""


def join(parts: Iterable[Any]) -> Markup:
    """The parts one after another."""
    return Markup("").join(parts)


def paragraph(*parts: Any) -> Markup:
    return Markup('<p style="margin:.5em 0">{}</p>').format(join(parts))


def prose(sentences: str) -> Markup:
    """The text, with what stands between backticks set as code."""
    pieces = _NAME.split(sentences)  # text and names alternate
    return join(Markup("<code>{}</code>").format(piece) if k % 2 else piece for k, piece in enumerate(pieces))


def bullets(items: Iterable[Any]) -> Markup:
    rows = join(Markup("<li>{}</li>").format(item) for item in items)
    return Markup('<ul style="margin:.5em 0">{}</ul>').format(rows)


def folded(summary: str, *parts: Any) -> Markup:
    """Parts that stay hidden until the reader clicks on `summary`."""
    template = '<details style="margin:.5em 0"><summary style="cursor:pointer">{}</summary>{}</details>'
    return Markup(template).format(summary, join(parts))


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
    styles = [_CELL.format("right" if is_numeric(cells) else "left") for _, cells in frame.items()]
    head = join(
        Markup('<th style="{}">{}</th>').format(style, column)
        for style, column in zip(styles, frame.columns, strict=True)
    )

    def row(values: Iterable[Any]) -> Markup:
        cells = join(
            Markup('<td style="{}" data-heading="{}">{}</td>').format(style, column, write(value))
            for style, column, write, value in zip(styles, frame.columns, writers, values, strict=True)
        )
        return Markup("<tr>{}</tr>").format(cells)

    return Markup(
        '<div style="overflow-x:auto"><table style="border-collapse:collapse;margin:.5em 0;color:inherit;'
        'table-layout:auto;overflow-wrap:normal;font-variant-numeric:tabular-nums">'
        "<thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>"
    ).format(head, join(map(row, frame.itertuples(index=False))))


def card(title: Any, *parts: Any, tone: str = "plain") -> Markup:
    """A bordered box with a heading, edged in the colour of `tone`."""
    return Markup(_CARD).format(TONES[tone], title, join(parts))


def data_address(media_type: str, content: bytes) -> str:
    """An address that holds its own content, so that a page needs no other file."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def image(source: str, description: str, width: float = 640) -> Markup:
    """A picture from a data address, meant to be `width` pixels wide."""
    least = round(LEAST_IMAGE_SCALE * width)
    return Markup(
        '<div class="{}" style="overflow-x:auto"><img src="{}" alt="{}" width="{}" '
        'style="display:block;min-width:{}px;max-width:100%;height:auto;border-radius:6px"></div>'
    ).format("wide-image" if least > PHONE_WIDTH else "", source, description, round(width), least)


def page(title: str, *parts: Any) -> Markup:
    """A whole document that follows the reader's light or dark theme."""
    return Markup(_PAGE).format(title, _PHONE_STYLE, join(parts))

"""Lay a network out in layers, parents above children, as shapes that any renderer can draw.

Lengths are CSS pixels, and y runs downwards.
"""

from collections import defaultdict
from collections.abc import Sequence
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len, set_cell_size
from scipy.optimize import isotonic_regression

from bayes_pp.display.colours import BLUE, ORANGE
from bayes_pp.display.text import printable

FONT, LETTER, LINE, PAD = 11, 6.8, 16, 6
GAP_ACROSS, GAP_DOWN = 14, 40
MOST_BARS, MOST_LETTERS = 8, 24


class Card(NamedTuple):
    """A node: its name, a (state, probability) for each bar, and the positions of its parents' cards."""

    title: str
    bars: list[tuple[str, float]]
    parents: list[int]
    observed: bool


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    colour: str
    opacity: float
    outlined: bool


class Label(NamedTuple):
    x: float
    y: float
    text: str
    right: bool = False
    bold: bool = False


class Drawing(NamedTuple):
    """An arc is a start and then three points for each cubic curve; a head is a triangle."""

    width: float
    height: float
    arcs: list[list[tuple[float, float]]]
    heads: list[list[tuple[float, float]]]
    boxes: list[Box]
    labels: list[Label]


def drawing(cards: Sequence[Card]) -> Drawing:
    """The shapes that show `cards` and the arcs between them."""
    cards = [_shortened(card) for card in cards]
    widths = [_width(card) for card in cards]
    heights = [LINE * (len(card.bars) + 1) + PAD for card in cards]
    layer = _layers(cards)

    # An arc that skips layers gets a waypoint in each, so that it passes between the cards. The arcs of one
    # parent share theirs.
    waypoints: dict[tuple[int, int], int] = {}
    routes = []
    for child, card in enumerate(cards):
        for parent in card.parents:
            skipped = [(parent, depth) for depth in range(layer[parent] + 1, layer[child])]
            routes.append(
                [parent, *(waypoints.setdefault(w, len(cards) + len(waypoints)) for w in skipped), child]
            )
    layer += [depth for _, depth in waypoints]
    x = _positions(
        layer, np.array(widths + [0] * len(waypoints)), {link for r in routes for link in pairwise(r)}
    )

    tallest = np.zeros(max(layer) + 1)
    np.maximum.at(tallest, layer[: len(cards)], heights)
    tops = PAD + np.append(0, np.cumsum(tallest + GAP_DOWN))
    result = Drawing(
        max(x[i] + w / 2 for i, w in enumerate(widths + [0] * len(waypoints))) + PAD,
        tops[-1] - GAP_DOWN + PAD,
        [],
        [],
        [],
        [],
    )

    for route in routes:
        parent, child = route[0], route[-1]
        # Arcs enter a card side by side, in the order in which they arrive.
        slant = np.tanh((x[route[-2]] - x[child]) / 300)
        stops = [*x[route[:-1]], x[child] + 0.45 * widths[child] * slant]
        points = [(stops[0], tops[layer[parent]] + heights[parent])]
        for depth, (above, below) in enumerate(pairwise(stops), layer[parent] + 1):
            start, end = tops[depth] - GAP_DOWN, tops[depth] - 6
            middle = (start + end) / 2
            points += [
                points[-1],
                (above, start),
                (above, start),
                (above, middle),
                (below, middle),
                (below, end),
            ]
        result.arcs.append(points)
        result.heads.append([(below - 3.5, end - 1), (below + 3.5, end - 1), (below, end + 6)])
    for i, card in enumerate(cards):
        _add_card(result, card, x[i] - widths[i] / 2, tops[layer[i]], widths[i], heights[i])
    return result


def _add_card(result: Drawing, card: Card, x: float, y: float, width: float, height: float) -> None:
    colour = ORANGE if card.observed else BLUE
    result.boxes.append(Box(x, y, width, height, colour, 0.07, outlined=True))
    result.labels.append(Label(x + PAD, y + LINE / 2 + 2, card.title, bold=True))
    for line, (state, probability) in enumerate(card.bars, 1):
        top = y + 2 + line * LINE
        result.boxes.append(
            Box(x + 3, top + 1, (width - 6) * probability, LINE - 2, colour, 0.4, outlined=False)
        )
        result.labels.append(Label(x + PAD, top + LINE / 2, state))
        result.labels.append(Label(x + width - PAD, top + LINE / 2, _percentage(probability), right=True))


def _percentage(probability: float) -> str:
    """Only certainty reads as 0% or 100%."""
    if probability <= 0 or probability >= 1:
        return f"{probability:.0%}"
    return "<0.1%" if probability < 0.001 else ">99.9%" if probability > 0.999 else f"{probability:.1%}"


def _shortened(card: Card) -> Card:
    """The card with long names cut, and the least likely of many states in one bar."""

    def cut(text: str) -> str:
        text = printable(text)
        return text if cell_len(text) <= MOST_LETTERS else set_cell_size(text, MOST_LETTERS - 1) + "…"

    bars = card.bars
    if len(bars) > MOST_BARS:
        ranked = sorted(range(len(bars)), key=lambda i: -card.bars[i][1])
        shown, rest = sorted(ranked[: MOST_BARS - 1]), ranked[MOST_BARS - 1 :]
        bars = [*(bars[i] for i in shown), (f"{len(rest)} others", sum(bars[i][1] for i in rest))]
    return card._replace(title=cut(card.title), bars=[(cut(state), p) for state, p in bars])


def _width(card: Card) -> float:
    letters = max(1.25 * cell_len(card.title), *(cell_len(state) + 8 for state, _ in card.bars))
    return max(96, letters * LETTER + 2 * PAD)


def _layers(cards: Sequence[Card]) -> list[int]:
    """Each card goes below its parents, then as near to its children as shortens its arcs."""
    order = list(TopologicalSorter({i: card.parents for i, card in enumerate(cards)}).static_order())
    layer, children = [0] * len(cards), defaultdict(list)
    for i in order:
        for parent in cards[i].parents:
            layer[i] = max(layer[i], layer[parent] + 1)
            children[parent].append(i)
    for i in reversed(order):
        if children[i] and len(children[i]) >= len(cards[i].parents):
            layer[i] = min(layer[child] for child in children[i]) - 1
    return layer


def _positions(layer: list[int], widths: np.ndarray, links: set[tuple[int, int]]) -> np.ndarray:
    """Sweep down and up, moving each item as near to its neighbours' mean as its layer allows."""
    above, below, members = defaultdict(list), defaultdict(list), defaultdict(list)
    for upper, lower in sorted(links):
        above[lower].append(upper)
        below[upper].append(lower)
    for i, depth in enumerate(layer):
        members[depth].append(i)
    x = [0.0] * len(layer)
    for sweep, sides in enumerate([[above], [below]] * 4 + [[above, below]] * 4):
        for depth in sorted(members, reverse=sweep % 2 == 1):
            near = {i: [x[j] for side in sides for j in side[i]] or [x[i]] for i in members[depth]}
            wish = {i: sum(places) / len(places) for i, places in near.items()}
            row = members[depth] = sorted(wish, key=wish.__getitem__)
            room = widths[row] + GAP_ACROSS
            packed = room.cumsum() - room / 2
            placed = isotonic_regression(np.array([wish[i] for i in row]) - packed).x + packed
            for i, place in zip(row, placed.tolist(), strict=True):
                x[i] = place
    return x - (x - widths / 2).min() + PAD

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

type Position = tuple[float, float]

FONT = 11
LETTER = 6.8  # the width of an average letter
BOLD = 1.25  # how much wider a bold letter is
LINE = 16
PAD = 6
NARROWEST_CARD = 96
PERCENTAGE_LETTERS = 8  # room for ">99.9%" and a space before it
GAP_ACROSS = 14
GAP_DOWN = 40
HEAD_LENGTH = 7
FULL_SLANT = 300  # an arc that comes from about this far to the side enters near the card's corner
MOST_BARS = 8
MOST_LETTERS = 24
CARD_OPACITY = 0.07
BAR_OPACITY = 0.4
SWEEPS = 4  # of each kind in placing the cards, which hardly move after that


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
    arcs: list[list[Position]]
    heads: list[list[Position]]
    boxes: list[Box]
    labels: list[Label]


def drawing(cards: Sequence[Card]) -> Drawing:
    """The shapes that show `cards` and the arcs between them."""
    cards = [_shortened(card) for card in cards]
    layers, routes = _routes(cards)
    widths = np.zeros(len(layers))  # a waypoint has none
    widths[: len(cards)] = [_width(card) for card in cards]
    heights = [LINE * (len(card.bars) + 1) + PAD for card in cards]
    centres = _positions(layers, widths, {link for route in routes for link in pairwise(route)})
    tallest = np.zeros(max(layers) + 1)
    np.maximum.at(tallest, layers[: len(cards)], heights)
    tops = PAD + np.append(0, np.cumsum(tallest + GAP_DOWN))

    shapes = Drawing((centres + widths / 2).max() + PAD, tops[-1] - GAP_DOWN + PAD, [], [], [], [])
    for route in routes:
        parent, child = route[0], route[-1]
        # Arcs enter a card side by side, in the order in which they arrive.
        slant = np.tanh((centres[route[-2]] - centres[child]) / FULL_SLANT)
        stops = [*centres[route[:-1]], centres[child] + (widths[child] / 2 - PAD) * slant]
        _add_arc(
            shapes,
            stops,
            tops[layers[parent]] + heights[parent],
            tops[layers[parent] + 1 : layers[child] + 1],
        )
    for i, card in enumerate(cards):
        _add_card(shapes, card, centres[i] - widths[i] / 2, tops[layers[i]], widths[i], heights[i])
    return shapes


def _routes(cards: Sequence[Card]) -> tuple[list[int], list[list[int]]]:
    """The layer of each card and then of each waypoint, and the items that each arc passes through.

    An arc that skips layers gets a waypoint in each, so that it passes between the cards. The arcs of one
    parent share theirs.
    """
    layers = _layers(cards)
    waypoints: dict[tuple[int, int], int] = {}
    routes = []
    for child, card in enumerate(cards):
        for parent in card.parents:
            skipped = range(layers[parent] + 1, layers[child])
            via = [waypoints.setdefault((parent, depth), len(cards) + len(waypoints)) for depth in skipped]
            routes.append([parent, *via, child])
    return layers + [depth for _, depth in waypoints], routes


def _add_arc(shapes: Drawing, stops: list[float], start: float, tops: np.ndarray) -> None:
    """Down from the height `start`: straight through each layer, and curving between them."""
    points = [(stops[0], start)]
    for (above, below), top in zip(pairwise(stops), tops, strict=True):
        leaves = top - GAP_DOWN
        arrives = top - HEAD_LENGTH + 1
        middle = (leaves + arrives) / 2
        points += [points[-1], (above, leaves), (above, leaves)]
        points += [(above, middle), (below, middle), (below, arrives)]
    shapes.arcs.append(points)
    x, tip = stops[-1], tops[-1]
    shapes.heads.append(
        [(x - HEAD_LENGTH / 2, tip - HEAD_LENGTH), (x + HEAD_LENGTH / 2, tip - HEAD_LENGTH), (x, tip)]
    )


def _add_card(shapes: Drawing, card: Card, x: float, y: float, width: float, height: float) -> None:
    colour = ORANGE if card.observed else BLUE
    shapes.boxes.append(Box(x, y, width, height, colour, CARD_OPACITY, outlined=True))
    shapes.labels.append(Label(x + PAD, y + LINE / 2 + 2, card.title, bold=True))
    for line, (state, probability) in enumerate(card.bars, 1):
        top = y + 2 + line * LINE
        length = (width - PAD) * probability
        shapes.boxes.append(Box(x + PAD / 2, top + 1, length, LINE - 2, colour, BAR_OPACITY, outlined=False))
        shapes.labels.append(Label(x + PAD, top + LINE / 2, state))
        shapes.labels.append(Label(x + width - PAD, top + LINE / 2, _percentage(probability), right=True))


def _percentage(probability: float) -> str:
    """Only certainty reads as 0% or 100%."""
    if probability <= 0 or probability >= 1:
        return f"{probability:.0%}"
    if probability < 0.001:
        return "<0.1%"
    return ">99.9%" if probability > 0.999 else f"{probability:.1%}"


def _shortened(card: Card) -> Card:
    """The card with long names cut, and the least likely of many states in one bar."""

    def cut(text: str) -> str:
        text = printable(text)
        return text if cell_len(text) <= MOST_LETTERS else set_cell_size(text, MOST_LETTERS - 1) + "…"

    bars = card.bars
    if len(bars) > MOST_BARS:
        ranked = sorted(range(len(bars)), key=lambda i: -card.bars[i][1])
        shown = sorted(ranked[: MOST_BARS - 1])
        rest = ranked[MOST_BARS - 1 :]
        bars = [*(bars[i] for i in shown), (f"{len(rest)} others", sum(bars[i][1] for i in rest))]
    return card._replace(title=cut(card.title), bars=[(cut(state), p) for state, p in bars])


def _width(card: Card) -> float:
    letters = max(
        BOLD * cell_len(card.title), *(cell_len(state) + PERCENTAGE_LETTERS for state, _ in card.bars)
    )
    return max(NARROWEST_CARD, letters * LETTER + 2 * PAD)


def _layers(cards: Sequence[Card]) -> list[int]:
    """Each card goes below its parents, then as near to its children as shortens its arcs."""
    order = list(TopologicalSorter({i: card.parents for i, card in enumerate(cards)}).static_order())
    layer = [0] * len(cards)
    children = defaultdict(list)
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
    above = defaultdict(list)
    below = defaultdict(list)
    members = defaultdict(list)
    for upper, lower in sorted(links):
        above[lower].append(upper)
        below[upper].append(lower)
    for i, depth in enumerate(layer):
        members[depth].append(i)
    x = [0.0] * len(layer)
    for sweep, sides in enumerate([[above], [below]] * SWEEPS + [[above, below]] * SWEEPS):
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

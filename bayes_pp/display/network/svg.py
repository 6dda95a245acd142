"""A network as an SVG image."""

from collections.abc import Sequence

from markupsafe import Markup

from bayes_pp.display import html
from bayes_pp.display.colours import GREY, INK
from bayes_pp.display.text import counted

from .layout import FONT, Box, Card, Drawing, Label, Position, drawing

ENLARGED = 1.15  # the layout's type is small beside a notebook's
BASELINE = 0.35  # how far a line's baseline lies below its middle, in font sizes


def network_image(cards: Sequence[Card]) -> Markup:
    """An <img>, because an untrusted notebook and a code host strip an inline <svg> and leave its words."""
    shapes = drawing(cards)
    source = html.data_address("image/svg+xml", svg(shapes).encode())
    return html.image(source, f"Bayesian network of {counted(len(cards), 'node')}", ENLARGED * shapes.width)


def svg(shapes: Drawing) -> str:
    """An image cannot take its colours from the page, so it brings its own white ground."""
    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        *(
            f'<path d="M{_points(arc[:1])}C{_points(arc[1:])}" fill="none" stroke="{GREY}"/>'
            for arc in shapes.arcs
        ),
        *(f'<polygon points="{_points(head)}" fill="{GREY}"/>' for head in shapes.heads),
        *map(_rect, shapes.boxes),
        *map(_text, shapes.labels),
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {shapes.width:.0f} {shapes.height:.0f}" '
        f'font-family="sans-serif" font-size="{FONT}" fill="{INK}">{"".join(parts)}</svg>'
    )


def _rect(box: Box) -> str:
    return (
        f'<rect x="{box.x:.1f}" y="{box.y:.1f}" width="{box.width:.1f}" height="{box.height:.1f}" rx="3" '
        f'fill="{box.colour}" fill-opacity="{box.opacity}" '
        f'stroke="{box.colour if box.outlined else "none"}"/>'
    )


def _text(label: Label) -> str:
    return (
        f'<text x="{label.x:.1f}" y="{label.y + BASELINE * FONT:.1f}" '
        f'text-anchor="{"end" if label.right else "start"}" font-weight="{600 if label.bold else 400}">'
        f"{Markup.escape(label.text)}</text>"
    )


def _points(points: Sequence[Position]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)

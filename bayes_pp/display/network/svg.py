"""A network as inline SVG, whose text takes the colour of the page around it."""

from collections.abc import Sequence

from markupsafe import Markup

from bayes_pp.display.colours import GREY

from .layout import FONT, Card, drawing


def network_svg(cards: Sequence[Card]) -> Markup:
    """The drawing shrinks a little to fit a narrow page, and beyond that scrolls."""
    width, height, arcs, heads, boxes, labels = drawing(cards)
    parts = [f'<path d="M{_path(arc[:1])}C{_path(arc[1:])}" fill="none" stroke="{GREY}"/>' for arc in arcs]
    parts += [f'<polygon points="{_path(head)}" fill="{GREY}"/>' for head in heads]
    parts += [
        f'<rect x="{box.x:.1f}" y="{box.y:.1f}" width="{box.width:.1f}" height="{box.height:.1f}" rx="3" '
        f'fill="{box.colour}" fill-opacity="{box.opacity}" '
        f'stroke="{box.colour if box.outlined else "none"}"/>'
        for box in boxes
    ]
    parts += [
        f'<text x="{label.x:.1f}" y="{label.y + 0.35 * FONT:.1f}" fill="currentColor" '
        f'text-anchor="{"end" if label.right else "start"}" font-weight="{600 if label.bold else 400}">'
        f"{Markup.escape(label.text)}</text>"
        for label in labels
    ]
    return Markup(
        '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">'
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {height:.0f}" role="img" '
        f'aria-label="Bayesian network of {len(cards)} nodes" font-family="sans-serif" font-size="{FONT}" '
        f'style="width:100%;height:auto;min-width:{0.7 * width:.0f}px;max-width:{1.15 * width:.0f}px">'
        f"{''.join(parts)}</svg></div>"
    )


def _path(points: Sequence[tuple[float, float]]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)

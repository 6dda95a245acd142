"""Figures that need no display and leave pyplot and rcParams alone."""

import base64
import io
from functools import cache
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.figure import Figure

_CJK_FAMILIES = (
    *("Noto Sans CJK JP", "Noto Sans JP", "Hiragino Sans", "Yu Gothic", "Meiryo", "IPAexGothic"),
    *("IPAGothic", "WenQuanYi Zen Hei", "Droid Sans Fallback", "Arial Unicode MS"),
)


class NotebookFigure(Figure):
    """A figure that shows itself in a notebook whether or not pyplot has been used."""

    def _repr_png_(self) -> bytes:
        return png(self)


def new_figure(width: float, height: float) -> Figure:
    """An empty figure, sized in inches. Fill it with `figure.subplots(...)`."""
    return NotebookFigure(figsize=(width, height), layout="constrained")


def literal(text: Any) -> str:
    """A user's text as a matplotlib label, where dollar signs would otherwise start a formula."""
    return str(text).replace("$", r"\$")


def label_fonts() -> list[str]:
    """The `fontfamily` for a user's text: the current one, then installed fonts that cover Japanese."""
    return [*mpl.rcParams["font.family"], *_installed_cjk_families()]


@cache
def _installed_cjk_families() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [family for family in _CJK_FAMILIES if family in installed]


def png(figure: Figure, dpi: int = 110) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi)
    return buffer.getvalue()


def data_uri(figure: Figure) -> str:
    """The figure as the `src` of an image in a self-contained page."""
    return "data:image/png;base64," + base64.b64encode(png(figure)).decode()

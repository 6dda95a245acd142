"""Where figures come from: pyplot for a user's `plot()`, and no window at all for a picture in a page."""

import io
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any, Literal

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.figure import Figure

_CJK_FAMILIES = (
    "Noto Sans CJK JP",
    "Noto Sans JP",
    "Hiragino Sans",
    "Yu Gothic",
    "Meiryo",
    "IPAexGothic",
    "IPAGothic",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
    "Arial Unicode MS",
)

_off_screen = ContextVar("off_screen", default=False)


class NotebookFigure(Figure):
    """A figure that a notebook shows once, whether or not it is the value of its cell."""

    def _repr_png_(self) -> bytes:
        return png(self)

    def _repr_mimebundle_(self, **options: Any) -> None:
        # A notebook is showing the figure now, so the inline backend need not when the cell ends.
        if "inline" in mpl.get_backend():
            from matplotlib import pyplot

            pyplot.close(self)


def new_figure(width: float, height: float, layout: Literal["constrained"] | None = "constrained") -> Figure:
    """An empty figure, sized in inches. It belongs to pyplot, unless it is drawn within `off_screen`."""
    if _off_screen.get():
        return NotebookFigure(figsize=(width, height), layout=layout)
    from matplotlib import pyplot  # slow to import, and not needed for a saved report

    return pyplot.figure(figsize=(width, height), layout=layout, FigureClass=NotebookFigure)


def off_screen(plot: Callable[[], Figure]) -> Figure:
    """The figure that `plot` draws, kept from pyplot: it opens no window, and any thread may draw it."""
    token = _off_screen.set(True)
    try:
        return plot()
    finally:
        _off_screen.reset(token)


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

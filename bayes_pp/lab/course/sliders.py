"""Sliders for a function that prints or plots."""

from collections.abc import Callable
from typing import Any


def sliders(function: Callable[..., Any], **ranges: tuple[float, ...]) -> Any:
    """Call `function` again whenever a slider is let go. Each range is (least, most) or (least, most, step).

    It needs ipywidgets, which comes with the `notebooks` extra.
    """
    from ipywidgets import interactive

    panel = interactive(function, **ranges)
    *controls, _ = panel.children
    for control in controls:
        control.description = control.description.replace("_", " ")
        control.style.description_width = "initial"  # by default a label is cut off after about ten letters
        control.layout.width = "32em"
        control.layout.max_width = "95%"
        control.continuous_update = False
    return panel

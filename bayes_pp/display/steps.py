"""A derivation's sections, set as terminal text or as LaTeX."""

import textwrap
from dataclasses import dataclass, field

import pandas as pd

from . import text
from .formula import Formula, number, words
from .line_breaks import broken

# What fits beside the labels in a notebook's cell or a terminal.
FORMULA_WIDTH = 42  # em
LATEX_WIDTH = 84  # characters of a sentence
TEXT_WIDTH = 96

type Entry = Formula | str | pd.DataFrame


@dataclass
class Section:
    """Each step has a label in the margin, and is a formula, a sentence or a small table."""

    title: Formula
    steps: list[tuple[str, Entry]] = field(default_factory=list)

    def add(self, label: str, *steps: Entry) -> None:
        self.steps += [(label if k == 0 else "", step) for k, step in enumerate(steps)]

    def text(self) -> str:
        margin = max((len(label) for label, _ in self.steps), default=0)
        lines = [self.title.text]
        for label, step in self.steps:
            lines += [f"  {'' if k else label:{margin}}  {line}" for k, line in enumerate(_text_lines(step))]
        return "\n".join(lines)

    def latex(self) -> str:
        """One `aligned` environment, which LaTeX with amsmath, MathJax and KaTeX all know."""
        lines = [rf"& \rule{{0pt}}{{2em}} \underline{{{self.title.latex}}}"]  # the rule leaves space above
        for label, step in self.steps:
            own = _latex_lines(step)
            lines += [rf"{words('' if k else label).latex}\quad & {line}" for k, line in enumerate(own)]
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"


def _text_lines(step: Entry) -> list[str]:
    if isinstance(step, pd.DataFrame):
        return text.table(step, dict.fromkeys(step.columns, lambda cell: _cell(cell).text)).split("\n")
    if isinstance(step, str):
        return textwrap.wrap(text.printable(step), TEXT_WIDTH)
    return [step.written.text]


def _latex_lines(step: Entry) -> list[str]:
    if isinstance(step, pd.DataFrame):
        rows = [step.columns, *step.itertuples(index=False)]
        head, *body = (" & ".join(f"{{{_cell(cell).latex}}}" for cell in row) for row in rows)
        grid = rf"{head} \\ \hline " + r" \\ ".join(body)
        return [rf"\begin{{array}}{{{'r' * step.shape[1]}}} {grid} \end{{array}}"]
    if isinstance(step, str):
        return [words(line).latex for line in textwrap.wrap(text.printable(step), LATEX_WIDTH)]
    return broken(step.written.latex, FORMULA_WIDTH)


def _cell(value: object) -> Formula:
    return number(value).written if isinstance(value, float) else words(value)

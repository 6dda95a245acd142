"""A derivation's sections, set as terminal text or as LaTeX."""

import textwrap
from dataclasses import dataclass, field

import pandas as pd

from . import text
from .formula import Formula, number, words

LATEX_WIDTH, TEXT_WIDTH = 84, 96

type Step = Formula | str | pd.DataFrame


@dataclass
class Section:
    """Each step has a label in the margin, and is a formula, a sentence or a small table."""

    title: Formula
    steps: list[tuple[str, Step]] = field(default_factory=list)

    def add(self, label: str, *steps: Step) -> None:
        self.steps += [(label if k == 0 else "", step) for k, step in enumerate(steps)]

    def text(self) -> str:
        margin, lines = max((len(label) for label, _ in self.steps), default=0), [self.title.text]
        for label, step in self.steps:
            if isinstance(step, pd.DataFrame):
                own = text.table(step, dict.fromkeys(step.columns, lambda cell: _cell(cell).text)).split("\n")
            elif isinstance(step, str):
                own = textwrap.wrap(text.printable(step), TEXT_WIDTH)
            else:
                own = [step.written.text]
            lines += [f"  {'' if k else label:{margin}}  {line}" for k, line in enumerate(own)]
        return "\n".join(lines)

    def latex(self) -> str:
        """One `aligned` environment, which LaTeX with amsmath, MathJax and KaTeX all know."""
        lines = [rf"& \underline{{{self.title.latex}}}"]
        for label, step in self.steps:
            if isinstance(step, pd.DataFrame):
                rows = [step.columns, *step.itertuples(index=False)]
                head, *body = (" & ".join(f"{{{_cell(cell).latex}}}" for cell in row) for row in rows)
                grid = rf"{head} \\ \hline " + r" \\ ".join(body)
                own = [rf"\begin{{array}}{{{'r' * step.shape[1]}}} {grid} \end{{array}}"]
            elif isinstance(step, str):
                own = [words(line).latex for line in textwrap.wrap(text.printable(step), LATEX_WIDTH)]
            else:
                own = [step.written.latex]
            lines += [rf"{words('' if k else label).latex}\quad & {line}" for k, line in enumerate(own)]
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"


def _cell(value: object) -> Formula:
    return number(value).written if isinstance(value, float) else words(value)

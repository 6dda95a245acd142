"""What `check` returns."""

import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from bayes_pp.display import html
from bayes_pp.display.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayes_pp.display.plots.claims import Curves

type Outcome = Literal["right", "rounded", "undecided", "wrong"]

# From best to worst, each with its wording and tone.
OUTCOMES: dict[Outcome, tuple[str, str]] = {
    "right": ("right", "good"),
    "rounded": ("right up to rounding", "good"),
    "undecided": ("undecided", "unsure"),
    "wrong": ("wrong", "bad"),
}


@dataclass(frozen=True, eq=False)
class Finding:
    """The verdict on one claim. `slips` says what differs and why; `notes` how it was judged."""

    variable: str
    given: tuple[str, ...]
    outcome: Outcome
    slips: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    curves: "Callable[[], Curves | None] | None" = field(default=None, repr=False)

    @property
    def ok(self) -> bool:
        return self.outcome in ("right", "rounded")

    @property
    def title(self) -> str:
        return self.variable + (f" given {', '.join(self.given)}" if self.given else "")

    def __repr__(self) -> str:
        lines = [f"{printable(self.title)}: {OUTCOMES[self.outcome][0]}"]
        for text in (*self.slips, *self.notes):
            lines += textwrap.wrap(printable(text), 110, initial_indent="  ", subsequent_indent="    ")
        return "\n".join(lines)


class CheckResult(Mapping[str, Finding]):
    """A `Finding` for each claim, by variable. True only if `ok`, so that it can be asserted."""

    def __init__(self, findings: list[Finding]) -> None:
        self._findings = {finding.variable: finding for finding in findings}

    def __getitem__(self, name: str) -> Finding:
        return self._findings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._findings)

    def __len__(self) -> int:
        return len(self._findings)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def ok(self) -> bool:
        """Whether every claim is right, or right up to the rounding of its typed numbers."""
        return all(finding.ok for finding in self.values())

    @property
    def outcome(self) -> Outcome:
        """The worst among the claims: "wrong", "undecided", "rounded" or "right"."""
        return max((finding.outcome for finding in self.values()), key=list(OUTCOMES).index)

    def plot(self) -> "Figure":
        """Each claim against the model's density, at the element and state where they differ."""
        from bayes_pp.display.plots.claims import claims_figure

        panels = [(f"{f.title}: {OUTCOMES[f.outcome][0]}", f.curves and f.curves()) for f in self.values()]
        return claims_figure(panels)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.values()))

    def _repr_html_(self) -> str:
        parts = []
        for finding in self.values():
            parts.append(
                html.paragraph(html.badge(*OUTCOMES[finding.outcome]), " ", html.strong(finding.title))
            )
            parts += [html.paragraph(text) for text in finding.slips]
            parts += [html.paragraph(html.small(text)) for text in finding.notes]
        if self.outcome == "wrong":
            from bayes_pp.display.plots.figures import data_uri

            parts.append(html.image(data_uri(self.plot()), "The claims against the model's density"))
        words, tone = OUTCOMES[self.outcome]
        return html.card(f"Claims: {words}", *parts, tone=tone)

"""What `check` returns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from bayes_pp.display.document import Bullets, Displayed, Document, Paragraph, Part, Plot
from bayes_pp.display.html import Tone

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayes_pp.display.plots.claims import Curves

type Outcome = Literal["right", "rounded", "undecided", "wrong"]

# From best to worst, each with its wording and tone.
OUTCOMES: dict[Outcome, tuple[str, Tone]] = {
    "right": ("right", "good"),
    "rounded": ("right up to rounding", "good"),
    "undecided": ("undecided", "unsure"),
    "wrong": ("wrong", "bad"),
}


@dataclass(frozen=True, eq=False, repr=False)
class ClaimResult(Displayed):
    """The outcome of one claim. `slips` says what differs and why; `notes` how it was judged."""

    variable: str
    given: tuple[str, ...]
    outcome: Outcome
    slips: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    curves: "Callable[[], Curves | None] | None" = None

    @property
    def ok(self) -> bool:
        return self.outcome in ("right", "rounded")

    @property
    def title(self) -> str:
        return f"{self.variable} given {', '.join(self.given)}" if self.given else self.variable

    def document(self) -> Document:
        words, tone = OUTCOMES[self.outcome]
        parts: list[Part] = [Bullets(self.slips)] if self.slips else []
        if self.notes:
            parts.append(Paragraph(" ".join(self.notes), small=True))
        return Document(f"{self.title}: {words}", parts, tone)


class CheckResult(Displayed, Mapping[str, ClaimResult]):
    """The result of each claim, by variable. True only if `ok`, so that it can be asserted."""

    def __init__(self, results: list[ClaimResult]) -> None:
        self._results = {result.variable: result for result in results}

    def __getitem__(self, name: str) -> ClaimResult:
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def ok(self) -> bool:
        """Whether every claim is right, or right up to the rounding of its typed numbers."""
        return all(result.ok for result in self.values())

    @property
    def outcome(self) -> Outcome:
        """The worst among the claims: "wrong", "undecided", "rounded" or "right"."""
        return max((result.outcome for result in self.values()), key=list(OUTCOMES).index)

    def plot(self) -> "Figure":
        """Each claim against the model's density, at the element and state where they differ."""
        from bayes_pp.display.plots.claims import claims_figure  # matplotlib is slow to import

        return claims_figure(
            [
                (result.document().title, result.curves() if result.curves else None)
                for result in self.values()
            ]
        )

    def document(self) -> Document:
        claims = [result.document() for result in self.values()]
        words, tone = OUTCOMES[self.outcome]
        whole = claims[0] if len(claims) == 1 else Document(f"Claims: {words}", claims, tone)
        if self.outcome != "wrong":
            return whole
        return replace(whole, parts=[*whole.parts, Plot(self.plot, "The claims against the model's density")])

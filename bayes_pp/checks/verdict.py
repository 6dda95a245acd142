"""The one answer that every check of a sampler gives."""

from enum import StrEnum

from bayes_pp.display.html import Tone


class Verdict(StrEnum):
    """Whether draws come from the distribution that they should. Each member equals its word as a string."""

    AGREES = "agrees"
    DISAGREES = "disagrees"
    INCONCLUSIVE = "inconclusive"
    FAILED = "failed"  # the sampler raised an error, so there are no draws to judge

    def __repr__(self) -> str:
        return repr(self.value)

    @property
    def tone(self) -> Tone:
        if self is Verdict.AGREES:
            return "good"
        return "unsure" if self is Verdict.INCONCLUSIVE else "bad"

"""The outcome for a stated distribution at one state of the model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_pp.conjugacy.conditionals.base import Conditional

from . import correction, rounding, slips
from .correction import Difference
from .density import TrueDensity
from .distributions import ClaimedLaw, Elementwise
from .ratio import Ratio
from .result import Outcome
from .states import TrialState

BLURRED = 1e-2  # a rounding error in the log density beyond which agreement proves nothing
NO_SHIFT = 1e-4  # in sds: the most that parameters which count as equal may move a very narrow posterior
FITTED_DIGITS = 4  # of a parameter that was fitted to an approximate density


@dataclass(frozen=True, eq=False)
class Judgement:
    """A distribution held against the true density.

    Attributes:
        found: the two densities at the points tried.
        law: our own conditional, if there is one.
        decimals: those in the user's function that may have been rounded.
        name_of: names an element of what the density is about.
    """

    stated: ClaimedLaw
    density: TrueDensity
    found: Ratio
    trial: TrialState
    law: Conditional | None
    decimals: np.ndarray
    name_of: Callable[[int], str]

    @cached_property
    def outcome(self) -> Outcome:
        if self.found.constant:
            return "right" if self.found.noise < BLURRED + 2 * self.density.accuracy else "undecided"
        if self.right is None or self.miscount:
            return "wrong"
        shift = rounding.shift(self.stated, self.right)
        if shift < NO_SHIFT and not any(difference.wrong.any() for difference in self.differences):
            return "right"
        # Far from the posterior a conditional can be so narrow that any rounding moves it.
        near = shift <= rounding.LARGEST_SHIFT or not self.trial.typical
        return "rounded" if near and self.is_rounding else "wrong"

    @cached_property
    def right(self) -> ClaimedLaw | None:
        """What should have been stated, if it is of the same family."""
        return correction.corrected(self.stated, self.density, self.found)

    @cached_property
    def differences(self) -> list[Difference]:
        right = self.right
        if right is None or right.rebuilt is None:
            return []
        found = correction.differences(self.stated, right)
        confirms = self.density.confirms
        if confirms is None:
            return found
        # A parameter fitted to an approximate density is itself only near.
        needed = [d for d in found if not confirms(right.rebuilt(right.parameters | {d.name: d.given}))]
        return [replace(difference, digits=FITTED_DIGITS) for difference in needed or found]

    @cached_property
    def miscount(self) -> str | None:
        """The sentence on a factor that was left out or counted twice, if that explains the claim."""
        if sentence := slips.miscounted_factor(self.found, self.density.variable.name):
            return sentence
        return slips.only_the_data(self.stated, self.law, self.trial.state) if self.right else None

    @cached_property
    def is_rounding(self) -> bool:
        found = self.differences
        return bool(found) and all(rounding.is_rounding(difference, self.decimals) for difference in found)

    @cached_property
    @np.errstate(all="ignore")
    def worst_element(self) -> int:
        """The one that lies furthest from our own answer, or else one that an offending point moved."""
        stated, ours, found = self.stated, self.density.derived, self.found
        if isinstance(stated, Elementwise) and isinstance(ours, Elementwise):
            points = ours.at([0.1, 0.5, 0.9])
            gaps = np.nan_to_num(np.abs(stated.log_each(points) - ours.log_each(points)))
            return int(gaps.sum(axis=0).argmax())
        return 0 if found.constant else int((found.points[found.offending[0]] != found.points[0]).argmax())

"""The verdict on a stated distribution at one state, with the words for what is wrong."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_pp.conjugacy.conditional import Conditional, Conjugate, totals
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.display.formula import array
from bayes_pp.display.plots.claims import Curves

from . import curves as claim_curves
from . import rounding as claim_rounding
from . import slips
from .laws import Elementwise, Stated
from .probes import Density, Ratio, Unusable, ratio
from .reading import Claim
from .result import Outcome
from .states import Trial
from .truth import reference

BLURRED = 1e-2  # a rounding error in the log-density beyond which agreement proves nothing
SOLVER_ERROR = 1e-9  # relative; what a user's linear solve may lose


def brief(values: np.ndarray) -> str:
    return array(np.asarray(values), most=6).written.text.replace("−", "-")


@dataclass(frozen=True, eq=False)
class Verdict:
    """`law` is our own conditional, if any. `name_of` names an element of what `density` is about."""

    claim: Claim
    trial: Trial
    stated: Stated
    density: Density
    found: Ratio
    law: Conditional | None
    name_of: Callable[[int], str]

    @cached_property
    def right(self) -> Stated | None:
        return slips.corrected(self.stated, self.density, self.found)

    @cached_property
    def differences(self) -> list[slips.Difference]:
        right, confirms = self.right, self.density.confirms
        if right is None or right.rebuilt is None:
            return []
        found = slips.differences(self.stated, right)
        if confirms is None:
            return found
        # A parameter fitted to an approximate density is itself only near.
        needed = [d for d in found if not confirms(right.rebuilt(right.parameters | {d.name: d.given}))]
        return [replace(d, digits=4) for d in needed or found]

    @cached_property
    def miscount(self) -> str | None:
        return slips.miscounted_factor(self.found, self.claim.variable.name) or self._without_prior()

    @cached_property
    def outcome(self) -> Outcome:
        if self.found.constant:
            return "right" if self.found.noise < BLURRED + 2 * self.density.accuracy else "undecided"
        if self.right is None or self.miscount:
            return "wrong"
        shift = claim_rounding.shift(self.stated, self.right)
        if shift < 1e-4 and all(
            np.allclose(d.given, d.true, rtol=SOLVER_ERROR, atol=0) for d in self.differences
        ):
            return "right"
        near = shift <= claim_rounding.LARGEST_SHIFT or not self.trial.typical
        return "rounded" if near and self._is_rounding else "wrong"

    @cached_property
    def _is_rounding(self) -> bool:
        whole = self.density.variable is self.claim.variable
        leeway = claim_rounding.leeway(self.claim, self.trial.state, self.stated) if whole else {}
        found = self.differences
        return bool(found) and all(claim_rounding.is_rounding(d, leeway.get(d.name, 0.0)) for d in found)

    def curves(self) -> Curves | None:
        with np.errstate(all="ignore"):
            i = claim_curves.worst_element(self.stated, self.density, self.found)
        whole = self.claim.variable.name
        label = self.name_of(i) if isinstance(self.stated, Elementwise) else whole
        return claim_curves.curves(self.stated, self.density, self.found, i, label)

    def words(self) -> Iterator[str]:
        for difference in self.differences:
            yield difference.text(self._which(difference))
        if self.outcome != "wrong":
            return
        if self.right is None:
            yield self._quantiles() or self._witness()
            yield from self._truth()
        if self.miscount:
            yield self.miscount
        elif self._is_rounding:
            yield "the numbers are rounded too coarsely for so narrow a posterior"
        else:
            yield from slips.explanations(self.differences)

    def _which(self, difference: slips.Difference) -> str:
        if not self.claim.variable.shape or difference.given.ndim == 0:
            return ""
        index = np.unravel_index(difference.worst, difference.given.shape)
        if difference.family == "table":
            return f" (entry {index[1]}) of {self.name_of(int(index[0]))}"
        if isinstance(self.stated, Elementwise):
            return f" of {self.name_of(difference.worst)}"
        return f"[{', '.join(map(str, index))}]"

    def _witness(self) -> str:
        """A point at which anyone can see that the two differ."""
        found = self.found
        k = 0 if np.isneginf(found.true[0]) else found.offending[0]
        alone = found.points.shape[1] == 1 or (found.points[k] != found.points[0]).sum() == 1
        i = int((found.points[k] != found.points[0]).argmax())
        where = f"{self.name_of(i)} = {found.points[k, i]:.6g}" if alone else "some points"
        if np.isneginf(found.true[k]):
            return f"your distribution has mass at {where}, where the model has none"
        if np.isneginf(found.claimed[k]):
            return f"your distribution rules out {where}, where the model has mass"
        central = np.intersect1d(
            found.offending, found.bulk[found.claimed[found.bulk] > found.claimed[0] - 2]
        )
        if central.size:
            k = central[np.abs(found.true - found.claimed)[central].argmax()]
        true, claimed = found.true[k] - found.true[0], found.claimed[k] - found.claimed[0]
        move = (
            f"from {self.name_of(0)} = {found.points[0, 0]:.6g} to {found.points[k, 0]:.6g}"
            if found.points.shape[1] == 1
            else "between two points"
        )
        return f"{move} the model's log-density changes by {true:.6g}, yours by {claimed:.6g}"

    def _truth(self) -> Iterator[str]:
        """Our own answer, if the model's density confirms it."""
        law, ours = self.law, self.density.reference
        try:
            if law is None or ours is None or not ratio(ours, self.density, self.found.thorough).constant:
                return
        except Unusable:
            return
        if isinstance(law, Conjugate):
            named = zip(law.family.parameter_names, law.values(self.trial.state), strict=True)
            yield f"it should be {law.family.name}({', '.join(f'{name}={brief(x)}' for name, x in named)})"
        elif isinstance(law, Gaussian):
            yield "it should be a multivariate normal"

    def _quantiles(self) -> str | None:
        ours = self.density.reference
        if self.law is not None or not (
            isinstance(ours, Elementwise) and isinstance(self.stated, Elementwise)
        ):
            return None
        i = claim_curves.worst_element(self.stated, self.density, self.found)
        true, claimed = (brief(law.at([0.05, 0.5, 0.95])[:, i]) for law in (ours, self.stated))
        return f"the 5%, 50% and 95% points of {self.name_of(i)} should be {true}; yours are {claimed}"

    def _without_prior(self) -> str | None:
        """Whether the parameters are what the data alone add to the prior's."""
        law = self.law
        if not isinstance(law, Conjugate) or self.right is None:
            return None
        data = [c for c in law.contributions if c.origin != law.variable.name]
        bare = replace(law, parameters=law.family.parameters(law.variable, *totals(law.family, data, False)))
        parameters = slips.in_family_of(self.stated, reference(bare, self.trial.state))
        same = parameters and all(
            np.allclose(x, self.stated.parameters[n], 1e-12, 0) for n, x in parameters.items()
        )
        return "the prior was left out" if same else None

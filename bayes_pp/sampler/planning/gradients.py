"""The rule for linked variables of which too many have no known conditional for proposals alone."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from bayes_pp.expr.algebra import is_op
from bayes_pp.expr.incidence import TooLarge
from bayes_pp.expr.nodes import At, Expr, Ref
from bayes_pp.expr.operations import NoDerivative
from bayes_pp.graph.factors import Graph, Variable, user_name
from bayes_pp.native.gradient import Differentiated
from bayes_pp.sampler.steps.hamiltonian.approximate_collapse import ApproximateCollapse
from bayes_pp.sampler.steps.hamiltonian.approximation import DENSE_ENTRY, NormalApproximation
from bayes_pp.sampler.steps.hamiltonian.plain import Hamiltonian
from bayes_pp.sampler.steps.hamiltonian.predictors import Structure, largest_block
from bayes_pp.sampler.steps.step import Step
from bayes_pp.sampler.steps.target import Target

from .collapsing import SMALLEST_EFFECT
from .continuous import LARGEST_JOINT, most_links
from .situation import MOST_NEIGHBOURS, Situation, size_of

LARGEST_WITHOUT_GRADIENTS = 6  # elements; in so few, proposals are accepted often and cost less
LARGEST_LEARNT = 40  # elements; with no scales among so few, tuning learns their covariance soon enough
DOMINANT = 5  # a block this many times larger than its scales is worth collapsing even if they are many
# What a factorisation, or else just the whitening, may cost in gradients of the whole target.
GRADIENTS_PER_FACTORISATION = 30
GRADIENTS_PER_WHITENING = 15
LEAST_GRADIENT_NANOSECONDS = 500


def hamiltonian_steps(situation: Situation) -> Iterator[Step]:
    for group in _smooth_groups(situation):
        if _needs_gradients(situation, group):
            try:
                yield from _steps(situation, group)
            except NoDerivative:
                continue  # the later rules need none


def plain_hamiltonian_steps(situation: Situation) -> Iterator[Step]:
    why = "the posterior is smooth, and has no funnel in these coordinates"
    for group in _smooth_groups(situation):
        target = Target.of(situation.graph, group)
        with suppress(NoDerivative):
            yield Hamiltonian(target.variables, why, target, Differentiated(target.terms, target.moving))


def _smooth_groups(situation: Situation) -> list[tuple[Variable, ...]]:
    graph = situation.graph
    return graph.groups(variable for variable in situation.continuous() if _smooth(graph, variable.name))


def _needs_gradients(situation: Situation, group: Sequence[Variable]) -> bool:
    without_law = [variable for variable in group if variable.name not in situation.law_of]
    size = size_of(without_law)
    conjugate = max((situation.law_of[v.name].size for v in group if v not in without_law), default=0)
    if conjugate > MOST_NEIGHBOURS and _few_beside(size, conjugate):
        return False
    has_effects = any(v.size >= SMALLEST_EFFECT and situation.graph.parents(v.name) for v in without_law)
    return has_effects or (size > 0 and size_of(group) > LARGEST_WITHOUT_GRADIENTS)


def _few_beside(scales: int, block: int) -> bool:
    """Whether so many scales are best moved by joint proposals, with a block of that size collapsed."""
    return scales <= max(MOST_NEIGHBOURS, min(block / DOMINANT, LARGEST_JOINT))


def _steps(situation: Situation, group: Sequence[Variable]) -> list[Step]:
    """An approximate collapse if the target has that form and it pays; otherwise plain Hamiltonian steps."""
    graph = situation.graph
    why = situation.why_no_law(group)
    target = Target.of(graph, group)
    differentiated = Differentiated(target.terms, target.moving)
    budget = max(differentiated.tape.nanoseconds, LEAST_GRADIENT_NANOSECONDS)
    with suppress(TooLarge):
        if (steps := _structured_steps(situation, target, budget, why)) is not None:
            return steps
    return [Hamiltonian(target.variables, why, target, differentiated)]


def _structured_steps(situation: Situation, target: Target, budget: float, why: str) -> list[Step] | None:
    """None if nothing beats plain Hamiltonian steps, whose gradient takes `budget` nanoseconds."""
    graph = situation.graph
    group = target.variables
    structure = _structure(graph, target)
    if target.size <= LARGEST_LEARNT and not _hierarchical(structure):
        return None
    outside = [v for v, moving in zip(group, target.moving, strict=True) if moving not in structure.block]
    if not _few_beside(size_of(outside), size_of(structure.block)):
        large = [variable for variable in outside if variable.size > MOST_NEIGHBOURS]
        if not large or any(variable.transform or most_links(graph, variable) > 1 for variable in large):
            return None
        # Local scales that each touch a few rows mix well one by one, by the later rules.
        rest = [variable for variable in group if variable not in large]
        return _steps(situation, rest) if _needs_gradients(situation, rest) else []
    if step := _approximate_collapse(target, structure, budget, why):
        return [step]
    return _effect_by_effect(graph, target, structure, budget, why) or None


def _structure(graph: Graph, target: Target) -> Structure:
    priors = [name for name, factor in graph.factors.items() if factor.role != "likelihood"]
    return largest_block(target.terms, target.moving, priors)


def _hierarchical(structure: Structure) -> bool:
    """Whether some latent scale sets the spread of a set of effects, centred or not."""
    effects = {variable.name for variable in structure.block if variable.size >= SMALLEST_EFFECT}
    for form, _ in structure.forms():
        scales = {part.coefficient.variables for part in form.parts}
        scaled_effect = any(part.name in effects and part.coefficient.variables for part in form.parts)
        if scaled_effect and (len(form.parts) == 1 or len(scales) > 1):  # else it is a scale of the noise
            return True
    priors = {user_name(name) for name in effects}
    heavy_tailed = [
        form for curved in structure.curved if curved.term.origin in priors for form in curved.forms
    ]
    scaled = any(part.coefficient.variables for form in heavy_tailed for part in form.parts)
    return scaled or bool(structure.weights(priors))


def _approximate_collapse(target: Target, structure: Structure, budget: float, why: str) -> Step | None:
    """None if it would cost too much beside a gradient, which takes `budget` nanoseconds."""
    refactorised = bool(target.given) or size_of(structure.block) < target.size
    if not structure.block:
        return None
    if (
        refactorised
        and DENSE_ENTRY * _widest_predictor(structure) ** 3 / 6 > GRADIENTS_PER_FACTORISATION * budget
    ):
        return None
    try:
        approximation = NormalApproximation(structure)
        if approximation.nanoseconds_to_transform > GRADIENTS_PER_WHITENING * budget:
            return None
    except TooLarge:
        return None
    if refactorised and approximation.nanoseconds_to_factorise > GRADIENTS_PER_FACTORISATION * budget:
        return None
    in_block = Differentiated(target.terms, structure.block)
    return ApproximateCollapse(target.variables, why, target, approximation, in_block)


def _widest_predictor(structure: Structure) -> int:
    """So many elements at least are all linked with each other."""
    widest = 0
    for form, rows in structure.forms():
        if rows > 1:
            entries = [np.bincount(part.positions(rows)[0], minlength=rows) for part in form.parts]
            widest = max(widest, int(np.max(sum(entries))))
    return widest


def _effect_by_effect(
    graph: Graph, whole: Target, structure: Structure, budget: float, why: str
) -> list[Step]:
    """Large crossed effects get a step each, with their own scales, and share the small variables.

    Sharing is what lets an intercept move (Papaspiliopoulos, Roberts and Zanella 2020).
    """
    large = [variable for variable in structure.block if variable.size > LARGEST_LEARNT]
    small = [variable for variable in structure.block if variable not in large]
    if len(large) < 2:
        return []
    steps = []
    for effect in large:
        part = largest_block(whole.terms, [effect, *small], priors=())
        names = {variable.name for variable in part.block} | part.weights() | part.coefficients()
        variables = [
            v for v, moving in zip(whole.variables, whole.moving, strict=True) if moving.name in names
        ]
        target = Target.of(graph, variables)
        step = _approximate_collapse(target, _structure(graph, target), budget, why)
        if step is None:
            return []
        steps.append(step)
    return steps


def _smooth(graph: Graph, name: str) -> bool:
    """False if a term reads the variable only through comparisons, whose jumps the gradient misses."""
    terms = [term for term in graph.touching([name]) if not is_op(term.expr, "require")]
    return all(name in _differentiable_reads(term.expr) for term in terms)


def _differentiable_reads(expr: Expr) -> set[str]:
    names = set()
    seen = set()
    pending = [expr]
    while pending:
        node = pending.pop()
        if (
            id(node) in seen
            or node.boolean
            or any(is_op(node, op) for op in ("floor", "trunc", "rint", "sign"))
        ):
            continue
        seen.add(id(node))
        if isinstance(node, Ref):
            names.add(node.name)
        else:
            pending += [node.source] if isinstance(node, At) else node.children
    return names

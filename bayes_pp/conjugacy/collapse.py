"""Integrate or sum a block out of the graph. Its conditional recovers it afterwards."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayes_pp.conjugacy.conditionals.gaussian import Gaussian, quadratic_blocks
from bayes_pp.conjugacy.conditionals.tables import MOST_CELLS
from bayes_pp.expr.algebra import is_op
from bayes_pp.expr.evaluate import Evaluator
from bayes_pp.expr.matrices import log_determinant
from bayes_pp.expr.nodes import Const, Expr
from bayes_pp.expr.rows import reduce, substitution, take
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.charts import user_name
from bayes_pp.graph.compress import compress
from bayes_pp.graph.factors import Graph, Term, rewritten, terms_of
from bayes_pp.graph.laws import LOG_ROOT_TWO_PI

from .conditional import Conditional, Conjugate, Finite, conditional, totals
from .statistics import Declined, decompose


class Improper(ValueError):
    """The posterior has no finite integral."""


def collapse(graph: Graph, law: Conditional) -> Graph:
    """The graph without the block whose conditional is `law`.

    Raises Improper if the integral is infinite, and Declined if it cannot be shown to be finite.
    """
    names = [variable.name for variable in law.variables]
    touched, origin = graph.touching(names), user_name(names[0])
    if isinstance(law, Finite):
        starts = np.arange(law.variable.size + 1) * int(law.variable.states)
        new = terms_of(reduce("logsumexp", law.logits, starts), law.variable.size, origin)
    elif isinstance(law, Gaussian):
        mean, log_density = _scaled_by_matrix(graph, law) or law.centre()
        values = {name: take(mean, np.arange(span.start, span.stop)) for name, span in law.spans.items()}
        new = _through(values, log_density, 1, touched, origin)
    else:
        touched, new = _conjugate(graph, law, touched)
    for term in new:
        if isinstance(term.expr, Const) and not np.isfinite(term.expr.values).all():
            if isinstance(law, Finite):
                raise ValueError(
                    f"{origin}: the data are impossible under the model in every one of its states"
                )
            raise Improper(_improper(names))
    gone, changed = set(touched), {term.origin for term in touched}
    return replace(
        graph,
        variables={name: v for name, v in graph.variables.items() if name not in names},
        terms=(*[term for term in graph.terms if term not in gone], *compress(new)),
        factors={
            name: replace(f, normalised=False) if name in changed else f for name, f in graph.factors.items()
        },
    )


def _scaled_by_matrix(graph: Graph, law: Gaussian) -> tuple[Expr, Expr] | None:
    """`Gaussian.centre` with a precision matrix Λ outside, so that a Wishart prior on it stays conjugate.

    That holds if the block's precision is K ⊗ Λ and its mean is free of Λ. Both are rational in Λ once
    precision and shift are linear in it, so agreement at random matrices proves it.
    """
    parents = [variable for name, variable in graph.variables.items() if {name} == law.parents]
    if not parents or parents[0].space != "definite" or len(parents[0].shape) != 2:
        return None
    matrix, size = parents[0], law.pattern.size
    forms = [decompose(x, x.size, law.parents) for x in (law.precision, law.shift)]
    if not all(form and form.affine for form in forms):
        return None
    order = matrix.shape[0]
    roots = np.random.default_rng(0).normal(size=(3, order, 3 * order)) * [[[1]], [[1e3]], [[1e-3]]]
    value = Evaluator({matrix.name: (roots @ roots.mT).reshape(3, -1)})
    outside = size / order * log_determinant(Tensor(matrix.elements, matrix.shape)).expr
    means, constants = value(law.solution)[:, :size], value(take(law.solution, size) - outside)[:, 0]
    if not (np.ptp(means, axis=0).max() <= 1e-12 * np.abs(means).max() and np.ptp(constants) < 1e-9):
        return None
    return Const(means[0]), (constants[0] + outside) / 2 - size * LOG_ROOT_TWO_PI


def _improper(names: list[str]) -> str:
    return f"the posterior is improper: neither prior nor data pin down {', '.join(map(user_name, names))}"


def _through(
    point: dict[str, Expr], log_density: Expr, rows: int, touched: list[Term], origin: str
) -> list[Term]:
    """At any one point, marginal = joint / conditional."""
    return [*rewritten(touched, substitution(point)), *terms_of(-log_density, rows, origin)]


def _conjugate(graph: Graph, law: Conjugate, touched: list[Term]) -> tuple[list[Term], list[Term]]:
    """The terms that go, and those that take their place."""
    variable, family, origin = law.variable, law.family, user_name(law.variable.name)
    events = family.events(variable)
    normalised = variable.name in graph.factors and graph.factors[variable.name].normalised
    increments = totals(family, [c for c in law.contributions if c.origin != origin], with_base=False)
    added = family.must_be_positive(variable, *family.parameters(variable, *increments))
    for needed, extra in zip(family.must_be_positive(variable, *law.parameters), added, strict=True):
        if isinstance(needed, Const) and not needed.positive:
            raise Improper(_improper([variable.name]))
        if not (needed.positive or (normalised and extra.bounds[0] >= 0)):
            raise Declined("its conditional may be improper for some values of the other variables")
    if centre := family.centre(*law.parameters):
        return touched, _through({variable.name: centre[0]}, centre[1], events, touched, origin)
    rests = [(term, rest) for term, rest in law.rests if not (normalised and term.origin == origin)]
    new = [part for term, rest in rests for part in terms_of(rest, term.weight, term.origin)]
    if not normalised:
        return touched, new + terms_of(family.log_normaliser(variable, *law.parameters), events, origin)
    prior = family.parameters(variable, *totals(family, [c for c in law.contributions if c.origin == origin]))
    constants = [
        t for t in graph.terms if t.origin == origin and t not in touched and not is_op(t.expr, "require")
    ]
    evidence = family.log_evidence(variable, prior, law.parameters, increments)
    return touched + constants, new + terms_of(evidence, events, origin)


def candidates(
    graph: Graph, reasons: dict[str, str] | None = None, most_cells: int = MOST_CELLS
) -> Iterator[Conditional]:
    """Every block with a known conditional, largest first. `reasons` collects why the others have none."""
    blocks = quadratic_blocks(graph)
    joined = {name for block in blocks for name in block}
    blocks += [(name,) for name in graph.variables if name not in joined]
    # Children before parents among equals: summing out a leaf links nothing new.
    depth = {name: i for i, name in enumerate(graph.variables)}
    blocks.sort(key=lambda block: (-sum(graph.variables[name].size for name in block), -depth[block[-1]]))
    for block in blocks:
        try:
            yield conditional(graph, block, most_cells)
        except Declined as reason:
            if reasons is not None:
                reasons.update(dict.fromkeys(block, str(reason)))
            blocks += [(name,) for name in block] if len(block) > 1 else []

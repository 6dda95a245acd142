"""Read the terms of a density as functions of linear predictors, and choose the block in which they are."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from bayes_pp.conjugacy.normal.quadratic import AffineProduct, affine_form, products
from bayes_pp.conjugacy.statistics import Form
from bayes_pp.expr.algebra import add, is_op, mul, split_power
from bayes_pp.expr.nodes import Apply, Const, Expr, Reduce, Ref, Unknown
from bayes_pp.expr.rows import elements
from bayes_pp.graph.factors import Variable
from bayes_pp.graph.terms import Term
from bayes_pp.native.codegen.optimise import unrolled

MOST_PREDICTORS = 8  # in one term; the work of fitting grows as their square
# A variable this small that multiplies others is a scale, and is better moved with them in tow.
LARGEST_SCALE = 6


@dataclass(frozen=True, eq=False)
class Curved:
    """A term that is not quadratic. Row by row it is `expr`, in which `stand_ins` replace the predictors."""

    term: Term
    expr: Expr
    stand_ins: list[Unknown]
    predictors: list[Expr]
    forms: list[Form]


type Piece = list[AffineProduct] | Curved


@dataclass(frozen=True)
class Structure:
    """How each term reads a block of variables."""

    block: tuple[Variable, ...]
    pieces: dict[Term, Piece]

    @property
    def products(self) -> list[AffineProduct]:
        return [product for piece in self.pieces.values() if isinstance(piece, list) for product in piece]

    @property
    def curved(self) -> list[Curved]:
        return [piece for piece in self.pieces.values() if isinstance(piece, Curved)]

    def forms(self) -> Iterator[tuple[Form, int]]:
        """Every affine form, with its number of rows."""
        for product in self.products:
            yield product.left, product.rows
            if not product.square:
                yield product.right, product.rows
        for curved in self.curved:
            yield from ((form, curved.term.rows) for form in curved.forms)

    def weights(self, origins: Collection[str] | None = None) -> set[str]:
        """The variables that weigh the quadratic terms, of all factors or of those named."""
        return {
            name
            for term, piece in self.pieces.items()
            if isinstance(piece, list) and (origins is None or term.origin in origins)
            for product in piece
            if product.right.parts
            for name in product.weight.variables
        }

    def coefficients(self) -> set[str]:
        """The variables that multiply the block inside a predictor."""
        return {
            name for form, _ in self.forms() for part in form.parts for name in part.coefficient.variables
        }


def largest_block(
    terms: Sequence[Term], candidates: Sequence[Variable], priors: Collection[str]
) -> Structure:
    """Take in all variables but the scales of the others: large ones first, and children before parents.

    `priors` names the factors that are not likelihoods.
    """
    structure = Structure((), {})
    for variable in sorted(reversed(candidates), key=lambda variable: -variable.size):
        multiplies = variable.name in structure.weights() | structure.coefficients()
        if variable.name in structure.weights(priors) or (multiplies and variable.size <= LARGEST_SCALE):
            continue
        structure = _with_variable(structure, variable, terms, priors) or structure
    return structure


def _with_variable(
    structure: Structure, variable: Variable, terms: Sequence[Term], priors: Collection[str]
) -> Structure | None:
    block = (*structure.block, variable)
    names = frozenset(member.name for member in block)
    pieces = dict(structure.pieces)
    for term in terms:
        if variable.name in term.expr.variables and not is_op(term.expr, "require"):
            piece = products(term, names) or _curved(term, names, is_prior=term.origin in priors)
            if piece is None:
                return None
            pieces[term] = piece
    return Structure(block, pieces)


class _NotRowByRow(Exception):
    """The block enters a long reduction or a function of whole arrays, other than linearly."""


def _curved(term: Term, block: frozenset[str], is_prior: bool) -> Curved | None:
    found: dict[Expr, tuple[Ref, Form]] = {}
    done: dict[Expr, Expr] = {}

    def stand_in(node: Expr) -> Expr | None:
        if node not in found and -node in found:
            return -found[-node][0]
        if node not in found and (form := affine_form(node, term.rows, block)):
            found[node] = elements(Unknown(f"\0predictor {len(found)}", term.rows)), form
        return found[node][0] if node in found else None

    def visit(node: Expr) -> Expr:
        if block.isdisjoint(node.variables):
            return node
        if node not in done:
            done[node] = stand_in(node) or opened(node)
        return done[node]

    def opened(node: Expr) -> Expr:
        if len(found) > MOST_PREDICTORS:
            raise _NotRowByRow
        if isinstance(node, Reduce) and (formula := unrolled(node)):
            return visit(formula)
        if not isinstance(node, Apply):
            raise _NotRowByRow
        if is_prior and (standardised := _standardised(node, block)):
            return Apply(standardised.op, tuple(map(visit, standardised.args)))
        if node.op != "add":
            return Apply(node.op, tuple(map(visit, node.args)))
        linear = [part for part in node.args if affine_form(part, term.rows, block)]
        return add(visit(add(*linear)), *[visit(part) for part in node.args if part not in linear])

    try:
        expr = visit(term.expr)
    except _NotRowByRow:
        return None
    if len(found) > MOST_PREDICTORS:
        return None
    stand_ins = [reference.unknown for reference, _ in found.values()]
    return Curved(term, expr, stand_ins, list(found), [form for _, form in found.values()])


def _standardised(node: Apply, block: frozenset[str]) -> Apply | None:
    """x² / s² as (x / s)² and |x| / s as |x / s|, so that the stand-in of a prior follows its scale."""
    inside = [factor for factor in node.args if not block.isdisjoint(factor.variables)]
    scale = mul(*[factor for factor in node.args if factor not in inside])
    if node.op != "mul" or len(inside) != 1 or not (scale.variables and scale.positive):
        return None
    base, exponent = split_power(inside[0])
    if exponent == 2:
        return Apply("power", (base * scale**0.5, Const(2.0)))
    return Apply("abs", (base.children[0] * scale,)) if exponent == 1 and is_op(base, "abs") else None

"""Choose the loops that compute some results of a tape."""

from collections import Counter
from collections.abc import Iterable, Sequence

from bayes_pp.expr.algebra import is_op
from bayes_pp.expr.nodes import Apply, Expr, Reduce, Ref, Scatter, Unknown
from bayes_pp.expr.operations import OPERATIONS
from bayes_pp.expr.rows import is_identity

from .optimise import with_children
from .tape import Tape

# From this many rows on, saving a pass over memory is worth compiling a loop that few models share.
FUSED_FROM = 256
# A loop over more arrays than this may not be vectorised, as each could overlap the one that is written.
MOST_ARRAYS = 6

type Definitions = dict[Unknown, Expr]


def schedule(tape: Tape, jobs: Sequence[Sequence[Expr]]) -> tuple[Definitions, list[Definitions]]:
    """What all jobs need that the moving variables leave unchanged, and then the rest of each job."""
    rests = []
    read = set()
    for wanted in jobs:
        moving = {u: expr for u, expr in _needed(tape, _names(wanted)).items() if u.name in tape.moving}
        rests.append(_fused(moving, kept=_names(wanted)))
        read |= _names([*wanted, *moving.values()]) - tape.moving
    return _fused(_needed(tape, read), kept=read), rests


def _names(exprs: Iterable[Expr]) -> set[str]:
    return {name for expr in exprs for name in expr.variables}


def _needed(tape: Tape, wanted: set[str]) -> Definitions:
    needed = set(wanted)
    for unknown, expr in reversed(tape.entries.items()):
        if unknown.name in needed:
            needed |= expr.variables
    return {unknown: expr for unknown, expr in tape.entries.items() if unknown.name in needed}


def _fused(entries: Definitions, kept: set[str]) -> Definitions:
    """Write each long, cheap result that is used once into the loop that uses it."""
    uses = Counter(name for expr in entries.values() for child in expr.children for name in child.variables)
    uses.update(kept)
    result: Definitions = {}
    for unknown, expr in entries.items():
        children = list(expr.children)
        for k, child in enumerate(children):
            if not (isinstance(child, Ref) and child.unknown in result and uses[child.name] == 1):
                continue
            arrays = sum(map(_arrays, children)) + _arrays(result[child.unknown]) - 1
            if _fusible(expr, child, result[child.unknown]) and arrays <= MOST_ARRAYS:
                children[k] = result.pop(child.unknown)
        result[unknown] = with_children(expr, children)
    return result


def _fusible(user: Expr, use: Ref, definition: Expr) -> bool:
    """A costly function keeps a loop to itself, since it takes long to compile."""
    long = use.size >= FUSED_FROM and is_identity(use.index, use.unknown.size)
    return long and _cheap(definition) and (_cheap(user) or isinstance(user, Reduce | Scatter))


def _cheap(expr: Expr) -> bool:
    if is_op(expr, "power"):
        return expr.children[1].bounds[0] == 2
    return isinstance(expr, Apply) and not OPERATIONS[expr.op].costly


def _arrays(expr: Expr) -> int:
    return sum(map(_arrays, expr.children)) if isinstance(expr, Apply) else int(expr.size > 1)

"""Wire a plan into compiled routines."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayes_pp.conjugacy.conditional import Conjugate, Finite
from bayes_pp.conjugacy.conditionals.gaussian import Gaussian
from bayes_pp.expr.algebra import add
from bayes_pp.expr.incidence import links
from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import group_sum, substitution, take
from bayes_pp.graph.charts import Chart, chart_of
from bayes_pp.graph.factors import Term, Variable, rewritten
from bayes_pp.native.optimise import cost
from bayes_pp.native.pointers import call, unpack
from bayes_pp.native.positional import kernel
from bayes_pp.native.program import Program
from bayes_pp.native.routine import Buffer, Routine
from bayes_pp.sampler.planning.updates import Kind, Plan, Update
from bayes_pp.sampler.steps.direct import draw_from
from bayes_pp.sampler.steps.discrete import Linked, draw_linked, enumerate_each, trade_pairs
from bayes_pp.sampler.steps.dragged import Drag
from bayes_pp.sampler.steps.joint import Effort, move_jointly
from bayes_pp.sampler.steps.slicing import slice_each

NANOSECONDS_PER_DRAW, PASSES_PER_DRAG = 12, 4
NEXT_SWEEP, FAILED = 0, 1


@dataclass
class Sweep:
    """`run(j)` continues a chain up to sweep j; `keep(0)` records its present state as the first draw.

    `relabel(0)` updates the discrete variables alone. If one of these gives NaN,
    `owners[progress[FAILED]]` is at fault.
    """

    program: Program
    charts: dict[str, Chart]
    traces: dict[str, Buffer] = field(default_factory=dict)
    progress: Buffer = field(default_factory=lambda: Buffer(2, dtype=np.int64))
    owners: list[str] = field(default_factory=list)
    run: Routine = field(init=False)
    keep: Routine = field(init=False)
    relabel: Routine = field(init=False)


def compile_sweep(
    plan: Plan, outputs: Sequence[str], tune: int, draws: int, thin: int, inputs: Sequence[Variable] = ()
) -> Sweep:
    """Each variable's value lives in `program.state`; so do the coordinates of those in `charts`.

    `inputs` are variables that the terms read, but that the caller sets and the plan does not update.
    """
    program, model = Program(), plan.model
    program.allocate(inputs)
    moved = [
        v
        for update in plan.sweep
        if update.kind in (Kind.JOINT, Kind.SLICE, Kind.DRAGGED)
        for v in update.variables
    ]
    sweep = Sweep(program, {v.name: chart for v in moved if (chart := chart_of(v)) is not None})
    redrawn = _needed(plan.collapsed, [model.outputs[name].expr for name in outputs])
    # Larger groups first: a pair move needs its variables side by side, and they have single updates too.
    for update in sorted(plan.sweep + redrawn, key=lambda update: update.kind is not Kind.PAIRS):
        new = [v for v in update.variables if v.name not in program.state]
        program.allocate([_moving(v, sweep.charts) for v in new])
        program.allocate([v for v in new if v.name in sweep.charts])

    # The redraws see the same formulas as the collapsed density did, so they can reuse its factorisations.
    write = substitution({name: chart.value for name, chart in sweep.charts.items()})
    other_work = (
        sum(NANOSECONDS_PER_DRAW * v.size for update in plan.sweep + redrawn for v in update.variables) * thin
    )
    stages: list[list[Routine]] = [[], [], []]

    def append(stage: int, owner: str, routines: list[Routine]) -> None:
        stages[stage] += routines
        sweep.owners += [owner] * len(routines)

    continuous = 0
    for previous, update in zip([None, *plan.sweep], plan.sweep, strict=False):
        dragged = previous if previous and previous.kind is Kind.DRAGGED else None
        if update.kind is not Kind.DRAGGED:
            owner = f"{dragged.label} or {update.label}" if dragged else update.label
            append(0, owner, _routines(update, dragged, plan, sweep, tune, other_work))
        continuous = continuous if update.variables[0].discrete else len(stages[0])
    for update in redrawn:
        law = update.law
        assert isinstance(law, Conjugate | Finite | Gaussian)
        law = (
            replace(law, precision=write(law.precision), shift=write(law.shift))
            if isinstance(law, Gaussian)
            else law
        )
        append(1, update.label, draw_from(law, program))
    for name in outputs:
        output = model.outputs[name]
        trace = sweep.traces[name] = Buffer(
            draws * output.size, dtype=np.int64 if name in model.integer_outputs else np.float64
        )
        append(2, name, program.store([(trace, output.expr, output.size)], row_j=True) if output.size else [])
    ends = np.cumsum([len(stage) for stage in stages]).tolist()
    routines = [routine for stage in stages for routine in stage]
    sweep.run = _run(routines, 0, *ends, tune, thin, sweep.progress)
    sweep.keep = _run(routines, ends[0], *ends, 0, 1, sweep.progress)
    sweep.relabel = _run(routines, continuous, *[ends[0]] * 3, 0, 1, sweep.progress)
    return sweep


@kernel
def _run(args: Any, stop: int) -> float:
    routines, first, updates, redraws, everything, tune, thin, progress = unpack(args, "InnnnnnI")
    for sweep in range(progress[NEXT_SWEEP] if stop else 0, max(stop, 1)):
        kept = sweep >= tune and (thin == 1 or (sweep - tune + 1) % thin == 0)
        draw = sweep - tune if thin == 1 else (sweep - tune) // thin
        for k in range(first, everything if kept else updates):
            result = call(routines[k], sweep if k < redraws else draw)
            if result != result:
                progress[FAILED] = k
                return result
    progress[NEXT_SWEEP] = max(stop, progress[NEXT_SWEEP])
    return 0.0


def _needed(collapsed: list[Update], outputs: list[Expr]) -> list[Update]:
    """A collapsed block is redrawn only if a kept value depends on it."""
    wanted, result = set[str]().union(*[output.variables for output in outputs]), list[Update]()
    for update in reversed(collapsed):
        if update.law is not None and not wanted.isdisjoint(update.names):
            wanted |= update.law.parents
            result.insert(0, update)
    return result


def _moving(variable: Variable, charts: dict[str, Chart]) -> Variable:
    return charts[variable.name].coordinates if variable.name in charts else variable


def _routines(
    update: Update, dragged: Update | None, plan: Plan, sweep: Sweep, tune: int, other_work: float
) -> list[Routine]:
    program, law = sweep.program, update.law
    if law is not None:
        return draw_linked(law, program) if isinstance(law, Linked) else draw_from(law, program)
    own = (*update.variables, *(dragged.variables if dragged else ()))
    charts = {v.name: sweep.charts[v.name] for v in own if v.name in sweep.charts}
    variables = [_moving(variable, charts) for variable in update.variables]
    moving = {_moving(variable, charts).name for variable in own}
    terms = (update.graph or plan.graph).touching(v.name for v in own)
    terms = [*rewritten(terms, substitution({name: chart.value for name, chart in charts.items()}))]
    terms += [term for chart in charts.values() for term in chart.log_jacobian]
    terms = [term for term in terms if not moving.isdisjoint(term.expr.variables)]
    if update.kind is Kind.ENUMERATE:
        return enumerate_each(variables[0], _by_element(terms, variables[0]), program)
    if update.kind is Kind.PAIRS:
        return trade_pairs(variables, _total(terms), program)
    if update.kind is Kind.SLICE:
        routines = slice_each(variables[0], _by_element(terms, variables[0]), program, tune)
    else:
        total = _total(terms)
        routines, density = program.function(total, moving)
        d, after = sum(v.size for v in variables), []
        if dragged:
            block = _moving(dragged.variables[0], charts)
            local = _by_element(terms, block)
            drag = Drag(block, local, variables[0], d, program, tune)
            routines += drag.before(slice_each(block, local, program, tune))
            density, after = drag.density([density]), [drag.density([])]
        effort = Effort.beside(other_work, cost(total) * (PASSES_PER_DRAG if dragged else 1))
        alone = total.variables <= {v.name for v in variables}
        routines += [
            move_jointly(variables[0], d, density, program, tune, effort, alone, bool(dragged)),
            *after,
        ]
    sizes = {variable.name: variable.size for variable in own}
    return routines + program.store(
        [(program.state[name], c.value, sizes[name]) for name, c in charts.items()]
    )


def _total(terms: list[Term]) -> Expr:
    return add(*[group_sum(term.weighted, 0, term.rows, 1) for term in terms])


def _by_element(terms: list[Term], variable: Variable) -> Expr:
    """For each element, the sum of the rows that it touches."""
    sums = []
    for term in (term for term in terms if variable.name in term.expr.variables):
        row, element = links(term.expr, term.rows, variable.name, variable.size)
        sums.append(group_sum(term.weight[row] * take(term.expr, row), element, len(row), variable.size))
    return add(*sums)

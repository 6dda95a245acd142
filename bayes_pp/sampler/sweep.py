"""Compile a plan into the routines that run a chain."""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from bayes_pp.expr.nodes import Expr
from bayes_pp.expr.rows import substitution
from bayes_pp.graph.factors import Graph, Variable
from bayes_pp.native.kernel import Callees, Integers, kernel, sequence
from bayes_pp.native.memory import Layout
from bayes_pp.native.pointers import call
from bayes_pp.native.program import Program, Store
from bayes_pp.native.routine import Buffer, Routine
from bayes_pp.sampler.planning.plan import Plan
from bayes_pp.sampler.steps.direct import DirectDraw
from bayes_pp.sampler.steps.history import History
from bayes_pp.sampler.steps.step import (
    FAILED,
    NANOSECONDS_PER_DRAW,
    NEXT_SWEEP,
    PASSES,
    THIN,
    TUNING_ENDS,
    Context,
)

LOG_DENSITY = "\0lp"  # an output that no model can name
WATCHED_PER_VARIABLE = 8  # elements, whose path tells how fast a chain moves
MOST_WATCHED = 64
WATCHED_SWEEPS = 4096


class CompiledSweep:
    """The compiled form of a plan, which keeps the named outputs. It serves any number of chains and runs.

    `inputs` are variables that the terms read, but that the caller sets and the plan does not update.
    `as_written` is the model before any change of coordinates.

    Attributes:
        run: continues a chain up to sweep j, and writes the kept draws to the `traces` and `statistics`.
        keep: writes the present state as the first draw.
        update_integers: updates the integer variables alone.
        owners: if `run` or `keep` gives NaN, the clock's FAILED entry says which of these is at fault.
    """

    def __init__(
        self,
        plan: Plan,
        outputs: Sequence[str],
        inputs: Sequence[Variable] = (),
        as_written: Graph | None = None,
    ) -> None:
        self.transforms = {
            name: transform for step in plan.sweep for name, transform in step.transforms.items()
        }
        redrawn = redrawn_for(plan, [plan.model.outputs[name].expr for name in outputs])
        moved = [variable for step in [*plan.sweep, *redrawn] for variable in step.variables]
        self.program = Program(
            [*inputs, *moved, *[transform.coordinates for transform in self.transforms.values()]]
        )
        drawn = sum(v.size for step in [*plan.sweep, *redrawn] if step.exact for v in step.variables)
        context = Context(self.program, self.transforms, NANOSECONDS_PER_DRAW * drawn)
        self.clock = context.clock
        self.work = context.work
        self.steps = [step.compile(context) for step in plan.sweep]
        self.watched = History(self.program.values, self._watched(plan), WATCHED_SWEEPS)
        self.owners = [step.label for step in [*plan.sweep, *redrawn]]
        self.traces: dict[str, Buffer] = {}
        self.statistics: dict[str, Buffer] = {}

        routines = [step.routine for step in self.steps]
        routines += [step.compile(context).routine for step in redrawn]
        routines += self._recording(plan, outputs, as_written or plan.model)
        self.tuners = [tuner for step in self.steps for tuner in step.tuners]
        while_tuning = [
            self.watched.record,
            *[routine for tuner in self.tuners for routine in tuner.recorders],
        ]
        shared = {"routines": routines, "count": len(routines), "clock": self.clock}
        self.run = _run(**shared, moves=len(self.steps), while_tuning=[sequence(while_tuning)])
        self.keep = _in_order(**shared, first=len(self.steps))
        integers = [step.variables[0].discrete for step in plan.sweep]
        self.update_integers = sequence([step.routine for step in itertools.compress(self.steps, integers)])
        helpers = [routine for tuner in self.tuners for routine in tuner.helpers]
        external = [*self.traces.values(), *self.statistics.values()]
        self.layout = Layout([self.run, self.keep, self.update_integers, *helpers], external)

    def _watched(self, plan: Plan) -> np.ndarray:
        names = [
            self.transforms[name].coordinates.name if name in self.transforms else name
            for name in plan.graph.variables
        ]
        chosen = [evenly_spaced(self.program.positions([name]), WATCHED_PER_VARIABLE) for name in names]
        return evenly_spaced(np.concatenate([np.zeros(0, dtype=np.int64), *chosen]), MOST_WATCHED)

    def _recording(self, plan: Plan, outputs: Sequence[str], as_written: Graph) -> list[Routine]:
        routines = []
        for name in outputs:
            output = plan.model.outputs[name]
            trace = Buffer(output.size, dtype=np.int64 if name in plan.model.integer_outputs else np.float64)
            self.traces[name] = trace
            if name == LOG_DENSITY:
                expr = self._known_log_density(plan) or output.expr
            else:
                prepare, expr = self._from_stored_values(plan, as_written, name)
                routines += prepare
            if output.size:
                routines += self.program.store([Store(trace, expr, output.size)], row_j=True)
        for step in self.steps:
            for name, counter in step.counters.items():
                trace = self.statistics.setdefault(name, Buffer(1, dtype=np.int64))
                routines.append(_count(counter=counter, trace=trace))
        return routines

    def _from_stored_values(self, plan: Plan, as_written: Graph, name: str) -> tuple[list[Routine], Expr]:
        """An output, and the routines that must run before it.

        Two formulas for one element can round differently, which would make x == max(x) false. So a
        comparison reads a variable that is held by its coordinates only after that has been written out.
        """
        written = as_written.outputs[name].expr
        if not any(node.boolean for node in written.walk()):
            return [], plan.model.outputs[name].expr
        stored = {}
        stores = []
        for other in sorted(written.variables - self.program.state.keys()):
            value = plan.model.outputs[other]
            stored[other] = self.program.temporary(value.size)
            stores.append(Store(self.program.state[stored[other].name], value.expr, value.size))
        return self.program.store(stores), substitution(stored)(written)

    def _known_log_density(self, plan: Plan) -> Expr | None:
        """The model's log-density from that of the last step, which spares a pass over the data."""
        changed_variables = not plan.model.variables.keys() <= plan.model.outputs.keys()  # with a Jacobian
        if plan.collapsed or changed_variables or not self.steps or self.steps[-1].log_density is None:
            return None
        return self.steps[-1].log_density()


def redrawn_for(plan: Plan, outputs: Iterable[Expr]) -> list[DirectDraw]:
    """The collapsed blocks on which these values depend, in the order in which they are drawn."""
    wanted = {name for output in outputs for name in output.variables}
    needed = []
    for step in reversed(plan.collapsed):
        if not wanted.isdisjoint(step.names):
            wanted |= step.law.parents
            needed.append(step)
    return needed[::-1]


def evenly_spaced(items: np.ndarray, most: int) -> np.ndarray:
    return items[:: max(math.ceil(len(items) / most), 1)]


@kernel
def _run(
    stop: int, routines: Callees, count: int, clock: Integers, moves: int, while_tuning: Callees
) -> float:
    """The first `moves` routines make a pass. The others redraw the collapsed blocks and keep the draw."""
    for sweep in range(clock[NEXT_SWEEP], stop):
        for _ in range(clock[PASSES]):
            for k in range(moves):
                if math.isnan(call(routines[k], sweep)):
                    clock[FAILED] = k
                    return math.nan
        since_tuning = sweep + 1 - clock[TUNING_ENDS]
        draws = since_tuning if clock[THIN] == 1 else since_tuning // clock[THIN]
        if since_tuning <= 0:
            call(while_tuning[0], sweep)
        elif draws * clock[THIN] == since_tuning:
            for k in range(moves, count):
                if math.isnan(call(routines[k], draws - 1)):
                    clock[FAILED] = k
                    return math.nan
    clock[NEXT_SWEEP] = stop
    return 0.0


@kernel
def _in_order(j: int, routines: Callees, count: int, clock: Integers, first: int) -> float:
    for k in range(first, count):
        if math.isnan(call(routines[k], j)):
            clock[FAILED] = k
            return math.nan
    return 0.0


@kernel
def _count(draw: int, counter: Integers, trace: Integers) -> float:
    trace[draw] += counter[0]
    counter[0] = 0
    return 0.0

"""A graph with its plan and its compiled sweeps, ready to be run any number of times."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import psutil

from bayes_pp.bridge.interrupts import until_interrupted
from bayes_pp.conjugacy.collapse import Improper
from bayes_pp.expr.tensors import Tensor
from bayes_pp.graph.coordinates.noncentring import non_centred
from bayes_pp.graph.coordinates.rotation import in_rotated_coordinates
from bayes_pp.graph.coordinates.sums import in_summed_coordinates
from bayes_pp.graph.factors import Graph
from bayes_pp.graph.finding import Finding
from bayes_pp.graph.terms import total
from bayes_pp.native.arrays.solver import NEARLY_SINGULAR, SINGULAR, SOLVES
from bayes_pp.native.routine import Buffer
from bayes_pp.posterior.modes.result import Survey
from bayes_pp.posterior.modes.start_states import NoStart
from bayes_pp.posterior.modes.structure import is_log_concave_given_scales
from bayes_pp.posterior.modes.survey import ONE_MODE_PRESUMED, survey_modes
from bayes_pp.posterior.modes.symmetries.symmetry import Symmetry
from bayes_pp.posterior.propriety.findings import improper_findings
from bayes_pp.sampler.modes.copies import canonical_draws, keeps_density, names_to_keep, shuffled
from bayes_pp.sampler.modes.doubts import doubt, refuse_frozen_chains
from bayes_pp.sampler.modes.listing import with_states_listed
from bayes_pp.sampler.modes.planning import jumps_pay, plan_jumps
from bayes_pp.sampler.planning.plan import Plan
from bayes_pp.sampler.planning.planner import plan_sweep
from bayes_pp.sampler.steps.direct import DirectDraw

from .chain import Chain
from .options import Options
from .pilot import PILOT_DRAWS, Pilot, run_within
from .race import faster_plan
from .run import GibbsRun, second_run
from .start import Start, starting_states
from .sweep import LOG_DENSITY, CompiledSweep, redrawn_for
from .threads import one_blas_thread, run_chains

PILOT_SEED = 0
ALWAYS_FITS = 2**27  # bytes
# If more than this share of a block's factorisations were nearly singular, and some were refused, then the
# posterior goes on where floating point cannot follow it.
TOLERATED_NEARLY_SINGULAR = 0.002


class CutOff(ValueError):
    """Rounding kept the chains out of a part of the posterior."""


class GibbsSampler:
    """A `simulated` graph has data drawn from its own prior, and is one of many that are sampled briefly.

    It gets no pilot runs, and no search for the modes that only a conflict with the prior would cause.
    """

    def __init__(self, graph: Graph, collapse: bool = True, simulated: bool = False) -> None:
        self.graph = graph
        self._simulated = simulated
        self._collapse = collapse
        self._sweeps: dict[tuple[Plan, tuple[str, ...]], CompiledSweep] = {}

    @cached_property
    def survey(self) -> Survey:
        if self._simulated and is_log_concave_given_scales(self.graph):
            return ONE_MODE_PRESUMED
        return survey_modes(self.graph)

    @cached_property
    def plan(self) -> Plan:
        if self._collapse and not (self._simulated or self._jumps):
            # A model that cannot be sampled gets its error from the run itself.
            with suppress(Improper, NoStart):
                return faster_plan(self._with_log_density(), self._usual_plan, self._pilot)
        return self._usual_plan

    @cached_property
    def _usual_plan(self) -> Plan:
        if self._jumps:
            return plan_jumps(self._with_log_density(), self.survey)
        graph = self._with_log_density()
        if not self._collapse:
            return plan_sweep(graph, collapse=False)
        return with_states_listed(plan_sweep(in_rotated_coordinates(in_summed_coordinates(graph)[0])))

    def refuse_if_improper(self) -> None:
        """A finite run would hide an improper posterior, by drifting slowly."""
        if self._impropriety:
            raise Improper(" ".join(map(str, self._impropriety)))

    @cached_property
    def _impropriety(self) -> list[Finding]:
        return improper_findings(self.graph, spikes=False)

    def sample(self, names: Sequence[str], options: Options, log_density: bool = True) -> GibbsRun:
        """Draws of the named variables and Deterministics."""
        self._check(names, options)
        try:
            return self._sample(self.plan, names, options, log_density)
        except CutOff:
            return self._sample(self._non_centred_plan, names, options, log_density)

    @property
    def _jumps(self) -> bool:
        return self._collapse and jumps_pay(self.survey)

    def _symmetries(self, options: Options) -> list[Symmetry]:
        """Those whose copies the draws are spread over. Starting values for a variable choose its copy."""
        chosen = {name for start in options.starts for name in start}
        return [s for s in self.survey.symmetries if self._collapse and chosen.isdisjoint(s.variables)]

    @cached_property
    def _non_centred_plan(self) -> Plan:
        return plan_sweep(non_centred(self._with_log_density()), self._collapse)

    def _with_log_density(self) -> Graph:
        output = Tensor(total(self.graph.terms), ())
        return replace(self.graph, outputs={**self.graph.outputs, LOG_DENSITY: output})

    def _check(self, names: Sequence[str], options: Options) -> None:
        if not self.graph.variables:
            raise ValueError("the model has no free variable to sample")
        for name in names:
            if name not in self.graph.outputs:
                raise ValueError(
                    f"var_names: {name!r} is neither a free variable nor a Deterministic of the model"
                )
        sizes = {name: 8 * options.chains * options.draws * self.graph.outputs[name].size for name in names}
        needed = sum(sizes.values())
        if needed > ALWAYS_FITS and needed > (free := psutil.virtual_memory().available):
            largest = max(sizes, key=sizes.__getitem__)
            raise ValueError(
                f"the draws would take {needed / 1e9:.1f} GB, mostly for {largest}, but {free / 1e9:.1f} GB "
                "are free: keep fewer with var_names, or take fewer draws and raise thin"
            )

    def _sample(self, plan: Plan, names: Sequence[str], options: Options, log_density: bool) -> GibbsRun:
        """A run that tuned itself and yet has not converged is taken for more tuning, once."""
        entropy = np.random.default_rng(options.random_seed).integers(2**63, size=2).tolist()
        seeds = np.random.SeedSequence(entropy)
        shuffling, *by_chain = seeds.spawn(1 + 2 * options.chains)
        rngs = [np.random.default_rng(seed) for seed in by_chain[::2]]
        starts = starting_states(self.graph, plan, self.survey, options.starts, rngs)
        kept = names_to_keep(self.graph, self._symmetries(options), names)
        sweep = self._sweep(plan, kept, log_density)

        began = time.perf_counter()
        run = self._run(plan, sweep, starts, by_chain[1::2], options, repeats=self._collapse)
        if self._collapse and (longer := second_run(run, options, time.perf_counter() - began)):
            with until_interrupted():
                ends = [Start(state, labels_follow=False) for state in run.ends]
                second = self._run(plan, sweep, ends, seeds.spawn(options.chains), longer, repeats=False)
                run = run.followed_by(second)

        draws = shuffled(self.graph, run.symmetries, run.draws, np.random.default_rng(shuffling))
        return replace(run, draws={name: draws[name] for name in names})

    def _run(
        self,
        plan: Plan,
        sweep: CompiledSweep,
        starts: Sequence[Start],
        seeds: Sequence[np.random.SeedSequence],
        options: Options,
        repeats: bool,
    ) -> GibbsRun:
        chains, arrays = self._new_chains(sweep, starts, seeds, options, repeats)
        run_chains(chains, options.draws, options.threads, options.progressbar, options.time_limit)
        draws, statistics = _kept(plan, sweep, arrays, min(chain.draws for chain in chains))
        _refuse_if_cut_off(plan, sweep, chains)
        refuse_frozen_chains(plan, draws)

        ends = [chain.state(plan.graph.variables) for chain in chains]
        symmetries = [s for s in self._symmetries(options) if keeps_density(s, plan.graph, ends)]
        return GibbsRun(
            plan=plan,
            draws=draws,
            statistics=statistics,
            tuned=max(chain.tuned for chain in chains),
            passes=max(chain.passes for chain in chains),
            ends=ends,
            symmetries=symmetries,
            comparable=canonical_draws(self.graph, symmetries, draws),
            doubt=doubt(self.graph, self.survey, draws, jumping=self._jumps and plan is self.plan),
        )

    def _pilot(self, plan: Plan, budget: float) -> Pilot:
        options = Options(PILOT_DRAWS, tune=None, chains=1)
        start, seed = np.random.SeedSequence(PILOT_SEED).spawn(2)
        starts = starting_states(
            self.graph, plan, self.survey, options.starts, [np.random.default_rng(start)]
        )
        predicted = self.graph.predictions()
        names = [name for name in self.graph.variables if name not in predicted]
        sweep = self._sweep(plan, names, log_density=False)
        [chain], arrays = self._new_chains(sweep, starts, [seed], options, repeats=False)
        with one_blas_thread():
            work = run_within(chain, budget)
        draws, statistics = _kept(plan, sweep, arrays, chain.draws)
        flat = {name: values.reshape(chain.draws, -1).astype(float) for name, values in draws.items()}
        return Pilot(flat, work, bool(statistics["diverging"].any()))

    def _new_chains(
        self,
        sweep: CompiledSweep,
        starts: Sequence[Start],
        seeds: Sequence[np.random.SeedSequence],
        options: Options,
        repeats: bool,
    ) -> tuple[list[Chain], dict[Buffer, np.ndarray]]:
        """The chains, and the arrays that they will fill, with a row for each chain."""
        shape = options.chains, options.draws
        arrays = {trace: np.empty((*shape, trace.size), trace.dtype) for trace in sweep.traces.values()}
        arrays |= {trace: np.zeros(shape, trace.dtype) for trace in sweep.statistics.values()}
        chains = []
        for number, (start, seed) in enumerate(zip(starts, seeds, strict=True)):
            own = {trace: array[number] for trace, array in arrays.items()}
            chains.append(Chain(sweep, start.state, seed, own, options.tune, options.thin, repeats))
            if start.labels_follow:
                chains[-1].update_integers()
        return chains, arrays

    def _sweep(self, plan: Plan, names: Sequence[str], log_density: bool) -> CompiledSweep:
        outputs = tuple(dict.fromkeys(names))
        redrawn = redrawn_for(plan, [plan.model.outputs[name].expr for name in outputs])
        if log_density and len(redrawn) == len(plan.collapsed):  # it is not worth drawing a block for
            outputs += (LOG_DENSITY,)
        if (plan, outputs) not in self._sweeps:
            self._sweeps[plan, outputs] = CompiledSweep(plan, outputs, as_written=self.graph)
        return self._sweeps[plan, outputs]


def _kept(
    plan: Plan, sweep: CompiledSweep, arrays: dict[Buffer, np.ndarray], count: int
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The first `count` draws of each chain, and their statistics."""
    draws = {}
    for name, trace in sweep.traces.items():
        values = arrays[trace]
        draws[name] = values.reshape(*values.shape[:2], *plan.model.outputs[name].shape)[:, :count]
    statistics = {name: arrays[trace][:, :count] for name, trace in sweep.statistics.items()}
    chains = len(next(iter(arrays.values()), ()))
    statistics["diverging"] = statistics.get("diverging", np.zeros((chains, count))) > 0
    if LOG_DENSITY in draws:
        statistics["lp"] = draws.pop(LOG_DENSITY)
    return draws, statistics


def _refuse_if_cut_off(plan: Plan, sweep: CompiledSweep, chains: Sequence[Chain]) -> None:
    for pattern, solver in sweep.program.solvers.items():
        tally = np.sum([chain.memory[solver.tally] for chain in chains], axis=0)
        if tally[SINGULAR] and tally[NEARLY_SINGULAR] > TOLERATED_NEARLY_SINGULAR * tally[SOLVES]:
            steps = [step for step in [*plan.sweep, *plan.collapsed] if isinstance(step, DirectDraw)]
            blocks = [s.label for s in steps if s.law.normal and s.law.as_gaussian().pattern is pattern]
            block = blocks[0] if blocks else "a normal block"
            raise CutOff(
                f"the posterior reaches scales so far apart that the joint draw of {block} "
                "cannot be computed in floating point. Use priors that keep the scales within a factor of a "
                "million of each other, or write the effects as mean + scale × standard normal"
            )

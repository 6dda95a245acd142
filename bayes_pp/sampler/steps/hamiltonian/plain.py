"""Hamiltonian Monte Carlo on any smooth target, with a whitening learnt in tuning."""

from dataclasses import dataclass

from bayes_pp.native.gradient import Differentiated
from bayes_pp.native.kernel import sequence
from bayes_pp.sampler.steps.memo import Memo
from bayes_pp.sampler.steps.step import CompiledStep, Context
from bayes_pp.sampler.steps.target import TargetStep

from .low_rank import LowRank
from .trajectories import Trajectories


@dataclass(frozen=True, eq=False)
class Hamiltonian(TargetStep):
    differentiated: Differentiated

    description = "Hamiltonian Monte Carlo"

    def compile(self, context: Context) -> CompiledStep:
        program = context.program
        target = self.target
        whitening = LowRank(program, target.names)
        prepare, density, gradient = self.differentiated.compile(program, whitening.gradient)
        whitening.follow(sequence([*prepare, gradient]))
        current = Memo(
            program, sequence([*prepare, whitening.whiten, density]), [*target.names, *target.given]
        )
        trajectories = Trajectories(context, whitening, density, gradient, current, self.differentiated)
        return CompiledStep(
            target.around(program, [], current.across(trajectories.routine)),
            tuners=[trajectories],
            counters=trajectories.counters,
            log_density=lambda: target.of_graph(program.temporary(1, current.value)),
        )

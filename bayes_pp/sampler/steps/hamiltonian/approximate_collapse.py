"""Move a block's scales as if the block were integrated out, although it is only approximately normal.

Given the scales θ, the block x has a normal approximation, and so a whitening x = m(θ) + R(θ)⁻ᵀ z. The chain
runs on θ and z, which that makes nearly independent: Hamiltonian steps move z, and joint proposals move θ
with the block in tow (Knorr-Held and Rue 2002; Kleppe 2019). The change of variables is exact, so a poor
approximation costs speed and nothing else. It needs no derivative of the factorisation.
"""

from dataclasses import dataclass

from bayes_pp.native.gradient import Differentiated
from bayes_pp.native.kernel import Floats, kernel, sequence
from bayes_pp.sampler.steps.joint import JointMover
from bayes_pp.sampler.steps.memo import Memo
from bayes_pp.sampler.steps.step import CompiledStep, Context
from bayes_pp.sampler.steps.target import TargetStep

from .approximation import LaplaceWhitening, NormalApproximation
from .trajectories import Trajectories

# What a trajectory is worth, in gradients, when the scales' proposals are weighed against it.
GRADIENTS_PER_SWEEP = 3


@dataclass(frozen=True, eq=False)
class ApproximateCollapse(TargetStep):
    """The target holds the approximation's block and its scales. `differentiated` moves the block."""

    approximation: NormalApproximation
    differentiated: Differentiated

    @property
    def scales(self) -> list[str]:
        return [name for name in self.target.names if name not in self.approximation.spans]

    @property
    def description(self) -> str:
        how = "Hamiltonian Monte Carlo, guided by a normal approximation"
        return f"{how}, and joint proposals for the scales" if self.scales else how

    def compile(self, context: Context) -> CompiledStep:
        program = context.program
        target = self.target
        whitening = LaplaceWhitening(self.approximation, program, [*self.scales, *target.given])
        prepare, in_x, gradient = self.differentiated.compile(program, whitening.gradient, whitening.stores)
        whitening.follow(prepare)
        in_z = sequence([in_x, _read(value=whitening.log_volume)])
        refresh = sequence([whitening.update, whitening.whiten, in_x])
        current = Memo(program, refresh, [*target.names, *target.given])
        trajectories = Trajectories(context, whitening, in_z, gradient, current, self.differentiated)
        step = CompiledStep(trajectories.routine, counters=trajectories.counters, tuners=[trajectories])
        if self.scales:
            at_new_scales = sequence([whitening.update, whitening.colour, in_x])
            mover = JointMover(
                context, self.scales, at_new_scales, current.value, *self._nanoseconds(context)
            )
            step.tuners.insert(0, mover)
            # The last proposal may have been refused, so the block is put back where the scales say.
            step.routine = sequence([step.routine, mover.routine, whitening.update, whitening.colour])
        step.routine = target.around(program, [], current.across(step.routine))
        value = program.temporary(1, current.value) - program.temporary(1, whitening.log_volume)
        step.log_density = lambda: target.of_graph(value)
        return step

    def _nanoseconds(self, context: Context) -> tuple[float, float]:
        """For one proposal of the scales, and for the rest of the sweep."""
        gradient = self.differentiated.tape.nanoseconds + 2 * self.approximation.nanoseconds_to_transform
        proposal = self.approximation.nanoseconds_to_factorise + gradient / 2
        return proposal, GRADIENTS_PER_SWEEP * gradient + context.other_nanoseconds


@kernel
def _read(_: int, value: Floats) -> float:
    return value[0]

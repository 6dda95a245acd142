"""Textbook samplers, finite chains and planted faults, for teaching. The source is meant to be read."""

from bayes_pp.lab.course.catalogue import exercise
from bayes_pp.lab.course.sliders import sliders

from .diagnosis import FaultTable, diagnose, fault_table
from .faults import FAULTS, Fault
from .finite import FiniteChain
from .run import Run
from .samplers import gibbs, metropolis, metropolis_hastings
from .sweep import Sweep, step_sweep
from .targets import normal_mixture, two_modes
from .transitions import gibbs_chain, metropolis_chain

__all__ = [
    "FAULTS",
    "Fault",
    "FaultTable",
    "FiniteChain",
    "Run",
    "Sweep",
    "diagnose",
    "exercise",
    "fault_table",
    "gibbs",
    "gibbs_chain",
    "metropolis",
    "metropolis_chain",
    "metropolis_hastings",
    "normal_mixture",
    "sliders",
    "step_sweep",
    "two_modes",
]

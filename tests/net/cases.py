"""The model of each seed: a structure, filled with numbers and with data simulated from it."""

import itertools
import warnings
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from pymc.model.transform.conditioning import remove_value_transforms

from .density import Density, Simulator
from .grammar import World, grow

MODELS_PER_STRUCTURE = 20  # consecutive seeds share a structure, and so the cost of compiling it
PRIOR_DRAWS = 16  # these only tell the brute force where to begin
MOST_ATTEMPTS = 5
CONFLICT = 0.15  # the share of models whose data come from other parameters than the model's own
IMPORTS = "import numpy as np\nimport pymc as pm\nimport pytensor.tensor as pt\nfrom numpy import nan\n"


def literal(value):
    return f"np.array({value.tolist()})" if value.ndim else repr(value.item())


def typed(value):
    """The value as `pm.Data` stores it. A scalar is cut short, so that a script is easier to read."""
    value = np.asarray(value)
    if value.dtype.kind != "f":
        return value.astype("int32")
    return value if value.ndim else np.asarray(float(f"{value:.8g}"))


def storable(column):
    """PyMC keeps observed whole numbers in 32 bits."""
    return (abs(column) < (np.inf if column.dtype.kind == "f" else 2**31)).all()


def write(structure, values, *, constants=False, rows=slice(None)):
    """The source of a model. Its numbers are `pm.Data`, or constants; `rows` selects some of the data."""
    lines = []
    for name in structure.numbers:
        value = values[name]
        constant = f'pt.constant({literal(value)}, dtype="{value.dtype}")'
        lines.append(
            f"{name} = " + (constant if constants else f'pm.Data("{name}", np.array({value.tolist()}))')
        )
    lines += [f'{name} = pm.Data("{name}", {literal(values[name][rows])})' for name in structure.columns]
    lines += [f"{name}_data = {literal(values[name][rows])}" for name in structure.observed]
    return "with pm.Model() as model:\n" + "".join(f"    {line}\n" for line in lines + structure.statements)


def build(source):
    namespace = {}
    with warnings.catch_warnings(action="ignore"):  # PyMC announces each imputation
        exec(IMPORTS + source, namespace)
    return namespace["model"]


class Family:
    """What the models of one structure share."""

    def __init__(self, seed):
        self.structure = grow(seed)
        values = self.draw_numbers(World(np.random.default_rng(0)))
        for i, name in enumerate(self.structure.observed):
            # These only hold a place. They differ, since PyTensor would merge equal constants.
            values[name] = self.with_gap(name, np.arange(self.structure.rows) + 100.0 * i + 100)
        source = write(self.structure, values)
        self.model = build(source)
        self.density = Density(self.model)
        for flat, proper in self.structure.stand_ins.items():
            source = source.replace(flat, proper)
        self.simulator = Simulator(build(source))

    @cached_property
    def natural_density(self):
        """The density over the variables on their own scales, with a column for each factor."""
        return Density(remove_value_transforms(self.model), by_factor=True)

    def draw_numbers(self, world):
        rules = self.structure.numbers | self.structure.columns
        return {name: typed(rule(world)) for name, rule in rules.items()}

    def with_gap(self, name, column):
        if name not in self.structure.missing:
            return column
        return np.where(np.arange(len(column)) == self.structure.missing[name], np.nan, column)

    def simulate(self, rng):
        """Numbers of one order of magnitude, and the observations that they give."""
        for attempt in itertools.count():
            world = World(rng)
            numbers = self.draw_numbers(world)
            source = self.draw_numbers(world) | {name: numbers[name] for name in self.structure.columns}
            try:
                observed = self.simulator.observed(source if rng.random() < CONFLICT else numbers, rng)
                prior_draws = self.simulator.free(numbers, rng, PRIOR_DRAWS)
            except ValueError:  # NumPy refuses a parameter that has overflowed
                continue
            if not all(storable(column) for column in observed.values()):
                continue
            logp, _ = self.density(prior_draws, numbers | observed)
            # A constraint or a conflict may leave no possible state. A few such models are worth trying too.
            if np.isfinite(logp).any() or attempt >= MOST_ATTEMPTS:
                return numbers | observed, prior_draws


@lru_cache(maxsize=1)
def family_of(seed):
    return Family(seed)


@dataclass
class Case:
    """One model. `data` holds its numbers and observations as the family's density takes them."""

    seed: int
    family: Family
    data: dict
    prior_draws: dict
    constants: bool

    @classmethod
    def of(cls, seed):
        family = family_of(seed // MODELS_PER_STRUCTURE)
        rng = np.random.default_rng([1, seed])
        data, prior_draws = family.simulate(rng)
        return cls(seed, family, data, prior_draws, constants=rng.random() < 0.6)

    @property
    def structure(self):
        return self.family.structure

    @cached_property
    def values(self):
        """The data as a user gives them, with NaN for what is missing."""
        values = dict(self.data)
        for name, row in self.structure.missing.items():
            values[name] = np.insert(values.pop(f"{name}_observed").astype(float), row, np.nan)
        return values

    def source(self, rows=slice(None)):
        return write(self.structure, self.values, constants=self.constants, rows=rows)

    @cached_property
    def model(self):
        return build(self.source())

"""A grammar of small PyMC models. It writes source code, so that every model is also a script.

A structure is grown from its likelihood upwards: each method returns the code of an expression of one type,
which may be a number, a variable that exists already, a new variable, or a composition of such expressions.
Numbers are left as names with a rule for drawing them, so one structure stands for many models.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

# Brute force sums over discrete states and integrates over continuous dimensions, so both are rationed.
DIMENSIONS = [0] * 5 + [1] * 8 + [2] * 5 + [3, 4]
MOST_STATES_ALONE = 1500
MOST_STATES_BESIDE_AN_INTEGRAL = 9
MOST_DEPTH = 4
VARIABLE = re.compile(r"\b[vknd]\d")
COMPARISONS = ["<", "<=", ">", ">="]


class World:
    """The orders of magnitude of one model, by the part that a number plays in it."""

    def __init__(self, rng):
        self.rng = rng
        unit = 10 ** rng.uniform(-6, 6) if rng.random() < 0.6 else 1.0
        offset = rng.choice([0, 0, 1, -1]) * unit * 10 ** rng.uniform(0, 4)
        rate = 10 ** rng.uniform(-1, rng.choice([1, 2, 5]))
        self.centres = {"location": offset, "effect": 0.0, "score": 0.0}
        self.sizes = {"location": unit, "effect": unit, "score": 1.0, "shape": 2.0, "rate": rate}
        self.sizes |= {
            "scale": unit,
            "variance": unit**2,
            "precision": unit**-2,
            "abundance": min(rate, 300) * 3,
        }

    def spread(self, size=None):
        """A factor near one, and now and then far from it."""
        return 10 ** (self.rng.normal(size=size) * self.rng.choice([0.3, 0.3, 0.9]))

    def real(self, part, size=None):
        return self.centres[part] + self.sizes[part] * self.rng.normal(size=size) * self.spread()

    def positive(self, part, size=None):
        if part == "shape":  # smaller shapes put mass where floating point has no numbers
            return 0.4 + self.spread(size)
        return self.sizes[part] * self.spread(size)

    def probability(self, size=None):
        return np.clip(1 / (1 + np.exp(self.rng.normal(size=size) * self.rng.choice([1, 1, 4]))), 1e-4, 0.99)


@dataclass
class Structure:
    """A model's statements, with its numbers left open."""

    rows: int
    statements: list[str] = field(default_factory=list)
    numbers: dict[str, Callable] = field(default_factory=dict)  # how to draw each from a World
    columns: dict[str, Callable] = field(default_factory=dict)  # likewise, with one value for each row
    observed: list[str] = field(default_factory=list)
    missing: dict[str, int] = field(default_factory=dict)  # the row that it lacks
    supports: dict[str, range | None] = field(default_factory=dict)  # of discrete variables; None if endless
    stand_ins: dict[str, str] = field(default_factory=dict)  # a proper prior to simulate each flat one from
    by_row: list[str] = field(default_factory=list)  # the Deterministics with an element for each row


class Grammar:
    """Grows one Structure."""

    def __init__(self, rng):
        self.rng = rng
        self.structure = Structure(rows=int(rng.choice([2, 3, 3, 4, 6, 10])))
        self.dimensions = rng.choice(DIMENSIONS)
        self.states = MOST_STATES_BESIDE_AN_INTEGRAL if self.dimensions else MOST_STATES_ALONE
        self.counts = 1
        self.variables = {}  # names, by type
        self.depth = 0
        self.named = 0

    # ---- Choosing and naming

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def choose(self, simplest, *weighted):
        """Expand one of the (weight, rule) pairs. A rule returns None if there is no room for it."""
        if self.depth >= MOST_DEPTH:
            return simplest()
        weights, rules = zip((0.7 * self.depth**2 + 0.01, simplest), *weighted, strict=True)
        order = np.argsort(self.rng.exponential(size=len(rules)) / weights)
        self.depth += 1
        code = next(code for i in order if (code := rules[i]()) is not None)
        self.depth -= 1
        # Arithmetic on numbers alone tests little, and makes a failing model hard to read.
        return code if VARIABLE.search(code) or self.rng.random() < 0.05 else simplest()

    def one_of(self, *rules):
        return self.pick(*rules)()

    def name(self, stem):
        self.named += 1
        return f"{stem}{self.named}"

    def number(self, rule):
        name = self.name("c")
        self.structure.numbers[name] = rule
        return name

    def column(self, rule):
        name = self.name("x")
        self.structure.columns[name] = lambda world: rule(world, self.structure.rows)
        return name

    def state(self, stem, call, *more):
        """Write `name = pm.Law("name", ...)` from `Law(...)`, and return the name."""
        name = self.name(stem)
        law, _, arguments = call[:-1].partition("(")
        arguments = ", ".join(filter(None, [f'"{name}"', arguments, *more]))
        self.structure.statements.append(f"{name} = pm.{law}({arguments})")
        return name

    def existing(self, kind):
        return self.pick(*self.variables[kind]) if kind in self.variables else None

    def remember(self, kind, name):
        self.variables.setdefault(kind, []).append(name)
        return name

    def continuous(self, kind, prior, dimensions=1, shape=None):
        if dimensions > self.dimensions:
            return None
        self.dimensions -= dimensions
        return self.remember(kind, self.state("v", prior(), shape and f"shape={shape}"))

    def finite(self, kind, prior, support, size=1, shape=None):
        if len(support) ** size > self.states:
            return None
        self.states //= len(support) ** size
        name = self.state("k", prior(), shape and f"shape={shape}")
        self.structure.supports[name] = support
        return self.remember(kind, name)

    # ---- Numbers

    def fixed_real(self, part, size=None):
        return self.number(lambda world: world.real(part, size))

    def fixed_positive(self, part, size=None):
        return self.number(lambda world: world.positive(part, size))

    def fixed_probability(self, size=None):
        return self.number(lambda world: world.probability(size))

    def fixed_integer(self, low, high):
        return self.number(lambda world: world.rng.integers(low, high + 1))

    def fixed_simplex(self, size, rows=None):
        return self.number(lambda world: world.rng.dirichlet(np.full(size, 0.8), rows))

    # ---- Real expressions

    def width(self, part):
        return self.positive("shape" if part == "score" else "scale")

    def step(self, part):
        """A real expression near zero, which can be added to one of this part."""
        return self.real("score" if part == "score" else "effect")

    def real_prior(self, part):
        def bounded():
            centre, half = self.fixed_real(part), self.fixed_positive(part)
            return f"Uniform({centre} - 3 * {half}, {centre} + 3 * {half})"

        def mixture():
            means, sds = self.fixed_real(part, 2), self.fixed_positive(part, 2)
            return f"NormalMixture({self.fixed_simplex(2)}, {means}, {sds} / 3)"

        def truncated():
            centre, width = self.fixed_real(part), self.fixed_positive(part)
            return f"TruncatedNormal({centre}, {width}, {self.pick('lower', 'upper')}={centre} + {width} / 2)"

        def shifted():
            law = self.pick(*["Normal"] * 7, "Laplace", "Cauchy", "Logistic", "Gumbel")
            return f"{law}({self.real(part)}, {self.width(part)})"

        def student():
            return (
                f"StudentT(nu={self.positive('shape')} + 1, mu={self.real(part)}, sigma={self.width(part)})"
            )

        return self.one_of(*[shifted] * 8, student, bounded, mixture, truncated)

    def flat(self, part):
        # Only a likelihood's own location is flat, which keeps the posterior proper.
        if part != "location" or self.depth > 2:
            return None
        name = self.continuous(part, lambda: "Flat()")
        if name:
            arguments = f'"{name}", {self.fixed_real(part)}, {self.fixed_positive(part)}'
            self.structure.stand_ins[f'Flat("{name}")'] = f"Normal({arguments})"
        return name

    def real(self, part):
        def reduced():
            vector = self.real_vector(part, 2)
            return self.pick(f"{vector}.mean()", f"{vector}.max()", f"{vector}[-1]", f"pt.min({vector})")

        def stored_as_integer():
            if part == "location":
                return None
            unit, value = self.fixed_positive(part), self.real("score")
            whole = self.pick(
                f"pt.floor({value})",
                f"pt.round({value})",
                f"pt.cast(pt.clip({value}, -99, 99), 'int64')",
                f"pt.zeros(2, dtype='int64')[0].set(pt.clip({value}, -99, 99)).sum()",
            )
            return f"({unit} * {whole})"

        return self.choose(
            lambda: self.fixed_real(part),
            (9, lambda: self.continuous(part, lambda: self.real_prior(part))),
            (0.3, lambda: self.flat(part)),
            (3, lambda: self.existing(part)),
            (1, lambda: f"({self.real(part)} {self.pick('+', '-')} {self.step(part)})"),
            (1, lambda: f"({self.fixed_real(part)} + {self.flag()} * {self.step(part)})"),
            (1, lambda: f"({self.fixed_real(part)} + {self.fixed_positive(part)} * {self.integer()})"),
            (0.7, lambda: f"({self.real(part)} + {self.width(part)} * {self.real('score')})"),
            (1, lambda: f"pt.switch({self.flag()}, {self.real(part)}, {self.real(part)})"),
            (0.7, lambda: f"{self.real_vector(part, 3)}[{self.label()}]"),
            (
                0.5,
                lambda: f"pt.{self.pick('maximum', 'minimum')}({self.real(part)}, {self.fixed_real(part)})",
            ),
            (0.5, reduced),
            (0.4, stored_as_integer),
        )

    def real_vector(self, part, size):
        def independent():
            return (
                f"{self.pick('Normal', 'Normal', 'Normal', 'Laplace')}({self.real(part)}, {self.width(part)})"
            )

        def correlated():
            correlation = self.number(lambda world: np.eye(size) + (1 - np.eye(size)) * world.probability())
            covariance = f"{correlation} * {self.fixed_positive(part)} ** 2"
            return f"MvNormal({self.fixed_real(part, size)}, {covariance})"

        def ordered():
            transform = "transform=pm.distributions.transforms.ordered"
            return f"Normal({self.fixed_real(part)}, {self.fixed_positive(part)}, {transform})"

        def zero_sum():
            name = self.continuous("vector", lambda: f"ZeroSumNormal({self.width(part)})", size - 1, size)
            return name and f"({self.real(part)} + {name})"

        def walk():
            steps = self.continuous("vector", lambda: f"Normal(0, {self.width(part)})", size, size)
            return steps and f"({self.real(part)} + {steps}.cumsum())"

        return self.choose(
            lambda: self.fixed_real(part, size),
            (6, lambda: self.continuous("vector", independent, size, size)),
            (1, lambda: self.continuous("vector", correlated, size, size)),
            (1, lambda: self.continuous("vector", ordered, size, size)),
            (1, zero_sum),
            (1, walk),
            (1, lambda: f"pt.stack([{', '.join(self.real(part) for _ in range(size))}])"),
        )

    # ---- Positive expressions and probabilities

    def positive_prior(self, part):
        return self.one_of(
            *[lambda: f"Gamma({self.positive('shape')}, 1 / {self.positive(part)})"] * 3,
            *[lambda: f"InverseGamma({self.fixed_positive('shape')} + 1, {self.positive(part)})"] * 2,
            lambda: f"Exponential(1 / {self.positive(part)})",
            lambda: f"HalfNormal({self.positive(part)})",
            lambda: f"HalfCauchy({self.fixed_positive(part)})",
            lambda: f"LogNormal(pt.log({self.positive(part)}), {self.pick(0.1, 0.5, 1.0, 3.0)})",
            lambda: f"Weibull({self.fixed_positive('shape')}, {self.positive(part)})",
            lambda: f"Uniform(0, 3 * {self.positive(part)})",
            lambda: f"Pareto({self.fixed_positive('shape')} + 1, {self.fixed_positive(part)})",
        )

    def positive(self, part):
        if part == "shape" and self.rng.random() < 0.7:
            return self.fixed_positive(part)

        def root():
            if part != "scale":
                return None
            return self.one_of(
                lambda: f"pt.sqrt({self.positive('variance')})",
                lambda: f"{self.positive('precision')} ** -0.5",
            )

        return self.choose(
            lambda: self.fixed_positive(part),
            (7, lambda: self.continuous(part, lambda: self.positive_prior(part))),
            (3, lambda: self.existing(part)),
            (2, root),
            (1, lambda: f"({self.fixed_positive(part)} * pt.exp({self.real('score')} / 2))"),
            (0.5, lambda: f"({self.positive(part)} + {self.positive(part)})"),
            (0.5, lambda: f"({self.positive(part)} * {self.probability()})"),
            (0.7, lambda: f"({self.positive(part)} * (1 + abs({self.integer()})))"),
            (1.5, lambda: f"pt.switch({self.flag()}, {self.positive(part)}, {self.pick(1, 50)} * "
                f"{self.positive(part)})"),
            (0.7, lambda: f"{self.fixed_positive(part, 3)}[{self.label()}]"),
        )  # fmt: skip

    def probability_prior(self):
        return self.one_of(
            *[lambda: f"Beta({self.positive('shape')}, {self.fixed_positive('shape')})"] * 3,
            lambda: "Uniform(0, 1)",
            lambda: f"Beta({self.fixed_positive('rate')} + 1, {self.fixed_positive('rate')} + 1)",
        )

    def probability(self):
        return self.choose(
            self.fixed_probability,
            (6, lambda: self.continuous("probability", self.probability_prior)),
            (3, lambda: self.existing("probability")),
            (1.5, lambda: f"pm.math.{self.pick('invlogit', 'invlogit', 'invprobit')}({self.real('score')})"),
            (0.5, lambda: f"(1 - {self.probability()})"),
            (0.5, lambda: f"({self.probability()} * {self.probability()})"),
            (1.5, lambda: f"pt.switch({self.flag()}, {self.probability()}, {self.probability()})"),
            (1, lambda: f"{self.fixed_probability(3)}[{self.label()}]"),
            (0.5, lambda: f"{self.simplex()}[0]"),
        )

    def simplex(self):
        return self.choose(
            lambda: self.fixed_simplex(3),
            (
                4,
                lambda: self.continuous(
                    "simplex", lambda: f"Dirichlet({self.fixed_positive('shape', 3)})", 2
                ),
            ),
            (3, lambda: self.existing("simplex")),
            (2, lambda: f"{self.fixed_simplex(3, rows=3)}[{self.label()}]"),
            (1, lambda: f"pt.special.softmax({self.real_vector('score', 3)}, axis=-1)"),
        )

    # ---- Whole numbers and truth values

    def comparison(self):
        def of_reals():
            parts = [part for part in ("location", "effect", "score") if part in self.variables]
            part = self.pick(*parts or ["score"])
            return f"pt.as_tensor({self.real(part)} {self.pick(*COMPARISONS)} {self.real(part)})"

        def with_an_atom():
            return f"pt.as_tensor({self.flag()} * {self.real('effect')} {self.pick(*COMPARISONS)} 0)"

        def of_integers():
            test = self.pick("lt", "le", "gt", "ge", "eq", "neq")
            return (
                f"pt.{test}({self.integer()}, {self.one_of(self.integer, lambda: self.fixed_integer(0, 4))})"
            )

        return self.one_of(of_reals, of_reals, of_integers, of_integers, with_an_atom)

    def flag(self):
        def several():
            flags = self.finite("flags", lambda: f"Bernoulli({self.probability()})", range(2), 2, 2)
            return flags and f"{flags}.{self.pick('any', 'all')}()"

        return self.choose(
            lambda: self.existing("flag") or self.fixed_integer(0, 1),
            (12, lambda: self.finite("flag", lambda: f"Bernoulli({self.probability()})", range(2))),
            (3, lambda: self.existing("flag")),
            (2, self.comparison),
            (0.7, lambda: f"(pt.neq({self.flag()}, 0) {self.pick('&', '|', '^')} {self.comparison()})"),
            (0.3, lambda: f"(~{self.comparison()})"),
            (0.5, several),
        )

    def label(self):
        """One of 0, 1 and 2."""
        return self.choose(
            lambda: self.existing("label") or self.fixed_integer(0, 2),
            (10, lambda: self.finite("label", lambda: f"Categorical({self.simplex()})", range(3))),
            (2, lambda: self.finite("label", lambda: f"Binomial(2, {self.probability()})", range(3))),
            (3, lambda: self.existing("label")),
            (1, lambda: f"({self.integer()} % 3)"),
            (0.5, lambda: f"pt.clip({self.integer()}, 0, 2)"),
        )

    def count(self):
        """A variable with no upper bound."""
        if not self.counts:
            return self.existing("count")
        self.counts -= 1
        prior = self.one_of(
            *[lambda: f"Poisson({self.positive('abundance')})"] * 3,
            lambda: f"NegativeBinomial(mu={self.positive('abundance')}, alpha={self.positive('shape')})",
            lambda: f"Geometric({self.probability()})",
            lambda: f"ZeroInflatedPoisson({self.probability()}, {self.positive('abundance')})",
        )
        name = self.state("n", prior)
        self.structure.supports[name] = None
        return self.remember("count", name)

    def integer(self):
        def uniform(low, high, size=1, shape=None):
            kind = "dice" if shape else "integer"
            return self.finite(
                kind, lambda: f"DiscreteUniform({low}, {high})", range(low, high + 1), size, shape
            )

        def of_dice():
            dice = self.existing("dice") or uniform(1, self.pick(3, 4, 6), 2, 2)
            return dice and f"{dice}.{self.pick('sum', 'prod', 'max', 'argmax')}()"

        def truncated_ratio():
            return f"pt.cast({self.integer()} * {self.pick(0.1, 0.7, -1.5)}, '{self.pick('int32', 'int64')}')"

        return self.choose(
            lambda: self.existing("integer") or self.fixed_integer(0, 4),
            (4, lambda: uniform(self.pick(-3, 0, 1), self.pick(2, 5))),
            (3, lambda: self.finite("integer", lambda: f"Binomial(5, {self.probability()})", range(6))),
            (3, lambda: self.existing(self.pick("integer", "count", "label"))),
            (1, self.count),
            (2, of_dice),
            (1, lambda: f"({self.integer()} {self.pick('+', '-', '*')} {self.integer()})"),
            (1, lambda: f"({self.integer()} {self.pick('//', '%')} {self.pick(2, 3, -2)})"),
            # The sum of two booleans is 1 or 2 according to PyTensor's backend, so one is cast first.
            (0.5, lambda: f"(pt.cast({self.comparison()}, 'int64') + {self.comparison()})"),
            (0.3, lambda: f"pt.cast(pt.cast({self.integer()} * 50, 'int8') // 50, 'int64')"),
            (0.5, truncated_ratio),
        )

    # ---- Expressions with a value for each row of data

    def covariate(self):
        x = self.column(lambda world, rows: world.rng.normal(world.rng.choice([0, 0, 3]), 1, rows))
        return self.pick(x, x, x, f"({x} - {x}.mean())")

    def group(self, groups):
        return self.column(lambda world, rows: world.rng.integers(groups, size=rows))

    def row_flags(self):
        def change_point():
            time = self.column(lambda world, rows: np.arange(rows) * 6 // rows)
            return f"({time} {self.pick(*COMPARISONS)} {self.integer()})"

        def latent():
            def prior():
                return f"Bernoulli({self.probability()})"

            return self.finite("flags", prior, range(2), self.structure.rows, f"{self.group(2)}.shape")

        return self.pick(latent, change_point)() or change_point()

    def by_row(self, scalar):
        """A scalar, or one of two scalars in each row."""
        return self.one_of(*[scalar] * 3, lambda: f"pt.switch({self.row_flags()}, {scalar()}, {scalar()})")

    def row_real(self, part):
        def latent():
            def prior():
                return f"Normal({self.real(part)}, {self.width(part)})"

            return self.continuous("vector", prior, self.structure.rows, f"{self.group(2)}.shape")

        def product():
            matrix = self.column(lambda world, rows: world.rng.normal(size=(rows, 2)))
            slopes = self.real_vector("score" if part == "score" else "effect", 2)
            return f"({self.fixed_real(part)} + {matrix} @ {slopes})"

        def grouped():
            groups = self.pick(2, 2, 3)
            return f"{self.real_vector(part, groups)}[{self.group(groups)}]"

        code = self.one_of(
            *[lambda: self.by_row(lambda: self.real(part))] * 3,
            *[lambda: f"({self.real(part)} + {self.step(part)} * {self.covariate()})"] * 2,
            grouped,
            grouped,
            product,
            lambda: latent() or self.real(part),
        )
        if self.rng.random() < 0.25 and code not in self.structure.numbers:
            code = self.state("d", f"Deterministic(pt.as_tensor({code}))")
            self.structure.by_row.append(code)
        return code

    def row_positive(self, part):
        def exposed():
            return f"{self.positive(part)} * {self.column(lambda world, rows: world.spread(rows))}"

        return self.one_of(
            *[lambda: self.by_row(lambda: self.positive(part))] * 3,
            exposed,
            lambda: f"{self.fixed_positive(part)} * pt.exp({self.row_real('score')} / 2)",
        )

    # ---- Statements

    def real_likelihood(self):
        def located(law):
            return f"{law}({self.row_real('location')}, {self.positive('scale')})"

        def censored():
            normal = f"pm.Normal.dist({self.row_real('location')}, {self.positive('scale')})"
            return f"Censored({normal}, lower=None, upper={self.fixed_real('location')})"

        def mixture():
            weights = f"pt.stack([(w := {self.probability()}), 1 - w])"
            return f"NormalMixture({weights}, {self.real_vector('location', 2)}, {self.positive('scale')})"

        return self.one_of(
            *[lambda: located("Normal")] * 7,
            lambda: located(self.pick("Laplace", "Logistic", "Cauchy")),
            lambda: f"Normal({self.row_real('location')}, tau={self.positive('precision')})",
            lambda: f"StudentT(nu=4, mu={self.row_real('location')}, sigma={self.positive('scale')})",
            lambda: f"LogNormal({self.row_real('score')}, {self.positive('shape')} / 2)",
            lambda: f"Exponential({self.row_positive('rate')})",
            lambda: f"Gamma({self.positive('shape')}, {self.row_positive('rate')})",
            lambda: f"Weibull({self.positive('shape')}, {self.row_positive('scale')})",
            lambda: f"Uniform(0, {self.row_positive('scale')})",
            lambda: f"TruncatedNormal({self.row_real('effect')}, {self.positive('scale')}, lower=0)",
            censored,
            mixture,
        )

    def discrete_likelihood(self):
        """The law, and the values that it can take."""
        trials = self.pick(3, 10, 1000)
        return self.one_of(
            *[lambda: (f"Poisson({self.row_positive('rate')})", None)] * 2,
            *[lambda: (f"Binomial({self.count()}, {self.probability()})", None)] * 3,
            lambda: (f"Poisson({self.count()} * {self.probability()} + {self.fixed_probability()})", None),
            lambda: (f"Binomial({trials}, {self.by_row(self.probability)})", range(trials + 1)),
            lambda: (f"Bernoulli({self.by_row(self.probability)})", range(2)),
            lambda: (f"Bernoulli(logit_p={self.row_real('score')})", range(2)),
            lambda: (f"Categorical({self.simplex()})", range(3)),
            lambda: (f"Geometric({self.probability()})", None),
            lambda: (
                f"NegativeBinomial(mu={self.row_positive('rate')}, alpha={self.positive('shape')})",
                None,
            ),
            lambda: (f"ZeroInflatedPoisson({self.probability()}, {self.row_positive('rate')})", None),
            lambda: (
                f"BetaBinomial(n=3, alpha={self.positive('rate')}, beta={self.positive('shape')})",
                range(4),
            ),
        )

    def likelihood(self):
        lacks_a_row = self.rng.random() < 0.15
        support = None
        discrete = self.rng.random() < 0.45
        if discrete:
            call, support = self.discrete_likelihood()
        else:
            call = self.real_likelihood()
        name = self.state("y", call, f"observed=y{self.named + 1}_data")
        self.structure.observed.append(name)
        simple = not call.startswith(("Censored", "NormalMixture", "ZeroInflated"))
        if lacks_a_row and simple and len(support or ()) <= self.states:
            self.structure.missing[name] = int(self.rng.integers(self.structure.rows))
            if discrete:
                self.states //= len(support or [0])
                self.structure.supports[f"{name}_unobserved"] = support

    def potential(self):
        def survivors():
            times = self.column(lambda world, rows: world.spread(rows) / world.sizes["rate"])
            return f"-{self.positive('rate')} * {times}"

        def further_data():
            values = self.column(lambda world, rows: world.real("location", rows))
            return f"pm.logp(pm.Normal.dist({self.real('location')}, 3 * {self.positive('scale')}), {values})"

        code = self.one_of(
            lambda: f"pt.switch({self.comparison()}, 0, -np.inf)",
            lambda: f"pt.log(pt.cast({self.comparison()}, 'float64'))",
            lambda: f"{self.fixed_real('score')} * {self.flag()}",
            lambda: f"-abs({self.real('score')} - {self.integer()})",
            survivors,
            further_data,
        )
        if VARIABLE.search(code):
            self.state("p", f"Potential(pt.as_tensor({code}))")

    def deterministic(self):
        """A function of the variables that there are."""
        kind = self.pick(*self.variables)
        name = self.existing(kind)
        if kind in ("vector", "dice", "flags", "simplex"):
            against_first = f"{name} {self.pick(*COMPARISONS)} {name}[0]"
            code = self.pick(against_first, f"{name}.sum()", f"{name}[0] - {name}[1]", f"{name}.max()")
        elif kind in ("location", "effect", "score"):
            gated = f"{self.existing('flag') or 2} * {name}"
            code = self.one_of(
                lambda: gated,
                lambda: f"{gated} {self.pick(*COMPARISONS)} 0",
                lambda: f"pt.maximum({name}, {self.fixed_real(kind)})",
                lambda: f"abs({name})",
                lambda: f"{name} ** 2",
                lambda: self.real(kind),
                self.comparison,
            )
        elif kind in ("flag", "label", "integer", "count"):
            code = self.one_of(self.integer, self.comparison, lambda: f"{name} / 3", lambda: f"{name} > 0")
        else:
            level = self.fixed_probability() if kind == "probability" else self.fixed_positive(kind)
            code = self.pick(
                f"pt.log({name})", f"1 / {name}", f"1 - 2 * {name}", f"{name} > {level}",
                f"pt.minimum({name}, {level})", f"{self.existing('flag') or 3} * {name}",
            )  # fmt: skip
        # The sum of a zero-sum vector is nothing but rounding error.
        noise = code == f"{name}.sum()" and f'ZeroSumNormal("{name}"' in "".join(self.structure.statements)
        if VARIABLE.search(code) and not noise:
            self.state("d", f"Deterministic(pt.as_tensor({code}))")

    def model(self):
        """The structure, or None if it came out with no free variable."""
        self.likelihood()
        if self.rng.random() < 0.2:
            self.likelihood()
        if self.rng.random() < 0.3:
            self.potential()
        if not self.variables:
            return None
        self.dimensions = self.states = self.counts = 0
        for _ in range(2):
            self.deterministic()
        used = set(
            re.findall(r"\w+", " ".join([*self.structure.statements, *self.structure.stand_ins.values()]))
        )
        self.structure.numbers = {name: rule for name, rule in self.structure.numbers.items() if name in used}
        return self.structure


def grow(seed):
    """The structure of this seed."""
    rng = np.random.default_rng([0, seed])
    while (structure := Grammar(rng).model()) is None:
        pass
    return structure

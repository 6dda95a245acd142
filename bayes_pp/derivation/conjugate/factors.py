"""Each factor of the model, as a function of one conjugate variable."""

from bayes_pp.conjugacy.conditionals.conjugate import Conjugate, totals
from bayes_pp.conjugacy.family import Exprs
from bayes_pp.conjugacy.statistics import LOG, LOG_COMPLEMENT, LOG_DETERMINANT, Statistic
from bayes_pp.derivation.notation import Notation
from bayes_pp.display import formula as f
from bayes_pp.display.formula import Formula
from bayes_pp.expr.algebra import is_number

from .setting import Setting


def factor_kernel(setting: Setting, origin: str) -> Formula:
    """The factor up to a constant: first with symbols, and then with the data summed."""
    writer = setting.writer
    if setting.law.family.event_ndim > 1:
        return writer.statement(origin)
    prior = _named_prior(setting) if origin == setting.name else None
    sides = [prior] if prior else [side for side in _sides(setting, origin) if side]
    return f.proportional(writer.factor_density(origin), *sides) if sides else writer.statement(origin)


def _named_prior(setting: Setting) -> Formula | None:
    """A prior from the same family, as that family's kernel with its own parameters."""
    writer = setting.writer
    family = setting.law.family
    if family.event_ndim or not writer.graph.factors[setting.name].normalised:
        return None
    parameters = setting.symbolic.prior().parameters
    needed = family.must_be_positive(setting.law.variable, *parameters)
    if not all(value.bounds[0] >= 0 and value.bounds[1] > 0 for value in needed):
        return None
    values = {"x": f.symbol(setting.name, setting.rows.letters)}
    for label, parameter in zip(family.parameter_names, parameters, strict=True):
        if (written := writer.attempt(writer.symbols, parameter, setting.rows)) is None:
            return None
        values[label] = written
    return _over_elements(setting, f.from_template(family.kernel, values))


def _sides(setting: Setting, origin: str) -> tuple[Formula | None, Formula | None]:
    writer = setting.writer
    symbolic = _coefficients(setting.symbolic, origin)
    plain = _coefficients(setting.law, origin)
    summed = _kernel(setting, plain, writer.numbers)
    has_powers = any(
        _base(statistic, f.ONE) and not is_number(coefficient, 0)
        for statistic, coefficient in zip(setting.law.family.statistics, plain, strict=True)
    )
    if not has_powers:  # with nothing to collect, the factor reads best as it stands
        terms = writer.log_terms([t for t in writer.symbolic.touching([setting.name]) if t.origin == origin])
        if terms and terms != f.ZERO:
            return f.call("exp", terms), summed
    return _kernel(setting, symbolic, writer.symbols), summed or _kernel(setting, symbolic, writer.numbers)


def _coefficients(law: Conjugate, origin: str) -> Exprs:
    """What the factor multiplies each statistic by."""
    return totals(law.family, [c for c in law.contributions if c.origin == origin], with_base=False)


def _kernel(setting: Setting, coefficients: Exprs, notation: Notation) -> Formula | None:
    """exp(Σ coefficient × statistic), with each logarithm turned into a power."""
    x = f.symbol(setting.name, setting.rows.letters)
    factors = []
    exponents = []
    for statistic, coefficient in zip(setting.law.family.statistics, coefficients, strict=True):
        if is_number(coefficient, 0):
            continue
        if statistic.kind == "power":
            coefficient = coefficient * setting.law.variable.elements**statistic.exponent
        if (written := setting.writer.attempt(notation, coefficient, setting.rows)) is None:
            return None
        if (base := _base(statistic, x)) is not None:
            factors.append(f.raised(base, written))
        elif statistic.kind == "power":
            exponents.append(written)
        else:
            exponents.append(f.product([written, f.words(statistic.of(x.text))]))
    if exponents:
        factors.append(f.call("exp", f.total(exponents)))
    return _over_elements(setting, f.product(factors))


def _over_elements(setting: Setting, kernel: Formula) -> Formula:
    letters = setting.rows.letters
    return f.summed(letters[0], kernel, "prod") if letters and kernel != f.ONE else kernel


def _base(statistic: Statistic, x: Formula) -> Formula | None:
    """The b for which exp(c × statistic) is b to the power c."""
    return {LOG: x, LOG_COMPLEMENT: f.total([f.ONE, -x]), LOG_DETERMINANT: f.call("det", x)}.get(statistic)

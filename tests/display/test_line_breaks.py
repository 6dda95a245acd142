import re

import numpy as np
import pytest

from bayes_pp.display import formula as f
from bayes_pp.display.line_breaks import broken, width_of


def random_formula(rng, depth):
    if depth == 0:
        return f.symbol(rng.choice(["x", "sigma_a", "intercept", "a{b}$"]), [f.symbol("i")])
    parts = [random_formula(rng, depth - 1) for _ in range(rng.integers(2, 4))]
    forms = [
        f.total([parts[0], *(-part for part in parts[1:])]),
        f.product(parts),
        f.call("Normal", *parts),
        f.raised(f.total(parts), f.number(2)),
        f.summed(f.symbol("i"), f.total(parts)),
    ]
    return forms[rng.integers(len(forms))]


def symbols(latex):
    """Without the marks that only set sizes, spaces and grouping."""
    return re.sub(r"\\(left|right|Bigl|Bigr|qquad)|[{} ]", "", latex)


@pytest.mark.parametrize("seed", range(20))
def test_lines_fit_are_balanced_and_say_the_same(seed):
    rng = np.random.default_rng(seed)
    latex = f.chain(random_formula(rng, 3), random_formula(rng, 4)).latex
    lines = broken(latex, 40)
    assert len(lines) > 1
    assert symbols("".join(lines)) == symbols(latex)
    for line in lines:
        assert width_of(re.sub(r"\\Big[lr]", "", line)) <= 40
        assert line.count("{") == line.count("}") and line.count(r"\left") == line.count(r"\right")


def test_a_relation_is_preferred_to_a_sign_and_a_short_formula_is_left_alone():
    assert broken("a + b = c + d", 40) == ["a + b = c + d"]
    assert broken("a + b + c = d + e + f", 8) == ["a + b + c ", r"\qquad {}= d + e + f"]


def test_a_wide_fraction_becomes_a_division_of_brackets():
    lines = broken(r"\frac{a + b + c + d + e + f + g}{x + y}", 10)
    assert symbols("".join(lines)) == r"(a+b+c+d+e+f+g)\Big/(x+y)"

import itertools

import numpy as np
import pytest
from scipy import special, stats

from bayes_pp.conjugacy.elimination import (
    FactorTable,
    TooLarge,
    ZeroProbability,
    eliminate,
    joint_marginal,
    most_probable,
    plan,
    sum_out,
)


def random_tables(seed):
    """Tables with zeros, repeated variables, constants and one-state variables; their log product."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 4, size=6)
    scopes = [(v,) for v in range(6)] + [tuple(rng.integers(6, size=rng.integers(4))) for _ in range(7)]
    tables = []
    for scope in scopes:
        shape = sizes[list(scope)]
        values = np.where(rng.random(shape) < 0.15, -np.inf, rng.normal(size=shape))
        values.flat[0] = rng.normal()
        tables.append(FactorTable(scope, values))
    dense = np.zeros(sizes)
    for state in np.ndindex(*sizes):
        dense[state] = sum(values[tuple(state[v] for v in scope)] for scope, values in tables)
    return tables, dense


@pytest.mark.parametrize("seed", range(25))
def test_every_answer_equals_enumeration(seed):
    tables, dense = random_tables(seed)
    joint = special.softmax(dense)
    law = eliminate(tables)
    assert law.log_normaliser == pytest.approx(special.logsumexp(dense))
    for v, marginal in law.marginals().items():
        np.testing.assert_allclose(marginal, np.einsum(joint, range(6), [v]), atol=1e-12)
    np.testing.assert_allclose(joint_marginal(tables, [4, 1]), np.einsum(joint, range(6), [4, 1]), atol=1e-12)
    assert eliminate(sum_out(tables, [2, 3])).log_normaliser == pytest.approx(law.log_normaliser)
    best, log_value = most_probable(tables)
    assert dense[tuple(best[v] for v in range(6))] == pytest.approx(dense.max()) == log_value


def test_draws_follow_the_joint_law_and_shuffled_ones_do_not():
    link = np.array([[1.0, 0, -np.inf], [0, 2, 0], [-1, 0, 1]])
    tables = [FactorTable((v, (v + 1) % 6), link) for v in range(6)]
    states = np.indices([3] * 6)
    dense = sum(link[states[v], states[(v + 1) % 6]] for v in range(6))
    joint, n, rng = special.softmax(dense).ravel(), 200_000, np.random.default_rng(0)
    draws = eliminate(tables).draw(n, rng)

    def counts(columns):
        return np.bincount(np.ravel_multi_index(columns, dense.shape), minlength=joint.size)

    def p_value(seen):
        common = n * joint > 10  # the rest are pooled into one cell
        cells = [np.append(c[common], c[~common].sum()) for c in (seen, n * joint)]
        return stats.chisquare(*cells).pvalue

    seen = counts([draws[v] for v in range(6)])
    assert not seen[joint == 0].any()
    assert p_value(seen) > 0.001
    assert p_value(counts([rng.permutation(draws[v]) for v in range(6)])) < 1e-9


def test_opposed_findings_cancel_far_below_the_smallest_float():
    same = np.array([[0, -np.inf], [-np.inf, 0]])
    tables = [
        FactorTable(("a",), np.array([0, -5000.0])),
        FactorTable(("a", "b"), same),
        FactorTable(("b",), np.array([-5000.0, 0])),
    ]
    law = eliminate(tables)
    assert law.log_normaliser == pytest.approx(-5000 + np.log(2))
    np.testing.assert_allclose(law.marginals()["a"], 0.5)


def test_a_zero_product_has_no_marginals():
    tables = [FactorTable(("a",), np.array([0, -np.inf])), FactorTable(("a",), np.array([-np.inf, 0]))]
    assert eliminate(tables).log_normaliser == -np.inf
    for ask in (
        eliminate(tables).marginals,
        lambda: most_probable(tables),
        lambda: joint_marginal(tables, "a"),
    ):
        with pytest.raises(ZeroProbability):
            ask()


def test_a_star_is_cheap_and_a_clique_is_refused():
    assert plan([(0, i) for i in range(1, 3000)], dict.fromkeys(range(3000), 2)).entries == 2999 * 4 + 2
    with pytest.raises(TooLarge, match="134,217,728"):
        eliminate([FactorTable(pair, np.zeros((2, 2))) for pair in itertools.combinations(range(40), 2)])

import pytest
from judge import assert_matches_pymc
from zoo import ZOO

# The most that may be left when the largest block is collapsed again and again.
LEFT = {
    "regression": "sigma",
    "random_slopes": "sa sb s",
    "beta_binomial_hierarchy": "mean size",
    "count_hierarchy": "alpha beta",
    "dirichlet_hierarchy": "c",
    "labelled_mixture": "w mu tau",
    "ordered_mixture": "mu w",
    "change_in_mean": "s",
    "hidden_chain": "state",
    "spike_and_slab": "keep",
    "logistic": "s effect b",
    "probit_and_ordinal": "b",
    "missing_values": "k_unobserved",
    "censored_and_truncated": "mu s psi",
    "latent_bounds": "n outer inner",
    "normal_wishart": "mu",
    "correlated_effects": "chol",
    "time_series": "s season",
    "labelled_dimensions": "s",
    "only_pytensor_can": "rho",
    "latent_counts": "counts",
    "nested_indices": "k a b",
    "constrained_by_a_potential": "rate",
    "own_distributions": "mu s angle",
}


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize("name", ZOO)
def test_density_conditionals_and_collapses_match_pymc(name):
    assert set(assert_matches_pymc(ZOO[name]()).variables) <= set(LEFT.get(name, "").split())

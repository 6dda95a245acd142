import pytest
from published import EXAMPLES, misses

import bayes_pp as bp


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize("name", EXAMPLES)
def test_default_settings_meet_the_published_posterior(name, reference_data):
    example = EXAMPLES[name]
    draws = bp.gibbs(example.model(reference_data), random_seed=1)
    assert not misses(example.figures(reference_data), draws)

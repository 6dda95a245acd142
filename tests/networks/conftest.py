from importlib.resources import files

import pytest

import bayes_pp as bp


@pytest.fixture(scope="session")
def example_path():
    """The path of a network from the bnlearn repository, as pgmpy ships it."""
    return lambda name: files("pgmpy") / f"utils/example_models/{name}.bif.gz"


@pytest.fixture(scope="session")
def asia(example_path):
    return bp.read_bif(example_path("asia"))

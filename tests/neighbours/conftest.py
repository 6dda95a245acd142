from importlib.util import find_spec

import pytest


@pytest.fixture(scope="session", autouse=True)
def pymc_marketing_is_installed():
    """Not `importorskip`: a release that is installed and cannot be imported must fail the tests."""
    if find_spec("pymc_marketing") is None:
        pytest.skip("pymc-marketing is not installed; .ci/neighbours runs these tests")

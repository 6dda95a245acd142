"""Our requirements must not make a resolver fall back on old releases of other PyMC libraries."""

from importlib import import_module
from importlib.metadata import version

import pytest
from packaging.version import Version

OLDEST_ACCEPTED = {"pymc_extras": "0.15.1", "pymc_marketing": "1.3", "preliz": "0.28", "bambi": "0.21"}


@pytest.mark.parametrize(("name", "oldest"), OLDEST_ACCEPTED.items())
def test_a_current_release_is_installed_and_imports(name, oldest):
    assert Version(version(name)) >= Version(oldest)
    import_module(name)

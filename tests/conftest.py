import os
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("Agg")


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("BAYES_PP_REFERENCE_DATA")
    if not folder:
        pytest.skip("BAYES_PP_REFERENCE_DATA is not set")
    return Path(folder)

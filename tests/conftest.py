import os
import signal
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """A background job starts out ignoring it, and an earlier test may have left a handler of its own."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("BAYES_PP_REFERENCE_DATA")
    if not folder:
        pytest.skip("BAYES_PP_REFERENCE_DATA is not set")
    return Path(folder)

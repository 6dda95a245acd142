import os
import signal
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("Agg")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts out ignoring Ctrl-C


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("BAYES_PP_REFERENCE_DATA")
    if not folder:
        pytest.skip("BAYES_PP_REFERENCE_DATA is not set")
    return Path(folder)

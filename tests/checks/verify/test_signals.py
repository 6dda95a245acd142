"""Ctrl-C as a real signal, sent again and again to one process, at moments spread over each kind of call."""

import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

CALLS = ["gibbs", "nutpie", "nuts", "metropolis", "fit", "calibrate", "geweke", "command"]
PATIENCE = 60  # seconds; no call would end by itself in that time


@pytest.fixture(scope="module")
def child():
    command = [sys.executable, Path(__file__).with_name("endless_calls.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        yield process
        process.kill()


def next_line(child):
    ready, _, _ = select.select([child.stdout], [], [], PATIENCE)
    return child.stdout.readline().decode().strip() if ready else "still running"


def press_during(child, call, delays):
    for delay in delays:
        child.stdin.write(f"{call}\n".encode())
        assert next_line(child) == "started"
        time.sleep(delay)
        child.send_signal(signal.SIGINT)
        assert next_line(child) == "interrupted", f"pressed after {delay:.2f} s"


@pytest.mark.parametrize("call", ["metropolis", "calibrate", "geweke"])
def test_a_few_presses(child, call):
    press_during(child, call, [0.05, 0.4, 1.5])


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS)
def test_many_presses(child, call):
    press_during(child, call, np.geomspace(6, 0.02, 12))

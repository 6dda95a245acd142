"""Run chains on threads, in short turns so that they can be watched and stopped."""

import math
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from bayes_pp.bridge.interrupts import until_interrupted
from bayes_pp.display.progress import StatusLine

from .chain import Chain

QUIET_SECONDS = 1.0  # a shorter run shows no progress
SECONDS_BETWEEN_UPDATES = 0.1
TUNING_SHARE_OF_LIMIT = 0.5


def run_chains(
    chains: Sequence[Chain], draws: int, cores: int, progressbar: bool, time_limit: float | None
) -> None:
    """Run them all to the end, or until the time is up or Ctrl-C is pressed.

    Tuning is cut short to fit a time limit, and each chain then makes at least one draw. Ctrl-C is raised
    again if some chain has none.
    """
    stop = threading.Event()
    began = time.perf_counter()
    limit = math.inf if time_limit is None else time_limit

    def work(own: Sequence[Chain]) -> None:
        try:
            while not stop.is_set():
                elapsed = time.perf_counter() - began
                wanted = 1 if elapsed > limit else draws
                behind = min(own, key=lambda chain: (chain.draws, chain.done))
                if behind.draws >= wanted:
                    break
                if elapsed > TUNING_SHARE_OF_LIMIT * limit:
                    behind.end_tuning()
                behind.take_turn(wanted)
        except BaseException:
            stop.set()
            raise

    with until_interrupted(), one_blas_thread(), ThreadPoolExecutor(cores) as pool:
        futures = []
        try:
            futures += [pool.submit(work, chains[k::cores]) for k in range(cores)]
            if wait(futures, QUIET_SECONDS).not_done:
                with StatusLine(progressbar) as status:
                    status.stage("Gibbs")
                    while wait(futures, SECONDS_BETWEEN_UPDATES).not_done:
                        status.detail(_progress(chains, draws))
        finally:
            stop.set()
        for future in futures:
            future.result()
    if not all(chain.draws for chain in chains):
        raise KeyboardInterrupt


def one_blas_thread() -> AbstractContextManager[Any]:
    """The chains have the cores, and threads of BLAS would also make the draws depend on their number."""
    return _blas().limit(limits=1)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _progress(chains: Sequence[Chain], draws: int) -> str:
    if any(chain.tuning for chain in chains):
        return f"tuning, {min(chain.done for chain in chains):,} sweeps so far"
    return f"{sum(chain.draws for chain in chains):,} of {draws * len(chains):,} draws"

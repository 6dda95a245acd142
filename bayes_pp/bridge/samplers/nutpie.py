"""Run nutpie's NUTS, an optional dependency, as `pm.sample` would."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np

from .copies import is_slot
from .sampler import Job, OutOfTime, Sampler, SamplerRun, held_draws, made_by, seed_from

SHORTEST_WAIT = 0.01  # seconds


class Nutpie(Sampler):
    tune = 400  # nutpie's own default, which pm.sample leaves as it is

    def __init__(self, job: Job, options: dict[str, float]) -> None:
        import nutpie

        super().__init__(job)
        self.description = f"nutpie {nutpie.__version__}'s NUTS"
        self._options = options
        self._parts: list[SamplerRun] = []  # of the latest run, unthinned
        compiled = nutpie.compile_pymc_model(job.model, var_names=list(job.shapes))
        # We label the draws ourselves, and nutpie refuses some labels that PyMC takes.
        self._compiled = replace(compiled, dims={}, _coords={})

    def start(
        self, tune: int, sweeps: int, rng: np.random.Generator, deadline: float = math.inf
    ) -> SamplerRun:
        self._parts = [self._part(max(tune, 1), min(sweeps, self._most_sweeps), rng, deadline)]  # 0 panics
        return self._joined()

    def extend(
        self, run: SamplerRun, sweeps: int, rng: np.random.Generator, deadline: float = math.inf
    ) -> SamplerRun:
        """nutpie cannot go on, but the draws of new chains can follow those of the old.

        That hides nothing. If the parts are stuck in different places, the whole is worth about one
        independent draw for each part, which is far too few for any verdict but a rejection.
        """
        if (more := min(sweeps, self._most_sweeps) - run.sweeps) > 0:
            self._parts.append(self._part(run.tuned, more, rng, deadline))
        return self._joined()

    @property
    def _most_sweeps(self) -> int:
        """nutpie holds every draw until it is done."""
        return max(self.job.kept, held_draws(self.job.shapes, self.job.chains))

    def _part(self, tune: int, sweeps: int, rng: np.random.Generator, deadline: float) -> SamplerRun:
        job = self.job
        began = time.monotonic()
        job.status(f"{sweeps:,} draws a chain")
        # Arrow tables with a row for each sweep, tuning included. Chains that were stopped differ in length.
        values, statistics = self._sample(tune, sweeps, seed_from(rng), deadline).get_arrow_trace()
        made = min((table.num_rows for table in values), default=0) - tune
        if made < 1 or len(values) < job.chains:
            raise OutOfTime
        rows = slice(tune, tune + made)
        return SamplerRun(
            draws={name: _column(values, name, shape, rows) for name, shape in job.shapes.items()},
            sweeps=made,
            tuned=tune,
            seconds_per_sweep=(time.monotonic() - began) / (tune + made),
            diverging=_column(statistics, "diverging", (), rows),
            attrs=made_by("nutpie"),
        )

    def _joined(self) -> SamplerRun:
        parts = self._parts
        sweeps = sum(part.sweeps for part in parts)
        thin = self.job.thinning(sweeps)
        draws = {name: np.hstack([part.draws[name] for part in parts]) for name in self.job.shapes}
        diverging = np.hstack([part.diverging for part in parts if part.diverging is not None])
        return replace(
            parts[-1],
            draws={name: values[:, ::thin] for name, values in draws.items()},
            sweeps=sweeps,
            diverging=diverging[:, ::thin],
            divergences=int(diverging.sum()),
        )

    def _sample(self, tune: int, sweeps: int, seed: int, deadline: float) -> Any:
        import nutpie

        running = nutpie.sample(
            self._with_current_data(),
            draws=sweeps,
            tune=tune,
            chains=self.job.chains,
            cores=self.job.cores or self.job.chains,  # all at once, so that a deadline finds them level
            seed=seed,
            progress_bar=False,
            blocking=False,
            return_raw_trace=True,
            **self._options,
        )
        timeout = None if math.isinf(deadline) else max(deadline - time.monotonic(), SHORTEST_WAIT)
        try:
            return running.wait(timeout=timeout)
        except TimeoutError:
            return running.abort()
        except KeyboardInterrupt:
            running.cancel()
            raise

    def _with_current_data(self) -> Any:
        """nutpie copies shared variables when it compiles, whereas PyMC's step methods follow them."""
        slots = [shared for shared in self._compiled.shared_var_keys if is_slot(shared)]
        return self._compiled.with_data(**{slot.name: slot.get_value() for slot in slots})


def _column(tables: list[Any], name: str, shape: tuple[int, ...], rows: slice) -> np.ndarray:
    """One variable's values in each chain's table, as (chain, draw, ...)."""
    import pyarrow  # comes with nutpie

    count = rows.stop - rows.start
    if not math.prod(shape):
        return np.empty((len(tables), count, *shape))
    columns = [pyarrow.array(table.column(name))[rows] for table in tables]
    flat = [column.flatten() if hasattr(column, "flatten") else column for column in columns]
    return np.array([column.to_numpy(zero_copy_only=False).reshape(count, *shape) for column in flat])

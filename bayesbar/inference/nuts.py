"""Running nutpie on a compiled model."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import nutpie
import pyarrow as pa
from nutpie.sample import CompiledModel

from bayesbar.support.progress import track_progress
from bayesbar.support.randomness import derive_stream_key
from bayesbar.support.resources import count_available_threads

_KEPT_STATISTICS = ("diverging", "energy", "logp", "depth", "n_steps", "step_size")
# A run may take this many times the typical leapfrog steps. Its replacement takes about that number.
_WORK_FACTOR, _FALLBACK_DEPTH = 5, 3
_POLL_SECONDS = 0.2


class NUTSResult(NamedTuple):
    values: dict[str, np.ndarray]
    statistics: dict[str, np.ndarray]
    exceeded_work_limit: bool  # if so, the draws are those of short trajectories, and are unconverged


class _WorkLimitError(Exception):
    """A chain took more than `max_steps` leapfrog steps."""


def sample_nuts_bounded(
    compiled: CompiledModel, *, typical_steps: int, draws: int, tune: int, **options: Any
) -> NUTSResult:
    """`sample_nuts`, at a bounded multiple of `typical_steps` leapfrog steps per draw.

    Limiting the tree depth from the start would change the tuning, and so the draws, of every run.
    """
    options |= {"draws": draws, "tune": tune}
    max_steps = _WORK_FACTOR * typical_steps * (tune + draws)
    try:
        return NUTSResult(*sample_nuts(compiled, max_steps=max_steps, **options), False)
    except _WorkLimitError:
        return NUTSResult(*sample_nuts(compiled, maxdepth=_FALLBACK_DEPTH, **options), True)


def sample_nuts(
    compiled: CompiledModel,
    *,
    draws: int,
    tune: int,
    chains: int,
    seed: int,
    progress: bool = False,
    max_steps: float = math.inf,
    **options: Any,
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The draws and the sampler's statistics, as arrays whose first axes are (chain, draw).

    Variables that are not scalars are flattened along the last axis. Chains run on the available
    threads, which does not change their draws.
    """
    reports: deque[list[nutpie.ChainProgress]] = deque([[]], maxlen=1)
    sampler = nutpie.sample(
        compiled,
        draws=draws,
        tune=tune,
        chains=chains,
        cores=min(chains, count_available_threads()),
        seed=int(derive_stream_key(seed, "nuts")),
        progress_bar=False,  # nutpie's own shows nothing in a log file
        progress_callback=reports.append,
        # A blocking call would suppress Ctrl-C and return a short trace.
        blocking=False,
        # nutpie's own conversion to xarray takes longer than a small fit.
        return_raw_trace=True,
        **options,
    )
    try:
        with track_progress("Sampling", chains * (tune + draws), progress) as advance:
            reported, trace = 0, None
            while trace is None:
                try:
                    trace = sampler.wait(timeout=_POLL_SECONDS)
                except TimeoutError:
                    if any(chain.total_num_steps > max_steps for chain in reports[0]):
                        raise _WorkLimitError from None
                    finished = sum(chain.finished_draws for chain in reports[0])
                    advance(finished - reported)
                    reported = finished
    except KeyboardInterrupt, _WorkLimitError:
        sampler.cancel()
        raise
    values, statistics = trace.get_arrow_trace()
    # The outcome must not depend on when the progress was polled.
    if _read_columns(statistics, ["n_steps"], 0)["n_steps"].sum(axis=1).max() > max_steps:
        raise _WorkLimitError
    return _read_columns(values, values[0].column_names, tune), _read_columns(
        statistics, _KEPT_STATISTICS, tune
    )


def _read_columns(chains: Sequence[pa.RecordBatch], names: Iterable[str], tune: int) -> dict[str, np.ndarray]:
    def read_column(chain: pa.RecordBatch, name: str) -> np.ndarray:
        array = pa.array(chain.column(name)).slice(tune)
        if hasattr(array, "flatten"):
            return np.asarray(array.flatten()).reshape(len(array), -1)
        return np.asarray(array)

    return {name: np.array([read_column(chain, name) for chain in chains]) for name in names}

"""The simulator of any process in which each site copies one source. See `source_sampling`."""

from collections.abc import Callable
from functools import cache

import numpy as np

from bayesbar.simulation.chain import draw_stationary_state, run_forward
from bayesbar.simulation.source_sampling import SourceTable
from bayesbar.support.errors import InputError
from bayesbar.support.randomness import derive_stream_key

MAX_WALK_STEPS = 1e9  # expected, over all nodes, in the walk back to a stationary start: it takes seconds


class CopyMixtureSimulator:
    """`describe_slow_mixing` returns why the backward walks would be too long, or "" if they would not."""

    def __init__(self, table: SourceTable, seed: int, describe_slow_mixing: Callable[[], str]) -> None:
        self._table, self._seed, self._describe_slow_mixing = table, seed, cache(describe_slow_mixing)

    def start_trial(self, trial: int, first_state: np.ndarray | None) -> None:
        self._key, self._time = derive_stream_key(self._seed, "raster", trial), 0
        if first_state is None:
            if cause := self._describe_slow_mixing():
                raise InputError(
                    f"{cause}, so the mixing time is too long for a stationary start. Pass first_state."
                )
            first_state = draw_stationary_state(self._table, self._key, len(self._table.rows))
        self._state = first_state

    def fill(self, out: np.ndarray) -> None:
        first = int(self._time == 0)
        out[:first] = self._state
        run_forward(self._table, self._key, self._state, self._time + first, out[first:])
        self._time += len(out)
        self._state = out[-1].copy()

"""The time course of an edge, which the process and the posterior share."""

import numpy as np
from numpy.typing import ArrayLike

_SAMPLES_PER_BIN = 40
_MIN_RESPONSE = 0.02  # a response ends where it falls below this share of its peak


def compute_responses(
    delays: ArrayLike, rise_times: ArrayLike, decay_times: ArrayLike, bin_width: float, max_lag: int
) -> np.ndarray:
    """Differences of exponentials of peak 1 that start at `delays`, as (response, lag from 0 to `max_lag`).

    Both spikes lie anywhere in their bins, so each lag is a triangular average. Lag 0 has no direction,
    and is set to 0. All times are in seconds, and each rise time is below its decay time.
    """
    offsets = (np.arange(2 * _SAMPLES_PER_BIN) + 0.5) / _SAMPLES_PER_BIN - 1
    triangle = (1 - np.abs(offsets)) / _SAMPLES_PER_BIN
    delay, rise, decay = np.broadcast_arrays(
        *(np.reshape(x, (-1, 1)) for x in (delays, rise_times, decay_times))
    )
    peak_time = np.log(decay / rise) * rise * decay / (decay - rise)
    peak = np.exp(-peak_time / decay) - np.exp(-peak_time / rise)
    responses = np.zeros((len(delay), max_lag + 1))
    for lag in range(1, max_lag + 1):
        time = np.maximum((lag + offsets) * bin_width - delay, 0)
        height = (np.exp(-time / decay) - np.exp(-time / rise)) / peak
        responses[:, lag] = (height * (height > _MIN_RESPONSE)) @ triangle
    return responses

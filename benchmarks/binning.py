"""Binning time against Elephant's BinnedSpikeTrain, and its scaling with the number of spikes.

Needs `pip install elephant`, and about 6 GB for the largest size. Times are CPU seconds on one thread.
"""

import logging
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import neo
import numpy as np
import quantities as pq
from elephant.conversion import BinnedSpikeTrain

import bayesbar as bb

N_UNITS, RATE, BIN_WIDTH = 500, 10, 0.005


def generate_poisson_trains(n_spikes: int) -> tuple[list[np.ndarray], float]:
    """Sorted trains at `RATE` spikes a second, and their duration."""
    rng, duration = np.random.default_rng(0), n_spikes / (N_UNITS * RATE)
    return [np.sort(rng.uniform(0, duration, n_spikes // N_UNITS)) for _ in range(N_UNITS)], duration


def measure_min_time(function: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start_time = time.process_time()
        function()
        times.append(time.process_time() - start_time)
    return min(times)


def compare_with_elephant(n_spikes: int = 10**7) -> None:
    arrays, duration = generate_poisson_trains(n_spikes)
    trains = [neo.SpikeTrain(array, t_stop=duration, units="s") for array in arrays]
    limits = {"t_start": 0 * pq.s, "t_stop": duration * pq.s}

    def bin_with_elephant(**options: object) -> np.ndarray:
        return BinnedSpikeTrain(trains, bin_size=BIN_WIDTH * pq.s, **limits, **options).to_bool_array()

    bin_with_bayesbar = partial(bb.read, trains, BIN_WIDTH, quiet=True)
    mismatch_count = np.count_nonzero(bin_with_bayesbar().x.values != bin_with_elephant().T)
    print(f"Bins that differ from Elephant's: {mismatch_count}")
    times = {
        "Elephant, default": measure_min_time(bin_with_elephant, 3),
        "Elephant, no edge tolerance": measure_min_time(partial(bin_with_elephant, tolerance=None), 3),
        "bayesbar": measure_min_time(bin_with_bayesbar, 3),
    }
    for name, seconds in times.items():
        print(f"{name:28} {seconds:6.2f} s {seconds / times['bayesbar']:6.1f} × bayesbar")


def measure_scaling() -> None:
    print(f"\n{'spikes':>12} {'seconds':>8} {'ns/spike':>9} {'peak bytes/spike':>17}")
    for n_spikes in 10**6, 10**7, 10**8:
        function = partial(bb.read, generate_poisson_trains(n_spikes)[0], BIN_WIDTH, quiet=True)
        seconds = measure_min_time(function, 4)  # a virtual machine is slow to map new pages
        tracemalloc.start()
        function()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{n_spikes:12,} {seconds:8.2f} {1e9 * seconds / n_spikes:9.0f} {peak / n_spikes:17.0f}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # Elephant logs each spike that it moves across an edge
    compare_with_elephant()
    measure_scaling()

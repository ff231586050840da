"""The cost of five folds over that of one default fit, in CPU time on one core."""

import time
import warnings
from collections.abc import Callable
from functools import partial

import bayesbar as bb
from bayesbar.support.resources import limit_to_one_thread

CASES = [
    ("fit_mean_field", bb.MeanField(50, 0.25, 0.5, 0.5, 0.5), 20_000),
    ("fit_bar", bb.BAR.random(20, 5, seed=1), 5000),
    ("fit_spiking_network", bb.SpikingNetwork.random(20, 0.1, seed=1), 300_000),
]


def measure_seconds(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def main() -> None:
    warnings.simplefilter("ignore", bb.FitWarning)
    for name, process, n_steps in CASES:
        data, function = bb.simulate(process, n_steps, seed=1), getattr(bb, name)
        with limit_to_one_thread():
            function(data, draws=10, seed=1, progress=False)  # compiles
            one = measure_seconds(partial(function, data, seed=1, progress=False))
            folds = measure_seconds(partial(bb.cross_validate, data, function, seed=1, progress=False))
        size = f"N = {process.n_nodes}, T = {n_steps:,}"
        print(f"{name}, {size}: {one:.2f} s, five folds {folds / one:.1f} times that")


if __name__ == "__main__":
    main()

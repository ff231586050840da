"""The spiking fit's accuracy and cost.

python benchmarks/spiking.py accuracy SET.npz ...    sets with `times`, `ids` and `truth[target, source]`
python benchmarks/spiking.py peer SET.npz            CPU time beside Elephant's TSPE
python benchmarks/spiking.py controls RECORDING ...  jittered spikes, and the two halves
python benchmarks/spiking.py scale                   500 units for an hour
"""

import resource
import sys
import time
import warnings

import numpy as np
import pandas as pd

import bayesbar as bb
from bayesbar.support.resources import limit_to_one_thread

BIN_WIDTH = 0.001
JITTER_STEPS = 10
REPEATS = 3


def fit_quietly(data):
    return bb.fit_spiking_network(data, seed=1, progress=False)


def read_set(path):
    arrays = np.load(path)
    table = pd.DataFrame({"unit": arrays["ids"].astype(int), "time": arrays["times"]})
    return bb.read(table, BIN_WIDTH, quiet=True), arrays["truth"]


def describe_fit(fit):
    lower, median, upper = np.quantile(fit.posterior.p, [0.05, 0.5, 0.95])
    failed = fit.checks.check.values[~fit.checks.passed.values].tolist()
    return f"p {median:.3f} ({lower:.3f} to {upper:.3f}), failed checks {failed}"


def measure_accuracy(*paths):
    for path in paths:
        data, truth = read_set(path)
        fit, is_pair = fit_quietly(data), ~np.isnan(truth)
        is_edge, probability = truth[is_pair] != 0, fit.network.edge_probability.values[is_pair]
        ranked = is_edge[np.argsort(-fit.network.edge_log_odds.values[is_pair])]
        precision = ranked.cumsum() / np.arange(1, len(ranked) + 1)
        is_called = probability > 0.5
        print(
            f"{path}: average precision {precision[ranked].mean():.3f}, true p {is_edge.mean():.3f}, "
            f"{describe_fit(fit)}, "
            f"false {1 - is_edge[is_called].mean():.2f}, claimed {1 - probability[is_called].mean():.2f}"
        )


def measure_cpu_seconds(function, argument):
    start = time.process_time()
    function(argument)
    return time.process_time() - start


def compare_with_peer(path):
    import quantities as pq
    from elephant.conversion import BinnedSpikeTrain
    from elephant.functional_connectivity import total_spiking_probability_edges

    data = read_set(path)[0]
    binned = BinnedSpikeTrain(data.x.values.T, bin_size=BIN_WIDTH * pq.s, t_start=0 * pq.s)
    with limit_to_one_thread():
        fit_quietly(data.isel(time=slice(10_000), node=slice(10)))  # compiles
        for _ in range(REPEATS):
            own = measure_cpu_seconds(fit_quietly, data)
            peer = measure_cpu_seconds(total_spiking_probability_edges, binned)
            print(f"bayesbar {own:.1f} s, Elephant {peer:.1f} s, ratio {own / peer:.2f}")


def jitter_spikes(data):
    """Move each spike by up to `JITTER_STEPS`, circularly within its trial."""
    steps, nodes = np.nonzero(data.x.values)
    bounds = np.flatnonzero(np.r_[True, data.trial.values[1:] != data.trial.values[:-1], True])
    trials = np.searchsorted(bounds, steps, "right") - 1
    offsets = (
        steps
        - bounds[trials]
        + np.random.default_rng(1).integers(-JITTER_STEPS, JITTER_STEPS + 1, len(steps))
    )
    x = np.zeros_like(data.x.values)
    x[bounds[trials] + offsets % np.diff(bounds)[trials], nodes] = 1
    return data.assign(x=(data.x.dims, x))


def run_controls(*paths):
    for path in paths:
        data = bb.read(path, BIN_WIDTH, quiet=True)
        middle = data.sizes["time"] // 2
        parts = data, jitter_spikes(data), data.isel(time=slice(middle)), data.isel(time=slice(middle, None))
        fits = [fit_quietly(part) for part in parts]
        whole, jittered, first, second = (fit.network.edge_probability.values > 0.5 for fit in fits)
        print(
            f"{path}: {describe_fit(fits[0])}, edges {whole.sum()}, jittered {jittered.sum()}, "
            f"halves {first.sum()} and {second.sum()}, in both {(first & second).sum()}"
        )


def measure_scale():
    network = bb.SpikingNetwork.random(500, 0.02, shared_input=0.3, seed=1)
    data = bb.simulate(network, round(3600 / BIN_WIDTH), seed=1)
    start, cpu_start = time.perf_counter(), time.process_time()
    fit = bb.fit_spiking_network(data, seed=1)
    print(
        f"{int(data.x.sum()):,} spikes, {time.perf_counter() - start:.0f} s, "
        f"{time.process_time() - cpu_start:.0f} s of CPU, "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB, {describe_fit(fit)}"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", bb.FitWarning)
    commands = {
        "accuracy": measure_accuracy,
        "peer": compare_with_peer,
        "controls": run_controls,
        "scale": measure_scale,
    }
    commands[sys.argv[1]](*sys.argv[2:])

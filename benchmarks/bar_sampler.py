"""Time the BAR estimators and sampler. Needs Linux or macOS.

pymc    fit_bar beside plain PyMC at N = 20, T = 44,000 (about a minute)
large   indirect ML, direct ML and fit_bar at N = 200, T = 100,000 (about three minutes)
"""

import argparse
import resource
import sys
import time

import numpy as np

import bayesbar as bb


def time_call(function, *arguments, **options):
    """The result, the seconds on the clock and the CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments, **options)
    return result, time.perf_counter() - wall, time.process_time() - cpu


def warm_up():
    """Compile and import outside the timings."""
    data = bb.simulate(bb.BAR.random(3, seed=0), 500, seed=0)
    bb.direct_ml(data)
    bb.fit_bar(data, seed=0, progress=False)


def summarize_diagnostics(fit):
    """The least effective sample size of p and the clear edges, and a line about them."""
    names = [name for name in fit.diagnostics.parameter.values if name == "p" or name.startswith("weights")]
    diagnostics = fit.diagnostics.to_dataset().sel(parameter=names)
    bulk, tail = float(diagnostics.ess_bulk.min()), float(diagnostics.ess_tail.min())
    return bulk, (
        f"{len(names)} quantities, R-hat ≤ {float(diagnostics.r_hat.max()):.4f}, bulk ESS ≥ {bulk:.0f}, "
        f"tail ESS ≥ {tail:.0f}, {bb.settings_of(fit)['thin']} sweeps per draw"
    )


def run_plain_pymc(x, target, edges, seed):
    """One node's Dirichlet model over distinct states. Returns its edges' least ESS, and CPU seconds."""
    import nutpie
    import pymc as pm
    from arviz_stats.base import array_stats

    states, index, state_counts = np.unique(x[:-1], axis=0, return_inverse=True, return_counts=True)
    design = np.column_stack([states, np.ones(len(states))])
    with pm.Model() as model:
        weights = pm.Dirichlet("shares", np.ones(x.shape[1] + 2))
        ones = np.bincount(index, x[1:, target]).astype(int)
        pm.Binomial("ones", state_counts, pm.math.dot(design, weights[:-1]), observed=ones)
    options = {"chains": 1, "seed": seed, "adaptation": "low_rank", "progress_bar": False}
    trace, _, cpu = time_call(nutpie.sample, nutpie.compile_pymc_model(model), **options)
    draws = np.moveaxis(trace.posterior["shares"].values[..., edges], -1, 0)
    return float(array_stats.ess(draws, method="bulk").min()), cpu


def compare_with_pymc(seed, n_targets):
    network = bb.BAR.random(20, seed=seed)
    data = bb.simulate(network, 44_000, seed)
    rates = {}
    for prior in "erdos_renyi", "dense":
        fit, wall, cpu = time_call(bb.fit_bar, data, prior=prior, seed=seed, progress=False)
        ess, line = summarize_diagnostics(fit)
        rates[prior] = ess / cpu
        print(f"fit_bar, {prior}: {wall:.1f} s, {cpu:.1f} CPU s; {line}; {ess / cpu:.0f} ESS per CPU s")
    runs = [
        run_plain_pymc(data.x.values, i, np.flatnonzero(network.weights[i]), seed) for i in range(n_targets)
    ]
    ess, cpu = np.mean(runs, axis=0)  # a mean over nodes favours PyMC, as does leaving out its compilation
    rate = ess / (network.n_nodes * cpu)
    print(f"PyMC, per node: {cpu:.1f} CPU s, bulk ESS {ess:.0f}; all 20 nodes: {rate:.2f} ESS per CPU s")
    print(", ".join(f"{prior}: {value / rate:.0f} times PyMC" for prior, value in rates.items()))


def time_large_network(seed):
    network = bb.BAR.random(200, seed=seed)
    data = bb.simulate(network, 100_000, seed)

    def print_result(name, estimate, wall, cpu):
        errors = np.column_stack([estimate.weights - network.weights, estimate.baseline - network.baseline])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        error = np.linalg.norm(errors)
        print(
            f"{name}: {wall:.2f} s, {cpu:.2f} CPU s, peak {peak / 1e9:.2f} GB, error {error:.3f}", flush=True
        )

    print_result("indirect_ml", *time_call(bb.indirect_ml, data))
    print_result("direct_ml", *time_call(bb.direct_ml, data, progress=False))
    fit, wall, cpu = time_call(bb.fit_bar, data, seed=seed, progress=False)
    print_result("fit_bar", fit.network, wall, cpu)
    print(summarize_diagnostics(fit)[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["pymc", "large"])
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--pymc-nodes", type=int, default=2, help="how many of the 20 nodes PyMC is timed on")
    arguments = parser.parse_args()
    warm_up()
    if arguments.part == "pymc":
        compare_with_pymc(arguments.seed, arguments.pymc_nodes)
    else:
        time_large_network(arguments.seed)


if __name__ == "__main__":
    main()

"""Every public function: first and later calls, peak memory, and growth in N and T."""

import math
import statistics
import sys
from collections.abc import Iterator
from typing import NamedTuple

from suite.harness import (
    Options,
    Row,
    compile_statement,
    format_memory,
    format_seconds,
    format_size,
    get_peak_bytes,
    measure_min_time,
    run_in_subprocess,
)


class Case(NamedTuple):
    label: str
    setup: str
    statement: str
    n: int  # the large input
    t: int  # 0 where there is no raster
    fits_growth: bool = True  # whether growth is worth fitting


_SMALL_N, _SMALL_T = 20, 1000
_REPEATED_BELOW = 1.0  # seconds
_X, _BAR_X = "x = raster(n, t)\n", "x = bar_raster(n, t)\n"
_FIT = "bb.fit_mean_field(x, 0.5, seed=1, progress=False{})"
_FITTED = f"{_X}fit = {_FIT.format('')}"
_NETWORK = "network = bb.BAR.random(n, seed=1)"
_SAVED = "data = bb.simulate(mean_field(n), t, seed=1)\nbb.save(data, 'x.nc')"
_CSV = f"{_X}x.to_pandas().add_prefix('unit ').to_csv('x.csv', index=False)"
_SPIKES = "trains = list(np.sort(np.random.default_rng(1).uniform(0, t / 100, (n, t // 20))))"
_COMPARE = "bb.compare(study(n, t, 50), workers=1, progress=False)"
_RESULTS = "results = bb.compare(study(n, [t // 4, t], 20), workers=1, progress=False)"
_SPIKING = "x = bb.simulate(bb.SpikingNetwork.random(n_nodes=n, p=0.1, seed=1), 50 * t, seed=1)"
_RECORDINGS = "xs = [bb.simulate(mean_field(n), t, seed=seed).x for seed in range(6)]"
_MIXTURE = "x = bb.simulate(bb.BinomialMixture(n_nodes=n, p=0.5, kappa=0.2), t, seed=1)"
_USER_MODEL = f"""{_X}import pymc as pm
def call_in_model(function):
    with pm.Model():
        return function(pm.Uniform('p'))
"""
CASES = [
    Case("`simulate`, MeanField", "", "bb.simulate(mean_field(n), t, seed=1)", 2000, 50_000),
    Case("`simulate`, BAR", _NETWORK, "bb.simulate(network, t, seed=1)", 1000, 10**5),
    Case("`simulate_chunks`", "", "sum(map(len, bb.simulate_chunks(mean_field(n), t, 1)))", 2000, 10**5),
    Case("`MeanField.limits_given_graph`", "", "mean_field(n).realise(1).limits_given_graph()", 10_000, 0),
    Case("`required_steps`", "", "bb.required_steps(mean_field(n), sd=0.05)", 30_000, 0),
    Case("`BAR.random`", "", "bb.BAR.random(n, seed=1)", 2000, 0),
    Case("`BAR.guaranteed_steps`", _NETWORK, "network.guaranteed_steps(0.1)", 400, 0),
    Case("`statistics`", _X, "bb.statistics(x)", 2000, 50_000),
    Case("`moments`", _X, "bb.moments(x, 0.5)", 2000, 10**5),
    Case("`moments`, bootstrap=100", _X, "bb.moments(x, 0.5, bootstrap=100, progress=False)", 400, 10**4),
    Case("`communities`", _X, "bb.communities(x)", 2000, 50_000),
    Case("`communities`, spectral", _X, "bb.communities(x, 'spectral')", 2000, 50_000),
    Case("`indirect_ml`", _BAR_X, "bb.indirect_ml(x)", 1000, 10**5),
    Case("`direct_ml`", _BAR_X, "bb.direct_ml(x, progress=False)", 60, 20_000),
    Case("`fit_mean_field`", _X, _FIT.format(""), 1000, 20_000),
    Case("`fit_mean_field`, edgewise", _X, _FIT.format(", likelihood='edgewise'"), 60, 10**5),
    Case(
        "`fit_mean_field`, exact, 100 draws",
        _X,
        _FIT.format(", likelihood='exact', draws=100, chains=1"),
        30,
        2000,
        False,
    ),
    Case("`mean_field_model`", _X, "bb.mean_field_model(x, 0.5)", 1000, 20_000),
    Case(
        "`add_predictive`, 50 draws", _FITTED, "bb.add_predictive(fit, 50, seed=1, progress=False)", 200, 4000
    ),
    Case("`fit_bar`, 4 × 100 draws", _BAR_X, "bb.fit_bar(x, draws=100, seed=1, progress=False)", 40, 8000),
    Case("`bar_model`, `numba_step`", _BAR_X, "bb.numba_step(bb.bar_model(x))", 100, 20_000),
    Case("`estimate_inverse_density`", _MIXTURE, "bb.estimate_inverse_density(x, 0.2)", 2000, 10**5),
    Case("`multilag_indirect_ml`, 50 T bins", _SPIKING, "bb.multilag_indirect_ml(x)", 40, 8000),
    Case(
        "`fit_spiking_network`, 50 T bins",
        _SPIKING,
        "bb.fit_spiking_network(x, seed=1, progress=False)",
        40,
        8000,
    ),
    Case("`build_spiking_model`, 50 T bins", _SPIKING, "bb.build_spiking_model(x, progress=False)", 40, 8000),
    Case(
        "`fit_recordings`, six",
        _RECORDINGS,
        "bb.fit_recordings(xs, r_plus=0.5, seed=1, progress=False)",
        100,
        20_000,
    ),
    Case(
        "`add_mean_field_likelihood`",
        _USER_MODEL,
        "call_in_model(lambda p: bb.add_mean_field_likelihood('x', x, p=p, r_plus=0.5))",
        200,
        20_000,
    ),
    Case("`fit_independent_nodes`", _X, "bb.fit_independent_nodes(x)", 2000, 50_000),
    Case("`predict_probabilities`", _FITTED, "bb.predict_probabilities(fit, x)", 500, 20_000),
    Case("`compute_log_score`", _FITTED, "bb.compute_log_score(fit, x)", 500, 20_000),
    Case(
        "`cross_validate`, indirect ML",
        _BAR_X,
        "bb.cross_validate(x, bb.indirect_ml, progress=False)",
        200,
        40_000,
    ),
    Case("`read`, CSV", _CSV, "bb.read('x.csv', quiet=True)", 200, 40_000),
    Case("`read`, spike times", _SPIKES, "bb.read(trains, 0.01, quiet=True)", 500, 400_000),
    Case("`save`", _SAVED, "bb.save(data, 'x.nc')", 1000, 10**5),
    Case("`load`, `settings_of`", _SAVED, "bb.settings_of(bb.load('x.nc'))", 1000, 10**5),
    Case("`compare`, 50 replicates", "", _COMPARE, 500, 10**4, False),
    Case("`report`, of a fit", _FITTED, "bb.report(fit, 'out', overwrite=True)", 500, 10**4, False),
    Case("`report`, of a study", _RESULTS, "bb.report(results, 'out', overwrite=True)", 500, 10**4, False),
    Case("`format_latex_table`", _RESULTS, "bb.format_latex_table(results)", 500, 10**4, False),
]


def _has_compiled_kernel() -> bool:
    modules = [module for name, module in sys.modules.items() if name.startswith("bayesbar.")]
    kernels = [value for module in modules for value in vars(module).values() if hasattr(value, "py_func")]
    return any(kernel.stats.cache_misses and kernel.stats.cache_path for kernel in kernels)


def _measure_case(case: Case, quick: bool, may_retry: bool) -> Row | None:
    """The case's row, or None if the first call had to fill the kernel cache."""
    small = compile_statement(case.setup, case.statement, _SMALL_N, _SMALL_T)
    first = measure_min_time(small)
    if may_retry and _has_compiled_kernel():
        return None
    row = {
        "call": case.label,
        "small, first": format_seconds(first),
        "small, later": format_seconds(measure_min_time(small, 0.1)),
    }
    if quick:
        return row

    def measure_time(n: int, t: int) -> float:
        function = compile_statement(case.setup, case.statement, n, t)
        first_time = measure_min_time(
            function
        )  # may pay for memory that the system has never handed out before
        return (
            first_time if first_time > _REPEATED_BELOW else min(first_time, measure_min_time(function, 0.1))
        )

    def fit_exponent(costs: list[float]) -> str:
        slope = statistics.linear_regression([0, 1, 2], [math.log2(value) for value in costs]).slope
        return f"{slope:z.1f}"

    large = measure_time(case.n, case.t)
    row |= {
        "large N × T": format_size(case.n, case.t),
        "large": format_seconds(large),
        "peak": format_memory(get_peak_bytes()),
    }
    row["power of N"] = row["power of T"] = ""
    if case.fits_growth:
        row["power of N"] = fit_exponent(
            [measure_time(case.n // 4, case.t), measure_time(case.n // 2, case.t), large]
        )
    if case.fits_growth and case.t:
        row["power of T"] = fit_exponent(
            [measure_time(case.n, case.t // 4), measure_time(case.n, case.t // 2), large]
        )
    return row


def generate_rows(options: Options) -> Iterator[Row]:
    for case in CASES:
        if options.matches_label(case.label):
            for may_retry in True, False:
                if row := run_in_subprocess(_measure_case, case, options.quick, may_retry, one_thread=True):
                    yield row
                    break

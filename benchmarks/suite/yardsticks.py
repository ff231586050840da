"""Kernel speeds through the public functions, beside MeanFieldGraph.jl 0.2.0."""

from collections.abc import Iterator
from typing import NamedTuple

from suite.harness import (
    Options,
    Row,
    compile_statement,
    format_digits,
    format_seconds,
    format_size,
    format_target,
    measure_min_time,
    run_in_subprocess,
)


class Case(NamedTuple):
    label: str
    setup: str
    statement: str
    n: int
    t: int  # 0 where the work is on the graph alone, and counted per pair of nodes
    peer: float | None  # recorded, not measured here: see docs/performance.md
    target: float


_SIMULATE = "bb.simulate(process, t, seed=1)"
_DRAWN = "process = mean_field(n)"
_SPARSE, _DENSE = "process = bb.BAR.random(n, 5, seed=1)", "process = bb.BAR.erdos_renyi(n, 1, seed=1)"
_PEER_LIMITS = 6 / 1.6e-9 / 5000**2  # the peer took 6 s where a yardstick was 1.6 ns
_CORRUPT = "bb.simulate(process, t, seed=1, miss_probability=0.1, flip_probability=0.01)"
_SUBSAMPLE = "bb.simulate(process, t, seed=1, step_stride=2)"
_RECORD = "scenario.start_trajectory(1, 0).record(t)"
_PROCESS_VALUES = {"mean_field": {"lam": 0.5, "beta": 0.5, "r_plus": 0.5}, "bar": {}}
_NETWORK_VALUES = {
    "block": {"p": 0.3, "block_contrast": 0.8},
    "degree_corrected": {"p": 0.3, "tail_index": 2.0},
    "sparse": {"mean_degree": 5.0},
}


def _write_scenario_setup(process: str, network: str) -> str:
    values = {"process": process, "network": network, **_PROCESS_VALUES[process], **_NETWORK_VALUES[network]}
    return (
        "from bayesbar.families.registry import MODELS\n"
        f"scenario = MODELS[{process!r}].scenario_type(n_nodes=n, **{values})"
    )


CASES = [
    Case("simulate, with drawing the graph", _DRAWN, _SIMULATE, 500, 10**4, 7.6, 1.0),
    Case("simulate, with drawing the graph", _DRAWN, _SIMULATE, 50, 10**5, 7.7, 1.0),
    Case("simulate, with drawing the graph", _DRAWN, _SIMULATE, 5000, 10**4, 20, 2.0),
    Case("simulate a BAR, in-degree 1 to 5", _SPARSE, _SIMULATE, 20, 10**5, None, 3),
    Case("simulate a BAR, in-degree 1 to 5", _SPARSE, _SIMULATE, 500, 10**4, None, 3),
    Case("simulate a BAR, in-degree N", _DENSE, _SIMULATE, 500, 10**4, None, 3),
    Case("simulate a BAR, in-degree N", _DENSE, _SIMULATE, 2000, 10**4, None, 3),
    Case("simulate, with misses and flips", _DRAWN, _CORRUPT, 500, 10**4, None, 3),
    Case("simulate, keeping every second step", _DRAWN, _SUBSAMPLE, 500, 10**4, None, 3),
    *(
        Case(f"simulate {process}, with drawing a {network} graph", setup, _RECORD, 500, 10**4, None, 3)
        for process in _PROCESS_VALUES
        for network in _NETWORK_VALUES
        for setup in [_write_scenario_setup(process, network)]
    ),
    Case("moment estimator", "x = raster(n, t)", "bb.moments(x, 0.5)", 5000, 10**4, 0.10, 0.04),
    Case("both count matrices (peer: lag 1)", "x = raster(n, t)", "bb.statistics(x)", 500, 10**4, 10.7, 1.5),
    Case(
        "limits given the graph, per pair",
        "process = mean_field(n).realise(1)",
        "process.limits_given_graph()",
        5000,
        0,
        _PEER_LIMITS,
        _PEER_LIMITS / 30,
    ),
]
_DRAWS = 10**7


def _measure_cases(cases: list[Case], rounds: int) -> list[tuple[float, float]]:
    """Each case's time, and the yardstick timed in turn with it."""
    draw = compile_statement("buffer = np.ones(n)", "np.random.default_rng(0).random(out=buffer)", _DRAWS)
    results = []
    for case in cases:
        function = compile_statement(case.setup, case.statement, case.n, case.t)
        function()
        case_times, draw_times = zip(
            *((measure_min_time(function, 0.05), measure_min_time(draw)) for _ in range(rounds)), strict=True
        )
        results.append((min(case_times), min(draw_times) / _DRAWS))
    return results


def generate_rows(options: Options) -> Iterator[Row]:
    cases = [case for case in CASES if options.matches_label(case.label)]
    results = run_in_subprocess(_measure_cases, cases, 2 if options.quick else 8, one_thread=True)
    for case, (time, baseline_time) in zip(cases, results, strict=True):
        cost = time / baseline_time / (case.n * (case.t or case.n))
        yield {
            "work": case.label,
            "N × T": format_size(case.n, case.t),
            "time": format_seconds(time),
            "yardstick": f"{baseline_time * 1e9:.1f} ns",
            "yardsticks per site": format_digits(cost),
            "target": format_target(cost, case.target, format_digits),
            "peer, recorded": f"{case.peer:g}" if case.peer else "",
        }

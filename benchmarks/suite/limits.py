"""How soon an input past each size limit is refused, with 4 GB of address space."""

import re
import resource
import time
from collections.abc import Iterator

from suite.harness import Options, Row, compile_statement, format_seconds, format_target, run_in_subprocess

_ADDRESS_LIMIT, _TARGET = 4 * 10**9, 1.0
_NOISE = "x = np.random.default_rng(1).integers(2, size=({}, {}), dtype=bool)".format  # time, node
_FIT = "fit = bb.fit_mean_field(raster(200, 10**4), 0.5, checks=False, progress=False)"
_SPARSE_FILE = "with open('{}', 'wb') as file: file.write(b'0,1\\n' * 10**5), file.truncate({})".format
_CROSSED = "design = study(list(range(2, 5003)), 100, 1)"
CASES = [
    ("nodes of a process", "", "mean_field(30_001)"),
    ("nodes of a raster", _NOISE(10, 30_001), "bb.moments(x, 0.5)"),
    ("λ for a stationary start", "", "bb.simulate(bb.MeanField(30_000, 0, 1e-8, 1, 1), 10)"),
    ("a BAR that never forgets", "ring = bb.BAR(np.eye(2000)[::-1], 0)", "bb.simulate(ring, 10)"),
    ("memory: a raster", "", "bb.simulate(mean_field(30_000), 10**6)"),
    ("memory: a BAR network", "", "bb.BAR.random(20_000)"),
    ("memory: count matrices", _NOISE(1000, 20_000), "bb.statistics(x)"),
    ("memory: spectral communities", _NOISE(1000, 12_000), "bb.communities(x, 'spectral')"),
    ("bootstrap rasters", _NOISE(100, 10), "bb.moments(x, 0.5, bootstrap=100_001)"),
    ("nodes of `indirect_ml`", _NOISE(10_000, 5001), "bb.indirect_ml(x)"),
    ("nodes of `direct_ml`", _NOISE(10_000, 1001), "bb.direct_ml(x)"),
    ("nodes of `fit_bar`", _NOISE(10_000, 1001), "bb.fit_bar(x)"),
    ("`thin` of `fit_bar`", _NOISE(100, 10), "bb.fit_bar(x, thin=10_001)"),
    ("memory: draws of all weights", _NOISE(1000, 500), "bb.fit_bar(x, keep_weights=True)"),
    ("draws", _NOISE(100, 10), "bb.fit_mean_field(x, draws=10**6 + 1)"),
    ("chains", _NOISE(100, 10), "bb.fit_mean_field(x, chains=65)"),
    ("nodes of the exact likelihood", _NOISE(1000, 33), "bb.fit_mean_field(x, likelihood='exact')"),
    ("nodes of the edgewise likelihood", _NOISE(20_000, 1001), "bb.fit_mean_field(x, likelihood='edgewise')"),
    ("shorter side of a mean-field fit", _NOISE(12_002, 12_001), "bb.fit_mean_field(x)"),
    ("memory: a mean-field fit", _NOISE(12_000, 10_000), "bb.fit_mean_field(x)"),
    ("memory: replicate rasters", _FIT, "bb.add_predictive(fit, 4000, rasters=True)"),
    ("memory: binned spikes", "", "bb.read([np.array([0.0, 1e7])] * 100, 0.001)"),
    ("units of a spike recording", "", "bb.read([np.array([0.5, 1.5])] * 30_001, 0.1)"),
    ("memory: a text file", _SPARSE_FILE("x.csv", 5 * 10**9), "bb.read('x.csv')"),
    ("bytes of a study file", _SPARSE_FILE("study.toml", 10**6 + 1), "bb.compare('study.toml')"),
    ("scenarios of a study", _CROSSED, "bb.compare(design)"),
    ("steps of a study", "", "bb.compare(study(10, 10**9 + 1, 1))"),
    ("fits of a study", "", "bb.compare(study(10, 100, 5 * 10**6 + 1))"),
    ("memory: a study's worker", "", "bb.compare(study(10, 10**9, 1))"),
]


def _measure_cases(cases: list[tuple[str, str, str]]) -> list[Row]:
    resource.setrlimit(resource.RLIMIT_AS, (_ADDRESS_LIMIT, _ADDRESS_LIMIT))
    import bayesbar as bb

    bb.statistics([[0], [1]], pairs=False)  # loading a library or a kernel is not a limit's cost
    table = []
    for label, setup, statement in cases:
        function = compile_statement(setup, statement)
        for name in re.findall(r"bb\.(\w+)", statement):
            getattr(bb, name)
        start, raised = time.perf_counter(), "**no**"
        try:
            function()
        except bb.InputError:
            raised = "yes"
        wall = time.perf_counter() - start
        times = {"refused in": format_seconds(wall), "allowed": format_target(wall, _TARGET, format_seconds)}
        table.append({"limit": label, **times, "InputError": raised})
    return table


def generate_rows(options: Options) -> Iterator[Row]:
    yield from run_in_subprocess(
        _measure_cases, [case for case in CASES if options.matches_label(case[0])], one_thread=True
    )

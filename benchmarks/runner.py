"""The study runner against a bare loop over the same fits, and two workers against one.

    python benchmarks/runner.py [REPLICATES]

Each of the three runs in a fresh process, and its wall time includes importing and compiling. The
default takes about eight minutes in all. Start-up is not shared between workers, so the speed-up
rises with REPLICATES.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import bayesbar as bb

SAMPLING = {"draws": 500, "chains": 2, "checks": False}
VALUES = {"n_nodes": [100, 200], "n_steps": [1_000, 10_000], "lam": 0.5, "beta": 0.5, "p": 0.5, "r_plus": 0.5}


def build_study(replicates: int) -> dict[str, object]:
    return {
        "seed": 1,
        "replicates": replicates,
        "scenario": [{"process": "mean_field", **VALUES}],
        "method": [{"name": "moments"}, {"name": "fit_mean_field", **SAMPLING}],
    }


def run_plain_loop(replicates: int) -> None:
    """The same rasters and fits on one thread, with nothing scored or stored."""
    from bayesbar.simulation.scenario import derive_seed
    from bayesbar.studies.design.study_file import read_design
    from bayesbar.support.resources import limit_to_one_thread

    warnings.simplefilter("ignore", bb.FitWarning)
    design = read_design(build_study(replicates), {})
    lengths = design.blocks[0].n_steps
    with limit_to_one_thread():
        for scenario in design.scenarios.values():
            for replicate in range(replicates):
                seed = scenario.seed(design.seed, replicate)
                x = bb.simulate(scenario.draw(seed), lengths[-1], seed)["x"].values
                for n_steps in lengths:
                    bb.moments(x[:n_steps], 0.5)
                    fit_seed = derive_seed(seed, float(n_steps))
                    bb.fit_mean_field(x[:n_steps], 0.5, **SAMPLING, seed=fit_seed, progress=False)


def time_process(replicates: int, workers: int, directory: Path) -> float:
    """Wall seconds of a fresh process. No workers means the bare loop."""
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, __file__, str(replicates), str(workers), directory / str(workers)], check=True
    )
    return time.perf_counter() - start


def main(replicates: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        time_process(1, 0, directory)  # fills the caches on disk
        bare, one, two = (time_process(replicates, workers, directory) for workers in (0, 1, 2))
        is_identical = (directory / "1/metrics.csv").read_bytes() == (
            directory / "2/metrics.csv"
        ).read_bytes()
    print(f"{8 * replicates:,} fits: bare loop {bare:.1f} s, one worker {one:.1f} s, two workers {two:.1f} s")
    print(f"The runner adds {one / bare - 1:.1%} (target: at most 15%).")
    print(f"Two workers are {one / two:.2f} times as fast as one (target: at least 1.7).")
    print(f"metrics.csv is {'byte-identical' if is_identical else 'DIFFERENT'}.")


if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else 450
    if len(sys.argv) < 3:
        main(size)
    elif sys.argv[2] == "0":
        run_plain_loop(size)
    else:
        bb.compare(build_study(size), sys.argv[3], workers=int(sys.argv[2]), progress=False)

"""Each command, through `main`, and what a user sees when it fails."""

import errno
import inspect
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesbar as bb
from bayesbar.cli.options import _READING
from bayesbar.cli.summaries import print_fit

NAMES = ["[bold]a[/]", ":smile:", "=A1", "<b>", "50%"]


@pytest.fixture
def raster(run):
    x = bb.simulate(bb.BAR.random(5, seed=1), 2000, seed=1).x.values
    table = pd.DataFrame(x, columns=NAMES)
    table.to_csv("raster.csv", index=False)
    return table


def test_help_and_version_load_no_numerical_library():
    code = (
        "import sys; from bayesbar.cli import main\n"
        "for arguments in ['--help'], ['fit', '--help'], ['--version']:\n"
        "    try: main(arguments)\n"
        "    except SystemExit as stop: assert stop.code == 0\n"
        "assert not {'numpy', 'pandas', 'xarray', 'numba', 'pymc'} & set(sys.modules)"
    )
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert all(word in shown for word in ("demo", "simulate", "compare", "--bin-width", "bayesbar 0."))


def test_every_option_of_read_is_offered():
    assert set(inspect.signature(bb.read).parameters) == {"source", "quiet", *_READING}


def test_simulate_gives_what_python_gives(run):
    run("simulate mean-field --n-nodes 30 --n-steps 1e2 --lam 0.6 --p 0.3 --seed 4 --out new/a.nc")
    xr.testing.assert_equal(bb.load("new/a.nc"), bb.simulate(bb.MeanField(30, 0.3, 0.6, 0.3, 0.5), 100, 4))
    run("simulate bar --n-nodes 6 --n-steps 20 --n-trials 3 --max-in-degree 2 --out b.nc")
    seed = bb.settings_of(bb.load("b.nc"))["seed"]
    xr.testing.assert_equal(bb.load("b.nc"), bb.simulate(bb.BAR.random(6, 2, seed), [20] * 3, seed))


@pytest.mark.parametrize(
    ("options", "estimator", "keywords"),
    [
        (
            "--r-plus 0.8 --delta 3 --bootstrap 20 --seed 1",
            "moments",
            {"r_plus": 0.8, "delta": 3, "bootstrap": 20, "seed": 1},
        ),
        (
            "--method communities --score spectral --split mean",
            "communities",
            {"method": "spectral", "split": "mean"},
        ),
        (
            "--method indirect-ml --no-project --standard-errors",
            "indirect_ml",
            {"project": False, "standard_errors": True},
        ),
        (
            "--r-plus 0.8 --n-population 9 --bootstrap 20 --seed 1",
            "moments",
            {"r_plus": 0.8, "n_population": 9, "bootstrap": 20, "seed": 1},
        ),
        ("--method direct-ml --signed", "direct_ml", {"signed": True}),
    ],
)
def test_estimate_gives_what_python_gives(run, raster, options, estimator, keywords):
    expected = getattr(bb, estimator)(raster, **keywords)
    shown = json.loads(run(f"estimate raster.csv {options} --json --out result.nc").out)
    assert all(shown[name] == variable.values.tolist() for name, variable in expected.variables.items())
    xr.testing.assert_equal(bb.load("result.nc"), expected)
    text = run(f"estimate raster.csv {options} --quiet")
    assert not text.err
    assert "90% interval" in text.out if estimator == "moments" else all(name in text.out for name in NAMES)


def test_simulate_takes_the_extensions(run):
    options = "--baseline-sd 0.02 --shared-input 0.05 --self-weight 0.1 --n-observed 7"
    for _ in range(2):  # the same options may replace their own file
        run(f"simulate mean-field --n-nodes 30 --n-steps 50 {options} --seed 4 --out a.nc")
    process = bb.MeanField(30, 0.25, 0.5, 0.5, 0.5, baseline_sd=0.02, shared_input=0.05, self_weight=0.1)
    xr.testing.assert_equal(bb.load("a.nc"), bb.simulate(process, 50, 4, n_observed=7))


def test_estimate_reports_a_failed_check_first(run):
    bb.save(bb.simulate(bb.MeanField(50, 0.25, 0.5, 0.5, 0.5, shared_input=0.2), 3000, seed=1), "input.nc")
    assert run("estimate input.nc --r-plus 0.5").out.startswith("These data do not follow")
    output = json.loads(run("estimate input.nc --r-plus 0.5 --json").out)
    assert next(iter(output.items())) == ("adequate", False)
    assert "autocorrelation: The number of active nodes" in output["explanation"]


def test_estimate_allows_negative_weights_unless_told_not_to(run):
    bb.save(bb.simulate(bb.BAR([[0, -0.5], [0, 0]], [0.7, 0.5]), 2000, seed=1), "pair.nc")
    assert run("estimate pair.nc --method direct-ml").out.startswith("Negative weights are allowed")
    assert json.loads(run("estimate pair.nc --method direct-ml --no-signed --json").out)["weights"][0][1] == 0


def test_edges_are_shown_from_source_to_target(run):
    bb.save(bb.simulate(bb.BAR([[0, 0.8], [0, 0]], [0.1, 0.5]), 2000, seed=1), "pair.nc")
    assert run("estimate pair.nc --method indirect-ml").out.splitlines()[2].split()[:3] == ["1", "→", "0"]


def test_reading_options_reach_the_reader(run):
    Path("spikes.csv").write_text("who;when\na;10\nb;15\na;20\nc;25\nb;35\n")
    options = "--unit-column who --time-column when --sample-rate 1000 --start 0 --stop 0.03 --drop c"
    shown = run(f"estimate spikes.csv --r-plus 0.5 --bin-width 0.005 {options}").err
    assert "2 nodes, 6 steps, 3 ones. 4 spikes" in shown


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("estimate none.csv --r-plus 0.5", "no such file"),
        ("estimate raster.csv", "needs --r-plus"),
        ("estimate raster.csv --r-plus 2", "between 0 and 1"),
        ("estimate raster.csv --r-plus 0.5 --signed", "--signed does not apply to --method moments"),
        ("estimate raster.csv --r-plus 0.5 --level 0.5", "without --bootstrap"),
        ("estimate raster.csv --r-plus 0.5 --out raster.csv", "ends in .nc"),
        ("fit raster.csv --model bar --r-plus 0.5 --out fit", "--r-plus does not apply to --model bar"),
        ("fit raster.csv --priors p=2 --out fit", "such as p=2,5"),
        ("fit raster.csv --excitatory z --quiet --out fit", "--excitatory names z"),
        ("fit raster.csv --out raster.csv/fit", "Cannot write in"),
        ("simulate bar --n-nodes 5 --n-steps 9 --p 0.5 --max-in-degree 2 --out a.nc", "Give one of them"),
        ("simulate mean-field --n-nodes 5 --n-steps 9.5 --out a.nc", "whole number"),
        ("compare none.toml --out study", "no file none.toml"),
        ("report .", "holds no"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(run, raster, line, message):
    printed = run(line, status=2)
    assert message in printed.err.splitlines()[-1]
    assert (printed.out, printed.err.count("Error")) == ("", 1)
    assert [path.name for path in Path().iterdir()] == ["raster.csv"]


def test_output_never_replaces_an_input(run, raster):
    bb.save(bb.read(raster), "out/fit.nc")
    Path("link.nc").symlink_to("out/fit.nc")
    Path("out/tables").mkdir()
    raster.to_csv("out/tables/checks.csv")
    for line in (
        "fit out/fit.nc --out out",
        "fit link.nc --out out/../out",
        "fit out/tables/checks.csv --out out",
        "estimate out/fit.nc --r-plus 0.5 --out link.nc",
    ):
        assert "could overwrite the input" in run(line, status=2).err


@pytest.mark.parametrize(
    ("failure", "status"), [(OSError(errno.ENOSPC, "full"), 1), (KeyboardInterrupt, 130)]
)
def test_a_failed_write_leaves_the_earlier_file(run, monkeypatch, failure, status):
    def fail(descriptor):
        raise failure

    Path("a.nc").write_text("earlier")
    monkeypatch.setattr("os.fsync", fail)
    printed = run("simulate mean-field --n-nodes 5 --n-steps 9 --out a.nc --overwrite", status)
    assert printed.err.count("\n") <= 1
    assert [path.read_text() for path in Path().iterdir()] == ["earlier"]


def test_fit_recovers_the_density_and_its_report_can_be_rebuilt(run):
    run("simulate mean-field --n-nodes 100 --n-steps 20000 --p 0.3 --seed 1 --out a.nc")
    shown = run("fit a.nc --r-plus 0.5 --priors p=2,2 --draws 300 --chains 2 --seed 1 --out fit").out
    fit = bb.load("fit/fit.nc")
    assert shown.startswith("The data pass all")
    median = next(float(line.split()[1]) for line in shown.splitlines() if line.split()[:1] == ["p"])
    assert abs(median - 0.3) < 4 * fit.posterior["p"].std()
    assert bb.settings_of(fit)["priors"]["p"] == "Beta(2, 2)"
    Path("fit/report.html").unlink()
    assert run("report fit").out == f"Report: {Path('fit/report.html')}\n"
    assert Path("fit/report.html").is_file()


def test_a_failed_check_leads_and_no_density_is_shown(run, raster):
    raster[NAMES[0]] = np.repeat(raster[NAMES[0]].to_numpy()[:100], 20) ^ np.tile([0, 0, 1, 1], 500)
    raster.to_csv("raster.csv", index=False)
    shown = run("fit raster.csv --model bar --draws 100 --chains 2 --seed 1 --out fit").out
    checks = bb.load("fit/fit.nc")["checks"].to_dataset()
    assert shown.startswith("These data do not follow the BAR model")
    for name in checks["check"].values[~checks["passed"].values]:
        assert f"{name}: {float(checks['score'].sel(check=name)):,.1f} standard errors" in shown
    assert NAMES[0] in shown
    assert "median" not in shown
    assert Path("fit/report.html").is_file()


def test_an_unchecked_or_unconverged_fit_says_so_before_its_numbers(raster, capsys):
    with pytest.warns(bb.FitWarning):
        print_fit(bb.fit_bar(raster, draws=10, checks=False, seed=1))
    shown = capsys.readouterr().out
    assert shown.index("not checked") < shown.index("Do not rely") < shown.index("edge probability")


def test_compare_writes_results_and_a_report(run):
    Path("study.toml").write_text(
        'title = "Small"\nseed = 1\nreplicates = 3\n[[method]]\nname = "moments"\n[[scenario]]\n'
        'process = "mean_field"\nn_nodes = 10\nn_steps = 100\nlam = 0.5\nbeta = 0.5\np = 0.5\nr_plus = 0.5\n'
    )
    assert "report.html" in run("compare study.toml --out study --workers 1").out
    assert {"metrics.csv", "estimates.parquet", "report.html"} <= {p.name for p in Path("study").iterdir()}


def test_fit_says_first_that_independent_nodes_determine_no_density(run):
    np.save("x.npy", np.random.default_rng(1).random((600, 12)) < 0.3)
    command = "fit x.npy --draws 100 --chains 2 --seed 1 --quiet --out"
    printed = run(f"{command} robust").out
    assert printed.startswith("The data do not determine the density p")
    assert "the paper's assumptions (no hidden nodes" in printed
    assert "This assumes 18 hidden nodes" in run(f"{command} paper --assumptions paper --n-population 30").out

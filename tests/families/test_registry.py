"""A family that one module registers works in every layer, with no other edit."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import bayesbar as bb
from bayesbar.families.registry import GRAPH_GENERATORS, METHODS, MODELS
from bayesbar.studies.design.study_file import read_design

STUDY = """
seed = 1
replicates = 20
[[scenario]]
process = "bernoulli"
n_nodes = 4
n_steps = [100, 400]
activity = 0.3
[[method]]
name = "estimate_activity"
pseudo_count = 1
[[method]]
name = "fit_bernoulli"
draws = 200
"""


@pytest.fixture
def toy():
    module = importlib.import_module("toy_family")
    yield module
    del MODELS[module.MODEL.name], sys.modules["toy_family"]
    for method in module.METHODS:
        del METHODS[method.name]


def test_a_new_family_is_simulated_estimated_and_fitted_on_the_command_line(toy, run):
    run("simulate bernoulli --n-nodes 6 --n-observed 4 --n-steps 500 --activity 0.3 --seed 1 --out a.nc")
    data = bb.simulate(toy.Bernoulli(6, 0.3), 500, seed=1, n_observed=4)
    xr.testing.assert_equal(bb.load("a.nc"), data)
    ones = int(data.x.sum())
    assert abs(ones - 600) < 5 * np.sqrt(2000 * 0.3 * 0.7)

    output = run("estimate a.nc --method estimate-activity --pseudo-count 1000").out
    assert float(output.splitlines()[1].split()[1]) == pytest.approx((ones + 1000) / 4000, abs=1e-4)
    assert "does not apply to --method moments" in run("estimate a.nc --pseudo-count 1", status=2).err

    output = run("fit a.nc --model bernoulli --draws 500 --seed 1 --out fit").out
    assert output.startswith("The Bernoulli model was not checked") and "activity" in output
    page = Path("fit/report.html").read_text("utf-8")
    assert "A Bernoulli fit" in page and "probability of a 1" in page
    assert "mean-field" not in page and "BAR model" not in page
    with pytest.raises(bb.InputError, match="does not take a Bernoulli fit"):
        bb.add_predictive(bb.load("fit"))


def test_a_new_family_is_compared_reported_and_replayed(toy, run):
    Path("study.toml").write_text(STUDY)
    run("compare study.toml --out study --workers 1 --quiet")
    results = bb.load("study")
    assert isinstance(results, bb.Results)
    assert (results.estimates["failure"] == "").all() and len(results.estimates) == 80
    metrics = results.metrics
    ratios = metrics["rmse"] / np.sqrt(0.3 * 0.7 / (4 * metrics["n_steps"]))
    assert ratios.between(0.35, 1.85).all()  # five standard errors of an RMSE from 20 replicates
    row = results.estimates.query("method == 'estimate_activity'").iloc[-1]
    assert toy.estimate_activity(results.replay(row), 1)["activity"] == row["estimate"]
    assert "Error in π for Bernoulli" in Path("study/report.html").read_text("utf-8")

    Path("study.toml").write_text(STUDY.replace("pseudo_count = 1", "pseudo_count = -1"))
    with pytest.raises(bb.InputError, match="pseudo_count must be at least 0"):
        bb.compare("study.toml")


def test_a_scenario_takes_a_new_graph_generator(monkeypatch):
    ring = np.roll(np.eye(4, dtype=bool), 1, axis=1)
    monkeypatch.setitem(GRAPH_GENERATORS, "ring", lambda n_nodes, seed: ring)
    table = {"process": "bar", "network": "ring", "n_nodes": 4, "n_steps": 10}
    design = read_design(
        {"seed": 1, "replicates": 1, "scenario": [table], "method": [{"name": "direct_ml"}]}, {}
    )
    np.testing.assert_array_equal(design.blocks[0].scenarios[0].draw(1).get_truth().adjacency, ring)

"""Scores of edges, weight draws and verdicts, against their definitions."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from studies.examples import BAR, MEAN_FIELD, build_study

import bayesbar as bb
from bayesbar.simulation.protocols import Truth
from bayesbar.studies.analysis.scoring import score_result


def score_estimates(result, truth):
    return {row["parameter"]: row["estimate"] for row in score_result(result, truth, 0, False)}


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 2**32))
def test_edge_scores_match_their_definitions_on_the_known_pairs(seed):
    rng, known = np.random.default_rng(seed), ~np.eye(7, dtype=bool)
    probabilities = np.where(known, rng.integers(0, 6, (7, 7)) / 5, np.nan)  # with ties
    truth = Truth(7, adjacency=rng.random((7, 7)) < probabilities / 2 + 0.25, known_pairs=known)
    scores, edges = probabilities[known], truth.adjacency[known]
    selected, differences = scores > 0.5, scores[edges][:, None] - scores[~edges]
    expected = {
        "edge_auc": np.mean((differences > 0) + (differences == 0) / 2),
        "edge_average_precision": np.mean([edges[scores >= score].mean() for score in scores[edges]]),
        "edge_mcc": np.corrcoef(selected, edges)[0, 1],
        "edge_fdr": 1 - edges[selected].mean(),
        "edge_claimed_fdr": 1 - scores[selected].mean(),
        "edge_excess_fdr": scores[selected].mean() - edges[selected].mean(),
    }
    actual = score_estimates({"edge_probability": probabilities}, truth)
    assert {name: actual[name] for name in expected} == pytest.approx(expected)


def test_support_is_scored_from_exact_zeros():
    truth = bb.BAR([[0.5, 0.0], [0.2, 0.0]], 0.1).get_truth()
    actual = score_estimates({"weights": [[0.4, 1e-300], [0.1, 0.0]]}, truth)
    names = ("support_accuracy", "supports_all_right", "support_mcc", "support_fdr")
    assert [actual[name] for name in names] == pytest.approx([0.75, 0, 3**-0.5, 1 / 3])
    empty = score_estimates({"weights": np.zeros((2, 2))}, truth)
    assert [empty[name] for name in names] == [0.5, 0, 0, 0]


def test_matthews_correlation_does_not_overflow():
    edges = np.random.default_rng(0).random((600, 600)) < 0.5
    assert score_estimates({"weights": edges}, Truth(600, adjacency=edges))["support_mcc"] == pytest.approx(1)


@pytest.mark.parametrize("dims", [("target", "source"), ("source", "target"), ("weights_0", "weights_1")])
def test_weight_draws_give_coverage(dims):
    process = bb.BAR([[0.5, 0.0], [0.2, 0.1]], 0.1)
    centres = process.weights + np.array([[0.08, 0], [0, 0.095]])
    draws = (centres.T if dims[0] == "source" else centres) + np.linspace(-0.1, 0.1, 101)[:, None, None]
    groups = {
        "posterior": xr.Dataset({"weights": (("chain", "draw", *dims), draws[None])}),
        "diagnostics": xr.Dataset({"converged": True, "r_hat": 1.0}),
    }
    row = score_result(xr.DataTree.from_dict(groups), process.get_truth(), 0, False)[-1]
    assert [row["covered"], row["width"], row["intervals"]] == pytest.approx([2 / 3, 0.18, 3])


def test_a_miss_is_silent_unless_a_check_fails(compare):
    def estimate_density(data, seed, checks):
        verdict = {"adequate": seed % 2 == 0} if checks else {}
        return {"p": 0.5, "p_interval": (0.4, 0.6) if seed % 3 == 0 else (0.6, 0.7), **verdict}

    methods = [{"name": "mine", "checks": checks} for checks in (True, False)]
    results = compare(build_study(*methods, n_steps=50, replicates=20), methods={"mine": estimate_density})
    seeds = results.estimates["seed"].unique()
    passed, missed = seeds % 2 == 0, seeds % 3 != 0
    np.testing.assert_allclose(
        results.metrics.query("parameter == 'p'")[["pass_rate", "silent_miss_rate"]],
        [[passed.mean(), (passed & missed).mean()], [np.nan, missed.mean()]],
    )


def test_metrics_have_a_column_for_each_scenario_value(compare, tmp_path):
    scenarios = [MEAN_FIELD | {"self_weight": [0, 0.1]}, BAR | {"n_observed": 3}]
    study = build_study(replicates=1) | {"scenario": [table | {"n_steps": 50} for table in scenarios]}
    results = compare(study, tmp_path, methods={"mine": lambda data: 0.5})
    table = pd.read_csv(tmp_path / "metrics.csv")
    assert table["process"].tolist() == ["mean_field", "mean_field", "bar"]
    expected = [[0.5, 0, 12], [0.5, 0.1, 12], [np.nan, np.nan, 3]]
    np.testing.assert_array_equal(table[["lam", "self_weight", "n_observed"]], expected)
    pd.testing.assert_frame_equal(bb.load(tmp_path).metrics, results.metrics)

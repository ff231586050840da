"""The held-out log score in a study."""

import numpy as np
import pandas as pd
import pytest

import bayesbar as bb

DATA = bb.simulate(bb.BAR.random(5, 2, seed=1), 1001, seed=1).x.values


def halve_weights(data):
    weights = bb.indirect_ml(data).weights.values / 2
    rates = data.x.values.mean(axis=0)
    return {"weights": weights, "baseline": rates - weights @ rates}


def test_a_recording_without_a_truth_gives_paired_differences(client, tmp_path):
    np.save(tmp_path / "x.npy", DATA)
    study = {
        "seed": 1,
        "replicates": 1,
        "n_folds": 4,
        "scenario": [{"process": "recording", "file": str(tmp_path / "x.npy"), "n_steps": 1001}],
        "method": [{"name": "indirect_ml"}, {"name": "moments", "r_plus": 0.5}],
    }
    options = {"methods": {"halved": halve_weights}, "client": client, "progress": False}
    results = bb.compare(study, out=tmp_path / "out", **options)
    assert not results.metrics["failed"].any()
    table = results.log_scores.set_index(["method", "rival"])
    assert {*table.index} == {
        ("indirect_ml", "independent nodes"),
        ("halved", "independent nodes"),
        ("indirect_ml", "halved"),
    }
    own = bb.cross_validate(DATA, bb.indirect_ml, 4, signed=False, progress=False)
    reference = bb.cross_validate(DATA, bb.fit_independent_nodes, 4, progress=False)
    batches, row = (own.elpd_i - reference.elpd_i).values / 50, table.loc["indirect_ml", "independent nodes"]
    np.testing.assert_allclose(row["difference"], batches.mean())
    np.testing.assert_allclose(row["upper"] - row["difference"], 1.984 * batches.std(ddof=1) / 10, rtol=1e-3)
    assert table.loc[("indirect_ml", "halved"), "lower"] > 0
    pd.testing.assert_frame_equal(bb.load(tmp_path / "out").log_scores, results.log_scores)
    assert "independent nodes" in bb.report(results, tmp_path / "out").read_text("utf-8")

    other = bb.compare(study | {"n_folds": 2}, out=tmp_path / "out", overwrite=True, **options)
    assert other.log_scores["difference"][0] != results.log_scores["difference"][0]  # not from the cache


def test_replicates_are_paired_and_a_failed_fold_keeps_the_other_scores(client):
    study = {
        "seed": 1,
        "replicates": 4,
        "n_folds": 2,
        "scenario": [{"process": "bar", "n_nodes": 10, "n_steps": [20, 500]}],
        "method": [{"name": "indirect_ml", "project": [True, False]}],
    }
    results = bb.compare(study, client=client, progress=False)
    rows = results.estimates
    short = rows[(rows["n_steps"] == 20) & (rows["parameter"] == "network")]
    assert len(short) and short["note"].str.contains("No held-out score: The design is singular").all()
    scores = rows[rows["parameter"] == "held_out_log_score"].pivot(
        index="replicate", columns="method", values="estimate"
    )
    row = results.log_scores.iloc[-1]
    differences = scores[row["method"]] - scores[row["rival"]]
    np.testing.assert_allclose(row["difference"], differences.mean())
    np.testing.assert_allclose(row["upper"] - row["difference"], 3.182 * differences.sem(), rtol=1e-3)


def test_one_fold_is_rejected_before_any_work():
    with pytest.raises(bb.InputError, match="n_folds"):
        bb.compare({"seed": 1, "replicates": 1, "n_folds": 1})

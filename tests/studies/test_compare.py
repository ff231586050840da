import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from studies.examples import BAR, MEAN_FIELD, build_study

import bayesbar as bb
from bayesbar.studies.design.study_file import read_design


def select_numeric_columns(results):
    keys = ["scenario", "n_steps", "method", "replicate", "parameter"]
    return results.estimates.drop(columns=["seconds", "draws"]).set_index(keys).sort_index()


def test_every_row_is_what_the_public_function_gives_on_the_replayed_data(compare):
    design = build_study(
        {"name": "moments", "delta": 2}, "communities", "indirect_ml", "direct_ml", replicates=2, r_plus=0.75
    )
    design["scenario"].append(BAR)
    results = compare(design)
    rows = results.estimates[results.estimates["parameter"].isin(["p", "label_accuracy", "network"])]
    assert len(rows) == 2 * 2 * 4
    for _, row in rows.iterrows():
        data = results.replay(row)
        if row["method"] == "moments":
            assert row["error"] == bb.moments(data, 0.75, 2)["p"].item() - 0.5
        elif row["method"] == "communities":
            assert row["estimate"] == np.mean(bb.communities(data)["excitatory"] == data["excitatory"])
        else:
            fit = getattr(bb, row["method"])(data)
            squares = ((fit[["weights", "baseline"]] - data[["weights", "baseline"]]) ** 2).sum()
            assert row["error"] == pytest.approx(np.sqrt(squares["weights"] + squares["baseline"]).item())


def test_rows_do_not_depend_on_the_rest_of_the_study(compare):
    alone = select_numeric_columns(compare(build_study("moments", n_steps=200, replicates=2)))
    larger = build_study(
        "communities", "moments", n_nodes=[9, 12], n_steps=[37, 200, 300], p=[0.2, 0.5], replicates=3
    )
    among_others = select_numeric_columns(compare(larger))
    pd.testing.assert_frame_equal(alone, among_others.loc[alone.index])
    assert among_others.query("parameter == 'v'")["estimate"].is_unique
    assert not alone.equals(
        select_numeric_columns(compare(build_study("moments", n_steps=200, replicates=2, seed=2)))
    )


def test_methods_see_the_same_raster_and_never_the_truth(compare):
    def digest(data):
        assert list(data.variables) == ["x", "node"] and not data.attrs
        return {"head": int(data["x"][:50].values.ravel() @ np.arange(600))}

    def overwrite_input(data):
        data["x"].values[:] = 0

    results = compare(
        build_study(), methods={"overwrite_input": overwrite_input, "first": digest, "second": digest}
    )
    by_method = results.estimates.groupby("method")
    assert by_method.get_group("overwrite_input")["failure"].str.contains("read-only").all()
    heads = results.estimates.query("parameter == 'head'").groupby("replicate")["estimate"]
    assert list(heads.size()) == [4] * 4 and list(heads.nunique()) == [1] * 4
    assert heads.first().is_unique


def test_a_failed_fit_is_a_row_with_its_reason(compare):
    def reject_input(data):
        if data["x"][0, 0]:
            raise ZeroDivisionError("the first\nnode is on")
        return 0.25

    own = {
        "reject_input": reject_input,
        "nan": lambda data: np.nan,
        "none": lambda data: None,
        "empty": lambda data: {},
    }
    results = compare(build_study({"name": "moments", "delta": 40}, replicates=30), methods=own)
    metrics = results.metrics.query("parameter in ['p', '']").set_index(["method", "n_steps"])
    rows = results.estimates.query("method == 'reject_input' and n_steps == 50")
    on = [bool(results.replay(row)["x"][0, 0]) for _, row in rows.iterrows()]
    assert list(rows["failure"]) == ["ZeroDivisionError: the first node is on" * flag for flag in on]
    assert metrics.loc[("reject_input", 50), ["replicates", "failed", "bias"]].tolist() == [
        30,
        sum(on),
        -0.25,
    ]
    assert metrics.loc["moments", "failed"].tolist() == [30, 0]
    assert (metrics.loc[["nan", "none", "empty"], "failed"] == 30).all()
    assert results.ratios.query("parameter == 'p'")["pairs"].tolist() == [30 - sum(on)]


def test_clipped_estimates_are_counted(compare):
    results = compare(build_study("moments", n_steps=50, replicates=20))
    rows = results.estimates.query("parameter == 'p'")
    fits = [bb.moments(results.replay(row), 0.5) for _, row in rows.iterrows()]
    clipped = sum(fit["safeguards"].sel(safeguard="clipped").item() for fit in fits)
    assert clipped > 0 and (results.metrics["clipped"] == clipped).all()


def test_the_limit_is_where_the_estimator_ends_on_the_same_graph(compare):
    rows = compare(build_study("moments", "moments_limit", n_steps=1_000_000, replicates=8)).estimates
    v = rows.query("parameter == 'v'").pivot(index="replicate", columns="n_steps", values="estimate")
    # v̂ has a standard error near 2 √(v m (1 − m) / T) = 1.3e-4, and v varies between graphs by 7e-3.
    assert np.abs(v[1e6] - v[np.inf]).max() < 1e-3 < v[np.inf].std()


def test_truths_follow_their_priors():
    drawn = MEAN_FIELD | {"lam": "prior", "beta": "prior", "p": "prior", "priors": {"p": [2, 5]}}
    (scenario,) = read_design(build_study("moments", scenario=drawn), {}).scenarios.values()
    lam, beta, p = np.transpose(
        [(d.lam, d.beta, d.p) for d in (scenario.draw(scenario.seed(1, k)) for k in range(800))]
    )
    for values, law in (lam, stats.uniform), (beta, stats.uniform), (p, stats.beta(2, 5)):
        assert stats.kstest(values, law.cdf).pvalue > 1e-5
    assert abs(np.corrcoef(lam, beta)[0, 1]) < 4.5 / np.sqrt(800)


def test_methods_that_need_only_statistics_never_hold_the_raster(compare):
    compare(build_study("moments", "communities"))  # loads the kernels
    tracemalloc.start()
    try:
        compare(build_study("moments", "communities", n_nodes=400, n_steps=500_000, replicates=1))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 400 * 500_000 / 2


def test_posteriors_are_scored_from_their_draws(compare):
    options = {"draws": 60, "chains": 2}
    design = build_study(
        {"name": "fit_bar", **options}, scenario=BAR, network="prior", n_steps=300, replicates=1
    )
    design["scenario"].append(MEAN_FIELD | {"n_steps": 300})
    design["method"].append({"name": "fit_mean_field", "r_plus": "unknown", **options})
    results = compare(design)
    assert {"r_plus", "label_accuracy", "edge_accuracy", "network"} <= set(results.estimates["parameter"])
    rows = results.estimates.query("parameter == 'p'")
    assert len(rows) == 2
    for _, row in rows.iterrows():
        study_defaults = {"assumptions": "paper"} if row["method"] == "fit_mean_field" else {}
        with pytest.warns(bb.FitWarning, match="effective draws"):
            fit = getattr(bb, row["method"])(
                results.replay(row),
                **options,
                **study_defaults,
                checks=False,
                seed=row["seed"],
                progress=False,
            )
        draws = fit["posterior"]["p"].values
        np.testing.assert_allclose(np.stack(row["draws"]), draws)
        np.testing.assert_allclose(
            [row["lower"], row["estimate"], row["upper"]], np.quantile(draws, [0.05, 0.5, 0.95])
        )
        assert row["rank"] == pytest.approx(np.mean(draws < row["truth"]), abs=1 / 120)
        assert row["prior_sd"] == pytest.approx(12**-0.5, rel=0.3)
        assert row["unconverged"]

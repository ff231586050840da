import threading

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from studies.examples import build_study

import bayesbar as bb
from bayesbar.studies.analysis.scoring import score_result


def test_an_annotation_that_only_a_type_checker_resolves_is_named(compare):
    def mine(data: Unimported):  # noqa: F821
        return 0.25

    with pytest.raises(bb.InputError, match=r"'Unimported'.*quote the annotation"):
        compare(build_study("mine"), methods={"mine": mine})


def test_a_function_gets_its_options_and_what_it_asks_for(compare):
    def mine(data, r_plus, seed, shift=0.0):
        return {"p": r_plus + shift, "p_interval": (0.4, 0.6), "given_seed": seed}

    results = compare(build_study({"name": "mine", "shift": 0.125}, r_plus=0.25), methods={"mine": mine})
    assert (
        results.metrics.query("parameter == 'p'")[["bias", "coverage"]].values.tolist() == [[-0.125, 1]] * 2
    )
    seeds = results.estimates.query("parameter == 'given_seed'")
    assert (seeds["estimate"] == seeds["seed"]).all() and seeds["seed"].is_unique


@pytest.mark.parametrize(
    ("tables", "methods", "words"),
    [
        ([{"name": "mine", "shfit": 1}], {"mine": lambda data, shift=0: 0}, "Did you mean 'shift'"),
        ([], {"mine": lambda data, shift: 0}, "missing a required argument: 'shift'"),
        ([], {"moments": lambda data: 0}, "built-in"),
        ([], {"mine": 3}, "names to functions"),
        ([], [len], "must be a dict"),
        ([], {"mine": lambda data, lock=threading.Lock(): 0}, "cannot be sent"),  # noqa: B008
    ],
)
def test_invalid_user_methods_are_reported(tables, methods, words):
    with pytest.raises(bb.InputError, match=words):
        bb.compare(build_study(*tables), methods=methods)


def test_a_model_is_compiled_once_per_structure_and_matches_its_closed_form(compare, monkeypatch):
    import nutpie

    def coin(data, shape=1.0):
        import pymc as pm

        with pm.Model() as model:
            ones = pm.Data("ones", int(data["x"][:5].sum()))
            pm.Binomial("seen", 60, pm.Beta("p", shape, shape), observed=ones)
        return model

    compiled, compile_model = [], nutpie.compile_pymc_model
    monkeypatch.setattr(
        nutpie, "compile_pymc_model", lambda model: compiled.append(1) or compile_model(model)
    )
    tables = [{"name": "coin", "label": str(shape), "shape": shape, "chains": 2} for shape in (1.0, 30.0)]
    results = compare(build_study(*tables, n_steps=10, replicates=3), methods={"coin": coin})
    assert len(compiled) == 2
    for _, row in results.estimates.iterrows():
        ones, shape = int(results.replay(row)["x"][:5].sum()), float(row["method"])
        exact = stats.beta(shape + ones, shape + 60 - ones)
        assert row["estimate"] == pytest.approx(exact.median(), abs=5 * 1.25 * exact.std() / np.sqrt(500))
        assert row["sd"] == pytest.approx(exact.std(), rel=5 / np.sqrt(2 * 500))


@pytest.mark.parametrize("container", [xr.Dataset.copy, dict])
def test_network_scores_match_a_worked_example(container):
    truth = bb.BAR([[0.5, 0.0], [0.2, 0.1]], 0.1)
    weights = np.array([[0.4, 0.15], [0.2, 0.1]])
    matrices = {
        "weights": weights,
        "weights_se": np.full((2, 2), 0.05),
        "edge_probability": [[0.9, 0.6], [0.6, 0.3]],
    }
    estimate = xr.Dataset({name: (("target", "source"), values) for name, values in matrices.items()})
    estimate["baseline"] = "target", [0.1, 0.3]
    rows = {
        row["parameter"]: row
        for row in score_result(container(estimate.transpose()), truth.get_truth(), 0, False)
    }
    assert rows["network"]["error"] == pytest.approx(np.sqrt(0.1**2 + 0.15**2 + 0.2**2))
    assert (rows["weights"]["covered"], rows["weights"]["intervals"]) == (2 / 3, 3)
    assert rows["edge_auc"]["estimate"] == (1 + 0.5 + 0) / 3
    assert rows["edge_accuracy"]["estimate"] == 0.5
    assert rows["edge_overconfidence"]["estimate"] == pytest.approx(0.7 - 0.5)


@pytest.mark.parametrize(("width", "calibrated"), [(1.0, True), (0.5, False)])
def test_ranks_are_uniform_only_for_the_right_posterior(width, calibrated):
    rng, ranks = np.random.default_rng(0), []
    process = bb.MeanField(4, 0.25, 0.5, 0.5, 0.5).realise(0)
    converged = xr.Dataset({"converged": True, "r_hat": 1.0})
    for seed in range(500):
        draws = 0.5 + 0.1 * rng.normal() + 0.1 * width * rng.normal(size=(1, 4))  # few, so that slots matter
        fit = xr.DataTree.from_dict(
            {"posterior": xr.Dataset({"p": (("chain", "draw"), draws)}), "diagnostics": converged}
        )
        ranks.append(score_result(fit, process.get_truth(), seed, False)[0]["rank"])
    assert (stats.kstest(ranks, "uniform").pvalue > 1e-4) == calibrated

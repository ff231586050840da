"""Which theory curve a method gets, and what the curves say."""

import math

import numpy as np
import pytest
from studies.examples import BAR, MEAN_FIELD, build_study

import bayesbar as bb
from bayesbar.studies.analysis.theory import is_bayes_estimator, predict_error
from bayesbar.studies.design.study_file import read_design

FIT = {"name": "fit_mean_field"}
DRAWN = {"lam": "prior", "beta": "prior", "p": "prior"}


def parse_pair(method, scenario=MEAN_FIELD, **values):
    design = read_design(build_study(method, scenario=scenario, **values), {"zeros": lambda data: 0.0})
    return next(iter(design.scenarios.values())), next(iter(design.methods.values()))


def predict_point(method, parameter="p", **values):
    scenario, parsed = parse_pair(method, **values)
    return predict_error(scenario, 1000, parsed, parameter)


@pytest.mark.parametrize(
    ("method", "values"),
    [
        ("zeros", {}),
        ("zeros", {"scenario": BAR, "parameter": "weights"}),
        ("direct_ml", {"scenario": BAR, "parameter": "weights", "negative_fraction": 0.5}),
        ("moments", {"baseline_sd": 0.02}),
        ("moments", {"r_plus": 0.4}),  # outside condition 2 of Proposition 2.2
        ({"name": "moments", "r_plus": 0.9}, {}),
        ({"name": "moments", "n_population": "unknown"}, {"n_observed": 6}),
        (FIT, {"self_weight": 0.1}),
        (FIT | {"assumptions": "robust"}, {"flip_probability": 0.1}),
    ],
)
def test_there_is_no_curve_where_no_theory_applies(method, values):
    assert predict_point(method, **values) is None


def test_the_moments_curves_follow_the_parameter_and_delta():
    spatial = 12**0.5 / 1000 + 12**-0.5
    expected = {"m": 12_000**-0.5 + 1 / 12, "v": spatial, "w": 1 / 12 + 0.5**6 / 6 + 0.006**0.5}
    expected["p"] = spatial + expected["w"] - 1 / 12
    points = {name: predict_point({"name": "moments", "delta": "log"}, name) for name in expected}
    assert {name: point.value for name, point in points.items()} == pytest.approx(expected)
    assert points["p"].label == "upper bound: Corollary 2.4, Δ = ⌊log T⌋"
    partial = predict_point("moments", n_observed=4)
    assert (partial.kind, partial.value) == ("heuristic", pytest.approx(1 / 2 + 12 / 2000 + 3 / 1000**0.5))


@pytest.mark.parametrize("assumptions", ["paper", "robust"])
def test_the_predicted_spread_follows_the_assumptions(assumptions):
    sd = bb.MeanField(12, 0.25, 0.5, 0.5, 0.5).posterior_sd(1000, assumptions=assumptions, n_observed=8)
    point = predict_point(FIT | {"assumptions": assumptions}, n_observed=8)
    assert point.value == pytest.approx((sd**-2 + 12) ** -0.5) and assumptions in point.label


@pytest.mark.parametrize(
    ("method", "values", "expected"),
    [
        (FIT, DRAWN, True),
        (FIT, {}, False),
        ("moments", DRAWN, False),
        (FIT | {"assumptions": "robust"}, DRAWN, False),
        (FIT, DRAWN | {"priors": {"p": [2, 5]}}, False),
        (FIT | {"priors": {"p": [2, 5]}}, DRAWN | {"priors": {"p": [2, 5]}}, True),
        (FIT | {"r_plus": "unknown"}, DRAWN, False),
        ("fit_bar", {"scenario": BAR, "network": "prior"}, True),
        ("fit_bar", {"scenario": BAR, "network": "prior", "prior": "dense"}, False),
    ],
)
def test_only_the_matching_posterior_gives_the_bayes_risk(method, values, expected):
    assert is_bayes_estimator(*parse_pair(method, **values)) == expected


def test_the_optimal_delta_makes_the_bias_term_one_over_root_t():
    process = bb.MeanField(50, 0.25, 0.5, 0.5, 0.5)
    assert [process.compute_optimal_delta(t) for t in (2, 2**10, 2**20)] == [1, 5, 10]
    assert bb.MeanField(50, 0, 1e-6, 0.5, 0.5).compute_optimal_delta(100) == 50
    for t in 10**3, 10**6, 10**9:
        rate = process.compute_moment_rates(t, process.compute_optimal_delta(t))["p"]
        assert rate == pytest.approx(process.paper_rate(t), rel=0.15)


def test_theorem_2_1_gives_the_orders_of_the_errors():
    """One constant per moment covers sizes whose rates differ by a factor of 4 to 16."""
    ratios = []
    for n_nodes, n_steps in (10, 200), (160, 12_800):
        process = bb.MeanField(n_nodes, 0.25, 0.5, 0.5, 0.5)
        delta = process.compute_optimal_delta(n_steps)
        fits = [bb.moments(bb.simulate(process, n_steps, seed), 0.5, delta) for seed in range(40)]
        rates, limits = process.compute_moment_rates(n_steps, delta), process.limits()._asdict()
        ratios.append(
            [math.sqrt(np.mean([(fit[k].item() - limits[k]) ** 2 for fit in fits])) / rates[k] for k in "mvw"]
        )
    assert (np.abs(np.log(np.divide(*ratios))) < math.log(2.5)).all()

"""Predictive probabilities and log scores, against enumeration, closed forms and the true process."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import softmax

import bayesbar as bb
from bayesbar.inference.log_score import estimate_sum_error
from bayesbar.support.provenance import build_provenance

pytestmark = pytest.mark.filterwarnings("ignore::bayesbar.FitWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures"
QUICK = {"draws": 100, "chains": 1, "checks": False, "seed": 1, "progress": False}
NETWORK = bb.BAR([[0.5, -0.2, 0], [0, 0.1, 0.6], [0.3, 0, 0]], [0.3, 0.1, 0.2])


def build_estimate(process):
    truth = process.get_truth()
    return xr.Dataset(
        {"weights": (("target", "source"), truth.get_weights()), "baseline": ("target", truth.get_baseline())}
    )


def compute_mean_score(probabilities, x):
    return np.log(np.where(x[1:], probabilities, 1 - probabilities)).mean()


def enumerate_mean_field_probabilities(x, test_x, n_excitatory, grid_size=24):
    """The posterior predictive over all labellings and rows of the graph, and a grid of (λ, β, p)."""
    n = x.shape[1]
    nodes, widths = np.polynomial.legendre.leggauss(grid_size)
    lam, beta, p = (axis.ravel() for axis in np.meshgrid(*[(nodes + 1) / 2] * 3))
    volumes = np.prod(np.meshgrid(*[widths] * 3), axis=0).ravel()
    states = np.array(list(itertools.product((0, 1), repeat=n)))
    past, test_past = (values[:-1] @ 2 ** np.arange(n)[::-1] for values in (x, test_x))
    ones, zeros = (np.eye(2**n)[past].T @ values for values in (x[1:], 1 - x[1:]))
    degrees = states.sum(axis=1)
    row_prior = np.log(p[:, None] ** degrees * (1 - p[:, None]) ** (n - degrees))
    log_masses, means = [], []
    for labels in states[degrees == n_excitatory]:
        by_state = (lam * beta)[:, None, None] + (1 - lam)[:, None, None] / n * (
            states @ (states == labels).T
        )
        joint = row_prior[..., None] + np.log(by_state) @ ones + np.log1p(-by_state) @ zeros
        log_masses.append(np.logaddexp.reduce(joint, axis=1).sum(axis=1) + np.log(volumes))
        means.append(by_state.swapaxes(1, 2) @ softmax(joint, axis=1))
    return np.einsum("lg,lgst->st", softmax(np.array(log_masses)), np.array(means))[test_past]


@pytest.mark.parametrize("n_nodes", [3, 4])
def test_the_exact_mean_field_predictor_agrees_with_enumeration(n_nodes):
    x = bb.simulate(bb.MeanField(n_nodes, 0.1, 0.3, 0.6, 0.6), 400, seed=n_nodes).x.values
    expected = enumerate_mean_field_probabilities(x[:100], x[100:], n_nodes - 1)
    fit = bb.fit_mean_field(x[:100], 0.6, likelihood="exact", **QUICK | {"draws": 4000})
    # A probability has a posterior sd below 0.1, so 1000 effective draws leave an error of 0.003.
    np.testing.assert_allclose(bb.predict_probabilities(fit, x[100:])[1:], expected, atol=0.012)
    score = bb.compute_log_score(fit, x[100:]).log_score
    np.testing.assert_allclose(score, compute_mean_score(expected, x[100:]), atol=0.002)


def test_the_bar_predictor_agrees_with_integration_over_the_prior():
    x = bb.simulate(NETWORK, 340, seed=1).x.values
    shares = np.random.default_rng(1).dirichlet(np.ones(5), 100_000)  # the dense prior of one row
    training, test = (shares[:, :3] @ values.T + shares[:, 3:4] for values in (x[:39], np.eye(4, 3)))
    masses = softmax(np.log(training) @ x[1:40] + np.log1p(-training) @ (1 - x[1:40]), axis=0)
    means = masses.T @ test
    expected = means[:, 3] + x[40:-1] @ (means[:, :3] - means[:, 3:]).T
    fit = bb.fit_bar(x[:40], prior="dense", signed=False, **QUICK | {"draws": 4000})
    np.testing.assert_allclose(bb.predict_probabilities(fit, x[40:])[1:], expected, atol=0.02)
    score = bb.compute_log_score(fit, x[40:]).log_score
    np.testing.assert_allclose(score, compute_mean_score(expected, x[40:]), atol=0.003)


@pytest.mark.parametrize("likelihood", ["collapsed", "edgewise"])
@pytest.mark.parametrize(
    ("assumptions", "extensions"), [("paper", {}), ("robust", {"baseline_sd": 0.05, "self_weight": 0.1})]
)
def test_a_mean_field_predictor_is_nearer_the_truth_than_least_squares(likelihood, assumptions, extensions):
    process = bb.MeanField(20, 0.16, 0.4, 0.5, 0.75, **extensions).realise(1)
    x = bb.simulate(process, 5000, seed=1).x.values
    truth = bb.predict_probabilities(build_estimate(process), x[4000:])

    def compute_error(fit):
        return float(np.mean((bb.predict_probabilities(fit, x[4000:]) - truth) ** 2))

    error = compute_error(
        bb.fit_mean_field(x[:4000], assumptions=assumptions, likelihood=likelihood, **QUICK)
    )
    assert error < 0.7 * compute_error(bb.indirect_ml(x[:4000], project=False))
    assert error < 0.4 * compute_error(bb.fit_independent_nodes(x[:4000]))


def test_only_the_robust_predictor_uses_shared_input():
    x = bb.simulate(bb.MeanField(30, 0.3, 0.7, 0.5, 0.5, shared_input=0.2), 8000, seed=1).x.values
    fits = [bb.fit_mean_field(x[:4000], assumptions=name, **QUICK) for name in ("robust", "paper")]
    robust, paper, least_squares = (
        bb.compute_log_score(fit, x[4000:]).log_score
        for fit in (*fits, bb.indirect_ml(x[:4000], project=False))
    )
    assert robust > max(paper, least_squares)


def test_a_short_recording_stores_factors_and_predicts_its_constant_nodes():
    x = bb.simulate(bb.MeanField(150, 0.1, 0.2, 0.8, 1.0), 1040, seed=1).x.values.copy()
    x[:40, 0] = 0
    fit = bb.fit_mean_field(x[:40], **QUICK)
    assert "weights" not in fit.predictor and fit.predictor.target_factors.size <= 150 * 40
    score, reference = (bb.compute_log_score(f, x[40:]) for f in (fit, bb.fit_independent_nodes(x[:40])))
    assert score.log_score > reference.log_score and np.isfinite(score.node_log_score).all()
    np.testing.assert_allclose(bb.predict_probabilities(fit, x[:40]).mean(), x[1:40].mean(), atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_probabilities_follow_names_and_never_cross_a_trial(seed):
    rng = np.random.default_rng(seed)
    lengths, order = rng.integers(1, 20, 8), rng.permutation(3)
    data = bb.simulate(NETWORK, lengths.tolist(), seed=seed)
    expected = NETWORK.baseline + np.roll(data.x.values, 1, axis=0) @ NETWORK.weights.T
    expected[np.cumsum(lengths) - lengths] = np.nan
    shuffled = data.isel(node=order).assign_coords(node=order.astype(str))
    actual = bb.predict_probabilities(build_estimate(NETWORK), shuffled)
    np.testing.assert_allclose(actual, expected[:, order], atol=1e-6)
    assert actual.trial.equals(data.trial)
    scores = np.log(np.where(data.x, expected, 1 - expected))
    score = bb.compute_log_score(build_estimate(NETWORK), shuffled)
    np.testing.assert_allclose(score.node_log_score, np.nanmean(scores, axis=0)[order], atol=1e-6)
    np.testing.assert_allclose(score.log_score, np.nanmean(scores), atol=1e-6)
    assert score.n_transitions == lengths.sum() - 8


def test_the_standard_error_allows_for_serial_dependence():
    values = np.repeat(np.random.default_rng(1).normal(size=2000), 25)
    assert estimate_sum_error(values + 100) == pytest.approx(25 * 2000**0.5, rel=0.3)  # 4 of its own errors


@pytest.mark.parametrize("estimator", [bb.indirect_ml, bb.direct_ml])
def test_an_event_that_an_estimate_excludes_gets_the_minimum_probability(estimator):
    estimate = estimator(np.tile([[0], [1]], (50, 1)), signed=True)
    score = bb.compute_log_score(estimate, np.zeros((10, 1)))
    assert score.log_score == pytest.approx(np.log(0.5 / 101)) and score.clipped_fraction == 1
    assert bb.compute_log_score(estimate, np.zeros((10, 1)), min_probability=0.1).log_score == pytest.approx(
        np.log(0.1)
    )


def test_stored_fits_of_format_1_predict_or_name_the_remedy():
    bar, mean_field = (bb.load(FIXTURES / f"{name}_fit_v1.nc") for name in ("bar", "mean_field"))
    assert -1 < bb.compute_log_score(bar, bar.constant_data.excerpt).log_score < 0
    with pytest.raises(bb.InputError, match=r"no group `predictor`.*Run fit_mean_field"):
        bb.compute_log_score(mean_field, mean_field.constant_data.excerpt)
    with pytest.raises(bb.InputError, match=r"no group `prior`.*Run fit_bar"):
        bb.add_predictive(bar)


def test_a_fit_of_several_recordings_is_rejected():
    fit = xr.DataTree(xr.Dataset(attrs=build_provenance("recordings")))
    for call in bb.add_predictive, lambda fit: bb.compute_log_score(fit, np.eye(3)):
        with pytest.raises(bb.InputError, match="several recordings"):
            call(fit)


def test_bad_input_names_its_cause():
    data = bb.simulate(NETWORK, 200, seed=1)
    frame = pd.DataFrame(data.x.values, columns=list("abc"))
    estimate = bb.indirect_ml(frame)
    for fit, test_data, message in [
        (estimate, frame.rename(columns={"c": "d"}), "they lack c, and also have d"),
        (estimate, frame.assign(e=0), "they also have e"),
        (estimate, frame.values, "lack a, b, c, and also have 0, 1, 2"),
        (estimate, frame[:2], "Too few rows"),
        (estimate, bb.statistics(frame), "needs the raster"),
        (estimate.isel(target=[0, 1]), frame, "targets and sources differ"),
        (estimate.where(estimate.weights > 0.1).assign(baseline=estimate.baseline), frame, "must be finite"),
        (bb.moments(frame, 0.5), frame, "no one-step probabilities"),
        (data, estimate, "no one-step probabilities"),
    ]:
        with pytest.raises(bb.InputError, match=message):
            bb.compute_log_score(fit, test_data)
    with pytest.raises(bb.InputError, match="min_probability"):
        bb.predict_probabilities(estimate, frame, min_probability=0)

"""The BAR sampler against posteriors that were computed in other ways."""

import numpy as np
import pytest
from bar_references import (
    assert_matches_quadrature,
    compute_mean_and_error,
    estimate_row_means,
    integrate_two_node_posterior,
)

import bayesbar as bb
from bayesbar.data.raster import as_raster
from bayesbar.families.bar.posterior.chain import TUNING_STAGES, Chain, prepare_fit_inputs
from bayesbar.families.bar.prior import build_bar_prior

pytestmark = pytest.mark.filterwarnings("ignore::bayesbar.FitWarning")


def simulate_two_nodes(kind):
    x = bb.simulate(bb.BAR([[0.45, 0], [-0.25, 0.2]], [0.2, 0.35]), 70, seed=4).x.values
    second = {"plain": x[:, 1], "copy": x[:, 0], "mirror": 1 - x[:, 0], "always on": 1 + 0 * x[:, 0]}[kind]
    return np.column_stack([x[:, 0], second])


@pytest.mark.parametrize(
    ("kind", "prior", "signed"),
    [
        ("plain", "erdos_renyi", False),
        ("plain", "erdos_renyi", True),
        ("plain", "dense", False),
        ("plain", "dense", True),
        ("copy", "erdos_renyi", False),
        ("copy", "dense", False),
        ("mirror", "erdos_renyi", True),
        ("always on", "erdos_renyi", False),
    ],
)
def test_two_nodes_agree_with_quadrature(kind, prior, signed):
    x = simulate_two_nodes(kind)
    fit = bb.fit_bar(
        x, prior=prior, signed=signed, draws=5000, thin=4, keep_weights=True, seed=1, progress=False
    )
    assert_matches_quadrature(fit.posterior, integrate_two_node_posterior(x, prior == "dense", signed))


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("exact_probability", [0.0, 1.0])
def test_rare_and_repeated_sources_agree_with_importance_sampling(signed, exact_probability):
    """Reaches what two nodes cannot: moves over few records, and rivals beside other parents."""
    rng = np.random.default_rng(2)
    x = (rng.random((70, 7)) < [0.4, 0.5, 0.5, 0.5, 0.05, 0.05, 0.5]).astype(np.uint8)
    x[1:, 0] |= x[:-1, 4] | (x[:-1, 1] & x[:-1, 2])
    x[:-3, 6] = x[:-3, 1]
    fixed = {"p": (3e6, 7e6), "slab_shape": (2, 2.0001), "slab_scale": (0.4, 0.40001)}
    chain = Chain(prepare_fit_inputs(as_raster(x), build_bar_prior(7, signed=signed, priors=fixed)), rng)
    for stage in TUNING_STAGES:
        chain.tune(stage)
    chain._exact_probability[:] = exact_probability
    rows = chain.draw(20_000, 2)[0]
    for target in 0, 4:
        weights = rows[:, target, :-1]
        mean, error = compute_mean_and_error(
            np.column_stack([weights, weights != 0, rows[:, target, -1]])[None], 50
        )
        expected, expected_error = estimate_row_means(x, target, 0.3, 2, 0.4, signed, 200_000, rng)
        assert (np.abs(mean - expected) < 5 * np.hypot(error, expected_error)).all()


def test_a_single_transition_leaves_the_hyperparameters_at_their_prior():
    """By symmetry, each outcome of a signed row has probability ½ whatever the hyperparameters."""
    x = np.array([[0, 1, 1, 0], [1, 0, 1, 1]])
    fit = bb.fit_bar(x, signed=True, priors={"p": (2, 5)}, draws=2000, thin=10, seed=1, progress=False)
    for draws, expected in [
        (fit.posterior["p"], 2 / 7),
        (np.log(fit.posterior["slab_shape"]), np.log(4)),
        (np.log(fit.posterior["slab_scale"]), np.log(0.01 * 2) / 2),
    ]:
        mean, error = compute_mean_and_error(draws, 10)
        assert abs(mean - expected) < 5 * error

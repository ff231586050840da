import numpy as np
import pymc as pm
import pytest
from mean_field_cases import assert_means_agree, enumerate_posterior, fit_quietly
from scipy import stats

import bayesbar as bb


@pytest.mark.parametrize(
    ("n_nodes", "count", "symmetric", "p_shapes", "beta"),
    [
        (3, None, False, (1, 1), 0.5),
        (3, None, True, (1, 1), 0.2),
        (4, 3, False, (2, 5), 0.1),
        (4, 2, True, (1, 1), 0.5),
        (5, 3, False, (1, 1), 0.7),
    ],
)
def test_exact_fit_matches_enumeration(n_nodes, count, symmetric, p_shapes, beta):
    data = bb.simulate(bb.MeanField(n_nodes, 0.3 * beta, 0.3, 0.5, 0.6, symmetric), 60, seed=n_nodes)
    means, labels, graph = enumerate_posterior(data.x.values.astype(int), count, symmetric, p_shapes, 24)
    r_plus = count and count / n_nodes
    fit = fit_quietly(
        data, r_plus, likelihood="exact", symmetric=symmetric, priors={"p": p_shapes}, draws=4000
    )
    assert_means_agree(fit.posterior, means)
    # Five standard errors of a frequency, if a quarter of the 16,000 draws are effective.
    tolerance = 5 * 0.5 / np.sqrt(4000)
    np.testing.assert_allclose(fit.network.excitatory_probability, labels, atol=tolerance)
    np.testing.assert_allclose(fit.network.edge_probability, graph, atol=tolerance)
    if count is None:
        assert_means_agree(fit.posterior, {"r_plus": (labels.sum() - 0.5) / n_nodes})


def test_pymc_model_has_the_papers_density_and_skips_trial_boundaries():
    data = bb.simulate(bb.MeanField(4, 0.1, 0.4, 0.5, 0.5), [20, 30], seed=2)
    model = bb.mean_field_model(data, 0.5, likelihood="exact", priors={"p": pm.Beta.dist(2, 5)})
    theta, labels, x = data.theta.values, data.excitatory.values, data.x.values
    expected = stats.beta(2, 5).logpdf(0.3) + stats.bernoulli(0.3).logpmf(theta).sum() - np.log(6)
    for t in set(range(49)) - {19}:
        probability = 0.1 + 0.6 / 4 * theta @ np.where(labels, x[t], 1 - x[t]).astype(float)
        expected += stats.bernoulli(probability).logpmf(x[t + 1]).sum()
    untransformed = pm.model.transform.conditioning.remove_value_transforms(model)
    point = {"lam": 0.4, "beta": 0.25, "p": 0.3, "theta": theta, "excitatory": labels.astype(int)}
    assert untransformed.compile_logp(mode="FAST_COMPILE")(point) == pytest.approx(expected)


def test_pm_sample_runs_the_numba_step():
    data = bb.simulate(bb.MeanField(3, 0.1, 0.3, 0.5, 0.6, symmetric=True), 60, seed=4)
    model = bb.mean_field_model(data, likelihood="exact", symmetric=True, priors={"p": (2, 5)})
    options = {"tune": 0, "chains": 2, "cores": 1, "random_seed": 1, "quiet": True}
    trace = pm.sample(
        1500, model=model, step=bb.numba_step(model), compute_convergence_checks=False, **options
    )
    means, _, graph = enumerate_posterior(data.x.values.astype(int), symmetric=True, p_shapes=(2, 5))
    assert_means_agree(trace.posterior, means)
    assert_means_agree({"edge": trace.posterior.theta[:, :, 0, 2].astype(float)}, {"edge": graph[0, 2]})
    theta = trace.posterior.theta.values
    assert (theta == theta.swapaxes(2, 3)).all()
    assert (trace.posterior.excitatory.sum("node") == np.ceil(3 * trace.posterior.r_plus)).all()


def test_it_refuses_large_networks_and_names_the_alternative():
    data = bb.simulate(bb.MeanField(33, 0.25, 0.5, 0.5, 0.5), 100, seed=1)
    with pytest.raises(bb.InputError, match=r'at most 32 nodes.*likelihood="auto"'):
        bb.fit_mean_field(data, likelihood="exact")


def test_the_last_bit_of_a_word_holds_a_node():
    data = bb.simulate(bb.MeanField(32, 0.05, 0.1, 0.5, 0.5), 40_000, seed=1)
    fit = fit_quietly(data, 0.5, likelihood="exact", draws=10, chains=1)
    assert ((fit.network.excitatory_probability.values > 0.5) == data.excitatory.values).all()
    wrong = (fit.network.edge_probability.values > 0.5) != data.theta.values
    assert wrong[31].sum() + wrong[:, 31].sum() <= 4  # each edge stands 5.6 standard errors from none

"""False positive rates of the moment estimator's checks, and of the test for negative weights."""

import numpy as np
import pytest
from scipy import stats

import bayesbar as bb

pytestmark = pytest.mark.calibration


def draw_log_uniform(rng, minimum, maximum):
    return np.exp(rng.uniform(np.log(minimum), np.log(maximum)))


def draw_mean_field_case(regime, rng):
    """A process, its trial lengths and its number of observed nodes."""
    n_nodes = int(draw_log_uniform(rng, *((2, 10) if regime == "tiny" else (10, 500))))
    n_steps = int(draw_log_uniform(rng, 30, 30_000))
    lam, beta, p = rng.uniform(0.001, 1, 3)
    r_plus = rng.choice([0, 0.3, 0.5, 0.75, 1, rng.random()])
    if regime == "critical":
        lam, p = draw_log_uniform(rng, 0.002, 0.1), 1 - draw_log_uniform(rng, 0.002, 0.1)
    elif regime == "sparse":
        beta, p = draw_log_uniform(rng, 0.001, 0.1), draw_log_uniform(rng, 0.002, 1)
    process = bb.MeanField(n_nodes, beta * lam, lam, p, r_plus, symmetric=regime == "symmetric")
    trial_count = int(draw_log_uniform(rng, 2, min(n_steps / 2, 200))) if regime == "trials" else 1
    is_sampled = regime == "hidden" or (regime in ("critical", "sparse") and rng.random() < 0.3)
    n_observed = max(2, int(n_nodes * rng.uniform(0.05, 1))) if is_sampled else n_nodes
    return process, [n_steps // trial_count] * trial_count, n_observed


@pytest.mark.parametrize("regime", ["uniform", "tiny", "critical", "sparse", "symmetric", "trials", "hidden"])
def test_moment_checks_rarely_fail_on_the_model(regime):
    rng, verdicts = np.random.default_rng(list(regime.encode())), []
    while len(verdicts) < 1000:
        process, lengths, n_observed = draw_mean_field_case(regime, rng)
        data = bb.simulate(process, lengths, int(rng.integers(2**40)), n_observed=n_observed)
        if data.x.values.std(axis=0).any():
            verdicts.append(bb.moments(data, process.r_plus, n_population=process.n_nodes).passed.values)
    failed = ~np.array(verdicts)
    print(f"{regime}: {failed.any(axis=1).sum()} of {len(failed)} inadequate; by check {failed.sum(axis=0)}")
    assert failed.any(axis=1).sum() <= stats.binom.isf(1e-3, len(failed), 0.01)


@pytest.mark.parametrize("kind", ["random", "weak", "prior", "rare events"])
def test_non_negative_networks_are_rarely_fitted_as_signed(kind):
    rng, decisions = np.random.default_rng(list(kind.encode())), []
    while len(decisions) < 1000:
        n_nodes, seed = int(draw_log_uniform(rng, 2, 60)), int(rng.integers(2**40))
        network = bb.BAR.from_prior(n_nodes, seed) if kind == "prior" else bb.BAR.random(n_nodes, seed=seed)
        if kind == "weak":
            network = bb.BAR(0.02 * network.weights, network.baseline)
        elif kind == "rare events":
            network = bb.BAR(network.weights, draw_log_uniform(rng, 0.003, 0.1) * network.baseline)
        data = bb.simulate(network, int(draw_log_uniform(rng, 2 * n_nodes, 20_000)), seed)
        try:
            decisions.append(bb.settings_of(bb.indirect_ml(data))["signed"])
        except bb.InputError:  # a singular design
            continue
    print(f"{kind}: {sum(decisions)} of {len(decisions)} signed")
    assert sum(decisions) <= stats.binom.isf(1e-3, len(decisions), 0.001)

"""The spiking process against the law that it states."""

import numpy as np
import pytest

import bayesbar as bb
from bayesbar.families.spiking.theory import compute_responses


def count_lagged(x, target, source, lag):
    return np.count_nonzero(x[lag:, target] & x[: len(x) - lag, source])


def test_a_response_is_the_average_over_both_spikes_positions():
    def compute_height(time):
        time = np.maximum(time - 2.2, 0)
        return 4 * (np.exp(-time / 2) - np.exp(-time))  # its peak, at 2 log 2, is 1

    positions = (np.arange(200) + 0.5) / 200
    expected = [compute_height(lag + positions[:, None] - positions).mean() for lag in range(1, 9)]
    np.testing.assert_allclose(
        compute_responses(0.0022, 0.001, 0.002, 0.001, 8)[0], [0, *expected], atol=2e-3
    )


@pytest.mark.parametrize("weight", [1.2, -1.2])
def test_an_edge_multiplies_the_intensity_after_its_delay(weight):
    network = bb.SpikingNetwork([[0, 0], [weight, 0]], 0.004, [2, 30], refractory_period=0)
    x = bb.simulate(network, 4_000_000, seed=1).x.values
    response = compute_responses(0.004, 0.0007, 0.002, 0.001, 15)[0]
    expected = x[:, 0].sum() * -np.expm1(-0.03 * np.exp(weight * response))
    counts = np.array([count_lagged(x, 1, 0, lag) for lag in range(16)])
    assert (np.abs(counts - expected) < 4.5 * np.sqrt(expected)).all()
    assert np.abs(expected - expected[0]).max() > 9 * np.sqrt(expected[0])


def test_refractoriness_and_bursts_shape_the_intervals():
    network = bb.SpikingNetwork(
        np.zeros((2, 2)), rates=1, refractory_period=0.003, burst_probability=[0, 0.4]
    )
    x = bb.simulate(network, 3_000_000, seed=2).x.values
    for node, probability in enumerate([0, 0.4]):
        intervals = np.diff(np.flatnonzero(x[:, node]))
        assert intervals.min() > 3
        expected = 1 - (1 - probability) * np.exp(-0.03)
        assert np.mean(intervals <= 33) == pytest.approx(
            expected, abs=4.5 * np.sqrt(expected / len(intervals))
        )


def test_shared_input_has_the_stated_variance_and_keeps_the_rates():
    network = bb.SpikingNetwork(np.zeros((20, 20)), rates=5, refractory_period=0, loadings=0.6)
    total = bb.simulate(network, 1_000_000, seed=3).x.values.sum(axis=1, dtype=float)
    assert total.mean() == pytest.approx(20 * 0.005, rel=0.035)
    assert np.mean(total[1:] * total[:-1]) / total.mean() ** 2 == pytest.approx(np.exp(0.36), rel=0.06)


def test_chunks_trials_and_hidden_units_share_one_trajectory():
    network = bb.SpikingNetwork.random(12, 0.3, shared_input=0.5, rate=20, seed=1)
    data = bb.simulate(network, 3000, seed=4)
    assert data.attrs["bin_width"] == 0.001
    np.testing.assert_array_equal(
        np.concatenate(list(bb.simulate_chunks(network, 3000, 4, chunk_steps=7))), data.x
    )
    part = bb.simulate(network, [3000, 3000], seed=4, n_observed=5)
    np.testing.assert_array_equal(part.x[:3000], data.x.sel(node=part.node))
    np.testing.assert_array_equal(part.weights, network.weights[np.ix_(part.node, part.node)])
    assert (part.x.values[:3000] != part.x.values[3000:]).any()


def test_a_random_network_follows_its_law_and_stays_stable():
    network = bb.SpikingNetwork.random(300, 0.2, r_plus=0.7, size_sd=0.4, seed=5)
    is_edge = network.weights != 0
    assert not is_edge.diagonal().any() and network.excitatory.sum() == 210
    assert is_edge.sum() / (300 * 299) == pytest.approx(0.2, abs=0.006)
    assert ((network.weights > 0) == (is_edge & network.excitatory)).all()
    assert np.log(np.abs(network.weights[is_edge])).std() == pytest.approx(0.4, abs=0.01)
    assert bb.simulate(network, 10_000, seed=1).x.mean() < 2 * network.rates.mean() * 0.001


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bb.SpikingNetwork([[0, 1, 0], [0, 0, 0], [0, -1, 0]]), "source 1 must all have the sign"),
        (lambda: bb.SpikingNetwork(np.eye(2)), "diagonal"),
        (lambda: bb.SpikingNetwork(np.zeros((2, 3))), "square"),
        (lambda: bb.SpikingNetwork(np.zeros((2, 2)), delays=2), "delays must be a number from 0 to 0.1"),
        (lambda: bb.SpikingNetwork.random(200, 0.5, size=2, seed=1), "rates diverge"),
        (lambda: bb.SpikingNetwork.random(5, 0.5, bin_width=1), "bin_width from 0.0005"),
    ],
)
def test_invalid_arguments_name_their_cause(call, message):
    with pytest.raises(bb.InputError, match=message):
        call()

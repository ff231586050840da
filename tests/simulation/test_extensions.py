"""Unequal baselines, shared input, self weights and hidden nodes."""

import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayesbar as bb
from bayesbar.simulation import simulate as simulate_module
from bayesbar.simulation.chain import draw_stationary_state, run_forward

FALSE_POSITIVE_RATE = 1e-6
STATES = np.array(list(itertools.product([0, 1], repeat=3)))
THETA, EXCITATORY = np.array([[1, 1, 0], [1, 0, 1], [0, 1, 1]]), np.array([True, False, True])
BASELINES, LOADINGS, SELF_WEIGHTS = np.array([[0.2, 0.3, 0.35], [0.2, -0.25, 0.2], [0.5, 0.3, 0]])
GRAPH = {
    "n_nodes": 3,
    "mu": 0.3,
    "lam": 0.6,
    "p": 0.5,
    "r_plus": 0.6,
    "theta": THETA,
    "excitatory": EXCITATORY,
}
SMALL = bb.MeanField(**GRAPH, baselines=BASELINES, loadings=LOADINGS, self_weight=SELF_WEIGHTS)
EXTENDED = bb.MeanField(70, 0.2, 0.5, 0.5, 0.75, baseline_sd=0.04, shared_input=0.1, self_weight=0.3)
NETWORKS = [EXTENDED, bb.BAR.random(70, seed=1)]


def compute_probabilities(x, shared_input):
    drive = np.where(EXCITATORY, x, 1 - x) @ THETA.T * (1 - SMALL.lam) / 3
    return SELF_WEIGHTS * x + (1 - SELF_WEIGHTS) * (BASELINES + LOADINGS * shared_input + drive)


def enumerate_window_law():
    """The stationary law of three consecutive states, with the shared input summed out."""
    probabilities = np.stack([compute_probabilities(STATES, value) for value in (-1, 1)])[:, :, None]
    node_step = np.where(STATES, probabilities, 1 - probabilities).prod(axis=-1)
    transition = np.einsum("su,uxy->sxuy", np.array([[0.95, 0.05], [0.05, 0.95]]), node_step)
    stationary = np.linalg.matrix_power(transition.reshape(16, 16), 2**12)[0].reshape(2, 8)
    return np.einsum("sx,sxuy,uyvz->xyz", stationary, transition, transition)


def assert_matches_law(codes, law):
    counts = np.bincount(codes, minlength=law.size)
    assert stats.chisquare(counts, law.ravel() / law.sum() * len(codes)).pvalue > FALSE_POSITIVE_RATE


def test_first_transition_has_the_enumerated_stationary_law():
    codes = bb.simulate(SMALL, [2] * 20_000, seed=1).x.values @ [4, 2, 1]
    assert_matches_law(8 * codes[::2] + codes[1::2], enumerate_window_law().sum(axis=2))


def test_windows_of_three_steps_have_the_enumerated_law():
    codes = bb.simulate(SMALL, 8_000_000, seed=2).x.values @ np.array([4, 2, 1], np.uint8)
    nearly_independent_windows = codes.reshape(-1, 50)[:, :3]
    assert_matches_law(nearly_independent_windows @ [64, 8, 1], enumerate_window_law())


def test_shared_input_has_autocorrelation_of_0_9():
    n_steps = 200_000
    x = bb.simulate(bb.MeanField(2, 0.5, 1, 0, 1, loadings=[0.5, -0.5]), n_steps, seed=3).x.values
    np.testing.assert_array_equal(x[:, 0], 1 - x[:, 1])
    switch_count = np.count_nonzero(np.diff(x[:, 0]))
    assert stats.binomtest(switch_count, n_steps - 1, 0.05).pvalue > FALSE_POSITIVE_RATE


@pytest.mark.parametrize("key", np.arange(5, dtype=np.uint64))
def test_stationary_start_equals_coupling_from_the_past(key):
    table, rows = EXTENDED.create_simulator(1)._table, np.empty((1000, 70), np.uint8)
    run_forward(table, key, np.ones(70, np.uint8), 1 - len(rows), rows)
    np.testing.assert_array_equal(rows[-1], draw_stationary_state(table, key, 70))


def test_drawn_baselines_and_loadings_are_uniform():
    process = bb.MeanField(2000, 0.2, 0.5, 0, 1, baseline_sd=0.04, shared_input=0.1).realise(1)
    half_width = 0.04 * 3**0.5
    for values, bounds in (
        (process.baselines, (0.2 - half_width, 2 * half_width)),
        (process.loadings, (0.03, 0.07)),
    ):
        assert stats.kstest(values, stats.uniform(*bounds).cdf).pvalue > FALSE_POSITIVE_RATE


def test_stored_truth_reproduces_the_raster():
    data = bb.simulate(EXTENDED, 200, seed=4)
    truth = {name: data[name] for name in ("theta", "excitatory", "baselines", "loadings", "self_weight")}
    assert bb.simulate(bb.MeanField(70, 0.2, 0.5, 0.5, 0.75, **truth), 200, seed=4).x.equals(data.x)
    assert bb.simulate(bb.MeanField(**EXTENDED.settings()), 200, seed=4).identical(data)


@pytest.mark.parametrize("process", NETWORKS, ids=["mean field", "BAR"])
@settings(derandomize=True, max_examples=20, deadline=None)
@given(n_observed=st.integers(1, 70), chunk_steps=st.integers(1, 700), seed=st.integers(0, 2**40))
def test_observed_nodes_are_nested_columns_of_one_trajectory(process, n_observed, chunk_steps, seed):
    complete, sample = bb.simulate(process, 600, seed), bb.simulate(process, 600, seed, n_observed=n_observed)
    nodes = sample.node.values
    assert len(nodes) == n_observed
    assert sample.equals(complete.isel(node=nodes, target=nodes, source=nodes))
    assert bb.settings_of(sample)["n_nodes"] == 70
    assert bb.simulate(process, 1, seed, n_observed=(n_observed + 1) // 2).node.isin(nodes).all()
    chunks = bb.simulate_chunks(process, 600, seed, chunk_steps=chunk_steps, n_observed=n_observed)
    np.testing.assert_array_equal(np.concatenate(list(chunks)), sample.x)


def test_observed_nodes_are_a_random_sample_of_sorted_labels():
    process = bb.MeanField(400, 0.2, 0.5, 0.5, 0.5, excitatory=np.arange(400) < 200)
    excitatory_count = int(bb.simulate(process, 1, seed=1, n_observed=100).excitatory.sum())
    minimum, maximum = stats.hypergeom(400, 200, 100).interval(1 - FALSE_POSITIVE_RATE)
    assert minimum <= excitatory_count <= maximum


def test_hidden_nodes_are_not_stored(monkeypatch):
    expected = bb.simulate(EXTENDED, [100_000, 5], seed=1)
    monkeypatch.setattr(simulate_module, "_CHUNK_SITES", 2**16)
    tracemalloc.start()
    sample = bb.simulate(EXTENDED, [100_000, 5], seed=1, n_observed=2)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < expected.x.nbytes / 3
    assert sample.x.equals(expected.x.sel(node=sample.node))


def test_bar_conversion_keeps_baselines_and_self_weights():
    network = bb.BAR.from_mean_field(bb.MeanField(**GRAPH, baselines=BASELINES, self_weight=SELF_WEIGHTS))
    np.testing.assert_allclose(
        network.baseline + STATES @ network.weights.T, compute_probabilities(STATES, 0)
    )
    with pytest.raises(bb.InputError, match="shared input"):
        bb.BAR.from_mean_field(SMALL)


@pytest.mark.parametrize("option", ["baseline_sd", "shared_input", "self_weight", "baselines", "loadings"])
def test_theory_refuses_an_extended_process(option):
    process = bb.MeanField(**GRAPH, **{option: 0.1})
    for method in process.limits, process.limits_given_graph:
        with pytest.raises(bb.InputError, match="only for the paper's model"):
            method()
    with pytest.raises(bb.InputError, match="breaks the paper's assumptions"):
        process.posterior_sd(100, assumptions="paper")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline_sd": 0.1, "shared_input": 0.13}, r"baseline_sd ± shared_input ranges from -0.003"),
        ({"baselines": [0.1, 0.2, 0.55], "loadings": [0, 0, -0.1]}, "baselines ± loadings .* to 0.65"),
        ({"baselines": [0.1, 0.2]}, "one per node"),
        ({"loadings": [0, 0, np.nan]}, "finite"),
        ({"baseline_sd": -0.1}, "baseline_sd must be"),
        ({"self_weight": 1}, "below 1"),
        ({"self_weight": [0, -0.1, 0]}, "at least 0"),
        ({"self_weight": 1 - 1e-12}, "first_state"),
    ],
)
def test_invalid_extensions_are_refused(options, message):
    with pytest.raises(bb.InputError, match=message):
        bb.simulate(bb.MeanField(**GRAPH, **options), 5)


@pytest.mark.parametrize("simulate", [bb.simulate, bb.simulate_chunks])
@pytest.mark.parametrize("n_observed", [0, 4, 1.5])
def test_invalid_observed_counts_are_refused(simulate, n_observed):
    with pytest.raises(bb.InputError, match="n_observed"):
        simulate(SMALL, 5, n_observed=n_observed)

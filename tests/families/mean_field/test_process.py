from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import every_case

import bayesbar as bb
from bayesbar.families.mean_field.theory import compute_known_graph_sd, compute_short_block_w
from bayesbar.simulation.graphs import count_excitatory_nodes

DEFAULT = bb.MeanField(50, mu=0.25, lam=0.5, p=0.5, r_plus=0.5)


@every_case
def test_limits_match_the_reference(case):
    graph = {"theta": case["theta"], "excitatory": case["excitatory"]}
    process = bb.MeanField(len(case["theta"]), *case["truth"], float(case["r_plus"]), **graph)
    np.testing.assert_allclose(process.limits(), case["mvw"], rtol=1e-12)
    np.testing.assert_allclose(process.limits_given_graph(), case["mvw_given_graph"], rtol=1e-10)


@pytest.mark.parametrize(
    ("lam", "p", "r_plus"), [(1e-4, 1, 1), (1e-4, 0.999, 0), (1, 0.5, 0.5), (0.3, 0, 0.5)]
)
def test_iterated_limits_match_inversion_at_the_extremes(lam, p, r_plus):
    process = bb.MeanField(120, 0.3 * lam, lam, p, r_plus).realise(1)
    theta, excitatory = process.graph()
    copying = theta * (1 - lam) / 120
    inverse = np.linalg.inv(np.eye(120) - copying * np.where(excitatory, 1, -1))
    rates = inverse @ (process.mu + copying @ ~excitatory)
    expected = rates.mean(), 120 * rates.var(), np.mean(inverse.sum(axis=0) ** 2 * rates * (1 - rates))
    np.testing.assert_allclose(process.limits_given_graph(), expected, rtol=1e-8, atol=1e-18)


def test_short_blocks_have_the_limit_of_an_autoregression():
    a, imbalance = 0.6, -0.7
    covariances = (1 + a**2 / (1 - (a * imbalance) ** 2)) * (a * imbalance) ** np.arange(20)

    def compute_block_variance(length):
        return covariances[np.abs(np.subtract.outer(range(length), range(length)))].sum() / length

    for block in 1, 2, 7:
        expected = 2 * compute_block_variance(2 * block) - compute_block_variance(block)
        assert compute_short_block_w(a, imbalance, block) == pytest.approx(expected)
    m, _, w = bb.MeanField(10, 0.1, 0.25, 0.8, r_plus=0.15).limits()
    assert compute_short_block_w(a, imbalance, 500) == pytest.approx(w / (m * (1 - m)))


def test_the_excitatory_count_survives_rounding():
    assert [count_excitatory_nodes(100, k / 100) for k in range(101)] == list(range(101))
    assert count_excitatory_nodes(7, 0.5) == 4


@pytest.mark.parametrize("symmetric", [False, True])
def test_graphs_have_independent_edges_of_density_p(symmetric):
    n, p = 400, 0.3
    theta, excitatory = bb.MeanField(n, 0.25, 0.5, p, 0.28, symmetric).realise(3).graph()
    upper = np.triu_indices(n, 1)
    mirrored = (theta & theta.T)[upper], p if symmetric else p**2
    neighbours = (theta[:, 1::2] & theta[:, ::2])[np.triu_indices(n // 2, 1)], p**2
    for edges, probabilities in (theta[upper], p), (np.diagonal(theta), p), mirrored, neighbours:
        assert abs(edges.mean() - probabilities) < 5 * np.sqrt(
            probabilities * (1 - probabilities) / edges.size
        )
    assert np.array_equal(theta, theta.T) == symmetric
    assert excitatory.sum() == 112 and not excitatory[:112].all()


def test_a_given_graph_is_copied_and_read_by_its_dimension_names():
    theta = np.triu(np.ones((50, 50), int))
    process = replace(DEFAULT, theta=theta)
    by_source = replace(DEFAULT, theta=xr.DataArray(theta.T, dims=("source", "target")))
    theta[:] = 0
    assert process.realise(1).theta.sum() == 50 * 51 / 2
    np.testing.assert_array_equal(by_source.theta, process.theta)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_nodes": 0}, "n_nodes must be at least 1"),
        ({"n_nodes": 30_001}, "at most 30,000"),
        ({"mu": 0.6}, "must not exceed lam"),
        ({"mu": -0.1}, "mu must be"),
        ({"mu": 0, "lam": 0}, "lam must be above 0"),
        ({"lam": 1.5}, "lam must be"),
        ({"p": np.nan}, "p must be"),
        ({"r_plus": 80}, "r_plus must be"),
        ({"symmetric": "no"}, "True or False"),
        ({"theta": np.ones((3, 3))}, r"shape \(50, 50\)"),
        ({"theta": np.full((50, 50), 0.5)}, "only 0 and 1"),
        ({"theta": np.tri(50), "symmetric": True}, "not symmetric"),
        ({"excitatory": -np.ones(50)}, "only 0 and 1"),
    ],
)
def test_bad_parameters_are_refused(change, message):
    with pytest.raises(bb.InputError, match=message):
        replace(DEFAULT, **change)


def test_limits_given_the_graph_need_one():
    with pytest.raises(bb.InputError, match="realise"):
        DEFAULT.limits_given_graph()


def test_the_paper_rate_and_its_lengths():
    assert replace(DEFAULT, n_nodes=100).paper_rate(np.e**4) == pytest.approx(
        0.1 + 10 / np.e**4 + 2 / np.e**2
    )
    for rate in DEFAULT.paper_rate, DEFAULT.posterior_sd:
        assert rate([[10, 100, 1000]]).shape == (1, 3)
        for n_steps in 0, [10, np.nan], "10":
            with pytest.raises(bb.InputError, match="n_steps"):
                rate(n_steps)


@pytest.mark.parametrize("p", [0.05, 0.5, 0.95])
def test_the_predicted_spread_falls_to_that_of_seeing_the_graph(p):
    assert replace(DEFAULT, p=p).posterior_sd(1e12) == pytest.approx(np.sqrt(p * (1 - p)) / 50, rel=1e-3)


inside = st.floats(0.02, 0.98)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(2, 30_000), inside, inside, inside, st.floats(0, 1), st.booleans(), st.floats(1.01, 30))
def test_required_steps_is_the_shortest_sufficient_length(n, lam, beta, p, r_plus, symmetric, factor):
    process = bb.MeanField(n, beta * lam, lam, p, r_plus, symmetric)
    spread = process.posterior_sd(np.logspace(0, 15, 60))
    assert (np.diff(np.log(spread)) < 1e-3).all()
    sd = min(factor * spread[-1], 0.9)
    n_steps = bb.required_steps(process, sd=sd)
    assert process.posterior_sd(n_steps) <= sd
    assert n_steps == 2 or process.posterior_sd(n_steps - 1) > sd


def test_robustness_and_hidden_nodes_need_longer_recordings():
    options = [{"assumptions": "paper"}, {}, {"n_observed": 25}]
    steps = [bb.required_steps(DEFAULT, sd=0.1, **option) for option in options]
    assert steps == sorted(set(steps))
    # Long recordings resolve the edges, so the rates add nothing.
    assert DEFAULT.posterior_sd(1e7) == pytest.approx(
        DEFAULT.posterior_sd(1e7, assumptions="paper"), rel=0.05
    )


def test_required_steps_says_how_many_nodes_a_precision_needs():
    with pytest.raises(bb.InputError, match=r"leaves 0\.01\. Record at least 167 nodes"):
        bb.required_steps(DEFAULT, sd=0.003)
    assert bb.required_steps(replace(DEFAULT, n_nodes=167), sd=0.003) > 10**5
    with pytest.raises(bb.InputError, match="no recording"):
        bb.required_steps(replace(DEFAULT, n_nodes=166), sd=0.003)


@pytest.mark.parametrize(
    ("process", "sd", "message"),
    [
        (DEFAULT, 0, "sd must be"),
        (replace(DEFAULT, p=1), 0.1, "0 < p < 1"),
        (replace(DEFAULT, lam=1), 0.1, "lam < 1"),
        (replace(DEFAULT, lam=1 - 1e-9), 0.1, "less precision"),
        ("process", 0.1, "Expected a MeanField"),
    ],
)
def test_required_steps_refuses_what_it_cannot_predict(process, sd, message):
    with pytest.raises(bb.InputError, match=message):
        bb.required_steps(process, sd=sd)


@pytest.mark.parametrize("symmetric", [False, True])
def test_the_known_graph_error_counts_the_independent_entries(symmetric):
    def compute_floor(n):
        entries = np.triu(np.ones((n, n))).sum() if symmetric else n * n
        return np.sqrt(0.3 * 0.7 / entries)

    assert compute_known_graph_sd(0.3, 5, symmetric) == pytest.approx(compute_floor(5))
    expected = next(n for n in range(5, 100) if compute_floor(n) < 0.021)
    with pytest.raises(bb.InputError, match=f"Record at least {expected} nodes"):
        bb.required_steps(bb.MeanField(5, 0.25, 0.5, 0.3, 0.5, symmetric), 0.021)

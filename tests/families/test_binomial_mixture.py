"""Appendix I of Chevallier, Löcherbach and Ost, against enumeration and simulation."""

import numpy as np
import pytest
from scipy.stats import binom

import bayesbar as bb


def enumerate_counts(process, length):
    """The law of a node's total over `length` steps that share a θ."""
    n, degrees = process.n_nodes, np.arange(process.n_nodes + 1)
    probabilities = 0.5 + process.kappa / process.p * degrees / n
    return binom.pmf(np.arange(length + 1)[:, None], length, probabilities) @ binom.pmf(degrees, n, process.p)


def compute_exact_variance(process, length, count):
    """The variance of equation 114 over `count` independent totals."""
    law, squares = enumerate_counts(process, length), (np.arange(length + 1) - length * process.mean) ** 2
    scale = process.n_nodes / (length * (length - 1) * process.kappa**2)
    return scale**2 * (law @ squares**2 - (law @ squares) ** 2) / count


@pytest.mark.parametrize(("setting", "length", "count"), [(1, 200, 30), (2, 2, 3000)])
def test_equation_114_is_unbiased_and_has_the_enumerated_variance(setting, length, count):
    process, runs = bb.BinomialMixture(30, 0.5, 0.2, setting), 400
    estimates = np.array(
        [
            bb.estimate_inverse_density(bb.simulate(process, 200, seed), 0.2, setting)["inverse_p"].item()
            for seed in range(runs)
        ]
    )
    variance = compute_exact_variance(process, length, count)
    assert abs(estimates.mean() - 2) < 5 * np.sqrt(variance / runs)
    squares = (estimates - 2) ** 2
    assert abs(squares.mean() - variance) < 5 * squares.std() / np.sqrt(runs)


def test_pairs_in_setting_2_have_the_mixtures_law_and_are_independent():
    process = bb.BinomialMixture(2, 0.3, 0.15, setting=2)
    x = bb.simulate(process, 400_000, seed=1).x.values
    frequencies, law = np.bincount((x[::2] + x[1::2]).ravel()) / 400_000, enumerate_counts(process, 2)
    assert (np.abs(frequencies - law) < 5 * np.sqrt(law * (1 - law) / 400_000)).all()
    assert abs(np.corrcoef(x[1:-1:2].ravel(), x[2::2].ravel())[0, 1]) < 5 / np.sqrt(400_000)
    chunks = bb.simulate_chunks(process, 100, seed=1, chunk_steps=7)
    np.testing.assert_array_equal(np.vstack(list(chunks)), x[:100])


@pytest.mark.parametrize(("n_nodes", "n_steps"), [(1000, 200), (200, 2000)])
def test_proposition_i2_is_the_limit_of_the_exact_variance(n_nodes, n_steps):
    process = bb.BinomialMixture(n_nodes, 0.4, 0.15)
    exact = compute_exact_variance(process, n_steps, n_nodes)
    assert process.compute_asymptotic_variance(n_steps) == pytest.approx(exact, rel=3 / 200)


@pytest.mark.parametrize(("p", "kappa"), [(0.5, 0.2), (0.2, 0.01), (0.9, 0.4)])
def test_proposition_i4_is_below_the_cramer_rao_bound(p, kappa):
    process, n_steps = bb.BinomialMixture(50, p, kappa, setting=2), 100
    law, shifted = enumerate_counts(process, 2), bb.BinomialMixture(50, 1 / (1 / p - 0.05), kappa, 2)
    information = 50 * n_steps / 2 * np.sum(((enumerate_counts(shifted, 2) - law) / 0.05) ** 2 / law)
    bound = process.compute_variance_bound(n_steps)
    assert bound == pytest.approx(50 * (0.5 - kappa) ** 4 / (n_steps * kappa**4))
    assert bound <= 1 / information <= compute_exact_variance(process, 2, 50 * n_steps / 2) * (1 + 1e-6)


def test_pairs_do_not_cross_trials():
    data = bb.simulate(bb.BinomialMixture(5, 0.5, 0.2, 2), [7, 8], seed=1)
    even = np.delete(data.x.values, 6, axis=0)
    assert bb.estimate_inverse_density(data, 0.2, 2).equals(bb.estimate_inverse_density(even, 0.2, 2))


def test_a_proposition_is_refused_outside_its_conditions():
    with pytest.raises(bb.InputError, match="at most p/2"):
        bb.BinomialMixture(10, 0.3, 0.2)
    with pytest.raises(bb.InputError, match="only for setting=2"):
        bb.BinomialMixture(10, 0.5, 0.2).compute_variance_bound(100)
    with pytest.raises(bb.InputError, match="n_nodes of at least 8"):
        bb.BinomialMixture(5, 0.9, 0.4, 2).compute_variance_bound(100)

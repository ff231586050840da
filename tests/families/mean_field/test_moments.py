import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from reference import every_case

import bayesbar as bb
from bayesbar.data.raster import build_raster_dataset
from bayesbar.families.mean_field.estimators.moments import PARAMETERS, invert_moments
from bayesbar.families.mean_field.theory import compute_short_block_w, limits

REFERENCE_FLAGS = {
    "phi1_negative_abs_taken": "absolute_value",
    "clipped": "clipped",
    "discriminant_clipped": "discriminant_clipped",
    "free_branch": "two_roots",
}
inside = st.floats(0.02, 0.98)
fractions = st.sampled_from([0.0, 0.3, 0.4994, 0.5, 0.5006, 0.75, 1.0]) | st.floats(0, 1)


def values(estimate, names=PARAMETERS):
    return np.array([estimate[name] for name in names])


def assert_admissible(mu, lam, p):
    assert 0 <= mu <= lam <= 1 and 0 <= p <= 1


@pytest.fixture(scope="module")
def data():
    return bb.simulate(bb.MeanField(40, 0.1, 0.3, 0.6, 0.75), 3000, seed=1)


@every_case
def test_estimates_and_safeguards_match_the_reference(case):
    estimate = bb.moments(case["x"], float(case["r_plus"]), int(case["delta"]))
    np.testing.assert_allclose(values(estimate, "mvw"), case["mvw_hat"], rtol=1e-10)
    fired = set(estimate.safeguard[estimate.safeguards].values) - {"balanced"}
    assert fired == {REFERENCE_FLAGS[flag] for flag in case["fit_flags"] if flag != "peer_took_plus"}
    assert np.isclose(estimate.roots, case["fit"], rtol=1e-9, atol=1e-12).all(axis=1).any()
    np.testing.assert_array_equal(estimate.roots[0], values(estimate))
    assert len(estimate.roots) == 1 + ("two_roots" in fired)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(inside, inside, inside, fractions)
def test_exact_moments_give_back_their_parameters(lam, beta, p, r_plus):
    assume(r_plus == 0.5 or abs(r_plus - 0.5) > 1e-3)
    truth = beta * lam, lam, p
    inversion = invert_moments(*limits(*truth, r_plus), r_plus, (1 - lam) * p * (2 * r_plus - 1))
    assume("degenerate_quadratic" not in inversion.safeguards)
    np.testing.assert_allclose(inversion[:3], truth, atol=1e-6)
    assert inversion.safeguards <= {"balanced", "two_roots"}


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.floats(1e-9, 1 - 1e-9), st.floats(-0.05, 0.3), st.floats(-1, 3), fractions, st.floats(-1, 1))
def test_any_moments_give_admissible_triples(m, v, w, r_plus, autocorrelation):
    for root in invert_moments(m, v, w, r_plus, autocorrelation).roots:
        assert_admissible(*root)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.floats(0.2, 0.6), st.floats(0.001, 0.03), st.floats(0.1, 0.5), st.sampled_from([0.2, 0.5, 0.8]))
def test_a_triple_that_does_not_reproduce_its_moments_names_a_safeguard(m, v, w, r_plus):
    inversion = invert_moments(m, v, w, r_plus, 0.0)
    reproduces = np.allclose(limits(*inversion[:3], r_plus), (m, v, w))
    assert reproduces or inversion.safeguards - {"balanced", "two_roots"}


@pytest.mark.parametrize("v", [-1e-6, -0.01, -0.1])
def test_a_negative_spatial_variance_keeps_p_at_1(v):
    inversion = invert_moments(0.4, v, 0.25, 0.5, 0.0)
    assert inversion.p == 1 and {"negative_v", "clipped"} <= inversion.safeguards


def test_the_degenerate_quadratic_joins_its_neighbours():
    w = 0.24 * 4 * 0.75 * 0.25 / 0.5**2  # κ = 4 r₊ r₋
    at, beside = (
        invert_moments(0.4, 0.01, w + shift_probabilities, 0.75, 0.0) for shift_probabilities in (0, 2e-4)
    )
    assert "degenerate_quadratic" in at.safeguards - beside.safeguards
    np.testing.assert_allclose(at[:3], beside[:3], atol=1e-3)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(arrays(bool, st.tuples(st.integers(2, 9), st.integers(2, 4))), fractions, st.sampled_from([1, "log"]))
def test_minimal_data_never_give_nan(x, r_plus, delta):
    assume((x != x[0]).any())
    estimate = bb.moments(x, r_plus, delta, bootstrap=20, seed=1, progress=False)
    assert all(np.isfinite(variable).all() for variable in estimate.values())
    assert_admissible(*values(estimate))
    lower, upper = estimate.interval.values.T
    assert ((lower >= 0) & (lower <= upper) & (upper <= 1)).all()


def test_blocks_stay_inside_trials(data):
    x = data.x.values[:61]
    trial = np.repeat([0, 1, 2], [26, 4, 31])

    def compute_block_variance(length):
        rows = [np.flatnonzero(trial == k) for k in range(3)]
        blocks = [r[i : i + length] for r in rows for i in range(0, len(r) - length + 1, length)]
        squares = [(x[block].sum() / 40 - length * x.mean()) ** 2 for block in blocks]
        return 40 * sum(squares) / (length * len(blocks) + 61 % length)

    estimate = bb.moments(build_raster_dataset(x, trial=trial), 0.75, delta=3)
    assert estimate.w == pytest.approx(2 * compute_block_variance(6) - compute_block_variance(3))


def test_a_long_run_reaches_the_limits_of_its_graph_and_block():
    n, t = 200, 200_000
    process = bb.MeanField(n, 0.1, 0.3, 0.6, 0.75).realise(2)
    counts, exact = bb.statistics(bb.simulate(process, t, seed=3), pairs=False), process.limits_given_graph()
    estimate = bb.moments(counts, 0.75, delta=10)
    assert abs(estimate.m - exact.m) < 5 * np.sqrt(exact.w / (n * t))
    assert abs(estimate.v - exact.v) < 5 * np.sqrt(exact.v / t)
    assert abs(estimate.w / exact.w - 1) < 5 * np.sqrt(100 / t) + 2 / n
    short = bb.moments(counts, 0.75).w / (exact.m * (1 - exact.m))
    assert abs(short / compute_short_block_w(0.42, 0.5, 1) - 1) < 5 * np.sqrt(10 / t) + 4 / n


def test_the_log_block_is_the_papers_default(data):
    assert bb.moments(data, 0.75, "log").identical(bb.moments(data, 0.75, 8))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delta": 1501}, "more than half the 3,000 rows"),
        ({"delta": 0}, "at least 1"),
        ({"delta": "ln"}, '"log"'),
        ({"r_plus": 1.2}, "r_plus must be"),
        ({"r_plus": None}, "r_plus must be"),
        ({"bootstrap": True}, "number of rasters"),
        ({"bootstrap": 5}, "at least 20"),
        ({"bootstrap": 10**6}, "at most 100,000"),
        ({"level": 90}, "level must be"),
    ],
)
def test_bad_options_are_refused(data, options, message):
    with pytest.raises(bb.InputError, match=message):
        bb.moments(data, **{"r_plus": 0.5, **options})


def test_intervals_repeat_from_their_recorded_seed_and_nest(data):
    estimate = bb.moments(data, 0.75, bootstrap=20)
    seed = bb.settings_of(estimate)["seed"]
    assert estimate.identical(bb.moments(data, 0.75, bootstrap=20, seed=seed))
    assert estimate.drop_dims("bound").equals(bb.moments(data, 0.75))
    narrow = bb.moments(data, 0.75, bootstrap=20, level=0.5, seed=seed)
    assert ((narrow.interval - estimate.interval) * [1, -1] > 0).all()


def test_intervals_cover_where_short_blocks_bias_the_estimate():
    truth, runs = np.array([0.1, 0.2, 0.8]), []
    for seed in range(40):
        data = bb.simulate(bb.MeanField(40, *truth, r_plus=0.9), [1500, 1500], seed)
        estimate = bb.moments(data, 0.9, bootstrap=20, seed=1000 + seed, progress=False)
        runs.append([values(estimate), *estimate.interval.values.T])
    point, lower, upper = np.swapaxes(runs, 0, 1)
    assert np.median(point[:, 0]) > truth[0] + 0.02
    assert (((lower <= truth) & (truth <= upper)).sum(axis=0) >= 25).all()
    assert np.median(upper - lower, axis=0).max() < 0.3

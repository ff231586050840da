"""Cross-validation over contiguous blocks."""

import arviz_stats
import numpy as np
import pytest

import bayesbar as bb
from bayesbar.data.raster import as_raster

NETWORK = bb.BAR.random(6, 2, seed=1)


def test_independent_nodes_have_the_closed_form_score():
    x = bb.simulate(NETWORK, 101, seed=1).x.values
    first, second = (x[50:].sum(axis=0) + 0.5) / 52, (x[:51].sum(axis=0) + 0.5) / 52
    probabilities = np.repeat([first, second], 50, axis=0)
    expected = np.log(np.where(x[1:], probabilities, 1 - probabilities)).sum(axis=1)
    result = bb.cross_validate(x, bb.fit_independent_nodes, 2, progress=False)
    np.testing.assert_allclose(result.elpd_i, expected, rtol=1e-6)
    np.testing.assert_allclose(
        [result.elpd, result.se], [expected.sum(), 10 * expected.std(ddof=1)], rtol=1e-5
    )


@pytest.mark.parametrize("seed", range(5))
def test_each_transition_is_held_out_once_and_none_is_invented(seed):
    rng = np.random.default_rng(seed)
    lengths, n_folds = rng.integers(1, 30, 6), int(rng.integers(2, 7))
    codes = np.unpackbits(np.arange(lengths.sum(), dtype=np.uint8)[:, None], axis=1)  # each row is its index
    trials, seen = np.split(codes, np.cumsum(lengths)[:-1]), []

    def record_fold(training):
        raster = as_raster(training)
        indices = np.packbits(raster.x, axis=1).ravel().astype(int)
        np.testing.assert_array_equal(indices[raster.past_rows + 1], indices[raster.past_rows] + 1)
        seen.append(indices[raster.past_rows])
        return bb.fit_independent_nodes(training)

    bb.cross_validate(trials, record_fold, n_folds, progress=False)
    transitions = as_raster(trials).past_rows
    assert set(np.concatenate(seen)) == set(transitions)
    np.testing.assert_array_equal(np.concatenate([np.setdiff1d(transitions, s) for s in seen]), transitions)


def test_the_effective_parameters_of_least_squares_are_its_parameters():
    x = np.random.default_rng(1).integers(2, size=(4000, 20))
    result = bb.cross_validate(x, bb.indirect_ml, project=False, progress=False)
    assert result.p == pytest.approx(20 * 21, rel=0.2)  # its sd is near 420/√(4 × 420/2)


@pytest.mark.filterwarnings("ignore::bayesbar.FitWarning")
def test_arviz_ranks_the_generating_model_first_and_notices_other_data():
    data, options = bb.simulate(NETWORK, 1500, seed=1), {"n_folds": 3, "progress": False}
    sampling = options | {"draws": 50, "chains": 1, "seed": 1}
    results = {
        "independent": bb.cross_validate(data, bb.fit_independent_nodes, **options),
        "mean-field": bb.cross_validate(data, bb.fit_mean_field, assumptions="paper", **sampling),
        "BAR": bb.cross_validate(data, bb.fit_bar, **sampling),
    }
    table = arviz_stats.compare(results)
    assert list(table.index) == ["BAR", "mean-field", "independent"]
    assert (-table.elpd_diff > 2 * table.dse).iloc[1:].all()
    assert bb.cross_validate(data, bb.fit_bar, **sampling).elpd == results["BAR"].elpd
    other = bb.cross_validate(data.x[100:], bb.fit_independent_nodes, **options)
    with pytest.warns(UserWarning, match="same observed data"):
        arviz_stats.compare({"BAR": results["BAR"], "other": other})


def test_unconverged_folds_give_one_warning():
    data = bb.simulate(NETWORK, 200, seed=1)
    with pytest.warns(bb.FitWarning, match="not converged in folds 1, 2 of 2") as caught:
        result = bb.cross_validate(data, bb.fit_bar, 2, draws=10, chains=1, seed=1, progress=False)
    assert result.warning and len(caught) == 1


def test_bad_input_names_its_cause():
    data = bb.simulate(NETWORK, 100, seed=1)
    for arguments, message in [
        ((bb.indirect_ml(data),), "must be a function"),
        ((bb.indirect_ml, 1), "n_folds must be at least 2"),
        ((bb.indirect_ml, 60), "at least 120 transitions"),
        ((bb.communities,), "no one-step probabilities"),
    ]:
        with pytest.raises(bb.InputError, match=message):
            bb.cross_validate(data, *arguments, progress=False)

"""Invalid and unusual values from a user's method."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import xarray as xr
from studies.examples import build_study

import bayesbar as bb
from bayesbar.reports.study.tables import publish_study_tables
from bayesbar.reports.study.view import View
from bayesbar.studies.analysis.scoring import score_result

MEAN_FIELD = bb.MeanField(4, 0.25, 0.5, 0.5, 0.5).realise(0)
NETWORK = bb.BAR([[0.5, 0.0], [0.2, 0.1]], 0.1)
WEIGHTS = {"weights": NETWORK.weights}


def score_by_parameter(result, process=MEAN_FIELD):
    return {row["parameter"]: row for row in score_result(result, process.get_truth(), 0, False)}


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({"p": 0.5, "p_interval": (np.nan, 0.6)}, "interval of p has a bound that is nan"),
        ({"p": 0.5, "p_interval": (None, None)}, "interval of p has a bound that is nan"),
        ({"p": 0.5, "p_interval": (0.6, 0.4)}, "lower bound above its upper"),
        ({"p": 0.5, "p_interval": 0.1}, r"must have shape \(2,\)"),
        ({"p": np.nan, "lam": 0.5}, "estimate of p is nan"),
        ({"p": None, "lam": 0.5}, "estimate of p is nan"),
        ({"p": [0.4, 0.5], "lam": 0.5}, "p must be one number"),
        ({"iterations": 3, "lam": np.inf}, "estimate of lam is inf"),
        ({"iterations": np.nan}, "estimate of iterations is nan"),
        (WEIGHTS | {"weights_interval": np.tile([0.6, 0.4], (2, 2, 1))}, "lower bound above its upper"),
        (WEIGHTS | {"weights_se": [[np.nan, 0.1], [0.1, 0.1]]}, "nan for an edge that is present"),
        (WEIGHTS | {"weights_se": np.full((2, 2), -0.1)}, "negative"),
    ],
)
def test_an_invalid_estimate_or_interval_fails_the_fit(result, message):
    with pytest.raises(bb.InputError, match=message):
        score_by_parameter(result, NETWORK if "weights" in result else MEAN_FIELD)


@pytest.mark.parametrize(
    "result",
    [
        np.array([0.75]),
        {"p": np.array([0.75]), "lam": 0.5, "p_interval": np.array([[0.7], [0.8]])},
        xr.Dataset({"p": ("solution", [0.75]), "lam": 0.5}),
        xr.DataTree.from_dict(
            {
                "posterior": xr.Dataset({"p": (("chain", "draw", "axis"), [[[0.7], [0.75], [0.8]]])}),
                "diagnostics": xr.Dataset({"converged": True, "r_hat": 1.0}),
            }
        ),
    ],
)
def test_an_array_of_one_value_is_a_scalar(result):
    assert score_by_parameter(result)["p"]["error"] == 0.25


def test_a_nan_beside_a_valid_estimate_is_left_out_and_noted():
    rows = score_by_parameter({"p": 0.75, "lam": np.nan, "log_likelihood": np.nan, "steps": np.inf})
    assert set(rows) == {"p", "steps"}
    assert rows["p"]["note"] == "not finite: lam, log_likelihood"


def test_nan_intervals_count_as_failures_and_not_as_misses(compare):
    def mine(data, seed):
        return {"p": 0.5, "p_interval": (0.4, 0.6 if seed % 2 else np.nan)}

    results = compare(build_study(n_steps=50, replicates=12), methods={"mine": mine})
    expected = (results.estimates["seed"] % 2 == 0).sum()
    assert 0 < expected < 12
    assert results.metrics[["failed", "coverage"]].values.tolist() == [[expected, 1]]


def test_inadequate_is_counted_only_where_fits_were_checked(compare, tmp_path):
    def create_fit(data, checks):
        groups = {
            "posterior": xr.Dataset({"p": (("chain", "draw"), [[0.4, 0.5, 0.6]])}),
            "diagnostics": xr.Dataset({"converged": True, "r_hat": 1.0}),
        }
        return xr.DataTree.from_dict(groups | ({"checks": xr.Dataset({"adequate": True})} if checks else {}))

    design = build_study(*({"name": "mine", "checks": checks} for checks in (True, False)), n_steps=50)
    compare(design, tmp_path, methods={"mine": create_fit})
    for _ in range(2):
        results = bb.load(tmp_path)
        table = publish_study_tables(View(results), [], tmp_path)["trouble"]
        assert [row[table.header.index("inadequate")] for row in table.rows] == ["0", "–"]
        assert results.metrics["checked"].tolist() == [4, 0]
        # Then again without the column, as release 0.1.0 stored it.
        for path in tmp_path.rglob("*.parquet"):
            stored = pq.read_table(path)
            pq.write_table(stored.select([name for name in stored.column_names if name != "checked"]), path)
    assert pd.read_csv(tmp_path / "metrics.csv")["inadequate"].isna().tolist() == [False, True]
    extended = compare(build_study("moments", n_steps=50), tmp_path, overwrite=True)
    assert extended.estimates["checked"].dtype == bool

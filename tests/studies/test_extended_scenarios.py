"""Hidden nodes, unequal baselines, shared input and self weights in study files."""

import numpy as np
import pytest

import bayesbar as bb
from bayesbar.families.registry import GRAPH_GENERATORS
from bayesbar.simulation.scenario import derive_seed
from bayesbar.studies.design.study_file import read_design
from tests.studies.examples import BAR, MEAN_FIELD, build_study

CHAIN = {key: value for key, value in MEAN_FIELD.items() if key != "p"}
EXTENSIONS = {"baseline_sd": 0.02, "shared_input": 0.05, "self_weight": 0.1}


def test_a_released_scenario_keeps_its_label_and_seed():
    expected = "mean_field n_nodes=12 lam=0.5 beta=0.5 p=0.5 r_plus=0.5"
    scenarios = read_design(build_study("moments", baseline_sd=0, self_weight=[0, 0.1]), {}).scenarios
    assert list(scenarios) == [expected, f"{expected} self_weight=0.1"]
    assert scenarios[expected].seed(1, 2) == derive_seed(1, expected, 2)


def test_observed_counts_share_trajectories_and_replay_agrees(compare, tmp_path):
    methods = [{"name": "moments", "label": "known"}, {"name": "moments", "n_population": "unknown"}]
    results = compare(build_study(*methods, n_observed=[6, 12], n_steps=200, replicates=2, **EXTENSIONS))
    rows = results.estimates.query("parameter == 'v' and replicate == 1")
    assert len(rows) == 4 and rows.checked.all() and "adequate" not in set(results.estimates.parameter)
    rasters = {}
    for _, row in rows.iterrows():
        data = results.replay(row)
        rasters[data.sizes["node"]] = data.x
        assert row.estimate == bb.moments(data, 0.5, n_population=12 if row.method == "known" else None).v
    assert rasters[6].equals(rasters[12].sel(node=rasters[6].node))
    assert EXTENSIONS.items() <= bb.settings_of(data).items()
    bb.report(results, tmp_path)


def test_labels_are_scored_on_the_observed_nodes(compare):
    results = compare(build_study("communities", n_observed=7, replicates=2))
    for _, row in results.estimates.query("parameter == 'label_accuracy'").iterrows():
        data = results.replay(row)
        assert row.estimate == (bb.communities(data).excitatory == data.excitatory).mean()
    assert (results.estimates.failure == "").all()


@pytest.mark.parametrize("signed", [None, "auto"])
def test_weights_are_scored_on_the_observed_nodes(compare, signed):
    method = {"name": "indirect_ml"} | ({"signed": signed} if signed else {})
    results = compare(build_study(method, scenario=BAR, n_observed=3, negative_fraction=1, replicates=2))
    rows = results.estimates.query("parameter == 'weights'")
    assert len(rows) == 4
    for _, row in rows.iterrows():
        data = results.replay(row)
        error = bb.indirect_ml(data, signed=signed or False).weights - data.weights
        assert row.error == pytest.approx(np.linalg.norm(error))


@pytest.mark.parametrize(
    ("method", "values", "message"),
    [
        ("moments", {"n_observed": 13}, "n_observed must be at most 12"),
        ("moments", {"baseline_sd": 0.2}, r"must stay in \[0, lam\]"),
        ("moments", {"shared_input": 0.01, "beta": "prior"}, "Give both as numbers"),
        ("moments_limit", {"n_observed": 6}, "not defined with hidden nodes"),
        ("moments_limit", {"miss_probability": 0.1}, "not defined with miss_probability = 0.1"),
        ("moments", {"network": "block"}, "'block_contrast' is missing"),
        ("moments", {"network": "block", "block_contrast": 1, "p": 0.6}, "probability 1.2"),
        ("moments", {"network": "block", "block_contrast": 1, "p": "prior"}, "Give p as a number"),
        ("moments", {"network": "sparse", "mean_degree": 3}, "and not p"),
        ("moments", {"network": "sparse", "mean_degree": 13, "p": None}, "at most n_nodes = 12"),
        ("moments", {"tail_index": 2}, "and not tail_index"),
        ({"name": "moments", "n_population": "all"}, {}, "n_population"),
    ],
)
def test_invalid_scenarios_are_refused_before_any_work(method, values, message):
    with pytest.raises(bb.InputError, match=message):
        read_design(build_study(method, **values), {})


def test_a_released_network_scenario_keeps_its_label():
    study = build_study("direct_ml", scenario=BAR, strength=0.5, p=0.2, network="erdos_renyi")
    assert list(read_design(study, {}).scenarios) == ["bar n_nodes=4 network=erdos_renyi p=0.2 strength=0.5"]


def test_faults_share_the_trajectory_of_the_clean_scenario():
    study = build_study("moments", step_stride=[1, 2], flip_probability=[0, 1])
    scenarios = read_design(study, {}).scenarios.values()
    clean, flipped, strided, _ = (scenario.start_trajectory(1, 0).record(20).x for scenario in scenarios)
    np.testing.assert_array_equal(flipped, 1 - clean)
    np.testing.assert_array_equal(strided[:10], clean[::2])


@pytest.mark.parametrize("base", [CHAIN, BAR], ids=["mean_field", "bar"])
@pytest.mark.parametrize(
    "values",
    [
        {"network": "block", "p": 0.25, "block_contrast": 0.9, "n_blocks": 3},
        {"network": "degree_corrected", "p": 0.25, "tail_index": 2, "heavy_degrees": "out"},
        {"network": "sparse", "mean_degree": 3},
    ],
)
def test_both_processes_run_on_each_graph_family(base, values):
    study = build_study(scenario=base, n_nodes=12, **values)
    (scenario,) = read_design(study, {"mine": lambda data: 0.5}).scenarios.values()
    trajectory = scenario.start_trajectory(1, 0)
    options = {key: value for key, value in values.items() if key != "network"}
    expected = GRAPH_GENERATORS[values["network"]](12, seed=trajectory.seed, **options)
    np.testing.assert_array_equal(trajectory.truth.adjacency, expected)
    assert trajectory.truth.scalars["p"] == 0.25 and trajectory.record(10).x.shape == (10, 12)


def test_the_mean_degree_is_scored_from_the_density(compare):
    study = build_study(scenario=CHAIN, network="sparse", mean_degree=3, n_steps=50, replicates=1)
    results = compare(study, methods={"mine": lambda data: {"p": 0.5, "p_interval": (0.2, 0.75)}})
    row = results.estimates.set_index("parameter").loc["mean_degree"]
    assert row[["truth", "estimate", "error", "upper", "covered"]].tolist() == [3, 6, 3, 9, 1]

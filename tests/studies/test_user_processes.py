"""Users' generators and recordings as a study's data."""

import re

import numpy as np
import pandas as pd
import pytest
from studies.examples import build_study

import bayesbar as bb
from bayesbar.studies.design.study_file import read_design
from bayesbar.studies.execution import runner

SCENARIO = {"process": "mine", "n_nodes": 5, "n_steps": [20, 60]}
METHODS = {"mean": lambda data: {"p": float(data["x"].mean())}}


def create_chain(n_nodes, seed, p=0.5):
    return bb.MeanField(n_nodes, 0.25, 0.5, p, 0.75)


def create_noise(n_nodes, n_steps, seed, p=0.5):
    return {"x": p > np.random.default_rng(seed).random((n_nodes, n_steps)).T, "p": p}


class NoiseProcess:
    n_nodes = 5

    def __init__(self, seed, value=1):
        self.seed, self.value = seed, value

    def create_simulator(self, seed):
        return self

    def start_trial(self, trial, first_state):
        self.rng = np.random.default_rng([self.seed, trial])

    def fill(self, out):
        out[:] = self.value * (self.rng.random(out.shape) < 0.5)

    def get_truth(self):
        return bb.Truth(5, scalars={"p": 0.5})


def count_computed_fits(capsys):
    return int(re.findall(r"(\d+) to compute", capsys.readouterr().err)[-1])


@pytest.mark.parametrize(
    "generator",
    [
        create_chain,
        create_noise,
        NoiseProcess,
        lambda n_nodes, seed: bb.simulate(create_chain(n_nodes, seed), 60, seed),
        lambda seed: (np.random.default_rng(seed).random((100, 5)) < 0.5, {"p": 0.5}),
    ],
)
def test_each_kind_of_generator_is_scored_and_replayed(compare, generator, tmp_path):
    study = build_study(scenario=SCENARIO, replicates=2, n_observed=4, flip_probability=0.1)
    results = compare(study, tmp_path, methods=METHODS, processes={"mine": generator})
    loaded = bb.load(tmp_path)
    assert len(results.estimates) == 4 and (results.estimates["truth"] == 0.5).all()
    for _, row in results.estimates.iterrows():
        assert results.replay(row).x.shape == (row["n_steps"], 4)
        assert (
            results.replay(row).x.mean()
            == row["estimate"]
            == loaded.replay(row, {"mine": generator}).x.mean()
        )
    with pytest.raises(bb.InputError, match="Pass processes="):
        loaded.replay(row)


def test_built_in_methods_get_the_known_values_of_a_generator(compare):
    study = build_study("moments", scenario=SCENARIO, p=[0.2, 0.7], replicates=1)
    results = compare(study, processes={"mine": create_chain})
    rows = results.estimates.query("parameter == 'p'")
    assert rows["truth"].tolist() == [0.2, 0.2, 0.7, 0.7]
    for _, row in rows.iterrows():
        assert row["estimate"] == bb.moments(results.replay(row), 0.75).p
    with pytest.raises(bb.InputError, match=r"no r_plus. Give the method 'moments' one"):
        compare(study, processes={"mine": create_noise})


def test_a_true_network_is_scored_in_its_orientation(compare):
    def create_network(seed):
        data = bb.simulate(bb.BAR([[0.5, 0.3], [0.0, 0.1]], 0.1), 60, seed)
        return data.transpose("source", "target", ...)

    methods = {"exact": lambda data: {"weights": [[0.5, 0.3], [0.0, 0.1]], "baseline": [0.1, 0.1]}}
    study = build_study(scenario=SCENARIO, n_nodes=2, n_steps=20, replicates=1)
    rows = compare(study, methods=methods, processes={"mine": create_network}).estimates.set_index(
        "parameter"
    )
    assert rows.loc[["network", "supports_all_right"], "estimate"].tolist() == [0, 1]


def test_rows_are_cached_until_the_generator_changes(compare, tmp_path, capsys):
    def run_study(generator, out=tmp_path, **values):
        study = build_study(scenario=SCENARIO, replicates=2, **values)
        return compare(study, out, methods=METHODS, processes={"mine": generator}, progress=True).metrics

    run_study(create_noise, n_steps=20)
    extended = run_study(create_noise)
    assert count_computed_fits(capsys) == 2
    pd.testing.assert_frame_equal(extended, run_study(create_noise, None))
    run_study(create_chain)
    assert count_computed_fits(capsys) == 4


def test_values_are_crossed_stored_and_reported(compare, tmp_path):
    def create_raster(seed, lags, width):
        return create_noise(5, 60, seed, width) | {"memory": sum(lags)}

    study = build_study(scenario=SCENARIO, replicates=2, width=[0.2, 0.4], lags=[[1, 2]])
    compare(study, tmp_path, methods={"two": lambda data: {"memory": 2}}, processes={"mine": create_raster})
    metrics = bb.load(tmp_path).metrics.query("n_steps == 20")
    expected = [["[1, 2]", 0.2, -1], ["[1, 2]", 0.4, -1]]
    assert metrics[["lags", "scenario_width", "bias"]].values.tolist() == expected
    assert "mine, lags = [1, 2]" in bb.report(tmp_path).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("generator", "message"),
    [
        (lambda seed: 1 / 0, r"raised ZeroDivisionError in <lambda>, line \d+: division by zero"),
        (lambda seed: None, "It returned NoneType"),
        (lambda seed: np.zeros((5, 60)), r"shape \(5, 60\), and \(time, node\) with n_nodes = 5"),
        (lambda seed: np.zeros((30, 5)), "only 30 rows"),
        (lambda seed: np.full((60, 5), 2), "Values must be 0 or 1"),
        (lambda seed: create_chain(6, seed), "process of 6 nodes"),
        (lambda seed: bb.simulate(create_chain(5, seed), [60, 60], seed), "2 trials"),
        (lambda seed: NoiseProcess(seed, 2), "must write 0 or 1"),
        (lambda seed: {"x": np.zeros((60, 5)), "weights": np.eye(4)}, r"weights must have shape \(5, 5\)"),
        (lambda seed: {"x": np.zeros((60, 5)), "wieghts": np.eye(5)}, "Did you mean 'weights'"),
        (lambda seed: {"x": np.zeros((60, 5)), "p": np.nan}, "true value of p must be a finite number"),
    ],
)
def test_a_bad_generator_is_named(compare, generator, message):
    with pytest.raises(bb.InputError, match=rf"mine n_nodes=5, replicate 0: processes\['mine'\].*{message}"):
        compare(build_study(scenario=SCENARIO, replicates=1), methods=METHODS, processes={"mine": generator})


def test_a_generator_that_raises_loses_no_finished_row_of_its_batch(compare, tmp_path, capsys, monkeypatch):
    study = build_study(scenario=SCENARIO, replicates=6)
    (scenario,) = read_design(study, METHODS, {"mine": create_noise}).scenarios.values()
    failing_seed = scenario.seed(1, 4)

    def create_raster(n_steps, seed):
        import os

        if (seed, n_steps) == (failing_seed, 60) and "GENERATOR_FAILS" in os.environ:
            raise ValueError("no data")
        return create_noise(5, n_steps, seed)

    options = {"methods": METHODS, "processes": {"mine": create_raster}, "progress": True}
    with monkeypatch.context() as patch, pytest.raises(bb.InputError, match=r"replicate 4: .*no data"):
        patch.setenv("GENERATOR_FAILS", "yes")
        patch.setattr(runner, "_split_batches", lambda design, plan, job_seconds: iter(plan.items()))
        compare(study, tmp_path, **options)
    resumed = compare(study, tmp_path, **options)
    assert count_computed_fits(capsys) == 3
    pd.testing.assert_frame_equal(resumed.metrics, compare(study, **options).metrics)


@pytest.mark.parametrize(
    ("values", "processes", "message"),
    [
        ({}, {}, "Unknown process 'mine'.*in `processes`"),
        ({}, create_noise, "must be a dict"),
        ({}, {"bar": create_noise}, "built-in process"),
        ({"pp": 0.5}, {"mine": create_noise}, "Did you mean 'p'"),
        ({"seed": 1}, {"mine": create_noise}, "Unknown key 'seed'"),
        ({}, {"mine": lambda n_nodes: None}, "must take `seed`"),
        ({}, {"mine": lambda seed, rate: None}, "missing a required .*'rate'"),
        ({"p": print}, {"mine": create_noise}, "functools.partial"),
    ],
)
def test_an_invalid_generator_is_refused_before_any_work(values, processes, message):
    with pytest.raises(bb.InputError, match=message):
        bb.compare(build_study(scenario=SCENARIO | values), methods=METHODS, processes=processes)


@pytest.fixture
def recording(tmp_path):
    """A raster and its graph, saved as spike times. Unit 2 never spikes."""
    rng = np.random.default_rng(0)
    x, graph = rng.random((80, 8)) < 0.3, rng.choice([-0.5, 0, 0, 1], (8, 8))
    x[0], x[-1], x[:, 2] = True, True, False
    np.fill_diagonal(graph, np.nan)
    steps, ids = np.nonzero(x)
    np.savez(tmp_path / "spikes.npz", times=(steps + 0.5) / 100, ids=ids, truth=graph)
    return np.delete(x, 2, axis=1), np.delete(np.delete(graph, 2, axis=0), 2, axis=1)


STUDY_FILE = """
seed = 1
replicates = 3
[[scenario]]
process = "recording"
file = "spikes.npz"
bin_width = 0.01
n_steps = [20, 80]
n_observed = [5, 7]
"""


def test_a_recording_gives_prefixes_of_random_nodes(compare, recording, tmp_path, capsys, monkeypatch):
    def estimate_edges(data, n_population):
        x = data["x"].values.astype(float)
        return {
            "p": x.mean(),
            "edge_probability": x[1:].T @ x[:-1] > 3,
            "knows_size": n_population is not None,
        }

    (x, graph), path, out = recording, tmp_path / "study.toml", tmp_path / "out"
    path.write_text(STUDY_FILE)
    options = {"methods": {"mine": estimate_edges}, "progress": True}
    results = compare(path, out, **options)
    metrics = results.metrics.set_index("parameter")
    assert (
        metrics.loc["p", "replicates"].tolist() == [3, 3, 1, 1]
        and not metrics.loc["knows_size", "mean"].any()
    )
    assert (results.estimates.query("parameter == 'p'")["truth"] == (np.abs(graph) > 0).sum() / 42).all()
    samples = set()
    for _, row in results.estimates.query("parameter == 'edge_accuracy'").iterrows():
        data = results.replay(row)
        samples.add(tuple(nodes := data["node"].values))
        np.testing.assert_array_equal(data.x, x[: int(row["n_steps"]), nodes])
        correct = estimate_edges(data, None)["edge_probability"] == (graph[np.ix_(nodes, nodes)] != 0)
        assert row["estimate"] == correct[~np.eye(len(nodes), dtype=bool)].mean()
    assert len(samples) > 2

    compare(path, out, **options)
    assert count_computed_fits(capsys) == 0
    monkeypatch.chdir(tmp_path)
    assert bb.load(out).replay(row).x.equals(data.x)
    np.savez("spikes.npz", **{**np.load("spikes.npz"), "truth": np.eye(8)})
    with pytest.raises(bb.InputError, match="has changed"):
        results.replay(row)
    compare(path, out, **options)
    assert count_computed_fits(capsys) == 8


@pytest.mark.parametrize(
    ("values", "truth", "message"),
    [
        ({"n_steps": 81}, np.eye(8), "n_steps must be at most 80"),
        ({"step_stride": 5}, np.eye(8), "n_steps must be at most 16"),
        ({"n_nodes": 5}, np.eye(8), "has 7 nodes. Remove n_nodes"),
        ({"file": "absent.npz"}, np.eye(8), "There is no file"),
        ({"bin_width": None}, np.eye(8), "bin_width"),
        ({}, np.eye(7), "ids must be integers from 0 to 6"),
        ({}, np.ones(8), "square matrix"),
        ({}, np.eye(8), "recording scenario has no r_plus"),
    ],
)
def test_an_invalid_recording_is_refused_before_any_work(recording, tmp_path, values, truth, message):
    path = tmp_path / "spikes.npz"
    np.savez(path, **{**np.load(path), "truth": truth})
    scenario = {"process": "recording", "file": path, "bin_width": 0.01, "n_steps": 20}
    with pytest.raises(bb.InputError, match=message):
        read_design(build_study("moments", scenario=scenario, **values), {})

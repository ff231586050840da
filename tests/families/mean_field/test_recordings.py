"""Several recordings in one model: `fit_recordings`, its command, and `add_mean_field_likelihood`."""

import warnings

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy.special import expit, logit, logsumexp
from scipy.stats import halfnorm, logistic, norm

import bayesbar as bb
from bayesbar.families.mean_field.posterior.coordinates import AffineTransform
from bayesbar.families.mean_field.posterior.inputs import prepare_fit_inputs
from bayesbar.families.mean_field.posterior.likelihood import compute_log_likelihood
from bayesbar.families.mean_field.posterior.smc import run_smc
from bayesbar.families.mean_field.recordings.marginal import MarginalDensity
from bayesbar.families.mean_field.recordings.single import PreparedRecording
from bayesbar.inference.pooling.covariates import align_covariates, build_design, expand_setting
from bayesbar.inference.pooling.fit import RecordingResult, build_pooled_design
from bayesbar.inference.pooling.likelihood import LogitLikelihood, build_logit_grid
from bayesbar.inference.pooling.regression import PriorScales, sample_regression
from bayesbar.io.recordings_table import read_recordings_table

OPTIONS = {"r_plus": 0.75, "draws": 500, "chains": 2, "seed": 1, "progress": False}
DENSITIES = {"a": 0.3, "b": 0.3, "c": 0.3, "d": 0.7, "e": 0.7, "<b>$f": 0.7}
CONDITIONS = ["control"] * 3 + ["drug"] * 3


def simulate_recording(p, seed, n_nodes=25, n_steps=4000):
    return bb.simulate(bb.MeanField(n_nodes, 0.15, 0.3, p, 0.75), n_steps, seed=seed)


def prepare_recording(data, r_plus=0.75, assumptions="robust", n_population=None):
    inputs = prepare_fit_inputs(data, r_plus, "auto", False, None, None, False, assumptions, n_population)
    return PreparedRecording.from_inputs(inputs, 0)


def tabulate_normal(mean, sd):
    grid = build_logit_grid(mean + sd * norm.ppf(np.linspace(0.01, 0.99, 99)))
    return LogitLikelihood.from_posterior(grid, norm.logpdf(grid, mean, sd) + logistic.logpdf(grid))


@pytest.fixture(scope="module")
def recordings():
    return {name: simulate_recording(p, k, 24 + 2 * k) for k, (name, p) in enumerate(DENSITIES.items())}


@pytest.fixture(scope="module")
def invalid_recordings():
    """One whose states last three steps, and one of independent nodes."""
    return {
        "slow": np.repeat(simulate_recording(0.5, 9).x.values, 3, axis=0)[:6000],
        "independent": np.random.default_rng(0).random((4000, 25)) < np.linspace(0.3, 0.5, 25),
    }


@pytest.mark.parametrize("sd", [0.01, 0.2, 1.0])
def test_the_kernels_reproduce_a_normal_likelihood(sd):
    scores = np.linspace(-6, 6, 121)
    errors = tabulate_normal(0.7, sd).evaluate(0.7 + sd * scores) - norm.logpdf(scores) + np.log(sd)
    assert np.abs(errors[np.abs(scores) <= 2]).max() < 0.05
    assert errors.min() > -0.1  # the sparse kernels of the tails may be too heavy, but not too light
    assert np.all(errors < 0.05 + 0.1 * scores**2)


def test_the_regression_agrees_with_quadrature():
    x, sd = np.array([10.0, 20, 30, 40, 50, 60]), np.array([0.1, 0.3, 0.2, 0.1, 0.5, 0.2])
    y = np.array([-0.9, 0.1, -0.3, 0.6, 0.2, 1.2])
    posterior = sample_regression(
        list(map(tabulate_normal, y, sd, strict=True)),
        pd.DataFrame({"dose": x}),
        PriorScales(0.5, 0.7),
        draws=2000,
        chains=2,
        seed=1,
        progress=False,
    )["posterior"]
    axes = np.linspace(-2, 2, 61), np.linspace(-1.5, 2, 61), np.arange(0.01, 2.5, 0.02)
    level, slope, spread = (values[..., None] for values in np.meshgrid(*axes, sparse=True))
    mean = level + slope * (x - x.mean()) / x.std()
    log_density = norm.logpdf(y, mean, np.hypot(sd, spread)).sum(axis=-1, keepdims=True)
    log_density += logistic.logpdf(level) + norm.logpdf(slope, 0, 0.5) + halfnorm.logpdf(spread, 0, 0.7)
    weights = np.exp(log_density - logsumexp(log_density))
    gain = spread**2 / (spread**2 + sd[4] ** 2)
    logit_mean = mean[..., 4:5] + gain * (y[4] - mean[..., 4:5])
    for draws, values, variance in [
        (posterior["coefficient"][..., 0], slope / x.std(), 0),
        (posterior["intercept"], level - slope * x.mean() / x.std(), 0),
        (posterior["spread"], spread, 0),
        (logit(posterior["p"][..., 4]), logit_mean, gain * sd[4] ** 2),
    ]:
        expected = np.sum(weights * values)
        expected_sd = np.sqrt(np.sum(weights * ((values - expected) ** 2 + variance)))
        assert float(draws.mean()) == pytest.approx(expected, abs=5 * expected_sd / np.sqrt(800))
        assert float(draws.std()) == pytest.approx(expected_sd, rel=0.15)


@pytest.mark.parametrize(
    ("n_steps", "r_plus", "assumptions"),
    [(1500, None, "robust"), (20_000, 0.75, "robust"), (1500, 0.75, "paper")],
)
def test_the_table_agrees_with_the_evidence_at_fixed_p(n_steps, r_plus, assumptions):
    recording = prepare_recording(simulate_recording(0.5, 3, n_steps=n_steps), r_plus, assumptions)
    density, rng = MarginalDensity(recording.posterior, recording.approximation), np.random.default_rng(1)
    particles, table = density.draw_particles(rng), density.tabulate_likelihood(rng)
    logits = particles[2].mean() + particles[2].std() * np.array([-3.0, 0, 4])
    start = AffineTransform.from_samples(np.delete(particles, 2, axis=0))
    evidence = [
        run_smc(
            lambda x, u=u: density.compute_log_density(np.insert(x, 2, u, axis=0)), start, rng
        ).log_evidence
        for u in logits
    ]
    errors = table.evaluate(logits) + logistic.logpdf(logits) - evidence
    assert np.ptp(errors) < 1  # each SMC estimate has a standard error of about 0.2


def test_a_fit_recovers_the_effect_and_is_stored_whole(recordings, tmp_path):
    table = pd.DataFrame({"condition": pd.Categorical(CONDITIONS)}, list(recordings))[::-1]
    fit = bb.fit_recordings(recordings, table, **OPTIONS)
    effect = fit.posterior.coefficient.sel(covariate="condition[drug]")
    assert abs(effect.mean() - 2 * logit(0.7)) < 4 * effect.std() < 2
    assert fit.posterior.p.median(("chain", "draw")).values == pytest.approx([*DENSITIES.values()], abs=0.15)
    assert fit.checks.adequate and fit.recordings.pooled.all()
    assert "coefficient[condition[drug]]" in az.summary(fit).index
    with pytest.raises(bb.InputError, match="keeps no network"):
        bb.add_predictive(fit)
    bb.save(fit, tmp_path / "fit.nc")
    xr.testing.assert_equal(bb.load(tmp_path / "fit.nc"), fit)


def test_invalid_recordings_do_not_enter_the_posterior(recordings, invalid_recordings):
    options = OPTIONS | {"r_plus": None, "draws": 200}
    with warnings.catch_warnings(record=True, category=bb.FitWarning, action="always") as caught:
        fit = bb.fit_recordings(recordings | invalid_recordings, {"dose": range(8)}, **options)
        expected = bb.fit_recordings(recordings, {"dose": range(6)}, **options, checks=False)
    assert "slow (failed checks" in str(caught[0].message) and "independent (no clear" in str(
        caught[0].message
    )
    assert not fit.checks.adequate
    xr.testing.assert_equal(fit.posterior.to_dataset(), expected.posterior.to_dataset())


def test_too_few_valid_recordings_are_refused(recordings, invalid_recordings):
    with pytest.raises(bb.InputError, match=r"2 of 3 recordings cannot be pooled: slow.*at least 3"):
        bb.fit_recordings({"a": recordings["a"]} | invalid_recordings, assumptions="paper", **OPTIONS)


def test_the_reference_level_cannot_be_left_out():
    table = align_covariates({"group": list("xyyyzzz")}, list("abcdefg"))
    results = {name: RecordingResult(None, "collapsed", name != "a", None) for name in table.index}
    with pytest.raises(bb.InputError, match="No recording has group = x"):
        build_pooled_design(results, table)


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        ({"dose": [1] * 6}, "'dose' is 1.0 in every recording"),
        ({"group": ["x"] * 6}, "'group' is x in every recording"),
        ({"dose": [1, 2, None, 4, 5, 6]}, "missing or infinite for the recordings c"),
        ({"dose": [1, 2, np.inf, 4, 5, 6]}, "missing or infinite"),
        ({"dose": ["1", "2", "3", "4", "5", "?"]}, "number '1' as text"),
        ({"dose": [1, 2, 3]}, "3 rows for 6 recordings"),
        ({"animal": list("uvwxyz")}, "at least 8 recordings, not 6"),
        ({"group": CONDITIONS, "dose": [0, 0, 0, 5, 5, 5]}, "'dose' is a linear function of group"),
        (pd.DataFrame({"dose": range(6)}, list("abcdez")), "lacks the recordings <b>"),
        ([1, 2, 3, 4, 5, 6], "must be a DataFrame"),
    ],
)
def test_invalid_covariates_are_refused(recordings, covariates, message):
    with pytest.raises(bb.InputError, match=message):
        bb.fit_recordings(recordings, covariates)


def test_invalid_lists_of_recordings_are_refused(recordings):
    for given, message in [
        ([], "at least 3 recordings, not 0"),
        ([recordings["a"], recordings["b"]], "at least 3 recordings, not 2"),
        (recordings["a"], "a list or a dict of rasters"),
        (recordings | {"counts": np.full((50, 5), 2)}, "Recording counts: "),
    ]:
        with pytest.raises(bb.InputError, match=message):
            bb.fit_recordings(given)


def test_levels_and_settings_follow_the_recordings():
    names = list("abcde")
    design = build_design(align_covariates({"group": ["z", "y", "z ", "x", "y"]}, names))
    assert design.to_dict("list") == {"group[y]": [0, 1, 0, 0, 1], "group[x]": [0, 0, 0, 1, 0]}
    assert expand_setting("r_plus", {"b": None, "a": 0.5}, ["a", "b"]) == [0.5, None]


@pytest.mark.parametrize(
    "text", ["file,dose\n1.npy,1.5\n2.npy,2\n", "\ufeffFile; dose;\r\n1.npy; 1.5;\r\n2.npy ;2;\r\n;;\r\n"]
)
def test_a_table_is_read_as_spreadsheets_save_it(tmp_path, text):
    expected = {name: tmp_path / name for name in ("1.npy", "2.npy")}
    for path in expected.values():
        path.touch()
    (tmp_path / "table.csv").write_text(text, "utf-8", newline="")
    files, columns = read_recordings_table(tmp_path / "table.csv")
    assert files == expected and columns.to_dict() == {"dose": {"1.npy": 1.5, "2.npy": 2}}


def test_the_command_reports_and_withholds(run, tmp_path, recordings, invalid_recordings):
    for index, data in enumerate(recordings.values()):
        np.save(f"{index}.npy", data.x.values)
    np.save("6.npy", invalid_recordings["slow"])
    columns = {"recording": [*recordings, "slow"], "condition": [*CONDITIONS, "drug"], "r_plus": 0.75}
    table = pd.DataFrame({"file": [f"{index}.npy" for index in range(7)], **columns})
    table[:6].to_csv("valid.csv", index=False)
    table.to_csv("all.csv", index=False)
    table.assign(file="0.npy").to_csv("repeated.csv", index=False)
    options = "--out out --draws 200 --chains 2 --seed 1"

    assert "condition[drug]" in run(f"fit-recordings valid.csv {options}").out
    assert bb.settings_of(bb.load("out"))["r_plus"] == 0.75
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "The reference is condition = control." in page
    assert "All 6 recordings pass" in page and "&lt;b&gt;$f" in page and "<b>" not in page
    assert "holds a different fit" in run(f"fit-recordings all.csv {options}", 2).err
    assert "twice" in run(f"fit-recordings repeated.csv {options}", 2).err
    assert "Unknown covariate 'age'" in run(f"fit-recordings all.csv {options} --covariate age", 2).err

    printed = run(f"fit-recordings all.csv {options} --overwrite").out
    assert "fails its checks in 1 of 7" in printed and "condition[drug]" not in printed
    assert set(pd.read_csv("out/tables/checks.csv")["recording"]) == {"slow"}


def compile_observed_logp(model):
    outputs = model.logp(model.observed_RVs, sum=False)
    return model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE", on_unused_input="ignore")


@pytest.mark.parametrize(("assumptions", "n_population"), [("robust", None), ("paper", 40), ("paper", None)])
def test_the_likelihood_in_a_users_model_is_that_of_a_fit(recordings, assumptions, n_population):
    options = {"r_plus": 0.75, "assumptions": assumptions, "n_population": n_population}
    recording = prepare_recording(recordings["a"], **options)
    with pm.Model() as model:
        variables = {name: pm.Flat(name) for name in ("p", "lam", "mu")}
        bb.add_mean_field_likelihood("x", recordings["a"], **variables, **options, checks=False)
    compute_logp = compile_observed_logp(model)
    point = recording.posterior.compute_point(recording.approximation.particles[:, ::20])
    expected = compute_log_likelihood(point, recording.approximation.summary)
    for index in range(len(expected)):
        values = {name: getattr(point, name)[index] for name in variables}
        if assumptions == "robust":
            quantile = 0.5 + 0.5 * np.log(point.observed_fraction[index]) / np.log(0.01)
            values |= {"x_hidden_quantile_interval__": logit(quantile), "x_offset": point.offset_score[index]}
        assert compute_logp(values)[0] == pytest.approx(expected[index], abs=1e-4)
    assert compute_logp(values | {"mu": values["lam"] + 0.01})[0] == -np.inf


def test_several_recordings_share_a_users_variable(recordings):
    with pm.Model() as model:
        p = pm.Flat("p")
        bb.add_mean_field_likelihood("sparse", recordings["a"], p=p, r_plus=0.75)
        bb.add_mean_field_likelihood("dense", recordings["d"], p=1 - p, r_plus=0.75)
    assert model.free_RVs == [p]
    compute_logp, grid = compile_observed_logp(model), expit(np.linspace(-3, 3, 41))
    assert grid[np.argmax([compute_logp({"p": value}) for value in grid], axis=0)] == pytest.approx(
        0.3, abs=0.15
    )
    assert compute_logp({"p": 1.2})[0] == -np.inf


def test_a_users_model_warns_and_refuses(recordings, invalid_recordings):
    with pytest.raises(bb.InputError, match="no current model"):
        bb.add_mean_field_likelihood("x", recordings["a"], p=0.5)
    with pm.Model():
        p = pm.Uniform("p", shape=2)
        for value, message in (p, "must be a scalar"), (1.5, "between 0 and 1"):
            with pytest.raises(bb.InputError, match=message):
                bb.add_mean_field_likelihood("x", recordings["a"], p=value)
        for name, message in ("slow", "failed checks"), ("independent", "no clear evidence of edges"):
            with pytest.warns(bb.FitWarning, match=message):
                bb.add_mean_field_likelihood(name, invalid_recordings[name], p=p[0])

"""The paper's experiment, the posterior's accuracy beside it, and calibration on draws from the prior."""

import numpy as np
import pytest
from monte_carlo import assert_rate_between

import bayesbar as bb

pytestmark = [pytest.mark.calibration, pytest.mark.filterwarnings("ignore::bayesbar.FitWarning")]
FIRST_SEED = 700_000
MEAN_ONLY = {"draws": 200, "chains": 1, "thin": 3, "checks": False, "progress": False}
METHODS = {
    "indirect": lambda data, seed: bb.indirect_ml(data, project=False),
    "projected": lambda data, seed: bb.indirect_ml(data),
    "direct": lambda data, seed: bb.direct_ml(data),
    "dense prior": lambda data, seed: bb.fit_bar(data, prior="dense", seed=seed, **MEAN_ONLY).network,
    "posterior": lambda data, seed: bb.fit_bar(data, seed=seed, **MEAN_ONLY).network,
}


def compute_mean_errors(draw_network, n_steps, runs, methods=METHODS):
    """Each method's mean Frobenius error in (weights, baseline), printed with its standard error."""
    errors = {name: [] for name in methods}
    for seed in range(FIRST_SEED, FIRST_SEED + runs):
        network = draw_network(seed)
        data = bb.simulate(network, n_steps, seed)
        for name in methods:
            found = METHODS[name](data, seed)
            differences = np.column_stack(
                [found.weights - network.weights, found.baseline - network.baseline]
            )
            errors[name].append(np.linalg.norm(differences))
    for name, values in errors.items():
        print(f"{name}: {np.mean(values):.4f} ± {np.std(values) / np.sqrt(runs):.4f} over {runs} networks")
    return {name: np.mean(values) for name, values in errors.items()}


@pytest.mark.parametrize(("n", "n_steps"), [(5, 2500), (10, 10_000), (15, 22_000), (20, 44_000)])
def test_indirect_ml_reproduces_the_paper(n, n_steps):
    errors = compute_mean_errors(lambda seed: bb.BAR.random(n, seed=seed), n_steps, 200, ["indirect"])
    assert errors["indirect"] == pytest.approx(0.1, rel=0.15)


@pytest.mark.parametrize(("n", "n_steps"), [(15, 6000), (20, 8000)])
def test_the_posterior_needs_a_quarter_of_the_data(n, n_steps):
    assert compute_mean_errors(lambda seed: bb.BAR.random(n, seed=seed), n_steps, 40)["posterior"] < 0.1


@pytest.mark.parametrize("kind", ["dense", "weak"])
def test_the_sparse_prior_does_no_harm_where_it_cannot_find_the_graph(kind):
    def draw_network(seed):
        return (
            bb.BAR.erdos_renyi(20, 1, seed) if kind == "dense" else bb.BAR.random(20, 5, seed, strength=0.1)
        )

    errors = compute_mean_errors(draw_network, 8000, 20)
    assert errors["posterior"] < errors["projected"]


@pytest.mark.parametrize(
    ("n", "n_steps", "prior", "signed", "runs"),
    [
        (5, 200, "erdos_renyi", False, 600),
        (10, 2000, "erdos_renyi", False, 600),
        (5, 2000, "erdos_renyi", True, 600),
        (5, 500, "dense", False, 200),
    ],
)
def test_truths_from_the_prior_are_covered(n, n_steps, prior, signed, runs):
    options = {"prior": prior, "signed": signed}
    truths, fits, p_covered, p_variances, n_inadequate = [], [], [], [], 0
    for seed in range(FIRST_SEED, FIRST_SEED + runs):
        truths.append(bb.BAR.from_prior(n, seed, **options))
        data = bb.simulate(truths[-1], n_steps, seed)
        fit = bb.fit_bar(data, draws=300, chains=1, thin=12, seed=seed, progress=False, **options)
        fits.append({name: values.values for name, values in fit.network.items()})
        n_inadequate += not fit.checks.adequate
        if prior != "dense":
            low, high = np.quantile(fit.posterior["p"], [0.05, 0.95], method="weibull")
            p_covered.append(low <= truths[-1].p <= high)
            p_variances.append(fit.posterior["p"].var().item())
    found = {name: np.array([fit[name] for fit in fits]) for name in fits[0]}
    weights, baseline = np.array([t.weights for t in truths]), np.array([t.baseline for t in truths])
    present = weights != 0

    def is_covered(truth, name):
        return (found[name][..., 0] <= truth) & (truth <= found[name][..., 1])

    coverage = {
        "present weights": is_covered(weights, "present_weights_interval")[present].mean(),
        "baselines": is_covered(baseline, "baseline_interval").mean(),
        **({"p": np.mean(p_covered)} if p_covered else {}),
    }
    print(
        {name: round(float(value), 3) for name, value in coverage.items()}, f"{n_inadequate} failed a check"
    )
    print(
        f"present weights in weights_interval: {is_covered(weights, 'weights_interval')[present].mean():.3f}"
    )
    assert all(0.86 <= value <= 0.94 for value in coverage.values())
    assert_rate_between(n_inadequate / runs, 0, 0.01, runs)
    # A posterior that ignored its data would pass all the rest.
    assert np.mean((found["weights"] - weights) ** 2) < 0.5 * weights.var()
    if prior == "dense":
        return
    print(f"variance of p, posterior over prior: {12 * np.mean(p_variances):.2f}")
    probability = found["edge_probability"]
    for fifth in range(5):
        chosen = np.minimum(probability * 5, 4).astype(int) == fifth
        print(f"probability {probability[chosen].mean():.3f}, frequency {present[chosen].mean():.3f}")
        by_run = ((present - probability) * chosen).sum(axis=(1, 2))  # edges of one run are dependent
        assert abs(by_run.sum()) < 4 * np.sqrt((by_run**2).sum())

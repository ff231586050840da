"""The theory curves that the mean-field methods declare, and the scenarios in which each holds."""

import math

from bayesbar.families.mean_field import theory
from bayesbar.families.mean_field.process import SCALAR_EXTENSIONS, MeanField
from bayesbar.families.mean_field.scenario import MeanFieldScenario
from bayesbar.families.specs import Options
from bayesbar.simulation.scenario import Prediction

# A scenario that sets any other key is outside the paper's model.
_PAPER_KEYS = {"process", "n_nodes", "n_observed", "lam", "beta", "mu", "p", "r_plus", "symmetric", "priors"}
_MOMENTS = ("m", "v", "w")


def predict_limit_error(
    scenario: MeanFieldScenario, n_steps: float, parameter: str, options: Options
) -> Prediction | None:
    """Theorem 2.1 and Corollary 2.4 as T and Δ grow."""
    process = _build_regular_process(scenario, options)
    if process is None or not _has_theorem(process, parameter):
        return None
    power = -1 if parameter in ("m", "w") else -0.5
    name = f"{_get_theorem_name(parameter)}, T = Δ = ∞"
    return Prediction(name, "upper bound", scenario.n_nodes**power, has_constant=False)


def predict_moments_error(
    scenario: MeanFieldScenario, n_steps: float, parameter: str, options: Options
) -> Prediction | None:
    """The paper's bounds at the method's own Δ, or Liu's rate if the scenario has `n_observed`."""
    process = _build_regular_process(scenario, options)
    if process is None:
        return None
    if scenario.n_observed is not None:
        if parameter not in ("mu", "lam", "p"):
            return None
        rate = theory.compute_partial_rate(scenario.n_nodes, scenario.n_observed, n_steps)
        return Prediction("Liu's rate for K of N nodes", "heuristic", float(rate), has_constant=False)
    if not _has_theorem(process, parameter):
        return None
    is_log = options["delta"] == "log"
    delta = max(int(math.log(n_steps)), 1) if is_log else options["delta"]
    if 2 * delta > n_steps:
        return None
    rate = process.compute_moment_rates(n_steps, delta)[parameter]
    name = _get_theorem_name(parameter)
    if parameter not in ("m", "v"):
        name += f", Δ = {'⌊log T⌋' if is_log else delta}"
    return Prediction(name, "upper bound", float(rate), has_constant=False)


def predict_posterior_error(
    scenario: MeanFieldScenario, n_steps: float, parameter: str, options: Options
) -> Prediction | None:
    """`MeanField.posterior_sd` under the method's own assumptions."""
    assumptions = _get_assumptions(options)
    process = _build_regular_process(scenario, options, is_robust=assumptions == "robust")
    if process is None or parameter != "p":
        return None
    sd = float(process.posterior_sd(n_steps, assumptions=assumptions, n_observed=scenario.n_observed))
    # The heuristic ignores the prior, so add the prior's precision to its own.
    a, b = (options["priors"] or {}).get("p", (1, 1))
    precision = sd**-2 + (a + b) ** 2 * (a + b + 1) / (a * b)
    name = f"predicted spread, {assumptions} assumptions"
    return Prediction(name, "heuristic", precision**-0.5, has_constant=True)


def is_bayes_estimator(scenario: MeanFieldScenario, options: Options) -> bool:
    """Whether `fit_mean_field` has the prior and the likelihood that generate the scenario's data."""
    is_drawn = scenario.r_plus == "prior"
    return (
        scenario.from_prior
        and _get_assumptions(options) == "paper"
        and set(scenario.get_non_default_values()) <= _PAPER_KEYS
        and options["r_plus"] in (["unknown"] if is_drawn else [None, scenario.r_plus])
        and options["symmetric"] in (None, scenario.symmetric)
        and _knows_population(scenario, options)
        and _drop_uniform(options["priors"] or {}) == _drop_uniform(scenario.priors)
    )


def _drop_uniform(priors: Options) -> Options:
    return {name: tuple(pair) for name, pair in priors.items() if tuple(pair) != (1, 1)}


def _get_assumptions(options: Options) -> str:
    return str(options.get("assumptions") or "paper")  # release 0.1.0 stored no such option


def _knows_population(scenario: MeanFieldScenario, options: Options) -> bool:
    given = options.get("n_population")
    return (scenario.observed_count if given == "unknown" else given) in (None, scenario.n_nodes)


def _build_regular_process(
    scenario: MeanFieldScenario, options: Options, is_robust: bool = False
) -> MeanField | None:
    """The process, if its truth is fixed and interior, and the method's model and options describe it."""
    allowed_keys = _PAPER_KEYS | set(SCALAR_EXTENSIONS if is_robust else ())
    if (
        scenario.drawn
        or not set(scenario.get_non_default_values()) <= allowed_keys
        or options.get("r_plus") not in (None, scenario.r_plus)
        or options.get("symmetric") not in (None, scenario.symmetric)
        or not (is_robust or _knows_population(scenario, options))
    ):
        return None
    process = scenario.draw(0)
    if not (0 < process.p < 1 and process.lam < 1):
        return None
    return process if 0 < theory.limits(process.mu, process.lam, process.p, process.r_plus)[0] < 1 else None


def _has_theorem(process: MeanField, parameter: str) -> bool:
    """The theorems are for directed graphs, and Corollary 2.4 needs condition 2 of Proposition 2.2."""
    if process.symmetric or parameter not in (*_MOMENTS, "mu", "lam", "p"):
        return False
    (m, _, w), r_plus = process.limits(), process.r_plus
    kappa = (2 * r_plus - 1) ** 2 * w / (m * (1 - m))
    return parameter in _MOMENTS or r_plus >= 0.5 or kappa >= 4 * r_plus * (1 - r_plus)


def _get_theorem_name(parameter: str) -> str:
    return "Theorem 2.1" if parameter in _MOMENTS else "Corollary 2.4"

"""The theory curves that the BAR methods declare, and the scenarios in which each holds."""

import math

from bayesbar.families.bar.prior import build_bar_prior
from bayesbar.families.bar.scenario import BARScenario
from bayesbar.families.specs import Options
from bayesbar.simulation.scenario import Prediction

_PRIOR_KEYS = {"process", "n_nodes", "network", "prior", "signed", "priors"}


def predict_indirect_error(
    scenario: BARScenario, n_steps: float, parameter: str, options: Options
) -> Prediction | None:
    """Theorem 1's rate in T. The paper's model has no negative weights."""
    if scenario.negative_fraction or scenario.signed:
        return predict_parametric_error(scenario, n_steps, parameter, options)
    return _build_root_rate(scenario, n_steps, parameter, Prediction("Theorem 1", "upper bound", 1, False))


def predict_parametric_error(
    scenario: BARScenario, n_steps: float, parameter: str, options: Options
) -> Prediction | None:
    """T^(−1/2), unless the method excludes the scenario's negative weights."""
    is_constrained = options.get("signed") is False and options.get("project", True)
    if is_constrained and (scenario.negative_fraction or scenario.signed):
        return None
    return _build_root_rate(scenario, n_steps, parameter, Prediction("1/√T", "heuristic", 1, False))


def _build_root_rate(
    scenario: BARScenario, n_steps: float, parameter: str, template: Prediction
) -> Prediction | None:
    if parameter not in ("network", "weights") or not scenario.has_reference_values:
        return None
    return template._replace(value=n_steps**-0.5, has_nodes=False)


def predict_required_steps(n_nodes: int) -> list[Prediction]:
    """The orders between which the paper's section IV places the T that indirect ML needs."""
    return [
        Prediction(f"N{symbol} log N", "heuristic", n_nodes**power * math.log(n_nodes), has_constant=False)
        for power, symbol in [(2, "²"), (3, "³")]
    ]


def is_bayes_estimator(scenario: BARScenario, options: Options) -> bool:
    """Whether `fit_bar` has the prior and the likelihood that generate the scenario's data."""
    return (
        scenario.from_prior
        and set(scenario.get_non_default_values()) <= _PRIOR_KEYS
        and options["signed"] == scenario.signed
        and build_bar_prior(scenario.n_nodes, options["prior"], scenario.signed, options["priors"])
        == build_bar_prior(scenario.n_nodes, scenario.prior, scenario.signed, scenario.priors)
    )

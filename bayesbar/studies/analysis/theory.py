"""What theory says about a method's error, for comparison with a study's measurements."""

from bayesbar.simulation.scenario import Prediction, Scenario
from bayesbar.studies.methods import Method


def predict_error(scenario: Scenario, n_steps: float, method: Method, parameter: str) -> Prediction | None:
    """The curve that the method declares for this scenario. A user's function declares none."""
    spec = method.spec
    if spec and spec.predict_error and spec.model == scenario.process:
        return spec.predict_error(scenario, n_steps, parameter, method.options)
    return None


def is_bayes_estimator(scenario: Scenario, method: Method) -> bool:
    """Whether the method's mean posterior variance in this scenario is the Bayes risk."""
    spec = method.spec
    if spec and spec.is_bayes_estimator and spec.model == scenario.process:
        return spec.is_bayes_estimator(scenario, method.options)
    return False

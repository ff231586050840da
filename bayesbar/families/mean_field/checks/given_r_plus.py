"""Whether the data agree with the excitatory fraction, or the labels, that the user gave."""

from dataclasses import replace

import numpy as np

from bayesbar.families.mean_field.posterior.inputs import FitInputs
from bayesbar.families.mean_field.posterior.lagged.posterior import LaggedPosterior
from bayesbar.families.mean_field.posterior.priors import resolve_priors
from bayesbar.inference.checks.results import Check, CheckStatistic, compute_score_limit
from bayesbar.support.intervals import TAILS


def check_given_r_plus(posterior: FitInputs | LaggedPosterior, rng: np.random.Generator) -> Check:
    """The root of the collapsed likelihood-ratio statistic, against a model that is given neither.

    `balance` is not enough: given too large an r₊, a posterior matches it by lowering p.
    """
    inputs = posterior.inputs if isinstance(posterior, LaggedPosterior) else posterior
    given = replace(inputs, priors=resolve_priors(None, infer_r_plus=False))
    free = replace(inputs, share=None, excitatory=None, priors=resolve_priors(None, infer_r_plus=True))
    (given_peak, _), (free_peak, shares) = (
        (posterior.replace_inputs(model) if isinstance(posterior, LaggedPosterior) else model).find_peak(rng)
        for model in (given, free)
    )
    score = float(np.sqrt(2 * max(free_peak - given_peak, 0)))
    low, high, median = np.quantile(shares, [*TAILS, 0.5]).tolist()
    finding = f"The data put the excitatory fraction at {low:.2f} to {high:.2f}."
    labelled = inputs.excitatory is not None and inputs.share not in (0, 1)
    contradicted = labelled and score > compute_score_limit()
    return Check(
        "given_r_plus",
        f"The given {'labels fit' if labelled else 'excitatory fraction fits'} about as well as any other.",
        f"Fit again without giving {'excitatory or ' * labelled}r_plus: a wrong value biases p.",
        [CheckStatistic(score, compute_score_limit(), median, finding)],
        "They contradict the given labels." if contradicted else f"The fit assumed {inputs.share:.2f}.",
    )

"""The PyMC model with the graph integrated out, and NUTS on it."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesbar.families.mean_field.posterior.coordinates import AffineTransform, Point, Value
from bayesbar.families.mean_field.posterior.inputs import ApproximatePosterior, Approximation
from bayesbar.families.mean_field.posterior.lagged.coordinates import LaggedPoint
from bayesbar.families.mean_field.posterior.likelihood_op import LogLikelihood
from bayesbar.inference.compiled_density import CompiledDensity
from bayesbar.inference.kernel_step import reject_predictive_sampling
from bayesbar.inference.nuts import NUTSResult, sample_nuts_bounded
from bayesbar.support.progress import print_status

_TUNE = 250  # enough, because the pilot has already found the posterior's location and shape
_TARGET_ACCEPT = 0.9
_TYPICAL_STEPS = {3: 6, 4: 8, 5: 14, 6: 18}  # leapfrog steps in a draw, by the number of coordinates
_MAX_CACHED_MODELS = 8
_compiled: dict[tuple[object, ...], CompiledDensity] = {}


def build_approximate_model(posterior: ApproximatePosterior, approximation: Approximation) -> pm.Model:
    """The free variable is the whitened `coordinates`; the parameters are functions of it."""
    size, build_point = len(approximation.particles), posterior.build_point

    def compute_log_prior(whitened: Value, origin: Value, affine: Value) -> Value:
        point = build_point(whitened, affine)
        informative = {
            name: prior for name, prior in posterior.priors.items() if prior.distribution is not None
        }
        terms = [pm.logp(prior.distribution, getattr(point, name)) for name, prior in informative.items()]
        return point.log_jacobian + sum(terms)

    def compute_log_likelihood(summary: Value, template: Value, rate_term: Value, *arguments: Value) -> Value:
        return LogLikelihood(len(posterior.priors))(pt.stack(arguments), summary)[0] + rate_term

    data = _build_model_data(posterior, approximation)
    with pm.Model() as model:
        affine, summary = pm.Data("frame", data["frame"]), pm.Data("summary", data["summary"])
        whitened = pm.CustomDist(
            "coordinates",
            np.zeros(size),
            affine,
            logp=compute_log_prior,
            random=reject_predictive_sampling,
            support_point=lambda rv, shape, origin, affine: origin,
            signature="(c),(f)->(c)",
        )
        point = build_point(whitened, affine)
        named = {name: pm.Deterministic(name, getattr(point, name)) for name in ("mu", *posterior.priors)}
        pm.CustomDist(
            "x",
            summary,  # only for its shape
            point.rate_log_likelihood,
            *point._replace(**named).kernel_arguments,
            logp=compute_log_likelihood,
            random=reject_predictive_sampling,
            signature="(s),(),(),(),(),()->(s)",
            observed=summary,
        )
    return model


def sample_approximate(
    posterior: ApproximatePosterior,
    approximation: Approximation,
    draws: int,
    chains: int,
    seed: int,
    progress: bool,
) -> tuple[Point | LaggedPoint, NUTSResult]:
    """The (chain, draw) parameters, and the sampler's result. One compiled model serves all data sizes."""
    key = (type(posterior), *(prior.key for prior in posterior.priors.values()))
    if key not in _compiled:
        print_status("Compiling the model.", progress)
        if len(_compiled) >= _MAX_CACHED_MODELS:
            del _compiled[next(iter(_compiled))]
        _compiled[key] = CompiledDensity(build_approximate_model(posterior, approximation))
    result = sample_nuts_bounded(
        _compiled[key].with_data(**_build_model_data(posterior, approximation)),
        draws=draws,
        tune=_TUNE,
        chains=chains,
        seed=seed,
        progress=progress,
        typical_steps=_TYPICAL_STEPS[len(approximation.particles)],
        target_accept=_TARGET_ACCEPT,
    )
    centre, scale = AffineTransform.from_samples(approximation.particles)
    return posterior.compute_point(
        np.moveaxis(centre + result.values["coordinates"] @ scale.T, -1, 0)
    ), result


def _build_model_data(posterior: ApproximatePosterior, approximation: Approximation) -> dict[str, np.ndarray]:
    centre, scale = AffineTransform.from_samples(approximation.particles)
    affine = np.concatenate([posterior.constants, centre, scale.ravel()])
    return {"frame": affine, "summary": approximation.summary}

"""The Erdős–Rényi layer over the pairs' evidence, as a PyMC model."""

from collections.abc import Mapping

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
from nutpie.compile_pymc import CompiledPyMCModel

from bayesbar.data.input_types import RasterLike
from bayesbar.families.spiking.posterior.empirical_prior import compute_factors
from bayesbar.families.spiking.posterior.evidence import Evidence
from bayesbar.families.spiking.posterior.inputs import (
    Covariates,
    Labels,
    Priors,
    SpikingInputs,
    prepare_inputs,
)
from bayesbar.families.spiking.posterior.likelihood import GraphLikelihood
from bayesbar.families.spiking.posterior.sizes import (
    PRIOR_MEANS,
    PRIOR_SDS,
    SIZES,
    compute_edge_law,
    compute_size_weights,
    compute_thresholds,
)
from bayesbar.support.progress import print_status
from bayesbar.support.resources import limit_blas_threads

COEFFICIENT_SD = 1.5  # in log odds per standard deviation of a covariate
_MIN_FACTOR = 1e-12  # keeps single-precision products from becoming subnormal, which is slow

_compiled_models: dict[int, CompiledPyMCModel] = {}


def build_spiking_model(
    data: RasterLike,
    *,
    bin_width: float | None = None,
    max_delay: float = 0.02,
    excitatory: Labels | None = None,
    covariates: Covariates | None = None,
    priors: Priors | None = None,
    progress: bool = True,
) -> pm.Model:
    """The PyMC model that `fit_spiking_network` samples. The arguments are the same.

    The edges and labels are summed out in a potential, so the model has no observed variable.
    """
    with limit_blas_threads():
        inputs = prepare_inputs(data, bin_width, max_delay, excitatory, covariates, priors, progress)
    return create_model(collect_model_data(inputs), list(inputs.covariates))


def compute_factor_table(evidence: Evidence) -> np.ndarray:
    """(source, sign, size, target) Bayes factors of an edge against an absent one, and 1 on the diagonal."""
    size_weights = compute_size_weights(evidence.size_coordinates, 0.5, evidence.resolvable_size)
    null = compute_factors(evidence.pairs, evidence.prior._replace(size_weights=size_weights))[1]
    factors = np.maximum(evidence.pairs.by_size[:, :, 0] / null[..., None], _MIN_FACTOR).astype(np.float32)
    n = evidence.n_nodes
    return np.ascontiguousarray(evidence.to_matrix(factors, 1).transpose(1, 2, 0)).reshape(
        n, 2, len(SIZES), n
    )


def collect_model_data(inputs: SpikingInputs) -> dict[str, np.ndarray]:
    """The values of the model's data variables."""
    values = {
        "bayes_factors": compute_factor_table(inputs.evidence),
        "size_limits": np.append(
            compute_thresholds(inputs.evidence.size_coordinates), inputs.evidence.resolvable_size
        ),
        "known_labels": np.nan_to_num(inputs.labels, nan=-1),
        "beta_parameters": np.array([inputs.priors["p"], inputs.priors["r_plus"]]),
    }
    if inputs.covariates:
        values["covariates"] = np.stack([covariate.T for covariate in inputs.covariates.values()], axis=-1)
        values["covariate_sd"] = values["covariates"].std(axis=(0, 1))
    return values


def create_model(values: Mapping[str, np.ndarray], covariate_names: list[str]) -> pm.Model:
    """The model for the output of `collect_model_data`."""
    with pm.Model(coords={"covariate": covariate_names} if covariate_names else None) as model:
        data = {name: pm.Data(name, value) for name, value in values.items() if name != "bayes_factors"}
        factors = pytensor.shared(
            values["bayes_factors"], "bayes_factors"
        )  # pm.Data would convert it to float64
        beta, known = data["beta_parameters"], data["known_labels"]
        p = pm.Beta("p_at_mean" if covariate_names else "p", beta[0, 0], beta[0, 1], initval=0.05)
        r_plus = pm.Beta("r_plus", beta[1, 0], beta[1, 1])
        coordinates = pm.Normal("size_coordinates", PRIOR_MEANS[:3], PRIOR_SDS[:3])
        size_weights, medians, sd = compute_edge_law(
            coordinates, data["size_limits"][:2], data["size_limits"][2], pt
        )
        pm.Deterministic("excitatory_size", medians[0])
        pm.Deterministic("inhibitory_size", medians[1])
        pm.Deterministic("size_sd", sd)
        pair_p = p[None, None]
        if covariate_names:
            standardized = pm.Normal("standardized_coefficient", 0, COEFFICIENT_SD, dims="covariate")
            coefficient = pm.Deterministic(
                "coefficient", standardized / data["covariate_sd"], dims="covariate"
            )
            pair_p = pt.sigmoid(pm.math.logit(p) + (data["covariates"] * coefficient).sum(axis=-1))
            n = known.shape[0]  # the covariates are 0 on the diagonal
            pm.Deterministic("p", (pair_p.sum() - n * p) / (n * (n - 1)))
        label_prior = pt.where(known < 0, r_plus, known)
        pm.Potential("graph", GraphLikelihood()(pair_p, size_weights, label_prior, factors)[0][0])
        pm.Potential(
            "labels", pt.eq(known, 1).sum() * pt.log(r_plus) + pt.eq(known, 0).sum() * pt.log1p(-r_plus)
        )
    return model


def compile_model(values: Mapping[str, np.ndarray], n_covariates: int, progress: bool) -> CompiledPyMCModel:
    """The compiled model with these data. It is compiled once in a process for each number of covariates."""
    if n_covariates not in _compiled_models:
        print_status("Compiling the spiking model.", progress)
        # Constant values, so that the starting points do not depend on which data came first.
        shapes = {
            "bayes_factors": (2, 2, len(SIZES), 2),
            "known_labels": (2,),
            "covariates": (2, 2, n_covariates),
        }
        template = {
            name: np.ones(shapes.get(name, value.shape), value.dtype) for name, value in values.items()
        }
        model = create_model(template, [str(index) for index in range(n_covariates)])
        # Under fast math, newly compiled code and cached code give different last digits.
        with pytensor.config.change_flags(numba__fastmath=False):
            _compiled_models[n_covariates] = nutpie.compile_pymc_model(model)
    return _compiled_models[n_covariates].with_data(**values)

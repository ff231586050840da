"""The exact hierarchical model in PyMC, with the graph and the labels as variables."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesbar.data.raster import Raster
from bayesbar.families.mean_field.posterior.exact_chain import ExactSampler
from bayesbar.families.mean_field.posterior.inputs import FitInputs
from bayesbar.families.mean_field.posterior.priors import Prior
from bayesbar.inference.kernel_step import attach_kernel, reject_predictive_sampling


def build_exact_model(inputs: FitInputs, raster: Raster, rng: np.random.Generator) -> pm.Model:
    """`numba_step` gives its sampler. The likelihood conditions on each trial's first row."""
    n, rows, nodes = raster.n_nodes, raster.past_rows, raster.nodes
    with pm.Model(coords={"node": nodes, "target": nodes, "source": nodes}) as model:
        named = {name: _add_parameter(name, prior) for name, prior in inputs.priors.items()}
        mu = pm.Deterministic("mu", named["lam"] * named["beta"])
        if inputs.symmetric:
            index = np.zeros((n, n), int)
            index[np.tril_indices(n)] = np.arange(n * (n + 1) // 2)
            edges = pm.Bernoulli("edges", named["p"], size=n * (n + 1) // 2)
            theta = pm.Deterministic("theta", edges[np.maximum(index, index.T)], dims=("target", "source"))
        else:
            theta = pm.Bernoulli("theta", named["p"], dims=("target", "source"), size=(n, n))
        excitatory = inputs.excitatory
        if excitatory is None:
            count = pt.ceil(named["r_plus"] * n) if inputs.share is None else round(inputs.share * n)
            excitatory = pm.CustomDist(
                "excitatory",
                *(np.arange(n), count),
                logp=_compute_labelling_logp,
                random=lambda order, count, rng, size: rng.permutation(order) < count,
                support_point=lambda rv, size, order, count: order < count,
                signature="(n),()->(n)",
                dtype="int64",
                dims="node",
            )
        past = pt.as_tensor(raster.x[rows], dtype="uint8")
        n_active = pt.eq(past, pt.as_tensor(excitatory)).astype("float64") @ theta.T.astype("float64")
        pm.CustomDist(
            "x",
            mu + (1 - named["lam"]) / n * n_active,
            logp=lambda x, probability: pm.logp(pm.Bernoulli.dist(probability), x),
            random=reject_predictive_sampling,
            dtype="int64",
            observed=raster.x[rows + 1],
        )
    attach_kernel(model, ExactSampler.from_inputs(inputs, raster, rng))
    return model


def _add_parameter(name: str, prior: Prior) -> pt.TensorVariable:
    if prior.distribution is None:
        return pm.Uniform(name, 0, 1)
    median = float(prior.compute_quantile(np.array(0.5)))
    return pm.CustomDist(
        name,
        logp=lambda value: pm.logp(prior.distribution, value),
        random=lambda rng, size: prior.compute_quantile(rng.random(size)),
        support_point=lambda rv, size: pt.constant(median, dtype="float64"),
        default_transform=pm.distributions.transforms.logodds,
    )


def _compute_labelling_logp(
    labels: pt.TensorVariable, order: pt.TensorVariable, count: pt.TensorVariable
) -> pt.TensorVariable:
    """Uniform over the labellings with `count` excitatory nodes."""
    n = labels.shape[-1]
    log_labellings = pt.gammaln(n + 1) - pt.gammaln(count + 1) - pt.gammaln(n - count + 1)
    valid = pt.eq(labels.sum(axis=-1), count) & pt.all((labels >= 0) & (labels <= 1), axis=-1)
    return pt.switch(valid, -log_labellings, -np.inf)

"""A BAR network as a PyMC model, with the Numba sampler attached."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesbar.data.input_types import RasterLike
from bayesbar.data.raster import Raster
from bayesbar.families.bar.estimators.design import require_raster
from bayesbar.families.bar.estimators.sign_selection import select_signed
from bayesbar.families.bar.options import SignedOption
from bayesbar.families.bar.posterior.chain import (
    TUNING_STAGES,
    Chain,
    choose_initial_thinning,
    prepare_fit_inputs,
    validate_size,
)
from bayesbar.families.bar.prior import BARPrior, build_bar_prior, compute_noise_concentration
from bayesbar.families.bar.theory import compute_probability_range
from bayesbar.inference.kernel_step import attach_kernel, reject_predictive_sampling
from bayesbar.support.resources import require_memory

_EDGE = ("target", "source")


def bar_model(
    data: RasterLike,
    *,
    prior: str = "erdos_renyi",
    signed: SignedOption = "auto",
    priors: Mapping[str, Sequence[float]] | None = None,
) -> pm.Model:
    """The model that `fit_bar` samples, as a plain PyMC model. The options are those of `fit_bar`.

    The model has the variable `negative` if and only if it allows negative weights.

    Sample it with `pm.sample(model=model, step=bb.numba_step(model))`. The trace holds every draw of
    `weights` and `baseline`. The observed `x_next(transition, target)` has a pointwise log-likelihood,
    but refuses PyMC's predictive samplers, which would not feed each simulated step into the next.
    """
    raster = require_raster(data, "A BAR posterior")
    validate_size(raster)
    require_memory(40 * raster.x.size, "A PyMC model of these data", "Use fit_bar.")
    signed, _ = select_signed(signed, raster)
    law, rows = build_bar_prior(raster.n_nodes, prior, signed, priors), raster.past_rows
    coords = {"target": raster.nodes, "source": raster.nodes, "transition": rows + 1}
    with pm.Model(coords=coords) as model:
        sizes, lowest = _add_dense_prior(raster.n_nodes) if law.dense else _add_sparse_prior(law)
        negative = pm.Bernoulli("negative", 0.5, dims=_EDGE) if law.signed else 0
        weights = pm.Deterministic("weights", sizes * (1 - 2 * negative), dims=_EDGE)
        baseline = pm.Deterministic("baseline", lowest + (sizes * negative).sum(axis=1), dims="target")
        pm.CustomDist(
            "x_next",
            baseline + pt.dot(raster.x[rows].astype(float), weights.T),
            logp=_compute_bernoulli_logp,
            random=reject_predictive_sampling,
            dtype="int64",
            observed=raster.x[rows + 1],
            dims=("transition", "target"),
        )
    attach_kernel(model, partial(_iterate_free_variables, raster, law))
    return model


def _compute_bernoulli_logp(value: pt.TensorVariable, probability: pt.TensorVariable) -> pt.TensorVariable:
    return pt.log(pt.switch(value, probability, 1 - probability))


def _add_dense_prior(n_nodes: int) -> tuple[pt.TensorVariable, pt.TensorVariable]:
    """A row's shares are its N sizes, its lowest probability, and 1 less its highest."""
    shares = pm.Dirichlet("shares", np.ones((n_nodes, n_nodes + 2)))
    return shares[:, :-2], shares[:, -2]


def _add_sparse_prior(law: BARPrior) -> tuple[pt.TensorVariable, pt.TensorVariable]:
    """A Dirichlet whose length varies, written as Gamma variables over their sum."""
    p = pm.Beta("p", *law.p)
    shape = pm.Deterministic("slab_shape", pt.exp(pm.Uniform("log_slab_shape", *np.log(law.slab_shape))))
    scale = pm.Deterministic("slab_scale", pt.exp(pm.Uniform("log_slab_scale", *np.log(law.slab_scale))))
    sizes = pm.Bernoulli("edge", p, dims=_EDGE) * pm.Gamma("edge_mass", shape, 1, dims=_EDGE)
    noise = pm.Gamma("noise_mass", compute_noise_concentration(shape, scale), 1, dims="target")
    total = sizes.sum(axis=1) + noise
    return sizes / total[:, None], pm.Uniform("noise_rate", dims="target") * noise / total


def _iterate_free_variables(
    raster: Raster, law: BARPrior, rng: np.random.Generator
) -> Iterator[dict[str, Any]]:
    """The chain's draws, completed with what the likelihood does not see, drawn from its prior."""
    chain = Chain(prepare_fit_inputs(raster, law), rng)
    for stage in TUNING_STAGES:
        chain.tune(stage)
    thin = choose_initial_thinning(chain.sweep_cost)
    while True:
        (rows,), ((p, shape, scale),) = chain.draw(1, thin)
        weights, sizes = rows[:, :-1], np.abs(rows[:, :-1])
        lowest, highest = compute_probability_range(weights, rows[:, -1])
        edge, noise = weights != 0, 1 - sizes.sum(axis=1)
        draw: dict[str, Any] = {"negative": np.where(edge, weights < 0, rng.random(edge.shape) < 0.5)}
        if law.dense:
            yield draw | {"shares": np.column_stack([sizes, lowest, 1 - highest])}
            continue
        total = rng.standard_gamma(edge.sum(axis=1) * shape + compute_noise_concentration(shape, scale))
        yield draw | {
            "p": p,
            "log_slab_shape": np.log(shape),
            "log_slab_scale": np.log(scale),
            "edge": edge,
            "edge_mass": np.where(edge, sizes * total[:, None], rng.standard_gamma(shape, edge.shape)),
            "noise_mass": noise * total,
            "noise_rate": lowest / noise,
        }

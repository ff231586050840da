"""The process from which one draw of a mean-field fit is replicated."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import xarray as xr

from bayesbar.families.mean_field.process import MIN_LAM, MeanField
from bayesbar.simulation.source_sampling import INPUT_AUTOCORRELATION
from bayesbar.support.limits import MAX_NODES
from bayesbar.support.provenance import settings_of
from bayesbar.support.randomness import create_generator

# Further hidden nodes cost time in proportion, while the observed nodes hardly notice them.
_MAX_HIDDEN_RATIO = 4


def build_replicate_processes(
    fit: xr.DataTree, draws: xr.Dataset, group_name: str, seed: int
) -> Iterator[MeanField]:
    """One process for each (chain, draw) of `draws`, a subset of the group "prior" or "posterior"."""
    settings, rates = settings_of(fit), fit["observed_data"].to_dataset()["rate"]
    shape, n = draws["p"].shape, rates.size
    columns = {"r_plus": settings["r_plus"], "n_population": settings.get("n_population") or n, **draws}
    nuisance = None
    if group_name == "posterior" and "nuisance" in fit.children:
        nuisance = fit["nuisance"].to_dataset().sel(draw=draws["draw"]).assign(rate=rates)
        columns |= {name: nuisance[name] for name in ("n_population", "baseline_sd")}
    arrays = {name: np.broadcast_to(column, shape) for name, column in columns.items()}
    for index, position in enumerate(np.ndindex(shape)):
        draw = {str(name): float(array[position]) for name, array in arrays.items()}
        rng = create_generator(seed, f"{group_name} nodes", index)
        yield build_replicate_process(draw, n, settings["symmetric"], nuisance, rng)


def build_replicate_process(
    draw: Mapping[str, float],
    n_nodes: int,
    symmetric: bool,
    nuisance: xr.Dataset | None,
    rng: np.random.Generator,
) -> MeanField:
    """A process of which `n_nodes` nodes are observed.

    `draw` has `mu`, `lam`, `p`, `r_plus`, `n_population` and, with `nuisance`, `baseline_sd`. `nuisance`
    is the fit's group, with each node's `rate` added.
    """
    mu, p, r_plus = draw["mu"], draw["p"], draw["r_plus"]
    size = min(round(draw["n_population"]), _MAX_HIDDEN_RATIO * n_nodes, MAX_NODES)
    lam = max(draw["lam"], MIN_LAM)
    if size < round(draw["n_population"]):
        # The nodes left out become part of the baseline, so an edge keeps its weight and a node its rate.
        a = (1 - lam) * p
        rate = (mu + a * (1 - r_plus)) / (1 - a * (2 * r_plus - 1))
        omitted = (1 - lam) * (1 - size / draw["n_population"])
        mu, lam = mu + omitted * p * (r_plus * rate + (1 - r_plus) * (1 - rate)), lam + omitted
    mu = min(mu, lam)
    if nuisance is None:
        return MeanField(size, mu, lam, p, r_plus, symmetric)

    donors, rates = np.resize(rng.permutation(n_nodes), size), nuisance["rate"].values
    deviations = (rates - rates.mean()) / max(rates.std(), 1e-12)
    baselines = np.clip(mu + draw["baseline_sd"] * deviations[donors], 0, lam)
    self_weight, loadings = float(nuisance["self_weight"]), np.zeros(size)
    if nuisance.sizes["factor"]:
        residual = nuisance["loading"].values[:, 0]
        amplitude = _compute_input_amplitude(residual @ residual / np.mean(rates * (1 - rates)))
        limits = np.minimum(baselines, lam - baselines)
        loadings = np.clip(amplitude * residual[donors] / (1 - self_weight), -limits, limits)
    return MeanField(
        size, mu, lam, p, r_plus, symmetric, self_weight=self_weight, baselines=baselines, loadings=loadings
    )


def _compute_input_amplitude(residual_ratio: float) -> float:
    """The simulator's input over its part that one step leaves unexplained, in standard deviations.

    An input with a signal-to-noise ratio θ and autocorrelation ρ leaves the ratio θ − ρ²θ²/(1 + θ).
    """
    quadratic, linear = 1 - INPUT_AUTOCORRELATION**2, 1 - residual_ratio
    return math.sqrt(2 / (linear + math.sqrt(linear**2 + 4 * quadratic * residual_ratio)))

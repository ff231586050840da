"""The priors on a BAR network: one generative model for the draws, the sampler and the PyMC model."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesbar.support.errors import InputError, validate_boolean, validate_choice

PRIORS = ("erdos_renyi", "dense")
HYPERPARAMETERS = ("p", "slab_shape", "slab_scale")
DENSE_HYPERPARAMETERS = (1.0, 1.0, 1.0)  # every edge present, and each row uniform on its simplex


class BARPrior(NamedTuple):
    """A prior on the rows of a network. Build one with `build_bar_prior`.

    An edge is present with probability p. A row with k edges has (|weights|, noise weight) ~
    Dirichlet(α, …, α, 1 + α/s), with α = slab_shape and s = slab_scale, and a uniform part of the
    noise weight is the node's lowest probability. Signed edges are negative with probability ½.
    """

    dense: bool
    signed: bool
    p: tuple[float, float]  # the parameters of a Beta
    slab_shape: tuple[float, float]  # the bounds of a log-uniform
    slab_scale: tuple[float, float]  # the same

    def draw_hyperparameters(self, rng: np.random.Generator) -> tuple[float, ...]:
        """(p, slab_shape, slab_scale)."""
        if self.dense:
            return DENSE_HYPERPARAMETERS
        slab = (math.exp(rng.uniform(*np.log(bounds))) for bounds in (self.slab_shape, self.slab_scale))
        return (rng.beta(*self.p), *slab)

    def draw_rows(
        self, n_nodes: int, hyperparameters: tuple[float, ...], rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weights, and each node's lowest probability."""
        p, shape, scale = hyperparameters
        sizes = rng.standard_gamma(shape, (n_nodes, n_nodes)) * (rng.random((n_nodes, n_nodes)) < p)
        noise = rng.standard_gamma(compute_noise_concentration(shape, scale), n_nodes)
        total = sizes.sum(axis=1) + noise
        if self.signed:
            sizes *= rng.choice([-1, 1], sizes.shape)
        return sizes / total[:, None], rng.random(n_nodes) * noise / total


def compute_noise_concentration(shape: Any, scale: Any) -> Any:
    """The noise weight's Dirichlet parameter. Above 1, so that no row is nearly deterministic.

    It takes numbers and PyMC variables alike, and is compiled into the sampler's kernel.
    """
    return 1 + shape / scale


def build_bar_prior(
    n_nodes: int,
    prior: str = "erdos_renyi",
    signed: bool = False,
    priors: Mapping[str, Sequence[float]] | None = None,
) -> BARPrior:
    """The named prior, with the pairs in `priors` in place of the defaults."""
    dense = validate_choice("prior", prior, PRIORS) == "dense"
    # An edge needs a least size, or a weak one could not be told from none and p would mean nothing.
    pairs = {"p": (1.0, 1.0), "slab_shape": (1.0, 16.0), "slab_scale": (0.2 / max(n_nodes, 20), 2.0)}
    if priors is not None and not isinstance(priors, Mapping):
        raise InputError("priors must be a dict, such as {'p': (1, 9)}.")
    if priors and dense:
        raise InputError("The dense prior has no hyperparameters. Drop priors, or use prior='erdos_renyi'.")
    for name, pair in (priors or {}).items():
        pairs[name] = _validate_pair(validate_choice("hyperparameter", name, HYPERPARAMETERS), pair)
    return BARPrior(dense, validate_boolean("signed", signed), **pairs)


def _validate_pair(name: str, pair: object) -> tuple[float, float]:
    try:
        first, second = map(float, pair if isinstance(pair, tuple | list | np.ndarray) else ())
    except TypeError, ValueError:
        first = second = math.nan
    min_bound = 1 if name == "slab_shape" else 1e-6
    if name == "p":
        valid, form = 0 < first < math.inf and 0 < second < math.inf, "the two positive parameters of a Beta"
    else:
        valid, form = min_bound <= first < second <= 1000, f"bounds with {min_bound:g} ≤ lower < upper ≤ 1000"
    if not valid:
        raise InputError(f"The prior of {name} must be a pair of numbers, {form}, not {pair!r}.")
    return first, second

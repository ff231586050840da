"""Unbounded coordinates in which the posterior is nearly Gaussian, without strong curvature.

They are the logits of the mean rate m, of a = γp within its range given m, of γ = 1 − λ within its
range given both, and of r₊ if it is inferred.
"""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

type Value = Any  # a number, a NumPy array or a PyTensor expression, which share no base class


class Point(NamedTuple):
    """The parameters at some coordinates, as arrays or as PyTensor expressions."""

    mu: Value
    lam: Value
    beta: Value
    p: Value
    r_plus: Value
    share: Value  # of the nodes that are excitatory
    log_jacobian: Value  # of (λ, β, p, r₊) in the coordinates

    @property
    def kernel_arguments(self) -> tuple[Value, Value, Value, Value]:
        return self.mu, 1 - self.lam, self.p, self.share

    @property
    def rate_log_likelihood(self) -> float:
        """The paper's kernels include the rates."""
        return 0.0


class AffineTransform(NamedTuple):
    """The affine map that takes a standard normal to roughly the posterior of the coordinates."""

    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def from_samples(cls, coordinates: np.ndarray) -> AffineTransform:
        """The mean and the Cholesky factor of (coordinate, draw) samples."""
        covariance = np.cov(coordinates) + 1e-18 * np.eye(len(coordinates))
        return cls(coordinates.mean(axis=1), np.linalg.cholesky(covariance))


@register_jitable
def compute_point(coordinates: Value, n_nodes: Value, share: Value, xp: ModuleType = np) -> Point:
    """The parameters at `coordinates[0:3]`, or at `[0:4]` if `share` is None. `xp` is the array module."""

    def compute_expit(x: Value) -> Value:
        return 1 / (1 + xp.exp(-x))

    u_m, u_a, u_gamma = coordinates[0], coordinates[1], coordinates[2]
    r_plus, volume = share, 1
    if share is None:
        r_plus = compute_expit(coordinates[3])
        volume = r_plus * compute_expit(-coordinates[3])
        share = xp.minimum(r_plus + 0.5 / n_nodes, 1)  # ⌈r₊N⌉/N, smoothed
    m, complement = compute_expit(u_m), compute_expit(-u_m)
    drive = share * m + (1 - share) * complement
    a = xp.minimum(m / drive, complement / (1 - drive)) * compute_expit(u_a)
    mu = m - a * drive
    slack = 1 - mu - a
    above_a, above_mu = slack * compute_expit(u_gamma), slack * compute_expit(-u_gamma)
    gamma, lam = a + above_a, mu + above_mu
    volume = volume * m * complement * a * compute_expit(-u_a) * above_a * compute_expit(-u_gamma)
    log_jacobian = xp.log(volume * (1 - a * (2 * share - 1)) / (gamma * lam))
    return Point(mu, lam, mu / lam, a / gamma, r_plus, share, log_jacobian)

"""Unbounded coordinates of the lagged posterior, and the parts of its density that need no kernel.

The observed nodes behave like a whole network whose coupling is γ K/N. The first three coordinates,
and the sixth where r₊ is inferred, are that network's. The fourth is the fraction K/N, as a quantile
of its prior over the range that the bounds on μ and λ leave. The fifth is the common offset.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from bayesbar.families.mean_field.posterior.coordinates import Value, compute_point
from bayesbar.support.kernels import compile_kernel

# Half of the prior of K/N is at 1, and the rest is log-uniform above this.
MIN_OBSERVED_FRACTION = 0.01
_LOG_RANGE = -math.log(MIN_OBSERVED_FRACTION)
N_EXTRA_COORDINATES = 2
_STEP = 1e-5  # of the finite differences, in posterior standard deviations


class Constants(NamedTuple):
    """What the coordinates need of the data. A compiled model takes them as data, so it serves any size."""

    share: float  # of excitatory nodes, where it is known
    given_fraction: float  # K/N, or 1 where N is unknown
    max_hidden_ratio: float  # the largest N/K, over that which is given
    coupling_gain: float  # the share of steps in which a node does not copy itself; 0 for no edges
    mean_weight: float  # over all pairs, times K
    mean_weight_variance: float
    offset_bound: float  # the prior standard deviation of the offset, beyond that of hidden nodes
    past_rate: float
    future_rate: float  # in the steps in which a node does not copy itself
    rate_variance: float  # of the error in `future_rate`
    spread_degrees: float  # of the rates' variance between nodes; 0 unless baselines are equal
    spread: float
    spread_noise: float
    n_nodes: float


class LaggedPoint(NamedTuple):
    """The parameters at some coordinates, as arrays or as PyTensor expressions."""

    mu: Value
    lam: Value
    beta: Value
    p: Value
    r_plus: Value
    observed_fraction: Value
    weight: Value  # of an edge, times K
    offset: Value  # added to every weight, times K
    offset_score: Value  # in its prior's standard deviations
    log_jacobian: Value  # of (λ, β, p, r₊) in the coordinates, with the priors of K/N and of the offset
    rate_log_likelihood: Value

    @property
    def kernel_arguments(self) -> tuple[Value, Value, Value, Value]:
        return self.offset, self.weight, self.p, self.r_plus


N_CONSTANTS, N_OUTPUTS = len(Constants._fields), len(LaggedPoint._fields)


def compute_lagged_point(coordinates: np.ndarray, constants: Constants) -> LaggedPoint:
    """The parameters at each entry of `coordinates`, whose first axis has length 5 or 6."""
    rows = np.ascontiguousarray(coordinates.reshape(len(coordinates), -1).T)
    values = _transform_points(rows, np.array(constants, float))
    return LaggedPoint(*values.T.reshape(N_OUTPUTS, *coordinates.shape[1:]))


@compile_kernel()
def transform_with_jacobian(whitened: np.ndarray, affine: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the point, then its slopes in each of `whitened`.

    `affine` holds the constants, then the centre and the scale matrix of the coordinates.
    """
    size = len(whitened)
    scale = affine[N_CONSTANTS + size :].reshape((size, size))
    rows = np.empty((size + 1, size))
    for i in range(size):
        rows[0, i] = affine[N_CONSTANTS + i]
        for j in range(size):
            rows[0, i] += scale[i, j] * whitened[j]
        for j in range(size):
            rows[j + 1, i] = rows[0, i] + _STEP * scale[i, j]
    values = _transform_points(rows, affine)
    for k in range(N_OUTPUTS):
        out[k] = values[0, k]
        for j in range(1, size + 1):
            out[j * N_OUTPUTS + k] = (values[j, k] - values[0, k]) / _STEP


@compile_kernel()
def _transform_points(rows: np.ndarray, packed: np.ndarray) -> np.ndarray:
    constants = Constants(*to_fixed_tuple(packed, N_CONSTANTS))
    values = np.empty((len(rows), N_OUTPUTS))
    for index in range(len(rows)):
        point = _transform_point(rows[index], constants)
        for k in range(N_OUTPUTS):
            values[index, k] = point[k]
    return values


@compile_kernel()
def _transform_point(coordinates: np.ndarray, constants: Constants) -> LaggedPoint:
    outer = coordinates[0], coordinates[1], coordinates[2], coordinates[-1]
    # With N unknown, the count of excitatory nodes is not rounded.
    if len(coordinates) == 4 + N_EXTRA_COORDINATES:
        whole = compute_point(outer, math.inf, None, np)
    else:
        whole = compute_point(outer, math.inf, constants.share, np)
    p, r_plus, coupling = whole.p, whole.r_plus, 1 - whole.lam
    imbalance, m = 2 * r_plus - 1, 1 / (1 + math.exp(-coordinates[0]))
    drive = r_plus * m + (1 - r_plus) * (1 - m)

    max_coupling = min(m / (p * drive), (1 - m) / (1 - p * drive))
    max_ratio = max(min(max_coupling / coupling, constants.max_hidden_ratio), 1)
    mass = 1 + (max_ratio - 1) / _LOG_RANGE  # dγ = N/K × d(coupling), so the prior of N/K is flat
    quantile = 1 / (1 + math.exp(-coordinates[3]))
    hidden_coupling = coupling * max(quantile * mass - 1, 0) * _LOG_RANGE
    gamma, lam = coupling + hidden_coupling, whole.lam - hidden_coupling
    mu = whole.mu - hidden_coupling * p * drive
    fraction = constants.given_fraction * coupling / gamma
    feedback = gamma * p * imbalance
    log_jacobian = whole.log_jacobian + math.log(
        (mass * quantile / (1 + math.exp(coordinates[3])))
        * (whole.lam * (1 - feedback))
        / (lam * (1 - coupling * p * imbalance))
    )

    # Hidden nodes pass on the population's state, of which the observed nodes reveal a part.
    weight = constants.coupling_gain * gamma * fraction
    signal = (gamma * p) ** 2 * fraction / (1 - feedback**2)
    hidden_offset = constants.coupling_gain * feedback * (1 - fraction) * signal / (1 + signal)
    # The offset is centred on its conditional posterior, so that its coordinate is independent of the rest.
    error = constants.mean_weight - weight * p * imbalance - hidden_offset
    mean_variance = constants.mean_weight_variance
    variance = constants.offset_bound**2 + mean_variance
    offset_score = constants.offset_bound * error / variance + coordinates[4] * math.sqrt(
        mean_variance / variance
    )
    log_jacobian += 0.5 * (math.log(mean_variance / variance) - offset_score**2)

    rate_error = constants.future_rate - m + feedback * (m - constants.past_rate)
    power = r_plus * m**2 + (1 - r_plus) * (1 - m) ** 2
    spread = constants.spread_noise + gamma**2 * p * (1 - p) * power * fraction / constants.n_nodes
    deviance = rate_error**2 / constants.rate_variance
    deviance += constants.spread_degrees * (math.log(spread) + constants.spread / spread)
    offset = hidden_offset + constants.offset_bound * offset_score
    return LaggedPoint(
        mu, lam, mu / lam, p, r_plus, fraction, weight, offset, offset_score, log_jacobian, -0.5 * deviance
    )

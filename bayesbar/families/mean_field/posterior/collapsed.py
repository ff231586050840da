"""The collapsed likelihood: rows of weights are Gaussian, and the labels lie on a sphere."""

import math

import numpy as np

from bayesbar.families.mean_field.posterior.heteroscedasticity import compute_component_noise
from bayesbar.families.mean_field.posterior.spectrum import Spectrum
from bayesbar.support.kernels import VECTOR_MATH, compile_kernel

COLLAPSED = 0.0  # the first entry of a summary says which likelihood reads it
_HEADER_SIZE = 14


def build_collapsed_summary(spectrum: Spectrum, symmetric: bool, excitatory: np.ndarray | None) -> np.ndarray:
    """All that the likelihood needs, as one vector: a header, then Λ, S, e and the labels' direction."""
    n_nodes, n, values = spectrum.n_nodes, spectrum.n_transitions, spectrum.eigenvalues
    past, future = spectrum.past_rates, spectrum.future_rates
    direction = spectrum.vectors.sum(axis=0) / math.sqrt(n_nodes)
    variance = max(spectrum.contrast_total / ((n_nodes - 1) * (n - 1)), 0.25 / (n_nodes * n))
    noise, residual_noise = compute_component_noise(spectrum.steps, values, direction**2)
    values, contrasts, shared = values / noise, spectrum.contrasts / noise, spectrum.shared / np.sqrt(noise)
    drive = past
    if excitatory is not None:
        direction = np.where(excitatory, 1.0, -1.0) @ spectrum.vectors / math.sqrt(n_nodes)
        drive = np.where(excitatory, past, 1 - past)
    header = (
        COLLAPSED,
        n_nodes,
        n,
        symmetric,
        excitatory is not None,
        variance,
        max(spectrum.contrast_total - spectrum.contrasts.sum(), 0) / residual_noise,
        contrasts.sum(),
        values.sum(),
        max(1 - direction @ direction, 0),
        future.mean(),
        future.var(),
        drive.mean(),
        drive.var(),
    )
    return np.concatenate([header, values, contrasts, shared, direction])


@compile_kernel(fastmath=VECTOR_MATH)
def compute_collapsed_log_likelihood(
    mu: float, gamma: float, p: float, share: float, summary: np.ndarray
) -> tuple:
    """Its value up to a constant, and its slope in μ."""
    _, n_nodes, n, symmetric, labelled, reference, residual, explained = summary[:8]
    trace, unspanned, rate, rate_variance, drive, drive_variance = summary[8:_HEADER_SIZE]
    rank = (len(summary) - _HEADER_SIZE) // 4
    values, contrasts = summary[_HEADER_SIZE:], summary[_HEADER_SIZE + rank :]
    shared, direction = summary[_HEADER_SIZE + 2 * rank :], summary[_HEADER_SIZE + 3 * rank :]
    a, b, imbalance = gamma * p, gamma**2 * p * (1 - p), 2 * share - 1
    mixing = 0.0 if labelled else (1 - imbalance**2) * n_nodes / (n_nodes - 1)

    # The noise variance given b, by one weighted step from its value at b = 0.
    slope = b / n_nodes**2
    weight = 1 / (1 + slope * trace / (max(rank, 1) * reference)) ** 2
    residual_dof = n - 1 - rank
    noise = ((weight * explained + residual) / (n_nodes - 1) - weight * slope * trace) / (
        weight * rank + residual_dof
    )
    noise = max(noise, 0.05 * reference)
    excess = noise / reference - 1
    deviance = (n_nodes - 1) * residual_dof * math.log1p(excess) - residual / noise * excess

    work = np.empty((3, rank))
    spreads, curvatures, slopes = work[0], work[1], work[2]
    along = math.sqrt(n_nodes) * (1.0 if labelled else imbalance)
    for k in range(rank):
        spread = noise + slope * values[k]
        gain = a * math.sqrt(values[k] / n_nodes)
        error = shared[k] - gain * along * direction[k]
        spreads[k] = spread / reference
        deviance += (contrasts[k] * (1 - spreads[k]) + error**2) / spread
        curvatures[k] = mixing * gain**2 / spread
        slopes[k] = math.sqrt(mixing) * gain * error / spread
    deviance += n_nodes * sum_logs(spreads, 0.0)
    if mixing > 0:
        deviance -= 2 * compute_log_sphere_mean(curvatures, slopes, direction, unspanned, n_nodes)

    power = drive**2 + drive_variance
    if not labelled:
        power += (1 - share) * (1 - 2 * drive)
        drive = imbalance * drive + 1 - share
    between = noise / n + b * power / n_nodes
    mean_variance = (
        between + (a**2 * mixing * drive_variance + symmetric * b * drive**2 / n_nodes)
    ) / n_nodes
    # In a symmetric graph each node's rate feeds back on itself through its neighbours.
    error = rate - mu - drive * (a + symmetric * imbalance * b / n_nodes)
    deviance += (n_nodes - 1) * math.log(between) + n_nodes * rate_variance / between
    return -0.5 * (deviance + math.log(mean_variance) + error**2 / mean_variance), error / mean_variance


@compile_kernel(fastmath=VECTOR_MATH)
def compute_log_sphere_mean(
    curvatures: np.ndarray, slopes: np.ndarray, normal: np.ndarray, unspanned: float, n_dimensions: float
) -> float:
    """log E exp(Σ pulls·v − ½ curvatures·v²), for v uniform with |v|² = N − 1 and v ⊥ normal.

    Dimensions beyond `curvatures` have none, and hold `unspanned` of the normal's squared length.
    This is the saddle point in the multiplier t of |v|², found by Newton's method on log(t + lowest).
    """
    rank, target = len(curvatures), n_dimensions - 1
    padding = n_dimensions - rank
    lowest = 0.0 if padding > 0 else math.inf
    for k in range(rank):
        lowest = min(lowest, curvatures[k])
    low, high = math.log(0.05 / n_dimensions), 40.0
    position = math.log1p(lowest)
    for _ in range(100):
        gap = math.exp(position)
        t, w = gap - lowest, 1 / gap
        w1, w2, h1, h2, h3 = padding * w, padding * w**2, 0.0, 0.0, 0.0
        if padding > 0:
            h1, h2, h3 = unspanned * w, unspanned * w**2, unspanned * w**3
        c1 = c2 = c3 = q1 = q2 = q3 = 0.0
        for k in range(rank):
            w = 1 / (curvatures[k] + t)
            h, c, q = normal[k] ** 2 * w, normal[k] * slopes[k] * w, slopes[k] ** 2 * w
            w1, w2 = w1 + w, w2 + w * w
            h1, h2, h3 = h1 + h, h2 + h * w, h3 + h * w * w
            c1, c2, c3 = c1 + c, c2 + c * w, c3 + c * w * w
            q1, q2, q3 = q1 + q, q2 + q * w, q3 + q * w * w
        shift = c1 / h1
        length = w1 - h2 / h1 + q2 - 2 * shift * c2 + shift**2 * h2
        decrease = w2 - 2 * h3 / h1 + (h2 / h1) ** 2
        decrease += 2 * (q3 - 2 * shift * c3 + shift**2 * h3 - (c2 - shift * h2) ** 2 / h1)
        step = math.log(length / target) * length / (decrease * gap)
        low, high = (position, high) if step > 0 else (low, position)
        if abs(step) < 1e-11 or high - low < 1e-11:
            break
        position += step
        if not low < position < high:
            position = (low + high) / 2
    determinant = sum_logs(curvatures, t) + padding * math.log(gap) + math.log(h1 * decrease / target)
    return 0.5 * (q1 - shift * c1 + (t - 1) * target - determinant)


@compile_kernel(fastmath=VECTOR_MATH)
def sum_logs(values: np.ndarray, offset: float) -> float:
    total = 0.0
    for start in range(0, len(values), 16):  # a product of sixteen cannot overflow here
        product = 1.0
        for value in values[start : start + 16]:
            product *= value + offset
        total += math.log(product)
    return total

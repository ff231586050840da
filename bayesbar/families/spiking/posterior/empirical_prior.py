"""The prior of effects, learnt from the pairs without the sign rule."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from bayesbar.families.spiking.posterior.grid import TIME_CONSTANTS
from bayesbar.families.spiking.posterior.scan import EdgePrior, PairEvidence
from bayesbar.families.spiking.posterior.sizes import PRIOR_MEANS, PRIOR_SDS, SIZES, compute_size_weights

MAX_LOG_SCALE = 40.0  # larger Bayes factors are capped, so that they fit in single precision
_RESPONSE_PSEUDOCOUNT = 1.0


def compute_factors(pairs: PairEvidence, prior: EdgePrior) -> tuple[np.ndarray, np.ndarray]:
    """The (pair, direction) evidence for an edge and for an absent one, on the scale of `pairs.by_size`."""
    edge, null = (
        pairs.by_size[:, :, index] @ prior.size_weights[index].astype(np.float32) for index in range(2)
    )
    return edge.astype(float) + 1e-100, null + (1 - prior.size_weights[1].sum()) * _compute_zero_factors(
        pairs
    )


def _compute_zero_factors(pairs: PairEvidence) -> np.ndarray:
    return np.asarray(np.exp(-np.minimum(pairs.log_scale, MAX_LOG_SCALE)))


def compute_log_factors(pairs: PairEvidence, prior: EdgePrior) -> np.ndarray:
    """The (pair, direction) log Bayes factors of an edge against an absent one, without the sign rule."""
    edge, null = compute_factors(pairs, prior)
    return np.asarray(np.log(edge / null))


def _smooth_counts(counts: np.ndarray) -> np.ndarray:
    """Spread up to one count of each category over the last axis, so that no pair supports its own edge."""
    discounts = np.minimum(counts, 1)
    spread = (discounts.sum(axis=-1, keepdims=True) + _RESPONSE_PSEUDOCOUNT) / counts.shape[-1]
    return np.asarray(counts - discounts + spread)


def _learn_responses(pairs: PairEvidence, prior: EdgePrior) -> np.ndarray:
    """The response weights by EM, as a product of weights for the delay and for the shape."""
    factors, weights = pairs.by_response.reshape(pairs.log_scale.size, -1), prior.response_weights
    zero = (1 - prior.size_weights[1].sum()) * _compute_zero_factors(pairs).ravel()
    odds = np.array([np.exp(prior.log_odds), 1])[:, None, None]
    for _ in range(15):
        total = zero + factors @ (odds * weights).ravel().astype(np.float32)
        counts = odds * weights * ((1 / total).astype(np.float32) @ factors).reshape(weights.shape)
        counts = counts.reshape(2, 2, -1, len(TIME_CONSTANTS))
        by_delay, by_shape = _smooth_counts(counts.sum(axis=3)), _smooth_counts(counts.sum(axis=2))
        weights = (by_delay[..., None] * by_shape[..., None, :]).reshape(2, 2, -1)
        weights /= weights.sum(axis=2, keepdims=True)
    return weights


def learn_prior(
    pairs: PairEvidence, prior: EdgePrior, coordinates: np.ndarray, resolvable_size: float
) -> tuple[EdgePrior, np.ndarray]:
    """Update the response weights, and maximise over the density, the sign share and the size laws."""
    zero = _compute_zero_factors(pairs).reshape(-1, 1)
    table = np.hstack([pairs.by_size.reshape(len(zero), -1), zero])

    def compute_mixture(point: np.ndarray) -> np.ndarray:
        p, share = expit(point[:2])
        weights = compute_size_weights(point[2:], share, resolvable_size) * [[p], [1 - p]]
        return np.append(weights, 1 - weights.sum())

    def compute_loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        mixture, shares = compute_mixture(point), expit(point[:2])
        likelihoods, scores = table @ mixture, (point[2:] - PRIOR_MEANS) / PRIOR_SDS
        jacobian = (
            np.array([compute_mixture(point + step) - mixture for step in 1e-6 * np.eye(len(point))]) / 1e-6
        )
        log_prior = np.log(shares * (1 - shares)).sum() - scores @ scores / 2
        gradient = jacobian @ ((1 / likelihoods) @ table) + np.r_[1 - 2 * shares, -scores / PRIOR_SDS]
        return -np.log(likelihoods).sum() - log_prior, -gradient

    start = np.r_[prior.log_odds, logit(prior.size_weights[0, : len(SIZES)].sum()), coordinates]
    bounds = [(-14, 4), (-6, 6), *zip(PRIOR_MEANS - 4 * PRIOR_SDS, PRIOR_MEANS + 4 * PRIOR_SDS, strict=True)]
    point = minimize(
        compute_loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 40}
    ).x
    size_weights = compute_size_weights(point[2:], expit(point[1]), resolvable_size)
    return EdgePrior(_learn_responses(pairs, prior), size_weights, float(point[0])), point[2:]

"""Each pair's edge and each unit's label, averaged over draws of the Erdős–Rényi layer."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from scipy.special import expit, logit

from bayesbar.families.spiking.posterior.empirical_prior import MAX_LOG_SCALE
from bayesbar.families.spiking.posterior.evidence import Evidence, compute_resolvable_sizes
from bayesbar.families.spiking.posterior.grid import compute_gains, join_sides
from bayesbar.families.spiking.posterior.inputs import SpikingInputs
from bayesbar.families.spiking.posterior.laplace import fit_backgrounds
from bayesbar.families.spiking.posterior.likelihood import SIGN_ERROR
from bayesbar.families.spiking.posterior.sizes import SIZES, compute_edge_law, compute_thresholds
from bayesbar.inference.linking import call_isolated

_SUMMARY_DRAWS = 100
_SHARP_SIZE_PROBABILITY = 0.8  # above this for one grid size, the refined size is reported
_STORED_CORRELOGRAMS = 8  # of each kind
_SIGN_GIVEN_LABEL = np.array([[1 - SIGN_ERROR, SIGN_ERROR], [SIGN_ERROR, 1 - SIGN_ERROR]])


def summarize_network(
    inputs: SpikingInputs, factors: np.ndarray, draws: Mapping[str, np.ndarray]
) -> xr.Dataset:
    """The `network` group, from the (source, sign, size, target) `factors` and (chain, draw, …) arrays."""
    evidence, n = inputs.evidence, inputs.raster.n_nodes
    flat = {name: values.reshape(-1, *values.shape[2:]) for name, values in draws.items()}
    selected = np.unique(np.linspace(0, len(flat["p"]) - 1, _SUMMARY_DRAWS).astype(int))
    thresholds = compute_thresholds(evidence.size_coordinates)
    present, absent, excitatory = np.zeros((n, 2, n)), np.zeros((n, n)), np.zeros(n)
    mean_weights = np.zeros((2, len(SIZES)))
    for index in selected:
        log_odds = np.full((n, n), logit(flat.get("p_at_mean", flat["p"])[index]))
        for column, covariate in enumerate(inputs.covariates.values()):
            log_odds += flat["coefficient"][index, column] * covariate.T
        weights = compute_edge_law(flat["size_coordinates"][index], thresholds, evidence.resolvable_size)[0]
        sign_odds = (weights.astype(np.float32)[:, None] @ factors)[:, :, 0] * np.exp(log_odds)[:, None]
        terms = 1 + _SIGN_GIVEN_LABEL @ sign_odds  # (source, label, target)
        label_prior = np.where(np.isnan(inputs.labels), flat["r_plus"][index], inputs.labels)
        label_log_odds = logit(label_prior) + np.log(terms[:, 0] / terms[:, 1]).sum(axis=1)
        shares = expit(label_log_odds[:, None] * [1, -1])[..., None] / terms
        present += _SIGN_GIVEN_LABEL @ shares * sign_odds
        absent += shares.sum(axis=1)
        excitatory += expit(label_log_odds)
        mean_weights += weights

    uncapped = evidence.to_matrix(np.maximum(evidence.pairs.log_scale - MAX_LOG_SCALE, 0), -np.inf)
    edge_log_odds = np.log(present.sum(axis=1) / absent).T + uncapped
    sign_probability = present / present.sum(axis=1, keepdims=True)
    size, delay = _summarize_edges(
        evidence, factors * mean_weights[..., None].astype(np.float32), sign_probability
    )
    probability, pair, nodes = expit(edge_log_odds), ("target", "source"), inputs.raster.nodes.to_numpy()
    resolvable = compute_resolvable_sizes(evidence.lags, evidence.counts)
    return xr.Dataset(
        {
            "edge_probability": (pair, probability),
            "edge_log_odds": (pair, edge_log_odds),
            "weights": (pair, np.nan_to_num(size) * probability),
            "size": (pair, size),
            "delay": (pair, delay),
            "resolvable_size": (pair, evidence.to_matrix(np.column_stack([resolvable, resolvable]))),
            "excitatory_probability": ("node", excitatory / len(selected)),
            "smallest_resolved_size": max(evidence.resolvable_size, thresholds.min()),
        },
        {"target": nodes, "source": nodes, "node": nodes},
    )


def _summarize_edges(
    evidence: Evidence, size_posterior: np.ndarray, sign_probability: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The (target, source) mean size and delay, given an edge. `size_posterior` is overwritten."""
    size_posterior *= (sign_probability / size_posterior.sum(axis=2))[:, :, None]
    size = np.einsum("jskt,sk->tj", size_posterior, np.array([SIZES, -SIZES], np.float32)).astype(float)
    refined = evidence.to_matrix(evidence.pairs.best_size)
    is_sharp = (size_posterior.max(axis=(1, 2)).T > _SHARP_SIZE_PROBABILITY) & (refined * size > 0)
    size = np.where(is_sharp | np.isnan(refined), refined, size)
    responses = evidence.pairs.by_response[:, :, 0].reshape(len(evidence.first), 2, 2, -1)
    weights = evidence.prior.response_weights[0]
    # Where a sign has no evidence, the offset gives its prior mean.
    moment, total = (
        np.einsum("pdsr,sr->pds", responses, part.astype(np.float32)) + 1e-30 * part.sum(axis=1)
        for part in (weights * evidence.delays, weights)
    )
    return size, np.einsum("tjs,jst->tj", evidence.to_matrix(moment / total), sign_probability)


def select_correlograms(evidence: Evidence, network: xr.Dataset) -> xr.Dataset:
    """The `correlograms` group: counts and fits of the strongest edges and of those nearest to ½."""
    log_odds = evidence.to_pairs(network["edge_log_odds"].values)
    flat = log_odds.ravel()
    strongest = np.argsort(-flat, kind="stable")[: min(_STORED_CORRELOGRAMS, np.count_nonzero(flat > 0))]
    order = np.argsort(np.abs(flat), kind="stable")
    borderline = order[~np.isin(order, strongest)][:_STORED_CORRELOGRAMS]
    rows, directions = np.divmod(np.r_[strongest, borderline], 2)
    own = np.arange(2) == directions[:, None]
    pairs = evidence.pairs.select(rows)
    gains, own_gains = (
        join_sides(*compute_gains(pairs, evidence.grid, mask).swapaxes(0, 1))
        for mask in (own | (log_odds[rows] > 0), own)
    )
    fitted = call_isolated(
        fit_backgrounds, evidence.counts[rows], evidence.expected[rows] * gains, evidence.background
    )[1]
    curves = {"count": evidence.counts[rows], "fitted": fitted, "background": fitted / own_gains}
    ends = np.column_stack([evidence.first[rows], evidence.second[rows]])
    return xr.Dataset(
        {
            **{
                name: (("edge", "lag"), np.where(own[:, :1], curve, curve[:, ::-1]))
                for name, curve in curves.items()
            },
            "target_index": ("edge", ends[own]),
            "source_index": ("edge", ends[~own]),
            "is_borderline": ("edge", np.arange(len(rows)) >= len(strongest)),
        },
        {"lag": evidence.lags},
    )

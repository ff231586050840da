"""Scoring a method's labels, edges and weights against the true network."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import ndtri

from bayesbar.simulation.protocols import Truth
from bayesbar.studies.analysis.estimate_validation import validate_intervals
from bayesbar.support.errors import InputError
from bayesbar.support.intervals import TAILS

_NORMAL_QUANTILE = float(ndtri(TAILS[1]))
# These are not scalars even if they hold one value, as for one node.
NETWORK_NAMES = {
    *("weights", "weights_se", "baseline", "baseline_se"),
    *("edge_probability", "edge_score", "excitatory", "excitatory_probability"),
}

type Arrays = Mapping[str, np.ndarray]
type Scores = Iterator[tuple[str, float]]


def score_network(arrays: Arrays, truth: Truth, nodes: np.ndarray) -> Iterator[dict[str, object]]:
    """The rows for those of `arrays` that have a true value, which is restricted to `nodes`."""
    n, pairs = len(nodes), np.ix_(nodes, nodes)
    for name, value in (*_score_labels(arrays, truth, nodes), *_score_edges(arrays, truth, nodes)):
        yield {"parameter": name, "estimate": float(value)}
    if "weights" in arrays and (true_weights := truth.get_weights()) is not None:
        squares = np.sum((_get_array(arrays, "weights", n, n) - true_weights[pairs]) ** 2)
        yield _score_norm("weights", squares) | _score_coverage(arrays, true_weights[pairs])
        if "baseline" in arrays and (true_baseline := truth.get_baseline()) is not None:
            squares += np.sum((_get_array(arrays, "baseline", n) - true_baseline[nodes]) ** 2)
            yield _score_norm("network", squares)


def _get_array(arrays: Arrays, name: str, *shape: int, mask: np.ndarray | None = None) -> np.ndarray:
    """The entries that `mask` selects, or the whole array. Only those must be finite."""
    values = arrays[name]
    if values.shape != shape or not np.isfinite(selected := values if mask is None else values[mask]).all():
        raise InputError(f"{name} must hold finite numbers in shape {shape}; its shape is {values.shape}.")
    return np.asarray(selected, float)


def _score_labels(arrays: Arrays, truth: Truth, nodes: np.ndarray) -> Scores:
    names = [name for name in ("excitatory_probability", "excitatory") if name in arrays]
    if names and truth.labels is not None:
        scores = _get_array(arrays, names[0], len(nodes))
        yield from _score_recovery("label", scores, truth.labels[nodes], names[0] != "excitatory")


def _score_edges(arrays: Arrays, truth: Truth, nodes: np.ndarray) -> Scores:
    names = [name for name in ("edge_probability", "edge_score", "weights") if name in arrays]
    if not names or truth.adjacency is None:
        return
    n, pairs = len(nodes), np.ix_(nodes, nodes)
    mask = np.ones((n, n), bool) if truth.known_pairs is None else truth.known_pairs[pairs]
    edges, ranking = truth.adjacency[pairs][mask], _get_array(arrays, names[0], n, n, mask=mask)
    if not edges.size:
        return
    if names[0] == "edge_probability":
        yield from _score_recovery("edge", ranking, edges, True)
        yield from _score_selection("edge", ranking > 0.5, edges, ranking)
    elif "weights" in arrays:
        support = _get_array(arrays, "weights", n, n, mask=mask) != 0
        yield from _score_recovery("support", support, edges, False)
        yield from _score_selection("support", support, edges)
    if names[0] == "weights" and truth.is_signed:
        ranking = np.abs(ranking)
    if 0 < edges.sum() < edges.size:
        yield from _score_ranking(ranking, edges)


def _score_recovery(kind: str, scores: np.ndarray, truth: np.ndarray, is_probability: bool) -> Scores:
    correct = (scores > 0.5) == truth
    yield f"{kind}_accuracy", correct.mean()
    yield f"{kind}s_all_right", correct.all()
    if is_probability:  # calibrated probabilities are right as often as they claim
        yield f"{kind}_overconfidence", np.maximum(scores, 1 - scores).mean() - correct.mean()


def _score_selection(
    kind: str, selected: np.ndarray, edges: np.ndarray, probabilities: np.ndarray | None = None
) -> Scores:
    """Matthews correlation and the false discovery proportion. Each is 0 where its denominator is."""
    # Python integers, since the product of four counts overflows 64 bits.
    pair_count, selected_count, edge_count = edges.size, int(selected.sum()), int(edges.sum())
    hit_count = int((selected & edges).sum())
    variance = selected_count * (pair_count - selected_count) * edge_count * (pair_count - edge_count)
    yield f"{kind}_mcc", (pair_count * hit_count - selected_count * edge_count) / math.sqrt(variance or 1)
    actual = (selected_count - hit_count) / max(selected_count, 1)
    yield f"{kind}_fdr", actual
    if probabilities is not None:
        claimed = np.sum(1 - probabilities[selected]) / max(selected_count, 1)
        yield f"{kind}_claimed_fdr", claimed
        yield f"{kind}_excess_fdr", actual - claimed


def _score_ranking(ranking: np.ndarray, edges: np.ndarray) -> Scores:
    """The areas under the ROC and precision-recall curves. Tied pairs pass a threshold together."""
    _, levels = np.unique(-ranking, return_inverse=True)
    present = np.bincount(levels, edges)
    absent = np.bincount(levels) - present
    hits = np.cumsum(present)
    yield "edge_auc", np.sum(absent * (hits - present / 2)) / hits[-1] / absent.sum()
    yield "edge_average_precision", np.sum(present * hits / np.cumsum(present + absent)) / hits[-1]


def _score_norm(name: str, squares: float) -> dict[str, object]:
    """For a matrix, the estimate and the error are both the Frobenius norm of the difference."""
    return {"parameter": name, "estimate": float(np.sqrt(squares)), "error": float(np.sqrt(squares))}


def _score_coverage(arrays: Arrays, weights: np.ndarray) -> dict[str, object]:
    """How the intervals do on the edges that are present. A posterior's are those given presence."""
    names = [
        name for name in ("present_weights_interval", "weights_interval", "weights_se") if name in arrays
    ]
    if not names:
        return {}
    bounds = arrays[name := names[0]]
    if name == "weights_se":
        if (bounds < 0).any():
            raise InputError("weights_se has a negative value.")
        margin = _NORMAL_QUANTILE * bounds
        bounds = np.stack([arrays["weights"] - margin, arrays["weights"] + margin], axis=-1)
    bounds = validate_intervals(name, bounds, weights.shape)
    scored = (weights != 0) & ~np.isnan(bounds).any(axis=-1)
    # Only an interval given presence may be undefined: no draw had that edge.
    if name != "present_weights_interval" and (scored != (weights != 0)).any():
        raise InputError(f"{name} is nan for an edge that is present.")
    if not scored.any():
        return {}
    lower, upper = bounds[scored].T
    covered = (lower <= weights[scored]) & (weights[scored] <= upper)
    return {"covered": covered.mean(), "width": np.mean(upper - lower), "intervals": len(covered)}

"""Constrained maximum likelihood for a BAR network, with a certificate of optimality.

A valid row is a mixture of vertices: always 0, always 1, a copy of a parent and, if signed, its
negation. Newton's method runs on the mixture weights, with each step a non-negative least squares.
"""

import numpy as np
import xarray as xr
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from bayesbar.data.input_types import RasterLike
from bayesbar.families.bar import likelihood
from bayesbar.families.bar.estimators.design import build_network_dataset, project_rows, require_raster
from bayesbar.families.bar.estimators.indirect_ml import fit_unique_least_squares
from bayesbar.families.bar.estimators.sign_selection import select_signed, validate_signed
from bayesbar.families.bar.options import SignedOption
from bayesbar.families.bar.theory import compute_probability_range
from bayesbar.support.progress import track_progress
from bayesbar.support.provenance import build_provenance
from bayesbar.support.resources import limit_blas_threads, map_in_threads, require_memory

MAX_NODES = 1_000  # the work grows as N³T
GAP_PER_TRANSITION = 1e-9
_MAX_ITERATIONS = 300
_APPROXIMATE_ITERATIONS = 3
_MIN_GAP_REDUCTION = 3
_RIDGE = 1e-6  # relative to the diagonal; covers the Hessian's single-precision error
_MIN_PROGRESS_COST = 1e10  # N³T from which a fit takes long enough to show progress


@limit_blas_threads()
def direct_ml(data: RasterLike, *, signed: SignedOption = "auto", progress: bool = True) -> xr.Dataset:
    """Maximise the exact likelihood over networks whose probabilities all lie in [0, 1].

    Parameters
    ----------
    data : Dataset, DataArray, DataFrame or (time, node) array
    signed : bool or "auto"
        Whether to allow negative weights. "auto" allows them if a test finds some; the
        settings then hold its decision as `signed`, and its score and limit as `sign_test`.
    progress : bool
        Whether a large fit shows its progress.

    Returns
    -------
    Dataset
        `weights(target, source)`, `baseline(target)`, `log_likelihood(target)` and
        `optimality_gap(target)`. The gap is zero just where the KKT conditions hold, and no valid row
        has a log-likelihood higher by more than it. It is at most 10⁻⁹ per transition.

    Raises
    ------
    InputError
        If the design is singular, so that the maximum is not unique.
    """
    signed = validate_signed(signed)
    raster = require_raster(data, "Direct ML")
    n = raster.n_nodes
    require_memory(12 * raster.x.size, "Direct ML", "Use fewer nodes or rows, or indirect_ml.")
    start = fit_unique_least_squares(raster, MAX_NODES, "Direct ML")
    signed, test_settings = select_signed(signed, start)
    rows = likelihood.shrink_to_interior(*project_rows(start.weights, start.baseline, signed), raster, 0.01)
    transitions, n_transitions = likelihood.group_transitions(raster), len(raster.past_rows)
    vertices = _build_vertices(n, signed)
    show_progress = progress and n**3 * n_transitions > _MIN_PROGRESS_COST
    with track_progress("Maximising the likelihood", n, show_progress) as advance:

        def solve_row(target: int) -> tuple[np.ndarray, float, float]:
            solution = _maximise_row(
                transitions, target, rows[target], vertices, start.correlation, n_transitions
            )
            advance(1)
            return solution

        best, values, gaps = map(np.array, zip(*map_in_threads(solve_row, range(n)), strict=True))
    result = build_network_dataset(
        raster.nodes, weights=best[:, :-1], baseline=best[:, -1], log_likelihood=values, optimality_gap=gaps
    )
    result.attrs = build_provenance(
        "estimate", method="direct_ml", signed=signed, n_steps=raster.n_steps, **test_settings
    )
    return result


def _build_vertices(n_nodes: int, signed: bool) -> np.ndarray:
    """One row for each of: always 0, always 1, the copies, and the negations."""
    copies, one = np.eye(n_nodes, n_nodes + 1), np.eye(1, n_nodes + 1, n_nodes)
    return np.vstack([0 * one, one, copies, *[one - copies] * signed])


def _compute_mixture_weights(row: np.ndarray, n_vertices: int) -> np.ndarray:
    lowest, highest = compute_probability_range(row[:-1], row[-1])
    return np.maximum(np.r_[1 - highest, lowest, row[:-1], -row[:-1]], 0)[:n_vertices]


def _maximise_row(
    data: likelihood.Transitions,
    target: int,
    row: np.ndarray,
    vertices: np.ndarray,
    correlation: np.ndarray,
    n_transitions: int,
) -> tuple[np.ndarray, float, float]:
    """The best row, its log-likelihood and its optimality gap."""
    probabilities = np.empty(data.states.shape[1])

    def evaluate_row(row: np.ndarray) -> float:
        likelihood.predict_probabilities(data, row, probabilities)
        return float(likelihood.log_likelihood(data, target, probabilities))

    value, gap, curvature = evaluate_row(row), np.inf, None
    for iteration in range(_MAX_ITERATIONS):
        gradient = likelihood.sum_derivatives(data, target, probabilities, 1)[1]
        slopes = vertices @ gradient - row @ gradient
        last_gap, gap = gap, slopes.max()  # by concavity, no point of the polytope gains more
        if gap <= GAP_PER_TRANSITION * n_transitions:
            return row, value, max(gap, 0.0)
        if curvature is None or gap > last_gap / _MIN_GAP_REDUCTION:
            terms, sums = likelihood.sum_derivatives(data, target, probabilities, 2)
            if iteration < _APPROXIMATE_ITERATIONS:
                curvature = _approximate_curvature(correlation, sums)
            else:  # the costly part, so it is reused while the gap falls fast
                curvature = likelihood.compute_curvature(data.states, terms, sums)
        step = _solve_newton_step(row, vertices, slopes, curvature, n_transitions) - row
        rounding = 1e-13 * (abs(value) + n_transitions)
        for _ in range(60):
            if (new_value := evaluate_row(row + step)) >= value + 0.1 * (gradient @ step) - rounding:
                break
            step /= 2
        row, value = row + step, new_value
    raise RuntimeError(f"Direct ML did not converge for column {target}: the optimality gap is {gap:.3g}.")


def _approximate_curvature(correlation: np.ndarray, sums: np.ndarray) -> likelihood.Curvature:
    """The exact diagonal with the sources' plain correlations: enough while the maximum is far."""
    centre = np.clip(sums[:-1] / sums[-1], 0, 1)
    scale = np.sqrt(sums[:-1] * (1 - centre))
    return likelihood.Curvature(centre, correlation * np.outer(scale, scale), sums[-1])


def _solve_newton_step(
    row: np.ndarray,
    vertices: np.ndarray,
    slopes: np.ndarray,
    curvature: likelihood.Curvature,
    sum_penalty: int,
) -> np.ndarray:
    """The valid row that maximises the quadratic model, over the vertices in use or worth adding."""
    mixture_weights = _compute_mixture_weights(row, len(vertices))
    used = (mixture_weights > 0) | (slopes > 0)
    directions = vertices[used] - row
    weights, level = directions[:, :-1], directions @ np.r_[curvature.centre, 1]
    # Scaling all mixture weights leaves the row unchanged; `sum_penalty` holds their sum near 1.
    hessian = weights @ curvature.weight_hessian @ weights.T + curvature.level_curvature * np.outer(
        level, level
    )
    hessian += np.diag(_RIDGE * (np.abs(np.diagonal(hessian)) + 1)) + sum_penalty
    lower = np.linalg.cholesky(hessian)
    right_side = lower.T @ mixture_weights[used] + solve_triangular(lower, slopes[used], lower=True)
    best = nnls(lower.T, right_side, maxiter=30 * len(right_side))[0]
    return np.asarray(best / best.sum() @ vertices[used])

"""The laws of effect sizes on a grid: log-normal for an edge, and small for an absent one."""

from types import ModuleType

import numpy as np

SIZES = np.geomspace(0.03, 4.8, 18)  # absolute values of the log of the peak gain
MIN_SIZE = 0.15  # a change in the target's rate below about 15% is not counted as an edge
_MIN_SIZE_SD, _MAX_SIZE_SD = 0.15, 0.6  # of log sizes
_NULL_SCALE_MULTIPLE = 4  # edges lie above this multiple of the absent edges' scale
_MIN_MEDIAN_RATIO = 1.5  # to the threshold. Without it, edges take over the absent edges' effects.
_THRESHOLD_SHARPNESS = 6
_ZERO_CELL_WIDTH = 2 * SIZES[0] / np.sqrt(SIZES[1] / SIZES[0])
_CELL_WIDTHS = SIZES * np.log(SIZES[1] / SIZES[0])

# Normal priors on five coordinates: for each sign the log of the median's excess over its minimum, the
# logit of the sd of log sizes within its bounds, and for each sign the log of the absent edges' scale.
PRIOR_MEANS = np.array([np.log(0.4), np.log(0.4), 0.0, np.log(0.02), np.log(0.02)])
PRIOR_SDS = np.array([1.0, 1.0, 1.0, 1.0, 1.0])
# EM starts from large edges and a wide null. From below, it can settle on counting indirect effects as edges.
INITIAL_COORDINATES = np.log([0.7, 0.7, 0.6, 0.08, 0.08])


def compute_thresholds(coordinates: np.ndarray) -> np.ndarray:
    """For each sign, the size below which an effect is not counted as an edge."""
    return np.asarray(np.hypot(MIN_SIZE, _NULL_SCALE_MULTIPLE * np.exp(coordinates[3:])))


def compute_edge_law(
    coordinates: np.ndarray, thresholds: np.ndarray, resolvable_size: float, module: ModuleType = np
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An edge's (sign, size) probabilities, its median size for each sign, and the sd of its log size.

    The median is at least `resolvable_size`, since edges that cannot be seen cannot be counted.
    With `pytensor.tensor` as `module`, the arguments and the results are symbolic.
    """
    medians = module.maximum(_MIN_MEDIAN_RATIO * thresholds, resolvable_size) + module.exp(coordinates[:2])
    sd = _MIN_SIZE_SD + (_MAX_SIZE_SD - _MIN_SIZE_SD) / (1 + module.exp(-coordinates[2]))
    density = module.exp(-((module.log(SIZES / medians[:, None]) / sd) ** 2) / 2) + 1e-30
    weights = density / (1 + (thresholds[:, None] / SIZES) ** _THRESHOLD_SHARPNESS)
    weights *= module.clip(
        4 * SIZES / thresholds[:, None] - 2, 0, 1
    )  # exact zeros, which the likelihood skips
    return weights / weights.sum(axis=1, keepdims=True), medians, sd


def compute_size_weights(
    coordinates: np.ndarray, excitatory_share: float, resolvable_size: float
) -> np.ndarray:
    """The (component, signed size) probabilities. An absent edge has a two-piece Laplace effect."""
    edge = compute_edge_law(coordinates, compute_thresholds(coordinates), resolvable_size)[0] * [
        [excitatory_share],
        [1 - excitatory_share],
    ]
    null = _CELL_WIDTHS * np.exp(-SIZES / np.exp(coordinates[3:, None]))
    return np.array([edge.ravel(), null.ravel() / (null.sum() + _ZERO_CELL_WIDTH)])

"""Selecting the edges that a table or a figure shows."""

import numpy as np


def find_largest_edges(weights: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """The (target, source) indices of the `count` largest absolute weights. Ties are in row-major order."""
    return np.unravel_index(np.argsort(-np.abs(weights), axis=None, stable=True)[:count], weights.shape)

"""Nodes that equal an earlier node, or its complement."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bayesbar.support.errors import format_names


def find_duplicates(signatures: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the nodes whose signature equals an earlier node's, and of the first such node."""
    seen: dict[bytes, int] = {}
    first = np.array([seen.setdefault(values.tobytes(), node) for node, values in enumerate(signatures)])
    copies = np.flatnonzero(first != np.arange(len(first)))
    return copies, first[copies]


def describe_duplicates(copies: pd.Index, originals: pd.Index, is_mirrored: np.ndarray | bool = False) -> str:
    verbs = np.broadcast_to(np.where(is_mirrored, "mirrors", "repeats"), len(copies))
    return format_names([" ".join(map(str, words)) for words in zip(copies, verbs, originals, strict=True)])

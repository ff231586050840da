"""The summary that `read` prints and stores."""

import numpy as np
import xarray as xr

from bayesbar.data.raster import Raster
from bayesbar.support.errors import format_names

_MIN_SILENCE_FRACTION = 0.1  # of the recording; often a wrong start, an outlying time or a pause
_INITIAL_BLOCK_ROWS, _MAX_BLOCK_ROWS = 256, 2**14


def summarize_raster(raster: Raster, data: xr.Dataset, notes: list[str]) -> str:
    """The shape, the spike counts by outcome, constant or identical nodes, and the readers' notes."""
    n_trials = len(raster.trial_lengths)
    steps = _format_count(raster.n_steps, "step") + f" in {n_trials:,} trials" * (n_trials > 1)
    sentences = [
        f"{_format_count(raster.n_nodes, 'node')}, {steps}, {_format_count(raster.node_counts.sum(), 'one')}."
    ]
    if "n_spikes" in data.attrs:
        sentences.append(
            f"{_format_count(data.n_spikes, 'spike')} in bins of {data.bin_width:g} "
            f"from {data.time.values[0]:.12g}: "
            f"{data.n_merged:,} merged into an occupied bin, {data.n_outside:,} outside the trials, "
            f"{data.n_partial:,} in a last partial bin."
        )
    for kind, count in ("Silent", 0), ("Always active", raster.n_steps):
        if len(nodes := raster.nodes[raster.node_counts == count]):
            sentences.append(f"{kind}: {format_names(list(nodes))}.")
    if duplicates := [
        " = ".join(map(str, raster.nodes[group][:6])) for group in _find_identical_nodes(raster)
    ]:
        sentences.append(f"Identical nodes: {format_names(duplicates)}.")
    active = np.r_[-1, np.flatnonzero(raster.population), raster.n_steps]
    longest = int(np.diff(active).argmax())
    first, last = active[longest] + 2, active[longest + 1]
    if last - first > max(_MIN_SILENCE_FRACTION * raster.n_steps, 100):
        sentences.append(f"No node is active from step {first:,} to step {last:,}.")
    return " ".join([*sentences, *dict.fromkeys(notes)])


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _find_identical_nodes(raster: Raster) -> list[np.ndarray]:
    """Groups of varying nodes that agree at every step. A node is excluded at its first unique block."""
    nodes = np.flatnonzero(raster.node_counts % raster.n_steps)
    keys: list[object] = raster.node_counts[nodes].tolist()
    start, size = 0, _INITIAL_BLOCK_ROWS
    while True:
        groups: dict[object, list[int]] = {}
        for node, key in zip(nodes, keys, strict=True):
            groups.setdefault(key, []).append(int(node))
        candidate_groups = [np.array(group) for group in groups.values() if len(group) > 1]
        if not candidate_groups or start >= raster.n_steps:
            return candidate_groups
        nodes = np.concatenate(candidate_groups)
        columns = np.packbits(raster.x[start : start + size, nodes].T, axis=1)
        group_indices = np.repeat(
            np.arange(len(candidate_groups)), [len(group) for group in candidate_groups]
        )
        keys = [(group, column.tobytes()) for group, column in zip(group_indices, columns, strict=True)]
        start, size = start + size, min(2 * size, _MAX_BLOCK_ROWS)

"""Kernels that count ones and coincidences in a raster, exactly."""

import numpy as np

from bayesbar.support.kernels import compile_kernel, popcount
from bayesbar.support.resources import map_in_threads

_BATCH_STEPS = 64 * 256  # packs to 2 kB per node
_TILE_NODES = 64  # two tiles of packed nodes stay in the level-2 cache
_MIN_THREADED_WORD_PAIRS = 2**24  # word pairs below which starting threads costs more than it saves


@compile_kernel()
def count_ones(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """Ones per node, ones per step, and whether every byte is 0 or 1, in one pass over `x`."""
    n_steps, n_nodes = x.shape
    per_node = np.zeros(n_nodes, np.int64)
    per_step = np.empty(n_steps, np.int32)
    partial_counts = np.zeros(n_nodes, np.uint8)  # bytes vectorise best, and hold 255 steps
    set_bits = np.uint8(0)
    for start in range(0, n_steps, 255):
        for t in range(start, min(start + 255, n_steps)):
            row = x[t]
            total = np.uint16(0)
            for j in range(n_nodes):
                partial_counts[j] += row[j]
                total = np.uint16(total + row[j])
                set_bits = np.uint8(set_bits | row[j])
            per_step[t] = total
        for j in range(n_nodes):
            per_node[j] += partial_counts[j]
            partial_counts[j] = 0
    return per_node, per_step, bool(set_bits <= 1)


@compile_kernel()
def sum_rows(x: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`weights @ x[rows]` for integer weights, without copying `x`."""
    sums = np.zeros(x.shape[1], np.int64)
    for k in range(len(rows)):
        row, weight = x[rows[k]], np.int64(weights[k])
        for j in range(len(row)):
            sums[j] += weight if row[j] else 0
    return sums


@compile_kernel()
def pack_columns(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Bit-pack `x[rows]` by node: bit k of `packed[j, w]` is `x[rows[64 w + k], j]`."""
    n_nodes = x.shape[1]
    packed = np.empty((n_nodes, (len(rows) + 63) // 64), np.uint64)
    words = np.empty(n_nodes, np.uint64)
    for w in range(packed.shape[1]):
        for j in range(n_nodes):
            words[j] = 0
        for k in range(min(64, len(rows) - 64 * w)):
            row = x[rows[64 * w + k]]
            for j in range(n_nodes):
                words[j] |= np.uint64(row[j]) << np.uint64(k)
        for j in range(n_nodes):
            packed[j, w] = words[j]
    return packed


@compile_kernel()
def _add_tile_row(left: np.ndarray, right: np.ndarray, out: np.ndarray, first: int, mirror: bool) -> None:
    for tile in range(first if mirror else 0, len(right), _TILE_NODES):
        for i in range(first, min(first + _TILE_NODES, len(left))):
            a = left[i]
            for j in range(tile, min(tile + _TILE_NODES, len(right))):
                b = right[j]
                shared_count = np.uint64(0)
                for w in range(len(a)):
                    shared_count += popcount(a[w] & b[w])
                out[i, j] += np.int64(shared_count)
                if mirror and tile != first:
                    out[j, i] += np.int64(shared_count)


def add_coincidences(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Add to `out[i, j]` the number of bits that packed rows `left[i]` and `right[j]` share."""

    def add_tile_row(first: int) -> None:
        _add_tile_row(left, right, out, first, left is right)

    tiles = range(0, len(left), _TILE_NODES)
    if left.size * len(right) >= _MIN_THREADED_WORD_PAIRS:
        map_in_threads(add_tile_row, tiles)
    else:
        for first in tiles:
            add_tile_row(first)


def add_transitions(
    x: np.ndarray, past_rows: np.ndarray, lag0: np.ndarray, lag1: np.ndarray, future_counts: np.ndarray
) -> None:
    """Add the transitions that start at `past_rows` to the count matrices."""
    for start in range(0, len(past_rows), _BATCH_STEPS):
        rows = past_rows[start : start + _BATCH_STEPS]
        past, future = pack_columns(x, rows), pack_columns(x, rows + 1)
        add_coincidences(past, past, lag0)
        add_coincidences(future, past, lag1)
        future_counts += np.bitwise_count(future).sum(axis=1, dtype=np.int64)

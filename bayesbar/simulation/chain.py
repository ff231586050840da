"""Kernels that follow each site's source: backwards for a stationary start, forwards for the raster."""

import numpy as np

from bayesbar.simulation.source_sampling import (
    FIRST_NODE,
    INPUT_AUTOCORRELATION,
    SHARED_INPUT,
    SourceTable,
    compute_token,
    get_rule,
    has_shared_input,
    resolve_source,
)
from bayesbar.support.kernels import compile_kernel
from bayesbar.support.randomness import compute_word_threshold, fill_random_words, generate_random_word

# Sources do not depend on the state, so each node draws a block of steps while its row is in the cache.
_MIN_BLOCK_STEPS, _MAX_BLOCK_STEPS = 256, 4096
_ROW_BYTES_PER_STEP = 8  # long rows get longer blocks, to amortise the prefetch
_INPUT_KEY_COUNTER = 2**62  # no site reaches this counter, so its word can key the shared input's stream
_INPUT_REDRAW_THRESHOLD = compute_word_threshold(1 - INPUT_AUTOCORRELATION)


@compile_kernel()
def fill_shared_input(key: np.uint64, first_time: int, out: np.ndarray) -> None:
    """Fill `out` with the stationary shared input from `first_time` on, coded as 0 and 1.

    Each step either keeps the previous value or draws a fair bit, so the last draw fixes the value.
    """
    input_key, last_draw_time = generate_random_word(key, _INPUT_KEY_COUNTER), first_time
    while generate_random_word(input_key, last_draw_time) >> np.uint64(32) >= _INPUT_REDRAW_THRESHOLD:
        last_draw_time -= 1
    value = generate_random_word(input_key, last_draw_time)
    for t in range(len(out)):
        word = generate_random_word(input_key, first_time + t)
        value = word if word >> np.uint64(32) < _INPUT_REDRAW_THRESHOLD else value
        out[t] = value & np.uint64(1)


@compile_kernel()
def draw_stationary_state(table: SourceTable, key: np.uint64, n_nodes: int) -> np.ndarray:
    """An exact draw from the stationary law, as the state at time 0.

    A walk from each node follows the sources into the past until one is a constant. Walks that meet
    would coincide from then on, so the later one merges into the other.
    """
    state = np.zeros(n_nodes, np.uint8)  # until a walk ends, whether it has been negated
    walks, walk_nodes = np.arange(n_nodes), np.arange(n_nodes)
    last_walk, last_visit_time = np.empty(n_nodes, np.int64), np.ones(n_nodes, np.int64)
    merges = np.empty((n_nodes, 2), np.int64)
    shared_input = np.empty(1, np.uint8)
    n_walks, n_merges, time = n_nodes, 0, 0
    while n_walks:
        n_active = 0
        for k in range(n_walks):
            walk, node = walks[k], walk_nodes[walks[k]]
            rule = get_rule(table, node)
            token = compute_token(rule, generate_random_word(key, time * n_nodes + node))
            source = np.int64(resolve_source(rule, table.rows[node], token))
            if source < FIRST_NODE:
                state[walk] ^= source & 1
                if source >= SHARED_INPUT:
                    fill_shared_input(key, time, shared_input)
                    state[walk] ^= shared_input[0]
                continue
            negated = source >= FIRST_NODE + n_nodes
            node = source - FIRST_NODE - n_nodes * negated
            state[walk] ^= negated ^ table.flipped[node]
            if last_visit_time[node] == time:
                state[walk] ^= state[last_walk[node]]
                merges[n_merges, 0], merges[n_merges, 1] = walk, last_walk[node]
                n_merges += 1
            else:
                last_walk[node], last_visit_time[node], walk_nodes[walk], walks[n_active] = (
                    walk,
                    time,
                    node,
                    walk,
                )
                n_active += 1
        n_walks, time = n_active, time - 1
    for k in range(n_merges - 1, -1, -1):
        state[merges[k, 0]] ^= state[merges[k, 1]]
    return state


@compile_kernel()
def run_forward(
    table: SourceTable, key: np.uint64, state: np.ndarray, first_time: int, out: np.ndarray
) -> None:
    """Fill `out` with the rows from `first_time` on, given the state one step before."""
    n_steps, n_nodes = out.shape
    rows, flipped = table.rows, table.flipped
    prefetched_row = np.empty_like(rows[0])
    block_steps = min(max(prefetched_row.nbytes // _ROW_BYTES_PER_STEP, _MIN_BLOCK_STEPS), _MAX_BLOCK_STEPS)
    # An odd number of cache lines to a row, so that a column does not map to few cache sets.
    sources = np.empty((min(block_steps, n_steps), 32 * ((n_nodes + 31) // 32 | 1)), np.uint16)
    tokens = np.empty(block_steps, np.uint64)
    shared_input = np.zeros(block_steps, np.uint8)
    values = np.empty(FIRST_NODE + 2 * n_nodes, np.uint8)
    values[0], values[1] = 0, 1
    copies, negations = values[FIRST_NODE : FIRST_NODE + n_nodes], values[FIRST_NODE + n_nodes :]
    for start in range(0, n_steps, block_steps):
        block = min(block_steps, n_steps - start)
        if has_shared_input(table):
            fill_shared_input(key, first_time + start, shared_input[:block])
        for i in range(n_nodes):
            rule, row, counter = get_rule(table, i), rows[i], (first_time + start) * n_nodes + i
            if block >= _MIN_BLOCK_STEPS:  # memory delivers a row far faster in order than at random
                for k in range(len(row)):
                    prefetched_row[k] = row[k]
                row = prefetched_row
            fill_random_words(key, counter, n_nodes, tokens[:block])
            for t in range(block):
                tokens[t] = compute_token(rule, tokens[t])
            for t in range(block):
                sources[t, i] = resolve_source(rule, row, tokens[t])
        for t in range(block):
            if has_shared_input(table):
                values[SHARED_INPUT], values[SHARED_INPUT + 1] = shared_input[t], shared_input[t] ^ 1
            for j in range(n_nodes):
                copies[j] = state[j] ^ flipped[j]
            for j in range(n_nodes):  # one loop for both stores is slower in small networks
                negations[j] = copies[j] ^ 1
            state = out[start + t]
            for i in range(n_nodes):
                state[i] = values[sources[t, i]]

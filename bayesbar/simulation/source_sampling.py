"""What each site copies: a parent, a parent's negation, or a fresh 0 or 1.

The linear processes are mixtures of such copies (Chevallier, Löcherbach and Ost, section 3). A source is
an index: 0 and 1 are those constants, SHARED_INPUT is the shared input and SHARED_INPUT + 1
its negation, FIRST_NODE + j is node j, and FIRST_NODE + N + j its negation. It is drawn in two stages, so
that the first vectorises: `compute_token` turns random bits into a token, and `resolve_source` reads
the token in the target's row of the table. Neither has a branch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba.extending import overload

from bayesbar.support.kernels import compile_kernel
from bayesbar.support.randomness import WORD_RANGE, compute_word_threshold

_U = np.uint64  # Numba turns mixed signed and unsigned arithmetic into floating point

INPUT_AUTOCORRELATION = 0.9  # of the shared input, at lag 1
SHARED_INPUT = 2
FIRST_NODE = 32  # the sources below it have a word of the packed graph to themselves


class UniformTable(NamedTuple):
    """Equal weights: draw afresh, or try a uniform parent and copy it if the edge exists."""

    rows: np.ndarray  # (target, word): the graph, 32 sources to a word
    flipped: np.ndarray  # the nodes whose every copy is negated: the inhibitory ones
    n_nodes: np.uint64
    one_threshold: np.uint64
    constant_threshold: np.uint64


class ExtendedTable(NamedTuple):
    """Equal weights, with a baseline, a loading on the shared input and a self weight for each node."""

    rows: np.ndarray
    flipped: np.ndarray
    n_nodes: np.uint64
    rules: np.ndarray  # (target, field): the fields of each node's `NodeRule` after n_nodes


class NodeRule(NamedTuple):
    """One node's thresholds. In order, they bound: 1, the shared input, 0, a parent, the node itself."""

    n_nodes: np.uint64
    one_threshold: np.uint64
    input_threshold: np.uint64
    constant_threshold: np.uint64
    parent_threshold: np.uint64
    input_source: np.uint64  # negated for a negative loading
    self_source: np.uint64  # negated for an inhibitory node, which cancels `flipped`


class AliasTable(NamedTuple):
    """Any weights: Walker's alias table per node. An entry is threshold (32 bits), own source, alias."""

    rows: np.ndarray
    flipped: np.ndarray  # none: each edge has its own sign


type SourceTable = UniformTable | ExtendedTable | AliasTable
type Rule = UniformTable | NodeRule | AliasTable


def build_uniform_table(graph: np.ndarray, excitatory: np.ndarray, mu: float, lam: float) -> UniformTable:
    """A node draws afresh with probability `lam`, and draws a 1 with probability `mu`."""
    thresholds = compute_word_threshold(mu), compute_word_threshold(lam)
    return UniformTable(_pack_graph(graph), (~excitatory).view(np.uint8), _U(len(graph)), *thresholds)


def build_extended_table(
    graph: np.ndarray, excitatory: np.ndarray, node_parameters: Sequence[np.ndarray], lam: float
) -> ExtendedTable:
    """`node_parameters` holds each node's baseline, loading on the shared input and self weight."""
    baselines, loadings, self_weights = node_parameters
    n_nodes, amplitudes = len(graph), np.abs(loadings)
    # μ + l s is μ − |l|, plus 2 |l| times the indicator that l s is positive.
    fresh_bounds = np.clip([baselines - amplitudes, baselines + amplitudes], 0, lam)
    bounds = np.vstack([fresh_bounds, np.full(n_nodes, lam), np.ones(n_nodes)]) * (1 - self_weights)
    input_sources = SHARED_INPUT + (loadings < 0)
    self_sources = FIRST_NODE + np.arange(n_nodes) + n_nodes * ~excitatory
    rules = np.vstack([np.rint(bounds * WORD_RANGE), input_sources, self_sources]).T.astype(_U, order="C")
    return ExtendedTable(_pack_graph(graph), (~excitatory).view(np.uint8), _U(n_nodes), rules)


def build_alias_table(weights: np.ndarray, baseline: np.ndarray) -> AliasTable:
    """The table of P(x(t + 1) = 1) = baseline + weights @ x(t)."""
    rows = np.empty((len(weights), int(np.count_nonzero(weights, axis=1).max()) + 2), np.uint64)
    _fill_alias_tables(weights, baseline, rows)
    return AliasTable(rows, np.zeros(len(weights), np.uint8))


def _pack_graph(theta: np.ndarray) -> np.ndarray:
    packed, first = np.packbits(theta, axis=1, bitorder="little"), FIRST_NODE // 8
    rows = np.full((len(theta), (first + packed.shape[1] + 3) // 4 * 4), 0xFF, np.uint8)
    rows[:, first : first + packed.shape[1]] = packed
    return rows.view("<u4")


@compile_kernel()
def _fill_alias_tables(weights: np.ndarray, baseline: np.ndarray, rows: np.ndarray) -> None:
    """Vose's construction, for each row."""
    n_nodes, width = rows.shape
    mass, source = np.empty(width), np.empty(width, np.uint64)
    small, large = np.empty(width, np.uint32), np.empty(width, np.uint32)
    for i in range(n_nodes):
        mass[:], source[:] = 0.0, 0
        min_probability, used = baseline[i], 2
        for j in range(n_nodes):
            if weights[i, j] != 0:
                mass[used], source[used] = abs(weights[i, j]), FIRST_NODE + j + n_nodes * (weights[i, j] < 0)
                min_probability += min(weights[i, j], 0.0)  # w x = |w| (1 − x) − |w| for negative w
                used += 1
        mass[1], source[1] = max(min_probability, 0.0), 1
        mass[0] = max(1 - mass.sum(), 0.0)
        n_small = n_large = 0
        for k in range(width):
            rows[i, k] = source[k] << _U(16) | source[k]
            small[n_small] = large[n_large] = k
            n_small += mass[k] * width < 1
            n_large = k + 1 - n_small
        while n_small and n_large:
            own, donor = small[n_small - 1], large[n_large - 1]
            below = _U(min(max(mass[own], 0.0) * width * WORD_RANGE, WORD_RANGE - 1))
            rows[i, own] = below << _U(32) | source[own] << _U(16) | source[donor]
            mass[donor] -= 1 / width - mass[own]
            is_underfull = mass[donor] * width < 1
            small[n_small - 1] = donor
            n_small, n_large = n_small - 1 + is_underfull, n_large - is_underfull


# Numba compares an overload's signature with its implementation's, so these have no annotations.
def _compute_uniform_token(table, word):  # type: ignore[no-untyped-def]
    low, parent = word & _U(0xFFFFFFFF), ((word >> _U(32)) * _U(np.uint32(table.n_nodes))) >> _U(32)
    return _U(FIRST_NODE) + parent if low >= table.constant_threshold else _U(low < table.one_threshold)


def _resolve_uniform_source(table, row, token):  # type: ignore[no-untyped-def]
    return token * ((_U(row[token >> _U(5)]) >> (token & _U(31))) & _U(1))


def _compute_extended_token(table, word):  # type: ignore[no-untyped-def]
    """The source in the high half. The low half is its bit in the row, or bit 0 if it needs no edge."""
    low, parent = word & _U(0xFFFFFFFF), ((word >> _U(32)) * _U(np.uint32(table.n_nodes))) >> _U(32)
    parent += _U(FIRST_NODE)
    token = parent << _U(32) | parent if low < table.parent_threshold else table.self_source << _U(32)
    token = _U(0) if low < table.constant_threshold else token
    token = table.input_source << _U(32) if low < table.input_threshold else token
    return _U(1 << 32) if low < table.one_threshold else token


def _resolve_extended_source(table, row, token):  # type: ignore[no-untyped-def]
    bit = token & _U(0xFFFFFFFF)
    return (token >> _U(32)) * ((_U(row[bit >> _U(5)]) >> (bit & _U(31))) & _U(1))


def _compute_alias_token(table, word):  # type: ignore[no-untyped-def]
    """A slot in the high half, and the word's low half as it is."""
    return ((word >> _U(32)) * _U(np.uint32(table.rows.shape[1]))) >> _U(32) << _U(32) | word & _U(0xFFFFFFFF)


def _resolve_alias_source(table, row, token):  # type: ignore[no-untyped-def]
    entry = row[token >> _U(32)]
    own = _U(token & _U(0xFFFFFFFF) < entry >> _U(32))
    return (entry >> (own * _U(16))) & _U(0xFFFF)


def _get_common_rule(table, node):  # type: ignore[no-untyped-def]
    return table


def _get_node_rule(table, node):  # type: ignore[no-untyped-def]
    rule = table.rules[node]
    return NodeRule(table.n_nodes, rule[0], rule[1], rule[2], rule[3], rule[4], rule[5])


_TOKEN_FUNCTIONS = {
    UniformTable: _compute_uniform_token,
    NodeRule: _compute_extended_token,
    AliasTable: _compute_alias_token,
}
_SOURCE_FUNCTIONS = {
    UniformTable: _resolve_uniform_source,
    NodeRule: _resolve_extended_source,
    AliasTable: _resolve_alias_source,
}


def get_rule(table: SourceTable, node: int) -> Rule:
    """What `compute_token` and `resolve_source` take as their table for this target node."""
    return (_get_node_rule if isinstance(table, ExtendedTable) else _get_common_rule)(table, node)


def has_shared_input(table: SourceTable) -> bool:
    """Whether a source can be the shared input. It is a compile-time constant in kernels."""
    return isinstance(table, ExtendedTable)


def compute_token(table: Rule, word: np.uint64) -> np.uint64:
    """The token that 64 random bits give."""
    return _TOKEN_FUNCTIONS[type(table)](table, word)


def resolve_source(table: Rule, row: np.ndarray, token: np.uint64) -> np.uint64:
    """The source that a token names in one row of the table."""
    return _SOURCE_FUNCTIONS[type(table)](table, row, token)


@overload(get_rule)
def _compile_get_rule(table, node):  # type: ignore[no-untyped-def]
    return _get_node_rule if table.instance_class is ExtendedTable else _get_common_rule


@overload(has_shared_input)
def _compile_has_shared_input(table):  # type: ignore[no-untyped-def]
    is_extended = table.instance_class is ExtendedTable
    return lambda table: is_extended


@overload(compute_token)
def _compile_compute_token(table, word):  # type: ignore[no-untyped-def]
    return _TOKEN_FUNCTIONS[table.instance_class]


@overload(resolve_source)
def _compile_resolve_source(table, row, token):  # type: ignore[no-untyped-def]
    return _SOURCE_FUNCTIONS[table.instance_class]

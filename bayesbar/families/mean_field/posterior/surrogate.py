"""Metropolis moves on the graph, the labels and (μ, γ, p), under a least-squares surrogate.

Every move is reversible, so any run of them can be corrected at once by the exact likelihood.
Chain and design are NumPy records, which Numba passes without reference counting.
"""

import math
from typing import Any

import numpy as np

from bayesbar.families.mean_field.posterior.priors import MAX_LOGIT
from bayesbar.families.mean_field.posterior.requirements import MAX_EXACT_NODES
from bayesbar.support.kernels import VECTOR_MATH, compile_kernel, popcount
from bayesbar.support.randomness import generate_random_word

type Record = Any  # one element of CHAIN or DESIGN, whose fields are attributes only inside Numba

_NODES, _PAIRS = (MAX_EXACT_NODES,), (MAX_EXACT_NODES, MAX_EXACT_NODES)
# With w = θ's row times the signs, and P and F the centred past and future:
CHAIN = np.dtype(
    [
        ("field", "f8", _PAIRS),  # PᵀP w, for each row
        ("square", "f8", _NODES),  # wᵀ PᵀP w
        ("overlap", "f8", _NODES),  # FᵀP w
        ("drive", "f8", _NODES),  # the mean number of parents that activate the node
        ("exact", "f8", _NODES),  # the row's exact log-likelihood
        ("parents", "i8", _NODES),  # θ's row, as bits
        ("inhibitory", "i8"),  # as bits
        ("mu", "f8"),
        ("gamma", "f8"),
        ("p", "f8"),
        ("edge_odds", "f8"),  # logit p
    ]
)
DESIGN = np.dtype(
    [
        ("gram", "f8", _PAIRS),
        ("cross", "f8", _PAIRS),
        ("past", "f8", _NODES),
        ("future", "f8", _NODES),
        ("precision", "f8", _NODES),
        ("labelling", "f8", (MAX_EXACT_NODES + 1,)),  # log prior of one labelling, by its inhibitory count
        ("n_transitions", "f8"),
        ("run_length", "f8"),  # moves between exact corrections
        ("n_nodes", "i8"),
        ("symmetric", "i8"),
        ("key", "u8"),
        ("counter", "i8"),
    ]
)


@compile_kernel()
def draw_uniform(design: Record) -> float:
    """The chain's next random number, in (0, 1)."""
    design.counter += 1
    return (np.int64(generate_random_word(design.key, design.counter) >> np.uint64(12)) + 0.5) * 2.0**-52


@compile_kernel()
def accept_move(design: Record, gain: float) -> bool:
    return gain >= 0 or (gain > -36 and draw_uniform(design) < math.exp(gain))


@compile_kernel(fastmath=VECTOR_MATH)
def _evaluate_row(
    chain: Record, design: Record, i: int, overlap: float, square: float, drive: float
) -> float:
    step = chain.gamma / design.n_nodes
    error = design.future[i] - chain.mu - step * drive
    return design.precision[i] * (step * overlap - 0.5 * (step**2 * square + design.n_transitions * error**2))


@compile_kernel()
def evaluate_surrogate(chain: Record, design: Record) -> float:
    """The surrogate's log-likelihood."""
    total = 0.0
    for i in range(design.n_nodes):
        total += _evaluate_row(chain, design, i, chain.overlap[i], chain.square[i], chain.drive[i])
    return total


@compile_kernel(fastmath=VECTOR_MATH)
def toggle_edge(chain: Record, design: Record, i: int, j: int, apply: bool) -> float:
    """The surrogate's gain from adding or removing the edge j → i."""
    added, negated = 1 - 2 * (chain.parents[i] >> j & 1), chain.inhibitory >> j & 1
    change = float(added * (1 - 2 * negated))
    overlap = chain.overlap[i] + change * design.cross[i, j]
    square = chain.square[i] + 2 * change * chain.field[i, j] + design.gram[j, j]
    drive = chain.drive[i] + change * design.past[j] + added * negated
    gain = _evaluate_row(chain, design, i, overlap, square, drive)
    gain -= _evaluate_row(chain, design, i, chain.overlap[i], chain.square[i], chain.drive[i])
    if apply:
        chain.overlap[i], chain.square[i], chain.drive[i] = overlap, square, drive
        chain.parents[i] ^= 1 << j
        for k in range(MAX_EXACT_NODES):
            chain.field[i, k] += change * design.gram[j, k]
    return gain


@compile_kernel()
def _toggle_pair(chain: Record, design: Record, i: int, j: int, apply: bool) -> float:
    """The gain in the log posterior from toggling an edge, with its mirror if the graph is symmetric."""
    gain = chain.edge_odds * (1 - 2 * (chain.parents[i] >> j & 1)) + toggle_edge(chain, design, i, j, apply)
    return gain + toggle_edge(chain, design, j, i, apply) if design.symmetric and i != j else gain


@compile_kernel()
def move_edges(chain: Record, design: Record, i: int) -> None:
    """Toggle one of node i's edges, or exchange one for another, which keeps its rate."""
    n = design.n_nodes
    choice = int(draw_uniform(design) * 2 * n * n)
    j, other = choice % n, choice // n
    if other >= n:
        if accept_move(design, _toggle_pair(chain, design, i, j, False)):
            _toggle_pair(chain, design, i, j, True)
    elif (chain.parents[i] >> j ^ chain.parents[i] >> other) & 1:
        gain = _toggle_pair(chain, design, i, j, True) + _toggle_pair(chain, design, i, other, False)
        _toggle_pair(chain, design, i, other if accept_move(design, gain) else j, True)


@compile_kernel()
def _compute_mean_drive(chain: Record, design: Record) -> float:
    total = 0.0
    for i in range(design.n_nodes):
        total += chain.drive[i]
    return total / design.n_nodes**2


@compile_kernel()
def _compute_log_prior(chain: Record, tables: np.ndarray) -> float:
    """Of (μ, γ, p), from the tables of λ, β and p."""
    lam = 1 - chain.gamma
    if not (0 < chain.mu < lam < 1 and 0 < chain.p < 1):
        return -math.inf
    total = -math.log(lam)
    for k, value in enumerate((lam, chain.mu / lam, chain.p)):
        position = (math.log(value / (1 - value)) / MAX_LOGIT + 1) / 2 * (tables.shape[1] - 1)
        position = min(max(position, 0.0), tables.shape[1] - 1.001)
        total += tables[k, int(position)] + position % 1 * (
            tables[k, int(position) + 1] - tables[k, int(position)]
        )
    return total


@compile_kernel()
def move_parameters(chain: Record, design: Record, tables: np.ndarray) -> None:
    """Random walks in μ, in γ at a fixed mean rate, and in p, each scaled by its conditional spread."""
    n, drive = design.n_nodes, _compute_mean_drive(chain, design)
    on_mu = on_gamma = edges = 0.0
    for i in range(n):
        on_mu += design.precision[i] * design.n_transitions
        spread = chain.square[i] / n**2 + design.n_transitions * (chain.drive[i] / n - drive) ** 2
        on_gamma += design.precision[i] * spread
        edges += popcount(chain.parents[i] & ((2 << i) - 1 if design.symmetric else -1))
    pairs = n * (n + 1) // 2 if design.symmetric else n * n
    prior, fit = _compute_log_prior(chain, tables), evaluate_surrogate(chain, design)
    for move_index in range(5):  # a palindrome, which is reversible
        mu, gamma, p = chain.mu, chain.gamma, chain.p
        step = 7 * (draw_uniform(design) - 0.5)
        if move_index == 2:
            chain.p += step * math.sqrt((edges + 1) * (pairs - edges + 1) / (pairs + 2.0) ** 3)
        elif move_index % 2:
            chain.gamma += step / math.sqrt(on_gamma + 50)
            chain.mu -= drive * (chain.gamma - gamma)
        else:
            chain.mu += step / math.sqrt(on_mu + 50)
        new_prior, new_fit = (
            _compute_log_prior(chain, tables),
            fit if move_index == 2 else evaluate_surrogate(chain, design),
        )
        gain = new_prior + new_fit - prior - fit
        if move_index == 2 and new_prior > -math.inf:
            gain += edges * math.log(chain.p / p) + (pairs - edges) * math.log((1 - chain.p) / (1 - p))
        if accept_move(design, gain):
            prior, fit = new_prior, new_fit
        else:
            chain.mu, chain.gamma, chain.p = mu, gamma, p
    chain.edge_odds = math.log(chain.p / (1 - chain.p))


@compile_kernel()
def _flip_labels(chain: Record, design: Record, j: int, other: int, exchange: bool) -> None:
    """Flip the labels of j and `other`, which may be one node, and perhaps exchange their edges."""
    both = 1 << j | 1 << other
    for i in range(design.n_nodes):
        has_j, has_other = chain.parents[i] >> j & 1, chain.parents[i] >> other & 1 & (j != other)
        for flipped in range(2):
            if has_j:
                toggle_edge(chain, design, i, j, True)
            if has_other:
                toggle_edge(chain, design, i, other, True)
            chain.inhibitory ^= both
            if exchange and not flipped:
                has_j, has_other = has_other, has_j
    chain.inhibitory ^= both


@compile_kernel()
def move_labels(chain: Record, design: Record, tables: np.ndarray) -> None:
    """Flip one label or swap two, and shift μ so that the mean rate stays."""
    n = design.n_nodes
    choice = int(draw_uniform(design) * 3 * n * n)
    j, other, kind = choice % n, choice // n % n, choice // (n * n)
    if kind == 0:
        other = j
    elif not (chain.inhibitory >> j ^ chain.inhibitory >> other) & 1:
        return
    gain = design.labelling[popcount(chain.inhibitory ^ (1 << j | 1 << other))]
    gain -= design.labelling[popcount(chain.inhibitory)]
    if gain == -math.inf:
        return
    exchange = kind == 2 and not design.symmetric
    mu, drive = chain.mu, _compute_mean_drive(chain, design)
    gain -= evaluate_surrogate(chain, design) + _compute_log_prior(chain, tables)
    _flip_labels(chain, design, j, other, exchange)
    chain.mu += chain.gamma * (drive - _compute_mean_drive(chain, design))
    if not accept_move(design, gain + evaluate_surrogate(chain, design) + _compute_log_prior(chain, tables)):
        _flip_labels(chain, design, j, other, exchange)
        chain.mu = mu

"""The sampler of the exact model: runs of surrogate moves, each corrected by the true likelihood."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from bayesbar.data.raster import Raster
from bayesbar.families.mean_field.posterior.coordinates import Point
from bayesbar.families.mean_field.posterior.inputs import FitInputs
from bayesbar.families.mean_field.posterior.surrogate import (
    CHAIN,
    DESIGN,
    Record,
    accept_move,
    draw_uniform,
    evaluate_surrogate,
    move_edges,
    move_labels,
    move_parameters,
    toggle_edge,
)
from bayesbar.inference.linking import call_isolated
from bayesbar.support.kernels import VECTOR_MATH, compile_kernel, popcount

_ALL_VARIABLES, _PARAMETERS, _LABELS = -1, -2, -3  # what a run may move, besides one row
_ANNEALING_STAGES, _ANNEALING_SWEEPS = 60, 40
_WARM_UP_DRAWS = 100
_BLOCK_DRAWS = 50
_SITES_PER_MOVE = 60  # the exact likelihood of so many sites costs about one surrogate move


@dataclass(frozen=True, eq=False)
class ExactSampler:
    """Call it with a generator for an infinite chain of draws. `from_inputs` builds it."""

    inputs: FitInputs
    starts: Point
    design: np.ndarray
    transitions: np.ndarray  # rows: the past as bits, the future as bits, and how often the pair occurs
    tables: np.ndarray

    @classmethod
    def from_inputs(cls, inputs: FitInputs, raster: Raster, rng: np.random.Generator) -> ExactSampler:
        counts, n = inputs.counts, inputs.counts.n_nodes
        pairs, design = counts.get_pair_counts(), np.zeros(1, DESIGN)
        future = pairs.future_counts / counts.n_transitions
        design["gram"][0, :n, :n], design["cross"][0, :n, :n] = counts.centred_products()
        design["past"][0, :n], design["future"][0, :n] = pairs.past_counts / counts.n_transitions, future
        starts = inputs.compute_point(inputs.build_approximation("auto", rng).particles)
        explained = np.median((1 - starts.lam) ** 2 * starts.p) / n
        design["precision"][0, :n] = 1 / (future * (1 - future) * (1 - explained) + 1 / counts.n_transitions)
        design["labelling"][0, : n + 1] = _tabulate_labelling_prior(inputs)[::-1]
        design["n_transitions"], design["n_nodes"] = counts.n_transitions, n
        design["symmetric"], design["run_length"] = inputs.symmetric, n * n

        words = np.zeros((raster.n_steps, 8), np.uint8)
        words[:, : (n + 7) // 8] = np.packbits(raster.x, axis=1, bitorder="little")
        states, rows = words.view("<u8")[:, 0], raster.past_rows
        joined, repeats = np.unique(states[rows] | states[rows + 1] << np.uint64(32), return_counts=True)
        transitions = np.array([joined & np.uint64(2**32 - 1), joined >> np.uint64(32), repeats], np.uint32)
        tables = np.array([inputs.priors[name].table for name in ("lam", "beta", "p")])
        return cls(inputs, starts, design, transitions, tables)

    def iterate_blocks(self, rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
        """Consecutive draws of every variable, `_BLOCK_DRAWS` at a time, after warm-up."""
        n, priors = self.inputs.counts.n_nodes, self.inputs.priors
        chains, design = self._initialize_states(rng), self.design.copy()
        design["key"] = rng.integers(2**63)
        relabel = self.inputs.excitatory is None
        for inverse_temperature in np.geomspace(
            min(10 / design["n_transitions"][0], 1), 1, _ANNEALING_STAGES
        ):
            design["precision"] = inverse_temperature * self.design["precision"]
            call_isolated(_anneal_graph, chains, design, self.tables, relabel)
        size, bits = _WARM_UP_DRAWS, np.arange(n)
        while True:
            draws = np.empty(size, CHAIN)
            call_isolated(
                _advance_chain,
                chains,
                design,
                self.transitions,
                self.tables,
                relabel,
                size == _WARM_UP_DRAWS,
                draws,
            )
            if size == _BLOCK_DRAWS:
                excitatory = 1 - (draws["inhibitory"][:, None] >> bits & 1)
                block = {
                    "mu": draws["mu"].copy(),
                    "lam": 1 - draws["gamma"],
                    "beta": draws["mu"] / (1 - draws["gamma"]),
                    "p": draws["p"].copy(),
                    "excitatory": excitatory,
                    "theta": draws["parents"][:, :n, None] >> bits & 1,
                    "log_likelihood": draws["exact"].sum(axis=1),
                }
                if "r_plus" in priors:
                    block["r_plus"] = self.inputs.draw_r_plus(excitatory.sum(axis=1), rng)
                yield block
            size = _BLOCK_DRAWS

    def __call__(self, rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
        for block in self.iterate_blocks(rng):
            block["edges"] = block["theta"][:, *np.tril_indices(self.inputs.counts.n_nodes)]  # if symmetric
            for draw in range(_BLOCK_DRAWS):
                yield {name: values[draw] for name, values in block.items()}

    def _initialize_states(self, rng: np.random.Generator) -> np.ndarray:
        """The current state and a backup, at a draw of the approximate posterior and an empty graph."""
        n, starts, chains = self.inputs.counts.n_nodes, self.starts, np.zeros(2, CHAIN)
        k = rng.integers(len(starts.p))
        chains["mu"], chains["gamma"], chains["p"] = starts.mu[k], 1 - starts.lam[k], starts.p[k]
        chains["edge_odds"] = math.log(starts.p[k] / (1 - starts.p[k]))
        excitatory = self.inputs.excitatory
        if excitatory is None:
            share = self.inputs.share or math.ceil(starts.r_plus[k] * n) / n
            excitatory = rng.permutation(n) < round(share * n)
        chains["inhibitory"] = ~excitatory @ (1 << np.arange(n))
        return chains


def _tabulate_labelling_prior(inputs: FitInputs) -> np.ndarray:
    """By the number of excitatory nodes, which is ⌈r₊N⌉."""
    n = inputs.counts.n_nodes
    counts = np.arange(n + 1)
    if inputs.share is not None:
        return np.where(counts == round(inputs.share * n), 0, -np.inf)
    with np.errstate(divide="ignore"):
        masses = np.log(np.diff(inputs.priors["r_plus"].compute_cdf(counts / n), prepend=0))
    return np.asarray(masses + gammaln(counts + 1) + gammaln(n - counts + 1))


@compile_kernel()
def _run_moves(
    chain: Record, design: Record, tables: np.ndarray, relabel: bool, scope: int, n_moves: int
) -> None:
    n = design.n_nodes
    for _ in range(n_moves):
        row = scope
        if scope == _ALL_VARIABLES:
            # A sweep is N² moves: 3 of the parameters, 3 of the labels, and the rest of edges.
            choice = int(draw_uniform(design) * (n * n + 6)) - 6
            row = choice % n if choice >= 0 else _PARAMETERS if choice < -3 else _LABELS
        if row >= 0:
            move_edges(chain, design, row)
        elif row == _PARAMETERS:
            move_parameters(chain, design, tables)
        elif relabel:
            move_labels(chain, design, tables)


@compile_kernel()
def _anneal_graph(chains: np.ndarray, designs: np.ndarray, tables: np.ndarray, relabel: bool) -> None:
    """Fit the graph and the labels to the starting parameters, under the surrogate alone."""
    chain, design = chains[0], designs[0]
    for _ in range(_ANNEALING_SWEEPS):
        for scope in range(design.n_nodes):
            _run_moves(chain, design, tables, relabel, scope, design.n_nodes)
        _run_moves(chain, design, tables, relabel, np.int64(_LABELS), design.n_nodes // 2)


@compile_kernel()
def _advance_chain(
    chains: np.ndarray,
    designs: np.ndarray,
    transitions: np.ndarray,
    tables: np.ndarray,
    relabel: bool,
    adapt: bool,
    draws: np.ndarray,
) -> None:
    """Fill `draws`. With `adapt`, shorten the runs that move everything until half are accepted."""
    chain, previous, design = chains[0], chains[1], designs[0]
    n = design.n_nodes
    logs = np.empty(2 * n + 2)
    _recompute_sums(chain, design)
    for i in range(n):
        chain.exact[i] = _compute_row_log_likelihood(chain, i, transitions, logs)
    # p moves by 1/N in a sweep of N² moves, so crossing its range takes of the order of N² sweeps.
    max_run_length = (4 + n * n // 12) * n * n
    correction = n * transitions.shape[1] / _SITES_PER_MOVE
    for draw in range(len(draws)):
        n_runs = max(int(2.5 * max_run_length / (design.run_length + correction)), 2)
        for run_index in range(-n_runs - 2, n):
            scope, n_moves = run_index, n  # one row, which works however poor the surrogate is
            if run_index < -2:
                scope, n_moves = _ALL_VARIABLES, int(min(design.run_length, max_run_length))
            elif run_index < 0:
                scope, n_moves = _PARAMETERS if run_index == -1 else _LABELS, 2
            chains[1] = chains[0]
            _run_moves(chain, design, tables, relabel, scope, n_moves)
            gain = evaluate_surrogate(previous, design) - evaluate_surrogate(chain, design)
            for i in range(n):
                if scope < 0 or chain.parents[i] != previous.parents[i]:
                    chain.exact[i] = _compute_row_log_likelihood(chain, i, transitions, logs)
                    gain += chain.exact[i] - previous.exact[i]
            accepted = accept_move(design, gain)
            if not accepted:
                chains[0] = chains[1]
            if adapt and scope == _ALL_VARIABLES:
                factor = 1.1 if accepted else 1 / 1.1
                design.run_length = min(max(design.run_length * factor, n), max_run_length)
        draws[draw] = chains[0]


@compile_kernel()
def _recompute_sums(chain: Record, design: Record) -> None:
    """Rebuild the running sums, in which rounding errors accumulate."""
    for i in range(design.n_nodes):
        parents = chain.parents[i]
        chain.parents[i], chain.square[i], chain.overlap[i], chain.drive[i] = 0, 0.0, 0.0, 0.0
        for j in range(design.n_nodes):
            chain.field[i, j] = 0.0
        for j in range(design.n_nodes):
            if parents >> j & 1:
                toggle_edge(chain, design, i, j, True)


@compile_kernel(fastmath=VECTOR_MATH)
def _compute_row_log_likelihood(chain: Record, i: int, transitions: np.ndarray, logs: np.ndarray) -> float:
    """Node i's log-likelihood, which depends on a state only through its number of activating parents."""
    n = len(logs) // 2 - 1
    for n_active in range(popcount(chain.parents[i]) + 1):
        probability = chain.mu + chain.gamma * n_active / n
        logs[2 * n_active], logs[2 * n_active + 1] = math.log1p(-probability), math.log(probability)
    parents, inhibitory, total = np.uint64(chain.parents[i]), np.uint64(chain.inhibitory), 0.0
    for t in range(transitions.shape[1]):
        n_active = popcount(parents & (np.uint64(transitions[0, t]) ^ inhibitory))
        outcome = np.uint64(transitions[1, t]) >> np.uint64(i) & np.uint64(1)
        total += transitions[2, t] * logs[n_active + n_active + outcome]
    return total

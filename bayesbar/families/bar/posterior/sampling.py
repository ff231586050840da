"""Runs the chains of a BAR fit on threads, for as long as their mixing calls for."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from bayesbar.families.bar.posterior.chain import TUNING_STAGES, Chain, FitInputs, choose_initial_thinning
from bayesbar.families.bar.posterior.trace import Trace
from bayesbar.families.bar.prior import HYPERPARAMETERS
from bayesbar.inference.diagnostics import compute_diagnostics
from bayesbar.support.progress import track_progress
from bayesbar.support.randomness import create_generator
from bayesbar.support.resources import map_in_threads

_BATCH_WORK = 2e8  # of one chain between progress updates and checks for Ctrl-C
_BATCH_VALUES = 2**21
_BASE_DRAW_BUDGET = 2e6  # work per draw that a second run may always spend
_EXTENDED_DRAW_BUDGET = 5e7  # and that it may spend if that should be enough, in at most four sweeps
_MAX_EXTENDED_THIN = 4
_TARGET_EFFICIENCY = 0.6  # effective draws per draw, at which R-hat seldom passes 1.01 by chance
_MAX_STORED_WEIGHTS = 2**25  # weights, at 8 bytes each


def sample_posterior(
    inputs: FitInputs,
    nodes: pd.Index,
    *,
    draws: int,
    chains: int,
    thin: int | None,
    keep_weights: bool,
    seed: int,
    progress: bool,
) -> Trace:
    """Tune and draw. Unless `thin` is given, chains that mixed poorly go on to a longer second run."""
    markov_chains = [Chain(inputs, create_generator(seed, "bar", index)) for index in range(chains)]
    with track_progress("Tuning", sum(TUNING_STAGES), progress) as advance:
        for stage in TUNING_STAGES:
            map_in_threads(partial(Chain.tune, stage=stage), markov_chains)
            advance(stage)

    run = partial(_run_chains, markov_chains, nodes, inputs.prior.dense, draws, keep_weights, progress)
    if thin is not None:
        return run(thin, "Sampling")
    trace = run(choose_initial_thinning(_get_mean_sweep_cost(markov_chains)), "Sampling")
    if longer := _choose_longer_thinning(trace, _get_mean_sweep_cost(markov_chains)):
        del trace
        return run(longer, f"Sampling again with {longer} sweeps per draw")
    return trace


def _get_mean_sweep_cost(markov_chains: list[Chain]) -> float:
    return float(np.mean([markov_chain.sweep_cost for markov_chain in markov_chains]))


def _choose_longer_thinning(trace: Trace, sweep_cost: float) -> int | None:
    """The sweeps per draw for a second run, if one is needed and worth its time."""
    diagnostics = compute_diagnostics(trace.scalars | trace.get_monitored_draws(), 0)
    if diagnostics["converged"]:
        return None
    min_ess = max(float(np.minimum(diagnostics["ess_bulk"], diagnostics["ess_tail"]).min()), 1.0)
    required_thin = trace.thin * max(
        math.ceil(_TARGET_EFFICIENCY * trace.scalars["coupling"].size / min_ess), 2
    )
    max_thin = int(_BASE_DRAW_BUDGET / sweep_cost)
    if required_thin <= 2 * (
        extended_thin := min(int(_EXTENDED_DRAW_BUDGET / sweep_cost), _MAX_EXTENDED_THIN)
    ):
        max_thin = max(max_thin, extended_thin)
    return min(required_thin, max_thin) if max_thin >= 2 * trace.thin else None


def _run_chains(
    markov_chains: list[Chain],
    nodes: pd.Index,
    dense: bool,
    draws: int,
    keep_weights: bool,
    progress: bool,
    thin: int,
    description: str,
) -> Trace:
    n, burn_in = len(nodes), draws // 10
    n_edges = sum(np.count_nonzero(markov_chain.rows[:, :-1]) for markov_chain in markov_chains)
    stride = 1 if keep_weights else min(1 + int(n_edges) * draws // _MAX_STORED_WEIGHTS, draws // 10)
    baseline, scalars = np.empty((len(markov_chains), draws, n)), np.empty((len(markov_chains), draws, 4))
    stored: list[list[sparse.csr_array]] = [[] for _ in markov_chains]

    def record_batch(start: int, size: int, chain: int) -> None:
        rows, hyperparameters = markov_chains[chain].draw(size, thin)
        if start >= 0:
            weights, batch = rows[..., :-1], (chain, slice(start, start + size))
            baseline[batch] = rows[..., -1]
            scalars[batch] = np.column_stack([np.abs(weights).sum(axis=2).mean(axis=1), hyperparameters])
            kept = weights[-start % stride :: stride].reshape(-1, n * n)
            stored[chain].append(sparse.csr_array(kept.astype(np.float32)))

    with track_progress(description, burn_in + draws, progress) as advance:
        _run_in_batches(record_batch, markov_chains, thin, -burn_in, 0, advance)
        _run_in_batches(record_batch, markov_chains, thin, 0, draws, advance)
    weights = sparse.vstack([batch for batches in stored for batch in batches], format="csr")
    stored.clear()
    names = ("coupling", *(() if dense else HYPERPARAMETERS))
    return Trace(
        nodes,
        {name: scalars[..., k] for k, name in enumerate(names)},
        baseline,
        weights.tocsc(),
        thin,
        stride,
    )


def _run_in_batches(
    record_batch: Callable[[int, int, int], None],
    markov_chains: list[Chain],
    thin: int,
    start: int,
    stop: int,
    advance: Callable[[int], None],
) -> None:
    while start < stop:
        max_batch_size = min(
            _BATCH_WORK / (thin * _get_mean_sweep_cost(markov_chains)),
            _BATCH_VALUES / markov_chains[0].rows.size,
        )
        size = min(math.ceil(max_batch_size), stop - start)
        map_in_threads(partial(record_batch, start, size), range(len(markov_chains)))
        start += size
        advance(size)

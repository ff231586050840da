"""Draws from each mean-field posterior, in one layout."""

from typing import NamedTuple

import numpy as np

from bayesbar.data.raster import as_raster
from bayesbar.families.mean_field.posterior.approximate_model import sample_approximate
from bayesbar.families.mean_field.posterior.coordinates import Point
from bayesbar.families.mean_field.posterior.edgewise import average_network, evaluate_edges
from bayesbar.families.mean_field.posterior.exact_chain import ExactSampler
from bayesbar.families.mean_field.posterior.inputs import FitInputs
from bayesbar.families.mean_field.posterior.labels import compute_collapsed_labels
from bayesbar.families.mean_field.posterior.lagged.coordinates import LaggedPoint
from bayesbar.families.mean_field.posterior.lagged.network import compute_lagged_network
from bayesbar.families.mean_field.posterior.lagged.posterior import LaggedPosterior
from bayesbar.families.mean_field.posterior.likelihood import compute_log_likelihood
from bayesbar.families.mean_field.posterior.mean_network import WeightDraws, sum_exact_networks
from bayesbar.inference.linking import call_isolated
from bayesbar.support.progress import track_progress
from bayesbar.support.randomness import create_generator
from bayesbar.support.resources import map_in_threads

_NETWORK_DRAWS = 64  # over which the probabilities of labels and edges are averaged


class Sample(NamedTuple):
    likelihood: str
    reason: str
    posterior: dict[str, np.ndarray]  # each (chain, draw), like the next three
    share: np.ndarray
    log_likelihood: np.ndarray | None
    statistics: dict[str, np.ndarray]
    excitatory: np.ndarray
    edges: np.ndarray | None
    exceeded_work_limit: bool
    # For prediction. The exact sampler gives the mean (target, source) weights, with a column of baselines.
    weights: WeightDraws | np.ndarray


def sample_paper(
    inputs: FitInputs, likelihood: str, draws: int, chains: int, seed: int, progress: bool
) -> Sample:
    """Under the paper's model with every node observed."""
    if likelihood == "exact":
        return sample_exact(inputs, draws, chains, seed, progress)
    rng = create_generator(seed, "pilot")
    approximation = inputs.build_approximation(likelihood, rng)
    point, result = sample_approximate(inputs, approximation, draws, chains, seed, progress)
    posterior = {name: getattr(point, name) for name in ("mu", *inputs.priors)}
    if inputs.share is None:  # the likelihood depends only on the count
        count = np.ceil(point.r_plus * inputs.counts.n_nodes)
        posterior["r_plus"] = inputs.draw_r_plus(count, rng)

    selected, edges = select_network_draws(point), None
    if approximation.name == "edgewise":
        by_draw = (call_isolated(evaluate_edges, *draw, approximation.summary)[2:] for draw in selected)
        labels, edges = average_network(by_draw, inputs.symmetric)
    elif inputs.excitatory is None:
        labels = compute_collapsed_labels(inputs.spectrum, *np.ascontiguousarray(selected.T[1:]))
    else:
        labels = inputs.excitatory.astype(float)
    return Sample(
        approximation.name,
        approximation.reason,
        posterior,
        np.broadcast_to(point.kernel_arguments[3], point.p.shape),
        compute_log_likelihood(point, approximation.summary) if inputs.has_informative_prior else None,
        result.statistics,
        labels,
        edges,
        result.exceeded_work_limit,
        WeightDraws(np.zeros(1), selected[:, 1] / inputs.counts.n_nodes, selected[:, 2]),
    )


def sample_lagged(
    lagged: LaggedPosterior, likelihood: str, draws: int, chains: int, seed: int, progress: bool
) -> tuple[Sample, LaggedPoint, float]:
    """The sample, its points in full, and the collapsed likelihood's log evidence."""
    inputs = lagged.inputs
    approximation = lagged.build_approximation(likelihood, create_generator(seed, "pilot"))
    point, result = sample_approximate(lagged, approximation, draws, chains, seed, progress)
    assert isinstance(point, LaggedPoint)
    selected, n_nodes = select_network_draws(point), inputs.counts.n_nodes
    sample = Sample(
        approximation.name,
        approximation.reason,
        {name: getattr(point, name) for name in ("mu", *inputs.priors)},
        np.broadcast_to(point.r_plus, point.p.shape),
        compute_log_likelihood(point, approximation.summary) if inputs.has_informative_prior else None,
        result.statistics,
        *compute_lagged_network(lagged, approximation, selected),
        result.exceeded_work_limit,
        WeightDraws(selected[:, 0] / n_nodes, selected[:, 1] / n_nodes, selected[:, 2]),
    )
    return sample, point, approximation.log_evidence


def select_network_draws(point: Point | LaggedPoint) -> np.ndarray:
    """(draw, kernel argument), evenly spaced over all chains."""
    arguments = np.stack(np.broadcast_arrays(*point.kernel_arguments), axis=-1).reshape(-1, 4)
    return arguments[np.linspace(0, len(arguments) - 1, _NETWORK_DRAWS).astype(int)]


def sample_exact(inputs: FitInputs, draws: int, chains: int, seed: int, progress: bool) -> Sample:
    sampler = ExactSampler.from_inputs(inputs, as_raster(inputs.raster), create_generator(seed, "pilot"))
    with track_progress("Sampling", chains * draws, progress) as advance:

        def run_chain(chain: int) -> dict[str, np.ndarray]:
            kept, edges, network, remaining = [], np.zeros(()), np.zeros(()), draws
            for block in sampler.iterate_blocks(create_generator(seed, "chain", chain)):
                block = {name: values[:remaining] for name, values in block.items()}
                network = network + sum_exact_networks(block)
                edges = edges + block.pop("theta").sum(axis=0)
                kept.append(block)
                advance(len(block["p"]))
                if not (remaining := remaining - len(block["p"])):
                    break
            joined = {name: np.concatenate([block[name] for block in kept]) for name in kept[0]}
            return joined | {"theta": edges / draws, "network": network / draws}

        runs = map_in_threads(run_chain, range(chains))
    values = {name: np.array([chain[name] for chain in runs]) for name in runs[0]}
    return Sample(
        "exact",
        "It was asked for.",
        {name: values[name] for name in ("mu", *inputs.priors)},
        values["excitatory"].mean(axis=2),
        values["log_likelihood"] if inputs.has_informative_prior else None,
        {},
        values["excitatory"].mean(axis=(0, 1)),
        values["theta"].mean(axis=0),
        exceeded_work_limit=False,
        weights=values["network"].mean(axis=0),
    )

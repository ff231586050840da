"""The Cramér–Rao bound of an oracle that knows a BAR network's graph."""

import numpy as np

from bayesbar.families.bar import theory
from bayesbar.simulation.protocols import Process
from bayesbar.simulation.simulate import simulate
from bayesbar.support.errors import InputError

_SIMULATED_STEPS = 50_000
MAX_IN_DEGREE = 200  # the simulated information's inverse is too large by about in-degree / steps
_MIN_VARIANCE = 1e-12  # of a node given its parents; at 0 the information is infinite


def compute_oracle_variances(process: Process) -> dict[str, float]:
    """The oracle's least mean squared Frobenius error from one transition, with and without the baselines.

    A row's Fisher information is E[z zᵀ/(π(1 − π))], where z holds the node's true parents and 1.
    """
    truth, n = process.get_truth(), process.n_nodes
    weights, baseline = np.asarray(truth.get_weights()), np.asarray(truth.get_baseline())
    if (in_degree := int(np.count_nonzero(weights, axis=1).max())) > MAX_IN_DEGREE:
        raise InputError(
            f"The oracle's bound takes in-degrees up to {MAX_IN_DEGREE}, and a node has {in_degree:,}. "
            "Use a sparser network."
        )
    if n <= theory.MAX_ENUMERATED_NODES:
        states, masses = theory.enumerate_states(n), theory.compute_stationary_law(weights, baseline)
    else:
        states = simulate(process, _SIMULATED_STEPS, seed=0)["x"].values
        masses = np.full(len(states), 1 / len(states))
    weight_variance = baseline_variance = 0.0
    for row, intercept in zip(weights, baseline, strict=True):
        parents = np.flatnonzero(row)
        regressors = np.c_[states[:, parents], np.ones(len(states))]
        probabilities = regressors @ np.r_[row[parents], intercept]
        precisions = masses / np.maximum(probabilities * (1 - probabilities), _MIN_VARIANCE)
        information = (regressors.T * precisions) @ regressors
        if np.linalg.matrix_rank(information, hermitian=True) < len(information):
            raise InputError(
                "A node's parents are constant or copy one another, so its weights are not identifiable. "
                "Keep every probability inside (0, 1)."
            )
        variances = np.diag(np.linalg.inv(information))
        weight_variance += variances[:-1].sum()
        baseline_variance += variances[-1]
    return {
        "network_oracle_variance": float(weight_variance + baseline_variance),
        "weights_oracle_variance": float(weight_variance),
    }

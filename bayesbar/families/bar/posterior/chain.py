"""One Markov chain over BAR networks: its start, its tuning and its draws."""

from dataclasses import dataclass

import numpy as np

from bayesbar.data.raster import Raster
from bayesbar.data.statistics import statistics, validate_informative
from bayesbar.families.bar.estimators.design import project_rows
from bayesbar.families.bar.likelihood import Transitions, group_transitions, shrink_to_interior
from bayesbar.families.bar.posterior.surrogate import build_surrogate
from bayesbar.families.bar.posterior.sweeps import run_sweeps
from bayesbar.families.bar.prior import BARPrior
from bayesbar.inference.least_squares import LeastSquares
from bayesbar.support.errors import InputError
from bayesbar.support.resources import require_memory

MAX_NODES = 1_000  # a sweep visits N² edges
TUNING_STAGES = (0, 0, 1, 2, 4, 8, 16)  # sweeps between the draws of each stage; 0 follows the surrogate
_STAGE_DRAWS = 8
_MIN_EXACT_PROBABILITY = 0.03  # lets a row leave regions where the surrogate is inaccurate
_INITIAL_DRAW_COST = 2e5  # work so small that storing and summarising a draw costs about as much
_MAX_INITIAL_THIN = 20


@dataclass(frozen=True, eq=False)
class FitInputs:
    """What all the chains of a fit share. Build one with `prepare_fit_inputs`."""

    prior: BARPrior
    transitions: Transitions
    least_squares: LeastSquares
    estimated_rows: np.ndarray  # where the surrogate is first expanded
    independent_rows: np.ndarray  # the network without edges


def validate_size(raster: Raster) -> None:
    """Refuse data that are too large, or that hold nothing to learn from."""
    n = raster.n_nodes
    if n > MAX_NODES:
        raise InputError(
            f"A BAR posterior takes at most {MAX_NODES:,} nodes, not {n:,}. Time must run down the rows. "
            "Use fewer nodes, indirect_ml or fit_mean_field."
        )
    validate_informative(raster)
    require_memory(12 * raster.x.size, "A BAR posterior", "Use fewer nodes or rows, or indirect_ml.")


def prepare_fit_inputs(raster: Raster, prior: BARPrior) -> FitInputs:
    """Compute the transition records and the starting rows that the chains share."""
    fit = LeastSquares(statistics(raster))
    estimate = project_rows(fit.weights, fit.baseline, prior.signed)
    estimated, independent = (shrink_to_interior(*estimate, raster, amount) for amount in (0.03, 1.0))
    return FitInputs(prior, group_transitions(raster), fit, estimated, independent)


class Chain:
    """A chain from a random start. Call `tune` with each of `TUNING_STAGES`, and then `draw`."""

    def __init__(self, inputs: FitInputs, rng: np.random.Generator) -> None:
        self._inputs, self._rng = inputs, rng
        # From an empty row, wrong parents can exhaust the weight budget that the true one needs.
        shrinkage = rng.uniform(0.05, 0.3)
        self.rows = (1 - shrinkage) * inputs.estimated_rows + shrinkage * inputs.independent_rows
        n = len(self.rows)
        self._hyperparameters = np.array(inputs.prior.draw_hyperparameters(rng))
        if inputs.prior.dense:
            weight_budget = shrinkage * (1 - inputs.independent_rows[:, -1:])
            self.rows[:, :-1] += weight_budget * (1 - rng.random((n, n))) / (2 * n)
        else:  # a dense start needs a long burn-in in a large network
            self._hyperparameters[0] = rng.uniform(0.05, 0.95) * min(10 / n, 1)
        self._reference, self._values, self._exact_probability = (
            inputs.estimated_rows,
            np.empty(n),
            np.zeros(n),
        )
        self.acceptance = np.zeros(n)  # of whole rows, in the last call
        self.sweep_cost = 0.0

    def tune(self, stage: int) -> None:
        """Expand the surrogate about the last stage's mean, and update each row's `_exact_probability`."""
        self._surrogate = build_surrogate(self._inputs.transitions, self._reference)
        if stage == 0:
            self._run_surrogate_sweeps()
            # Staying well inside the bounds keeps the next expansion's curvature moderate.
            self._reference = 0.97 * self.rows + 0.03 * self._inputs.independent_rows
        else:
            self._reference = self.draw(_STAGE_DRAWS, stage)[0].mean(axis=0)
            self._exact_probability = np.clip(2 * (0.7 - self.acceptance), _MIN_EXACT_PROBABILITY, 1)

    def _run_surrogate_sweeps(self) -> None:
        """Accept every proposal. Far from the mode the exact likelihood would refuse nearly all."""
        for _ in range(_STAGE_DRAWS):
            self._values[:] = -np.inf
            self.draw(1, 1)

    def draw(self, n_draws: int, thin: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows (draw, target, source + 1) and hyperparameters (draw, 3), `thin` sweeps apart."""
        rows, hyperparameters, self.acceptance, self.sweep_cost = run_sweeps(
            self._rng,
            self._inputs.transitions,
            self._surrogate,
            self._inputs.prior,
            self._exact_probability,
            self.rows,
            self._values,
            self._hyperparameters,
            n_draws,
            thin,
        )
        return rows, hyperparameters


def choose_initial_thinning(sweep_cost: float) -> int:
    """The number of sweeps per draw that fits in _INITIAL_DRAW_COST."""
    return int(np.clip(_INITIAL_DRAW_COST / sweep_cost, 1, _MAX_INITIAL_THIN))

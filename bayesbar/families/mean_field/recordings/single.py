"""One recording's likelihood of p, its evidence for edges and its checks, from SMC particles alone."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesbar.data.raster import as_raster
from bayesbar.families.mean_field.checks.given_r_plus import check_given_r_plus
from bayesbar.families.mean_field.checks.lagged import run_lagged_checks, run_trials_check
from bayesbar.families.mean_field.checks.paper import run_paper_checks
from bayesbar.families.mean_field.posterior.inputs import Approximation, FitInputs
from bayesbar.families.mean_field.posterior.lagged.groups import MIN_BAYES_FACTOR
from bayesbar.families.mean_field.posterior.lagged.network import compute_lagged_network
from bayesbar.families.mean_field.posterior.lagged.posterior import LaggedPosterior
from bayesbar.families.mean_field.posterior.sampling import select_network_draws
from bayesbar.families.mean_field.recordings.marginal import MarginalDensity
from bayesbar.inference.checks.results import Check
from bayesbar.inference.pooling.fit import RecordingResult
from bayesbar.support.randomness import create_generator


@dataclass(frozen=True, eq=False)
class PreparedRecording:
    """Build one with `from_inputs`."""

    inputs: FitInputs
    posterior: FitInputs | LaggedPosterior
    approximation: Approximation
    seed: int

    @classmethod
    def from_inputs(cls, inputs: FitInputs, seed: int) -> Self:
        posterior = LaggedPosterior.from_inputs(inputs) if inputs.is_lagged else inputs
        return cls(
            inputs, posterior, posterior.build_approximation("auto", create_generator(seed, "pilot")), seed
        )

    def compute_result(self, with_checks: bool) -> RecordingResult:
        density = MarginalDensity(self.posterior, self.approximation)
        return RecordingResult(
            density.tabulate_likelihood(create_generator(self.seed, "marginal")),
            self.approximation.name,
            self.detect_edges(),
            self.run_checks() if with_checks else None,
        )

    def detect_edges(self) -> bool:
        """Whether lagged dependence gives strong evidence of edges, under either assumptions."""
        rng, lagged = create_generator(self.seed, "no edges"), self.posterior
        if isinstance(lagged, LaggedPosterior):
            log_evidence = self.approximation.log_evidence
        else:  # the paper's kernels have no model without edges
            lagged = LaggedPosterior.from_inputs(self.inputs)
            log_evidence = lagged.run_collapsed_pilot(rng).log_evidence
        return bool(log_evidence - lagged.estimate_null_log_evidence(rng) > math.log(MIN_BAYES_FACTOR))

    def run_checks(self) -> list[Check]:
        """The checks of a single fit."""
        inputs, particles = self.inputs, self.approximation.particles
        if isinstance(self.posterior, LaggedPosterior):
            point = self.posterior.compute_point(particles[:, None])
            labels, _ = compute_lagged_network(
                self.posterior, self.approximation, select_network_draws(point)
            )
            checks = run_lagged_checks(self.posterior, point, labels)
        else:
            whole = inputs.compute_point(particles)
            draws = {name: getattr(whole, name) for name in ("mu", *inputs.priors)}
            draws["r_plus"] = np.broadcast_to(whole.share, whole.p.shape)
            checks = run_paper_checks(as_raster(inputs.raster), inputs.counts, draws, inputs.symmetric)
            if len(inputs.counts.trial_lengths) > 1:
                checks.append(run_trials_check(inputs))
        if inputs.share is not None:
            checks.append(check_given_r_plus(self.posterior, create_generator(self.seed, "given r_plus")))
        return checks

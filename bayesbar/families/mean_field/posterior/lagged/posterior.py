"""The lagged posterior of one recording: its likelihood, its SMC particles and the evidence for edges."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesbar.families.mean_field.posterior.coordinates import AffineTransform, Value
from bayesbar.families.mean_field.posterior.inputs import (
    MIN_EDGE_SIGNAL,
    Approximation,
    FitInputs,
    choose_likelihood,
    run_pilot,
)
from bayesbar.families.mean_field.posterior.lagged.collapsed import build_lagged_collapsed_summary
from bayesbar.families.mean_field.posterior.lagged.constants import compute_constants
from bayesbar.families.mean_field.posterior.lagged.coordinates import (
    N_EXTRA_COORDINATES,
    N_OUTPUTS,
    Constants,
    LaggedPoint,
    compute_lagged_point,
)
from bayesbar.families.mean_field.posterior.lagged.edgewise import build_edgewise_summary
from bayesbar.families.mean_field.posterior.lagged.regression import LaggedRegression, regress_on_past
from bayesbar.families.mean_field.posterior.likelihood import compute_log_likelihood
from bayesbar.families.mean_field.posterior.likelihood_op import LaggedTransform
from bayesbar.families.mean_field.posterior.priors import Priors
from bayesbar.families.mean_field.posterior.smc import SMCResult


@dataclass(frozen=True, eq=False)
class LaggedPosterior:
    """Build one with `from_inputs`. It serves the robust assumptions, and the paper's with hidden nodes."""

    inputs: FitInputs
    regression: LaggedRegression
    statistics: Constants

    @classmethod
    def from_inputs(cls, inputs: FitInputs) -> LaggedPosterior:
        robust = inputs.assumptions == "robust"
        regression = regress_on_past(inputs.counts, inputs.spectrum, allow_factors=robust)
        return cls(
            inputs, regression, compute_constants(regression, inputs.share, inputs.n_population, robust)
        )

    @property
    def priors(self) -> Priors:
        return self.inputs.priors

    @property
    def constants(self) -> np.ndarray:
        return np.array(self.statistics, float)

    def build_point(self, whitened: Value, affine: Value) -> LaggedPoint:
        values = LaggedTransform(len(self.priors) + N_EXTRA_COORDINATES)(whitened, affine)
        return LaggedPoint(*(values[index] for index in range(N_OUTPUTS)))

    def compute_point(self, coordinates: np.ndarray) -> LaggedPoint:
        return compute_lagged_point(coordinates, self.statistics)

    @cached_property
    def collapsed_summary(self) -> np.ndarray:
        return build_lagged_collapsed_summary(self.regression, self.inputs.excitatory)

    def run_collapsed_pilot(self, rng: np.random.Generator) -> SMCResult:
        outer = self.inputs.create_initial_transform()
        centre, scales = (
            np.insert(values, 3, np.full(N_EXTRA_COORDINATES, fill))
            for values, fill in ((outer.centre, 0.0), (np.diagonal(outer.scale), 1.0))
        )
        return run_pilot(self, self.collapsed_summary, AffineTransform(centre, np.diag(scales)), rng)

    def build_approximation(self, likelihood: str, rng: np.random.Generator) -> Approximation:
        """Set up "collapsed" or "edgewise", or for "auto" whichever suits the data."""
        summary, (particles, log_evidence) = self.collapsed_summary, self.run_collapsed_pilot(rng)
        point, reason = self.compute_point(particles), "It was asked for."
        weight_variance = point.weight**2 * point.p * (1 - point.p)
        if likelihood == "auto":
            likelihood, reason = choose_likelihood(point.weight, point.p, self.inputs.counts, MIN_EDGE_SIGNAL)
        if likelihood == "edgewise" and not self.regression.is_informative:
            likelihood, reason = "collapsed", "Too few nodes change state for the edgewise likelihood."
        if likelihood == "edgewise":
            summary = build_edgewise_summary(
                self.regression,
                self.inputs.symmetric,
                self.inputs.excitatory,
                float(np.median(weight_variance)),
                (point.offset.min(), point.offset.max()),
            )
            particles = run_pilot(self, summary, AffineTransform.from_samples(particles), rng).particles
        return Approximation(likelihood, reason, summary, particles, log_evidence)

    def estimate_null_log_evidence(self, rng: np.random.Generator) -> float:
        """The log marginal likelihood with every edge's weight set to 0, under the same priors."""
        null = replace(self, statistics=self.statistics._replace(coupling_gain=0.0))
        return null.run_collapsed_pilot(rng).log_evidence

    def replace_inputs(self, inputs: FitInputs) -> LaggedPosterior:
        """The same regression, under other labels or priors."""
        return replace(self, inputs=inputs, statistics=self.statistics._replace(share=inputs.share or 0.0))

    def find_peak(self, rng: np.random.Generator) -> tuple[float, np.ndarray]:
        """The largest collapsed log-likelihood of the particles, less the offset's penalty, and their r₊."""
        point = self.compute_point(self.run_collapsed_pilot(rng).particles)
        values = compute_log_likelihood(point, self.collapsed_summary) - point.offset_score**2 / 2
        return float(values.max()), point.r_plus

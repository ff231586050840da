"""The data and options of one mean-field fit, validated, and the likelihood that suits them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import logit

from bayesbar.data.input_types import RasterOrStatistics
from bayesbar.data.raster import Raster, as_raster
from bayesbar.data.statistics import Statistics, statistics, validate_informative
from bayesbar.families.mean_field.posterior.collapsed import build_collapsed_summary
from bayesbar.families.mean_field.posterior.coordinates import AffineTransform, Point, Value, compute_point
from bayesbar.families.mean_field.posterior.edgewise import build_edgewise_summary
from bayesbar.families.mean_field.posterior.lagged.coordinates import LaggedPoint
from bayesbar.families.mean_field.posterior.likelihood import compute_log_likelihood
from bayesbar.families.mean_field.posterior.priors import PriorLike, Priors, resolve_priors
from bayesbar.families.mean_field.posterior.requirements import MAX_EXACT_NODES
from bayesbar.families.mean_field.posterior.smc import SMCResult, run_smc
from bayesbar.families.mean_field.posterior.spectrum import Spectrum, compute_spectrum
from bayesbar.families.mean_field.theory import ASSUMPTIONS
from bayesbar.simulation.graphs import count_excitatory_nodes, validate_binary_array
from bayesbar.support.errors import (
    InputError,
    validate_boolean,
    validate_choice,
    validate_fraction,
    validate_integer,
)
from bayesbar.support.progress import print_status
from bayesbar.support.resources import require_memory

LIKELIHOODS = ("auto", "collapsed", "edgewise", "exact")
MAX_RANK = 12_000  # of the eigenproblem, whose time is cubic
MAX_EDGEWISE_NODES = 1000  # a column's product of N factors below 2 must not overflow
_MIN_NODES, _MIN_TRANSITIONS = 3, 5
_EDGEWISE_ROWS_PER_NODE = 10  # with fewer, the least-squares weights are far from independent
MIN_EDGE_SIGNAL = 0.25  # the value of bT/N² from which Gaussian rows fail
_LABEL_TOLERANCE = 3  # standard deviations of a sample's count of excitatory nodes
_MIN_EVENTS_PER_EDGE = 1.5  # in sparser data, the edgewise quasi-likelihood is the worse approximation


class Approximation(NamedTuple):
    """An approximate likelihood, why it was chosen, and (coordinate, particle) draws under it."""

    name: str
    reason: str
    summary: np.ndarray
    particles: np.ndarray
    log_evidence: float  # under the collapsed likelihood


class ApproximatePosterior(Protocol):
    """A posterior over a few unbounded coordinates, whose likelihood is a kernel."""

    @property
    def priors(self) -> Priors: ...

    @property
    def constants(self) -> np.ndarray:
        """The numbers that `build_point` needs, which a compiled model takes as data."""

    def build_point(self, whitened: Value, affine: Value) -> Point | LaggedPoint:
        """The point as PyTensor expressions. `affine` holds the constants, the centre and the scale."""

    def compute_point(self, coordinates: np.ndarray) -> Point | LaggedPoint: ...

    def build_approximation(self, likelihood: str, rng: np.random.Generator) -> Approximation: ...


def run_pilot(
    posterior: ApproximatePosterior, summary: np.ndarray, start: AffineTransform, rng: np.random.Generator
) -> SMCResult:
    def compute_log_density(coordinates: np.ndarray) -> np.ndarray:
        point = posterior.compute_point(coordinates)
        log_prior = sum(
            prior.compute_log_density(getattr(point, name)) for name, prior in posterior.priors.items()
        )
        return np.asarray(compute_log_likelihood(point, summary) + log_prior + point.log_jacobian)

    return run_smc(compute_log_density, start, rng)


@dataclass(frozen=True, eq=False)
class FitInputs:
    """Build one with `prepare_fit_inputs`. `share` is ⌈r₊N⌉/N, or None where r₊ is inferred."""

    counts: Statistics
    raster: Raster | None
    share: float | None
    excitatory: np.ndarray | None
    symmetric: bool
    priors: Priors
    assumptions: str
    n_population: int | None
    spectrum: Spectrum

    @property
    def is_lagged(self) -> bool:
        """Whether the posterior is a `LaggedPosterior`, and not this object itself."""
        return self.assumptions == "robust" or self.n_population not in (None, self.counts.n_nodes)

    @property
    def constants(self) -> np.ndarray:
        return np.array([self.counts.n_nodes, self.share or 0])

    def build_point(self, whitened: Value, affine: Value) -> Point:
        size = len(self.priors)
        first = 2 + size
        coordinates = [
            affine[2 + i] + sum(affine[first + size * i + j] * whitened[j] for j in range(i + 1))
            for i in range(size)
        ]
        return compute_point(coordinates, affine[0], None if self.share is None else affine[1], pt)

    def with_paper_assumptions(self) -> FitInputs:
        """These inputs under the paper's assumptions."""
        share, n_nodes = self.share, self.n_population or self.counts.n_nodes
        if self.excitatory is not None and n_nodes == len(self.excitatory):
            share = int(self.excitatory.sum()) / n_nodes
        elif share is not None:
            share = count_excitatory_nodes(n_nodes, share) / n_nodes
        share, excitatory = _resolve_labels(share, self.excitatory, self.counts, n_nodes)
        return replace(self, assumptions="paper", share=share, excitatory=excitatory)

    @property
    def has_informative_prior(self) -> bool:
        return any(prior.distribution is not None for prior in self.priors.values())

    def draw_r_plus(self, count: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draws from the prior of r₊, given that ⌈r₊N⌉ is `count`."""
        prior, n = self.priors["r_plus"], self.counts.n_nodes
        drawn = prior.compute_quantile(
            rng.uniform(prior.compute_cdf((count - 1) / n), prior.compute_cdf(count / n))
        )
        return np.asarray(np.clip(drawn, (count - 1 + 1e-6) / n, count / n))

    def compute_point(self, coordinates: np.ndarray) -> Point:
        return compute_point(coordinates, self.counts.n_nodes, self.share)

    def build_approximation(self, likelihood: str, rng: np.random.Generator) -> Approximation:
        """Set up "collapsed" or "edgewise", or for "auto" whichever suits the data."""
        summary, (particles, log_evidence) = self.run_collapsed_pilot(self.spectrum, rng)
        reason = "It was asked for."
        if likelihood == "auto":
            point = self.compute_point(particles)
            # A rate that sums few edges is not Gaussian either, so small networks switch sooner.
            threshold = MIN_EDGE_SIGNAL * min(self.counts.n_nodes / 100, 1)
            likelihood, reason = choose_likelihood(1 - point.lam, point.p, self.counts, threshold)
        if likelihood == "edgewise":
            summary = build_edgewise_summary(self.counts, self.symmetric, self.excitatory)
            particles = run_pilot(self, summary, AffineTransform.from_samples(particles), rng).particles
        return Approximation(likelihood, reason, summary, particles, log_evidence)

    def run_collapsed_pilot(
        self, spectrum: Spectrum, rng: np.random.Generator
    ) -> tuple[np.ndarray, SMCResult]:
        """The collapsed likelihood's summary, and SMC particles under it."""
        summary = build_collapsed_summary(spectrum, self.symmetric, self.excitatory)
        return summary, run_pilot(self, summary, self.create_initial_transform(), rng)

    def find_peak(self, rng: np.random.Generator) -> tuple[float, np.ndarray]:
        """The largest collapsed log-likelihood among SMC particles, and their excitatory shares."""
        summary, (particles, _) = self.run_collapsed_pilot(self.spectrum, rng)
        point = self.compute_point(particles)
        return float(compute_log_likelihood(point, summary).max()), point.share

    def create_initial_transform(self) -> AffineTransform:
        """About as wide as the prior, except that the mean rate is near the observed one."""
        counts = self.counts
        rates = counts.node_counts / counts.n_steps
        m = rates.mean()
        error = np.sqrt((rates.var() + m * (1 - m) / counts.n_steps) / counts.n_nodes) / (m * (1 - m))
        centre, scale = np.zeros(len(self.priors)), np.ones(len(self.priors))
        centre[0], scale[0] = logit(m), min(2 * error, 1)
        return AffineTransform(centre, np.diag(scale))


def prepare_fit_inputs(
    data: RasterOrStatistics,
    r_plus: float | None,
    likelihood: str,
    symmetric: bool,
    excitatory: ArrayLike | None,
    priors: Mapping[str, PriorLike] | None,
    progress: bool = False,
    assumptions: str | None = "paper",
    n_population: int | None = None,
) -> FitInputs:
    """Validate the arguments, then compute the statistics."""
    validate_choice("likelihood", likelihood, LIKELIHOODS)
    if assumptions is None:
        assumptions = "paper" if likelihood == "exact" else "robust"
    validate_choice("assumptions", assumptions, ASSUMPTIONS)
    symmetric = validate_boolean("symmetric", symmetric)
    source = data if isinstance(data, Statistics) else as_raster(data)
    validate_informative(source, _MIN_NODES, _MIN_TRANSITIONS)
    raster = source if isinstance(source, Raster) else None
    n_nodes, n = source.n_nodes, source.n_steps - len(source.trial_lengths)
    _validate_size(likelihood, n_nodes, n, raster is not None)

    if n_population is not None:
        n_population = validate_integer(
            "n_population, which counts the observed nodes too,", n_population, n_nodes
        )
    if likelihood == "exact" and (assumptions == "robust" or n_population not in (None, n_nodes)):
        raise InputError(
            'likelihood="exact" assumes the paper\'s model with every node observed. Use likelihood="auto", '
            "or leave out assumptions and n_population."
        )
    population = n_population or (n_nodes if assumptions == "paper" else None)
    share, excitatory = _resolve_labels(r_plus, excitatory, source, population)
    resolved = resolve_priors(priors, infer_r_plus=share is None)
    is_slow = n_nodes * min(n, n_nodes) * (n / 30 + n_nodes) > 1e10  # seconds of counting and algebra
    print_status(f"Summarising {n_nodes:,} nodes over {source.n_steps:,} steps.", progress and is_slow)
    counts = statistics(source, pairs=n >= n_nodes or likelihood == "exact")
    spectrum = compute_spectrum(counts, raster)
    return FitInputs(
        counts, raster, share, excitatory, symmetric, resolved, assumptions, n_population, spectrum
    )


def _resolve_labels(
    r_plus: float | None, excitatory: ArrayLike | None, source: Raster | Statistics, n_population: int | None
) -> tuple[float | None, np.ndarray | None]:
    """The excitatory share of the whole network and the labels of the observed nodes, where known."""
    n_nodes, share = source.n_nodes, None if r_plus is None else validate_fraction("r_plus", r_plus)
    if share is not None and n_population is not None:
        share = count_excitatory_nodes(n_population, share) / n_population
    if excitatory is None:
        return share, np.full(n_nodes, share == 1) if share in (0, 1) else None
    excitatory = _align_labels(excitatory, source)
    if share is None:
        return int(excitatory.sum()) / n_nodes, excitatory
    # The observed nodes of a larger network are a sample, whose share may differ by chance.
    count = count_excitatory_nodes(n_nodes, share)
    tolerance = 0 if n_population == n_nodes else _LABEL_TOLERANCE * np.sqrt(n_nodes * share * (1 - share))
    if abs(excitatory.sum() - count) > tolerance:
        raise InputError(
            f"r_plus = {r_plus} means {count} excitatory nodes, but {excitatory.sum()} are labelled so. "
            "Leave out r_plus."
        )
    return share, excitatory


def _align_labels(excitatory: ArrayLike, source: Raster | Statistics) -> np.ndarray:
    """Labels that carry node names are matched by name."""
    if isinstance(excitatory, xr.DataArray) and excitatory.ndim == 1 and excitatory.indexes:
        excitatory = excitatory.to_series()
    if isinstance(excitatory, pd.Series | pd.DataFrame):
        if set(excitatory.index) != set(source.nodes) or not excitatory.index.is_unique:
            raise InputError("excitatory must name the same nodes as the data, or be a plain array.")
        excitatory = excitatory.reindex(source.nodes)
    return validate_binary_array("excitatory", excitatory, (source.n_nodes,))


def choose_likelihood(
    coupling: np.ndarray, p: np.ndarray, counts: Statistics, threshold: float
) -> tuple[str, str]:
    """The likelihood that suits the data, and why. `coupling` holds draws of an edge's weight times K."""
    n_nodes, n_transitions = counts.n_nodes, counts.n_transitions
    strength = np.quantile(coupling**2 * p * (1 - p), 0.05) * n_transitions / n_nodes**2
    measure = (
        f"the 5% quantile of (1 − λ)²p(1 − p)T/N² is {strength:.2g}, against a threshold of {threshold:.2g}."
    )
    if strength < threshold:
        return "collapsed", f"Single edges do not show: {measure}"
    ones = counts.node_counts.sum()
    events_per_edge = min(ones, n_nodes * counts.n_steps - ones) * np.median(coupling) / n_nodes**2
    if events_per_edge < _MIN_EVENTS_PER_EDGE:
        return "collapsed", (
            f"Single edges do not show: an edge passes on about {events_per_edge:.2g} events in the whole "
            f"recording, against a threshold of {_MIN_EVENTS_PER_EDGE}."
        )
    if limit_message := _describe_edgewise_limit(n_nodes, n_transitions):
        return "collapsed", f"Single edges show: {measure} {limit_message} The intervals may be too narrow."
    return "edgewise", f"Single edges show: {measure}"


def _describe_edgewise_limit(n_nodes: int, n_transitions: int) -> str:
    if n_nodes > MAX_EDGEWISE_NODES:
        return f"The edgewise likelihood takes at most {MAX_EDGEWISE_NODES:,} nodes, not {n_nodes:,}."
    if n_transitions < (minimum := _EDGEWISE_ROWS_PER_NODE * n_nodes):
        return (
            f"The edgewise likelihood needs {minimum:,} transitions for these nodes, not {n_transitions:,}."
        )
    return ""


def _validate_size(likelihood: str, n_nodes: int, n_transitions: int, has_raster: bool) -> None:
    if likelihood == "exact" and n_nodes > MAX_EXACT_NODES:
        raise InputError(
            f"The exact likelihood takes at most {MAX_EXACT_NODES} nodes, not {n_nodes:,}. "
            'Use likelihood="auto".'
        )
    if likelihood == "exact" and not has_raster:
        raise InputError('The exact likelihood needs the raster, not its statistics. Use likelihood="auto".')
    if likelihood == "edgewise" and (limit_message := _describe_edgewise_limit(n_nodes, n_transitions)):
        raise InputError(f'{limit_message} Use likelihood="auto".')
    rank = min(n_nodes, n_transitions) if has_raster else n_nodes
    description = f"A mean-field fit of {n_nodes:,} nodes and {n_transitions:,} transitions"
    if rank > MAX_RANK:
        raise InputError(f"{description} is past the limit: one of the two must be at most {MAX_RANK:,}.")
    matrices = 9 * rank**2 if rank == n_nodes else rank * (3 * rank + 7 * n_nodes)
    require_memory(8 * matrices, description, "Use fewer nodes.")

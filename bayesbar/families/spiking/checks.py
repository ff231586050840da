"""Checks of whether a spiking fit's edges and density can be trusted.

Real recordings always depart a little from the model. So each check has a tolerance, and scores the excess
over that tolerance in standard errors, or compares a size with its limit.
"""

import numpy as np
import xarray as xr
from scipy.ndimage import binary_dilation
from scipy.special import expit, xlogy
from scipy.stats import chi2

from bayesbar.families.spiking.posterior.empirical_prior import compute_log_factors
from bayesbar.families.spiking.posterior.evidence import Evidence
from bayesbar.families.spiking.posterior.grid import scan_pairs
from bayesbar.families.spiking.posterior.inputs import SpikingInputs
from bayesbar.families.spiking.spikes import SpikeList, count_coincidences
from bayesbar.inference.checks.results import Check, CheckStatistic

MAX_RESOLVABLE_SIZE = 1.2
MAX_UNSEEN_PERCENT = 60
MAX_SYNCHRONY = 1.5
MAX_SHARED_PERCENT = 30
MAX_DENSITY_BIN_WIDTH = 0.002  # seconds
_MIN_EDGES = 10  # expected, below which a share of edges says little
_SHARE_LIMIT = 2.5  # standard errors above a tolerance
_SIGN_TOLERANCE, _MISFIT_TOLERANCE, _LOCKING_TOLERANCE = 0.08, 0.05, 0.05
_CONFIDENT_PROBABILITY = 0.9
_MISFIT_LEVEL = 1e-3
_SYNCHRONY_LAGS, _FLANK_LAGS = 0.0025, (0.0075, 0.0125)  # seconds
_ZERO_LAG_TOLERANCE, _ZERO_LAG_SHARE = 0.05, 1 / 3  # of the edges; of a peak's height
_DUPLICATE_LAG = 0.001


def run_spiking_checks(inputs: SpikingInputs, network: xr.Dataset) -> list[Check]:
    """All checks that apply to these data."""
    evidence = inputs.evidence
    probability = evidence.to_pairs(network["edge_probability"].values)
    checks = [
        _check_resolution(evidence, probability),
        _check_synchrony(evidence, probability),
        _check_zero_lag_peaks(inputs, probability),
        _check_sign_rule(evidence, network["excitatory_probability"].values),
        _check_duplicates(inputs),
        _check_correlograms(evidence),
    ]
    if inputs.bin_width > MAX_DENSITY_BIN_WIDTH * 1.001:
        checks.append(_reject_wide_bins(inputs.bin_width))
    if len(inputs.raster.trial_lengths) > 1:
        checks.append(_check_trial_locking(inputs, probability))
    return checks


def _score_share(count: int, total: int, tolerance: float, finding: str) -> CheckStatistic:
    """The signed root of the binomial deviance of `count` in `total` against `tolerance`, or 0 below it."""
    share = count / max(total, 1)
    deviance = 2 * (xlogy(count, share / tolerance) + xlogy(total - count, (1 - share) / (1 - tolerance)))
    score = float(np.sqrt(max(deviance, 0))) if share > tolerance else 0.0
    return CheckStatistic(score, _SHARE_LIMIT, share, finding.format(count=count, total=total))


def _reject_wide_bins(bin_width: float) -> Check:
    """No statistic of the binned data can show how many edges fell into lag 0."""
    width, limit = 1000 * bin_width, 1000 * MAX_DENSITY_BIN_WIDTH
    return Check(
        "bin_width",
        "Bins are narrow enough to separate a synapse's delay from lag 0.",
        "Read the spike times with bin_width=0.001 (--bin-width 0.001). In wider bins, edges with a high "
        "probability may still be real, but p can be several times too low or too high.",
        [
            CheckStatistic(
                width, limit, bin_width, f"The bins are {width:g} ms wide; p needs {limit:g} ms or less."
            )
        ],
    )


def _check_resolution(evidence: Evidence, probability: np.ndarray) -> Check:
    size = evidence.resolvable_size
    is_informative = np.repeat(evidence.is_informative[:, None], 2, axis=1)
    informative = probability[is_informative]
    unseen = 100 * float(informative[informative <= 0.5].sum() / max(informative.sum(), _MIN_EDGES))
    return Check(
        "resolution",
        "The recording is long enough to show most of the edges that p counts.",
        "Record for longer, or keep the units with the most spikes. Edges with a high probability may "
        "still be real.",
        [
            CheckStatistic(
                size,
                MAX_RESOLVABLE_SIZE,
                size,
                f"A typical pair resolves edges of size {size:.2f}, a {np.exp(size):.1f}-fold change in "
                "rate.",
            ),
            CheckStatistic(
                unseen,
                MAX_UNSEEN_PERCENT,
                unseen,
                f"{unseen:.0f}% of the expected edges are inferred from the others and not seen.",
            ),
        ],
        f"{1 - is_informative.mean():.0%} of the pairs have too few spikes to inform p."
        if not is_informative.all()
        else "",
    )


def _check_synchrony(evidence: Evidence, probability: np.ndarray) -> Check:
    lags = np.abs(evidence.lags)
    counts = evidence.counts[probability.max(axis=1) <= 0.5]
    counts = counts / (
        1 + counts.mean(axis=1, keepdims=True) / 10
    )  # so that a few active pairs do not decide
    near, flank = (
        counts[:, lags < _SYNCHRONY_LAGS],
        counts[:, (lags > _FLANK_LAGS[0]) & (lags < _FLANK_LAGS[1])],
    )
    # The pseudocounts hold the ratio near 1 where there are few coincidences.
    ratio = float((near.sum() / near.shape[1] + 10) / (flank.sum() / flank.shape[1] + 10))
    finding = f"Pairs without an edge fire within 2.5 ms {ratio:.2f} times as often as 10 ms apart."
    return Check(
        "fast_synchrony",
        "Shared input is slower than a synapse, so that the two can be told apart.",
        "Some edges are probably common input, and p is too high. Use the log odds as a ranking only, "
        "or leave out "
        "the population bursts with `trials`.",
        [CheckStatistic(ratio, MAX_SYNCHRONY, ratio, finding)],
    )


def _check_zero_lag_peaks(inputs: SpikingInputs, probability: np.ndarray) -> Check:
    evidence, center = inputs.evidence, len(inputs.evidence.lags) // 2
    is_edge = probability > 0.5
    # In wide bins, a synapse with a short delay does raise lag 0.
    is_tested = is_edge & ~is_edge[:, ::-1] & (evidence.pairs.best_size > 0)
    if inputs.bin_width > _DUPLICATE_LAG * 1.001:
        is_tested &= evidence.delays[evidence.pairs.best_response] >= inputs.bin_width
    rows, directions = np.nonzero(is_tested)
    counts, expected = (
        np.where(directions[:, None], array[rows, ::-1], array[rows])
        for array in (evidence.counts, evidence.expected)
    )
    before = slice(center - 4, center - 1)
    reference = counts[:, before].sum(axis=1) + 1
    background = expected * (reference / (expected[:, before].sum(axis=1) + 1e-9))[:, None]
    excess, level = (counts - background)[:, center:], background[:, center]
    is_raised = excess[:, 0] > _SHARE_LIMIT * np.sqrt(level * (1 + level / reference) + 1)
    count = np.count_nonzero(is_raised & (excess[:, 0] > _ZERO_LAG_SHARE * excess[:, 1:].max(axis=1)))
    finding = "{count:,} of {total:,} one-way excitatory edges also have a peak at lag 0."
    return Check(
        "zero_lag_peaks",
        "An edge acts only after its source's spike.",
        "Such peaks come from common input, or from one neuron on several electrodes. Sort the spikes "
        "across electrodes, or keep only distant ones.",
        [_score_share(int(count), len(rows), _ZERO_LAG_TOLERANCE, finding)],
    )


def _check_sign_rule(evidence: Evidence, excitatory_probability: np.ndarray) -> Check:
    is_confident = (
        expit(compute_log_factors(evidence.pairs, evidence.prior) + evidence.prior.log_odds)
        > _CONFIDENT_PROBABILITY
    )
    sources = np.column_stack([evidence.second, evidence.first])[is_confident]
    disagrees = (evidence.pairs.best_size[is_confident] > 0) != (excitatory_probability[sources] > 0.5)
    finding = "{count:,} of {total:,} clear edges have the opposite sign to their source."
    return Check(
        "sign_rule",
        "Each source's edges share one sign, as synapses do and artefacts do not.",
        "Check the known labels, and remove units that merge several neurons. Otherwise many edges are "
        "common input.",
        [_score_share(int(disagrees.sum()), len(sources), _SIGN_TOLERANCE, finding)],
    )


def _check_duplicates(inputs: SpikingInputs) -> Check:
    evidence, raster = inputs.evidence, inputs.raster
    is_near = np.abs(evidence.lags) <= _DUPLICATE_LAG * 1.001
    near = evidence.counts[:, is_near].sum(axis=1)
    # Against the neighbouring lags, so that phase-locked units do not count.
    neighbours = evidence.counts[:, binary_dilation(is_near, iterations=2)]
    level = (neighbours.sum(axis=1) - near) / 4
    excess = near - level * is_near.sum() - _SHARE_LIMIT * np.sqrt(near)
    fewer_spikes = np.minimum(raster.node_counts[evidence.first], raster.node_counts[evidence.second])
    shares = 100 * np.maximum(excess, 0) / np.maximum(fewer_spikes, 1)
    worst, share = shares.argmax(), float(shares.max())
    names = raster.nodes[evidence.second[worst]], raster.nodes[evidence.first[worst]]
    finding = (
        f"Units {names[0]} and {names[1]} share at least {share:.0f}% of the spikes of the less active one, "
        "within 1 ms."
    )
    by_node = evidence.to_matrix(np.column_stack([shares, shares]), 0).max(axis=1)
    return Check(
        "duplicate_units",
        "No neuron was recorded as two units.",
        "Merge the two units, or remove one with `drop` (--drop).",
        [
            CheckStatistic(
                share,
                MAX_SHARED_PERCENT,
                share,
                finding if share >= 1 else "No two units share 1% of their spikes beyond chance.",
                by_node,
            )
        ],
    )


def _check_correlograms(evidence: Evidence) -> Check:
    misfit = evidence.pairs.misfit[evidence.is_informative]
    count = np.count_nonzero(misfit > chi2.isf(_MISFIT_LEVEL, len(evidence.lags)))
    return Check(
        "correlogram_fit",
        "A smooth background and one edge in each direction describe the correlograms.",
        "Look for fast oscillations, stimulus artefacts, or spike times on a grid coarser than the "
        "bins. Wider bins may help.",
        [
            _score_share(
                int(count),
                len(misfit),
                _MISFIT_TOLERANCE,
                "{count:,} of {total:,} correlograms depart from their fits.",
            )
        ],
    )


def _count_across_trials(spikes: SpikeList) -> np.ndarray:
    """Coincidences as in `count_coincidences`, but with each target's spikes taken from the next trial."""
    trials = spikes.find_trials(spikes.steps)
    previous = (trials - 1) % len(spikes.trial_starts)
    moved = spikes.steps - spikes.trial_starts[trials] + spikes.trial_starts[previous]
    fits = moved < spikes.trial_stops[previous]
    order = np.argsort(moved[fits], kind="stable")
    return count_coincidences(spikes, (moved[fits][order], spikes.nodes[fits][order]))


def _check_trial_locking(inputs: SpikingInputs, probability: np.ndarray) -> Check:
    evidence = inputs.evidence
    rows = np.flatnonzero(probability.max(axis=1) > 0.5)
    is_edge, count = probability[rows] > 0.5, 0
    if len(rows):
        shifted = _count_across_trials(inputs.spikes)
        first, second = evidence.first[rows], evidence.second[rows]
        counts = (shifted[first, second] + shifted[second, first, ::-1]).astype(float)
        overlap = np.maximum(
            inputs.raster.trial_lengths[:, None] - np.abs(evidence.lags) / inputs.bin_width, 0
        ).sum(axis=0)
        expected = (counts.mean(axis=1, keepdims=True) + 0.01) * overlap / overlap.mean()
        control = scan_pairs(counts, expected, evidence.background, evidence.grid, evidence.prior)
        recurs = compute_log_factors(control, evidence.prior) > max(-evidence.prior.log_odds, 2)
        count = int(np.count_nonzero(recurs & is_edge))
    finding = "{count:,} of {total:,} edges also appear between spikes of different trials."
    return Check(
        "trial_locking",
        "The edges do not come from responses that are locked to the start of each trial.",
        "Leave out the sharp responses to the stimulus, by starting the trials after them.",
        [_score_share(count, int(is_edge.sum()), _LOCKING_TOLERANCE, finding)],
    )

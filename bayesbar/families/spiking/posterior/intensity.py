"""Expected coincidence counts, from each target's intensity given its last spike and its known parents."""

from typing import NamedTuple

import numpy as np

from bayesbar.families.spiking.spikes import SpikeList
from bayesbar.support.kernels import VECTOR_MATH, compile_kernel
from bayesbar.support.progress import track_progress
from bayesbar.support.resources import map_in_threads

_MAX_AGE = 0.5  # seconds since the last spike, beyond which the hazard is constant
_AGE_BIN_RATIO = 1.08
_HAZARD_PSEUDOCOUNT = 1.0
_MAX_GAIN = np.float32(1000)
_BLOCK_TARGETS = 64
_CHUNK_STEPS = 1024
_CHUNKS_PER_FLUSH = 64  # float32 sums are moved to float64 before their rounding matters


class Edges(NamedTuple):
    """Edges sorted by source. After its spike, `gains[edge, lag]` multiplies the target's intensity."""

    targets: np.ndarray
    sources: np.ndarray
    gains: np.ndarray


def compute_expected_counts(
    spikes: SpikeList, bin_width: float, edges: Edges, progress: bool = False
) -> np.ndarray:
    """The target's intensity summed over the source's spikes, as (target, source, lag from 0).

    The intensity is a hazard, by the age of the target's last spike, times the gains of every edge but
    the pair's own. That removes regular firing, indirect paths, common parents and a source's bursts.
    """
    n, max_lag = spikes.n_nodes, spikes.max_lag
    age_bins, in_trial = _build_age_bins(bin_width), _mark_trials(spikes)
    expected = np.empty((n, n, max_lag + 1), np.float32)

    with track_progress("Expected counts", n, progress) as advance:

        def fill_block(block: np.ndarray) -> None:
            selected = (edges.targets >= block[0]) & (edges.targets <= block[-1])
            offsets = np.searchsorted(edges.sources[selected], np.arange(n + 1))
            local = edges.targets[selected] - block[0], offsets, edges.gains[selected].astype(np.float32)
            hazards = np.array(
                [_estimate_hazard(spikes, target, edges, in_trial, age_bins) for target in block]
            )
            sums = np.zeros((n, max_lag + 1, len(block)))
            _sum_intensities(spikes.steps, spikes.nodes, in_trial, hazards, block[0], *local, sums)
            expected[block] = sums.transpose(2, 0, 1)
            advance(len(block))

        map_in_threads(fill_block, np.array_split(np.arange(n), -(-n // _BLOCK_TARGETS)))
    expected[edges.targets, edges.sources] /= edges.gains
    return expected


def estimate_hazards(spikes: SpikeList, bin_width: float, edges: Edges) -> np.ndarray:
    """`_estimate_hazard` for every target, as (target, age)."""
    arguments = edges, _mark_trials(spikes), _build_age_bins(bin_width)
    return np.array(
        map_in_threads(lambda target: _estimate_hazard(spikes, target, *arguments), range(spikes.n_nodes))
    )


def _build_age_bins(bin_width: float) -> np.ndarray:
    """For each age in steps, the index of its bin. Bins widen geometrically."""
    ages = np.arange(1, round(_MAX_AGE / bin_width) + 1)
    return np.asarray(np.r_[-1, np.log(ages) // np.log(_AGE_BIN_RATIO)].astype(int) + 1)


def _mark_trials(spikes: SpikeList) -> np.ndarray:
    """1 for each padded step that lies in a trial, and otherwise 0."""
    changes = np.zeros(spikes.n_padded_steps + 1, np.int8)
    changes[spikes.trial_starts], changes[spikes.trial_stops] = 1, -1
    return changes.cumsum(dtype=np.int8)


def _estimate_hazard(
    spikes: SpikeList, target: int, edges: Edges, in_trial: np.ndarray, age_bins: np.ndarray
) -> np.ndarray:
    """The probability of a spike by the age of the last one, at a gain of 1. Age 0 means none yet."""
    gain, train = in_trial.astype(np.float32), spikes.trains[target]
    for edge in np.flatnonzero(edges.targets == target):
        _multiply_gains(spikes.trains[edges.sources[edge]], edges.gains[edge].astype(np.float32), gain)
    totals = np.zeros((2, len(age_bins)))
    _count_by_age(train, spikes.trial_starts, spikes.trial_stops, gain, *totals)
    events, exposure = (np.bincount(age_bins, total) for total in totals)
    prior_exposure = _HAZARD_PSEUDOCOUNT * exposure.sum() / (len(train) + 1e-3)
    return np.asarray((events + _HAZARD_PSEUDOCOUNT) / (exposure + prior_exposure), np.float32)[age_bins]


@compile_kernel()
def _multiply_gains(train: np.ndarray, gains: np.ndarray, out: np.ndarray) -> None:
    for step in train:
        window = out[step:]
        for lag in range(len(gains)):
            window[lag] = min(window[lag] * gains[lag], _MAX_GAIN)


@compile_kernel(fastmath=VECTOR_MATH)
def _count_by_age(
    train: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    gain: np.ndarray,
    events: np.ndarray,
    exposure: np.ndarray,
) -> None:
    """Add each spike to `events`, and each step's gain to `exposure`, at the age of the previous spike."""
    index, max_age = 0, len(events) - 1
    for trial in range(len(starts)):
        start, has_spiked = starts[trial], False
        while start < stops[trial]:
            ends_in_spike = index < len(train) and train[index] < stops[trial]
            interval = gain[start : train[index] + 1 if ends_in_spike else stops[trial]]
            n_distinct = min(len(interval), max_age) if has_spiked else 0
            for offset in range(n_distinct):
                exposure[offset + 1] += interval[offset]
            remainder = np.float32(0)
            for value in interval[n_distinct:]:
                remainder += value
            exposure[max_age if has_spiked else 0] += remainder
            events[n_distinct] += ends_in_spike
            start, index, has_spiked = start + len(interval), index + ends_in_spike, True


@compile_kernel(fastmath=VECTOR_MATH)
def _sum_intensities(
    steps: np.ndarray,
    nodes: np.ndarray,
    in_trial: np.ndarray,
    hazards: np.ndarray,
    first_target: int,
    edge_targets: np.ndarray,
    edge_offsets: np.ndarray,
    gains: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add to sums[source, lag, target] for one block of targets, a chunk of steps at a time."""
    n_nodes, n_lags, width = sums.shape
    max_lag, max_age = n_lags - 1, hazards.shape[1] - 1
    # Row r holds step start − max_lag + r. The rows after the chunk collect the gains of later steps.
    intensity = np.ones((_CHUNK_STEPS + 2 * max_lag, width), np.float32)
    flat, partial = intensity.ravel(), np.zeros((n_nodes, n_lags * width), np.float32)
    ages, current, flat_hazards = np.zeros(width, np.uint32), np.empty(width, np.float32), hazards.ravel()
    offsets, next_spike, next_window = (np.arange(width) * (max_age + 1)).astype(np.uint32), 0, 0
    for chunk, start in enumerate(range(0, len(in_trial), _CHUNK_STEPS)):
        stop, origin = min(start + _CHUNK_STEPS, len(in_trial)), start - max_lag
        for step in range(start, stop):
            # Unsigned indices into flat arrays, without views or branches, let these loops vectorise.
            row, is_observed = np.uint64((step - origin) * width), in_trial[step] != 0
            for target in range(np.uint64(width)):
                current[target] = flat_hazards[offsets[target] + ages[target]]
            ceiling = np.float32(is_observed)
            for target in range(np.uint64(width)):
                value = flat[row + target] * current[target]
                flat[row + target] = value if value < ceiling else ceiling
            age_limit = np.uint32(max_age * is_observed)
            for target in range(np.uint64(width)):
                ages[target] = min(np.uint32(ages[target] + np.uint32(ages[target] > 0)), age_limit)
            while next_spike < len(steps) and steps[next_spike] == step:
                node = nodes[next_spike]
                if 0 <= node - first_target < width:
                    ages[node - first_target] = 1
                for edge in range(edge_offsets[node], edge_offsets[node + 1]):
                    for lag in range(1, max_lag + 1):
                        intensity[step - origin + lag, edge_targets[edge]] *= gains[edge, lag]
                next_spike += 1
        while next_window < len(steps) and steps[next_window] + max_lag < stop:
            window = flat[(steps[next_window] - origin) * width :]
            total = partial[nodes[next_window]]
            for index in range(len(total)):
                total[index] += window[index]
            next_window += 1
        for index in range(2 * max_lag * width):
            flat[index] = flat[_CHUNK_STEPS * width + index]
        for index in range(np.uint64(2 * max_lag * width), np.uint64(len(flat))):
            flat[index] = 1
        if (chunk + 1) % _CHUNKS_PER_FLUSH == 0 or stop == len(in_trial):
            for index, value in enumerate(partial.ravel()):
                sums.ravel()[index] += value
            partial[:] = 0

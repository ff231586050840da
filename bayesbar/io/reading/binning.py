"""Binning spike times into half-open intervals."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from bayesbar.data.raster import build_raster_dataset, count_steps_into_trial
from bayesbar.io.reading.intervals import EPSILON, intersect_intervals, subtract_intervals
from bayesbar.io.reading.options import ReadOptions, format_option
from bayesbar.support.errors import InputError
from bayesbar.support.kernels import compile_kernel
from bayesbar.support.limits import MAX_NODES
from bayesbar.support.resources import require_memory

# A time this near an edge, in bins, is on it: it may have come from a subtraction of large clock values.
_EDGE_TOLERANCE = 1e-8
_BYTES_PER_STEP = 48  # the coordinates and the population count, with their temporaries


@dataclass(frozen=True, eq=False)
class Spikes:
    """Events in any order."""

    times: np.ndarray  # float64 or integers, from `convert_spike_times`
    units: np.ndarray  # each spike's index in `names`
    names: pd.Index
    observed: np.ndarray | None = None  # (trial, 2) starts and stops, where the source records them
    trial: np.ndarray | None = None  # each spike's trial, where trials are labelled or have their own clocks
    trial_names: pd.Index | None = None
    excluded: np.ndarray | None = (
        None  # (interval, 2) starts and stops of times that the source marks invalid
    )
    is_event: np.ndarray | None = None  # where false, an entry only shows that its time was observed

    @classmethod
    def from_trains(cls, trains: list[np.ndarray], names: pd.Index) -> Spikes:
        units = np.repeat(np.arange(len(trains), dtype=np.int32), [len(train) for train in trains])
        return cls(np.concatenate([train for train in trains if len(train)] or [np.empty(0)]), units, names)

    def select_units(self, is_kept: np.ndarray) -> Spikes:
        if is_kept.all():
            return self
        spikes = self.select_entries(is_kept[self.units])
        new_indices = np.cumsum(is_kept, dtype=np.int32) - 1
        return replace(spikes, units=new_indices[spikes.units], names=self.names[is_kept])

    def select_entries(self, is_kept: np.ndarray) -> Spikes:
        return replace(
            self,
            times=self.times[is_kept],
            units=self.units[is_kept],
            trial=None if self.trial is None else self.trial[is_kept],
            is_event=None if self.is_event is None else self.is_event[is_kept],
        )


def bin_spikes(spikes: Spikes, options: ReadOptions) -> xr.Dataset:
    """The raster, with the spikes outside its bins counted in its `attrs`."""
    if (width := options.bin_width) is None:
        raise InputError(
            f"These are spike times. Give {format_option('bin_width')}, in the unit of the times."
        )
    spikes = spikes.select_units(options.select_kept(spikes.names))
    span = _validate_span(spikes) / (options.sample_rate or 1)
    span_description = f"The times run from {span[0]:g} to {span[1]:g}"
    times = spikes.times.astype(np.float64, copy=False)
    spikes = replace(spikes, times=times / options.sample_rate if options.sample_rate else times)
    with np.errstate(all="ignore"):  # a width that overflows is refused by the memory check below
        windows = _compute_windows(spikes, span, options, width)
        if spikes.excluded is not None and np.isfinite(windows).all():
            windows = subtract_intervals(windows, spikes.excluded)
        starts, stops = windows.T
        lengths = np.floor(_compute_bin_position(stops, starts, width)).clip(0)
    n_steps, n_nodes = float(np.nan_to_num(lengths, nan=np.inf, posinf=np.inf).sum()), len(spikes.names)
    require_memory(
        n_steps * (n_nodes + _BYTES_PER_STEP),
        f"A raster of {n_steps:.3g} bins of {width:g} for {n_nodes:,} units",
        f"{span_description}: are they in the unit of the bin width, and not in ms or samples? Give a larger "
        f"{format_option('bin_width')}, or {format_option('start')} and {format_option('stop')}.",
    )
    if not n_steps:
        raise InputError(
            f"No whole bin of {width:g} fits between a start and its stop. "
            f"{span_description}; check the units, start, stop and trials."
        )
    if (
        max(options.state.time_precision, 4 * EPSILON) * (max_time := np.abs([starts, stops]).max())
        > width / 4
    ):
        raise InputError(
            f"Times near {max_time:g} are stored too coarsely for bins of {width:g}. Use wider bins, or "
            "export the times as 64-bit numbers from a clock that starts near 0."
        )

    if spikes.is_event is not None:
        spikes = spikes.select_entries(spikes.is_event)
    lengths = lengths.astype(np.int64)
    x = np.zeros((int(n_steps), n_nodes), np.uint8)
    trial = np.empty(0, np.int32) if spikes.trial is None else spikes.trial
    outside_count, partial_count = _fill_bins(
        x, spikes.times, spikes.units, trial, starts.copy(), stops.copy(), lengths, width
    )
    n_spikes = len(spikes.times)
    if outside_count + partial_count == n_spikes:
        raise InputError(
            f"No spike falls in a bin. {span_description}, "
            f"and the bins from {starts.min():g} to {stops.max():g}. Check the units, start, stop and trials."
        )
    if short_trial_count := np.count_nonzero(lengths == 0):
        options.add_note(f"Trials left out because they hold no whole bin: {short_trial_count:,}.")
    trial_names = np.arange(len(starts)) if spikes.trial_names is None else spikes.trial_names.to_numpy()
    data = build_raster_dataset(
        x,
        spikes.names,
        np.repeat(trial_names, lengths),
        np.repeat(starts, lengths) + width * count_steps_into_trial(lengths),
    )
    return data.assign_attrs(
        bin_width=width, n_spikes=n_spikes, n_outside=outside_count, n_partial=partial_count
    )


def _validate_span(spikes: Spikes) -> np.ndarray:
    """The first and the last time."""
    if not len(spikes.times):
        raise InputError("There are no spikes to bin.")
    if spikes.times.dtype.kind not in "iuf":
        raise InputError(f"Spike times must be numbers, not {spikes.times.dtype}. Convert them to seconds.")
    if len(spikes.names) > MAX_NODES:
        raise InputError(
            f"There are {len(spikes.names):,} units, and the limit is {MAX_NODES:,}. "
            "Are units and times in the right columns?"
        )
    span = np.array([spikes.times.min(), spikes.times.max()], np.float64)
    if not np.isfinite(span).all():
        finite = np.isfinite(spikes.times)
        raise InputError(
            f"Spike times are missing or infinite: {np.count_nonzero(~finite):,}, the first of unit "
            f"{spikes.names[spikes.units[finite.argmin()]]}. Remove them."
        )
    return span


def _compute_windows(spikes: Spikes, span: np.ndarray, options: ReadOptions, width: float) -> np.ndarray:
    """(trial, 2) starts and stops. Where none is known, the bins just cover the spikes."""
    limits = np.array([options.start, options.stop], float)
    is_given = ~np.isnan(limits)
    limits = np.where(is_given, limits, [-np.inf, np.inf])
    if spikes.trial is None:
        interval_sets = [
            intervals for intervals in (spikes.observed, options.trials) if intervals is not None
        ]
        if interval_sets:
            return intersect_intervals([*interval_sets, limits[None]])
        spans, expands_to_limits = span[None], True
    else:
        options.reject(["trials"], "The spikes already have trials")
        if spikes.observed is not None:
            return spikes.observed.clip(*limits)
        assert spikes.trial_names is not None
        spans = pd.Series(spikes.times).groupby(spikes.trial).agg(["min", "max"])
        spans = spans.reindex(range(len(spikes.trial_names)), fill_value=0.0).to_numpy()
        sorted_spans = spans[np.argsort(spans[:, 0])]
        expands_to_limits = (
            bool((sorted_spans[1:, 0] <= sorted_spans[:-1, 1]).any()) or len(spans) == 1
        )  # each trial has its own clock
        if not (expands_to_limits and is_given.all()):
            options.add_note("Where no start or stop applies, a trial runs from its first spike to its last.")
    origin = options.start or 0.0
    windows = origin + width * (np.floor(_compute_bin_position(spans, origin, width)) + np.array([0, 1]))
    return np.where(is_given, limits, windows) if expands_to_limits else windows.clip(*limits)


def _compute_bin_position(time: np.ndarray, start: np.ndarray | float, width: float) -> np.ndarray:
    """Bins since `start`, plus the largest rounding error, so that a time on an edge starts its bin."""
    rounding_error = 2 * EPSILON * (np.abs(time) + np.abs(start))
    return (time - start + rounding_error) / width + _EDGE_TOLERANCE


_compute_scalar_bin_position = compile_kernel(inline="always")(_compute_bin_position)


@compile_kernel()
def _fill_bins(
    x: np.ndarray,
    times: np.ndarray,
    units: np.ndarray,
    trial: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    lengths: np.ndarray,
    width: float,
) -> tuple[int, int]:
    """Set each spike's bin; count those outside the trials and those in a last partial bin."""
    first_rows = np.cumsum(lengths) - lengths
    outside_count = partial_count = k = 0
    for i in range(len(times)):
        time = times[i]
        if len(trial):
            k = trial[i]
        elif len(starts) > 1:
            if not starts[k] <= time < stops[k]:
                k = max(np.searchsorted(starts, time, "right") - 1, 0)
            if k + 1 < len(starts) and _compute_scalar_bin_position(time, starts[k + 1], width) >= 0:
                k += 1
        position = _compute_scalar_bin_position(time, starts[k], width)
        if 0 <= position < lengths[k]:
            x[first_rows[k] + int(position), units[i]] = 1
        elif position < 0 or _compute_scalar_bin_position(time, stops[k], width) >= 0:
            outside_count += 1
        else:
            partial_count += 1
    return outside_count, partial_count

"""Spike trains held in memory: lists and dicts of arrays, and Neo objects."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from bayesbar.io.reading.binning import Spikes
from bayesbar.io.reading.cells import parse_names
from bayesbar.io.reading.options import ReadOptions, format_option
from bayesbar.io.reading.spike_tables import parse_spike_times
from bayesbar.io.reading.time_units import convert_exact_values, convert_spike_times, has_time_unit
from bayesbar.support.errors import InputError


@runtime_checkable
class NeoSegment(Protocol):
    spiketrains: Iterable[object]


@runtime_checkable
class _NeoSpikeTrain(Protocol):
    t_start: object
    t_stop: object


def read_trains(
    source: Iterable[object] | Mapping[object, object], options: ReadOptions, names: pd.Index | None = None
) -> Spikes:
    """One array of times for each unit. Neo trains bring their names, time units and limits."""
    trains = list(source.values() if isinstance(source, Mapping) else source)
    if isinstance(source, Mapping):
        names = parse_names(source)
    elif names is None:
        given = [getattr(train, "name", None) for train in trains]
        names = parse_names(
            given if None not in given and len(set(given)) == len(given) else range(len(trains))
        )
    arrays = [convert_train(train, name, options) for train, name in zip(trains, names, strict=True)]
    if not any(map(has_time_unit, trains)):
        _reject_other_layouts(arrays, options)
    spikes = Spikes.from_trains(arrays, names)
    limited = [train for train in trains if isinstance(train, _NeoSpikeTrain)]
    if not trains or len(limited) < len(trains):
        return spikes
    # The limits of a dropped train must not shorten the recording.
    is_kept = ~names.astype(str).isin(options.drop)
    limits = convert_exact_values([[train.t_start, train.t_stop] for train in limited]).astype(float)
    limits = limits[is_kept] if is_kept.any() else limits
    if not np.allclose(limits, limits[0], rtol=1e-12, atol=0):
        options.add_note("The trains start or stop at different times; only what all cover was used.")
    start, stop = limits[:, 0].max(), limits[:, 1].min()
    return replace(spikes, observed=np.array([[start, max(start, stop)]]))


def _reject_other_layouts(arrays: list[np.ndarray], options: ReadOptions) -> None:
    """Refuse a pair of times and unit ids, and the rows of a raster."""
    tolerance = 2 * options.state.time_precision

    def is_integral(array: np.ndarray) -> bool:
        return bool((np.abs(array - np.rint(array)) <= tolerance * np.abs(array)).all())

    is_pair = len(arrays) == 2 and len(arrays[0]) == len(arrays[1]) > 0 and options.layout is None
    if is_pair and any(is_integral(array) and 2 * len(np.unique(array)) <= len(array) for array in arrays):
        raise InputError(
            "These two arrays look like times and unit ids. Pass {'times': ..., 'ids': ...}, or "
            f"{format_option('layout', 'spike-columns')} if they are two units."
        )
    if arrays and all(
        len(array) > 2 and np.isin(array.round(), (0, 1)).all() and is_integral(array) for array in arrays
    ):
        options.reject(["bin_width"], "These are zeros and ones, already in bins")


def read_segments(segments: Sequence[NeoSegment], options: ReadOptions) -> Spikes:
    """Neo segments as trials, each on its own clock."""
    trials = [read_trains(segment.spiketrains, options) for segment in segments]
    if len(trials) == 1:
        return trials[0]
    windows = [trial.observed for trial in trials if trial.observed is not None]
    if not trials or len(windows) < len(trials) or any(not t.names.equals(trials[0].names) for t in trials):
        raise InputError("Every segment must hold the same spike trains, in the same order.")
    return replace(concatenate_trials(trials), observed=np.concatenate(windows))


def concatenate_trials(trials: Sequence[Spikes]) -> Spikes:
    """Join trials that have the same units."""
    return Spikes(
        np.concatenate([trial.times for trial in trials]),
        np.concatenate([trial.units for trial in trials]),
        trials[0].names,
        trial=np.repeat(np.arange(len(trials), dtype=np.int32), [len(trial.times) for trial in trials]),
        trial_names=pd.RangeIndex(len(trials)),
    )


def convert_train(train: object, name: object, options: ReadOptions) -> np.ndarray:
    """One unit's spike times as a flat array."""
    try:
        if isinstance(train, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
            times = parse_spike_times(pd.Series(train).reset_index(drop=True), options, is_required=True)
        else:  # a pynapple Ts holds its times in `t`
            times = convert_spike_times(getattr(train, "t", train), options)
    except InputError:
        raise
    except ValueError:  # nested lists of unequal length
        times = np.array(None)
    if times.dtype.kind not in "iuf" or not times.ndim or times.size not in (0, max(times.shape)):
        raise InputError(
            f"Unit {name} is not a flat array of numbers. Give one array of times for each unit."
        )
    return times.ravel()

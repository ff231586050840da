"""The validated arguments of a spiking fit, with the evidence that they give."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesbar.data.bin_width import collect_bin_widths
from bayesbar.data.input_types import RasterLike
from bayesbar.data.raster import Raster, as_raster
from bayesbar.families.spiking.posterior.evidence import LAG_MARGIN, Evidence, compute_evidence
from bayesbar.families.spiking.spikes import SpikeList, extract_spikes
from bayesbar.families.spiking.validation import validate_bin_width, validate_priors, validate_range
from bayesbar.simulation.graphs import validate_finite_array
from bayesbar.support.errors import InputError, format_names
from bayesbar.support.progress import print_status
from bayesbar.support.resources import require_memory

MAX_NODES = 1_000
MAX_DELAY = 0.05
MAX_SPIKES = 50_000_000
MAX_ACTIVE_SHARE = 0.25  # of all bins
_BYTES_PER_SPIKE, _BYTES_PER_STEP, _BYTES_PER_PAIR_AND_DELAY = 50, 16, 200

type Labels = Mapping[Hashable, bool] | pd.Series | ArrayLike
type Covariates = Mapping[str, ArrayLike]
type Priors = Mapping[str, Sequence[float]]


@dataclass(frozen=True, eq=False)
class SpikingInputs:
    """What the model, the summaries and the checks are built from."""

    raster: Raster
    spikes: SpikeList
    evidence: Evidence
    bin_width: float
    max_delay: float
    labels: np.ndarray  # 1 for excitatory, 0 for inhibitory, NaN for unknown
    covariates: dict[str, np.ndarray]  # (target, source), centred, with 0 on the diagonal
    priors: dict[str, tuple[float, float]]


def prepare_inputs(
    data: RasterLike,
    bin_width: float | None,
    max_delay: float,
    excitatory: Labels | None,
    covariates: Covariates | None,
    priors: Priors | None,
    progress: bool,
) -> SpikingInputs:
    """Validate every argument, and only then compute the evidence."""
    raster = as_raster(data)
    width = _resolve_bin_width(data, bin_width)
    max_delay = validate_range("max_delay (in seconds)", max_delay, max(0.002, width), MAX_DELAY)
    max_lag = math.ceil(round((max_delay + LAG_MARGIN) / width, 6))
    _validate_size(raster, max_lag, width, max_delay)
    options = (
        _validate_labels(excitatory, raster.nodes),
        _validate_covariates(covariates, raster.nodes),
        validate_priors(priors),
    )
    print_status(
        "Scanning the correlograms. The first fit after installation also compiles, for a minute.", progress
    )
    spikes = extract_spikes(raster, max_lag)
    return SpikingInputs(
        raster, spikes, compute_evidence(spikes, width, max_delay, progress), width, max_delay, *options
    )


def _resolve_bin_width(data: RasterLike, bin_width: float | None) -> float:
    recorded = collect_bin_widths(data)
    if len(recorded) > 1:
        raise InputError(
            f"The trials have different bin widths: {format_names(sorted(recorded))}. Read them with one "
            "bin_width."
        )
    if bin_width is None and not recorded:
        raise InputError(
            "These data do not record their bin width. Pass bin_width (--step-duration) in seconds, "
            "or use the mean-field model (--model mean-field)."
        )
    return validate_bin_width(recorded.pop() if bin_width is None else bin_width)


def _validate_size(raster: Raster, max_lag: int, bin_width: float, max_delay: float) -> None:
    n, n_spikes = raster.n_nodes, int(raster.node_counts.sum())
    if not 2 <= n <= MAX_NODES:
        raise InputError(
            f"The spiking model takes 2 to {MAX_NODES:,} units, not {n:,}. Select that many units."
        )
    if n_spikes > MAX_SPIKES:
        raise InputError(
            f"The spiking model takes at most {MAX_SPIKES:,} spikes, not {n_spikes:,}. Use a part of the "
            "recording."
        )
    if np.count_nonzero(raster.node_counts) < 2:
        raise InputError(
            "Fewer than two units have spikes, so there is no pair to fit. Check the start, stop and trials."
        )
    if (share := n_spikes / raster.x.size) > MAX_ACTIVE_SHARE:
        raise InputError(
            f"{share:.0%} of the bins hold a spike, and the spiking model takes at most "
            f"{MAX_ACTIVE_SHARE:.0%}. "
            "Use narrower bins, or the mean-field or BAR model."
        )
    if raster.trial_lengths.max() <= max_lag:
        raise InputError(
            f"The longest trial has {raster.trial_lengths.max()} steps, and max_delay={max_delay:g} "
            "needs more than "
            f"{max_lag}. Use longer trials or a smaller max_delay."
        )
    n_steps = raster.n_steps + max_lag * len(raster.trial_lengths)
    n_delays = 3 + max_delay / max(0.001, bin_width / 2)
    n_bytes = (
        _BYTES_PER_SPIKE * n_spikes
        + _BYTES_PER_STEP * n_steps
        + n**2 * (_BYTES_PER_PAIR_AND_DELAY * n_delays + 40 * max_lag)
    )
    require_memory(n_bytes, f"A spiking fit of {n:,} units", "Use fewer units, or a smaller max_delay.")


def _validate_labels(labels: Labels | None, nodes: pd.Index) -> np.ndarray:
    if isinstance(labels, xr.DataArray) and labels.ndim == 1 and labels.indexes:
        labels = labels.to_series()
    if labels is None or isinstance(labels, Mapping | pd.Series):
        known = {} if labels is None else dict(labels)
        if unknown := [name for name in known if name not in nodes]:
            raise InputError(
                f"excitatory names unknown units: {format_names(unknown)}. The units are "
                f"{format_names(list(nodes))}."
            )
        values = np.array([known.get(name) for name in nodes], object)
    else:
        values = np.array(labels, object)
    if values.shape != (len(nodes),) or not all(pd.isna(value) or value in (0, 1) for value in values):
        raise InputError(
            f"excitatory must hold True, False or None for each of the {len(nodes)} units, or map units "
            "to them."
        )
    return np.where(pd.isna(values), np.nan, values).astype(float)


def _validate_covariates(covariates: Covariates | None, nodes: pd.Index) -> dict[str, np.ndarray]:
    if not isinstance(covariates, Mapping | None):
        raise InputError(
            "covariates must map names to (target, source) arrays, as in {'distance': distances}."
        )
    n, result = len(nodes), {}
    is_pair = ~np.eye(n, dtype=bool)
    for name, values in (covariates or {}).items():
        if np.shape(values) != (n, n):
            raise InputError(
                f"Covariate {name!r} must have shape {(n, n)}, as (target, source), not {np.shape(values)}."
            )
        if isinstance(values, xr.DataArray) and values.indexes:
            values = (values.T if values.dims[0] == "source" else values).to_pandas()
        if isinstance(values, pd.DataFrame) and set(values.index) == set(values.columns) == set(nodes):
            values = values.loc[nodes, nodes]
        array = validate_finite_array(f"Covariate {name!r}", np.where(is_pair, values, 0))
        if not np.ptp(array[is_pair]):
            raise InputError(f"Covariate {name!r} is the same for all pairs. Remove it.")
        result[str(name)] = (array - array[is_pair].mean()) * is_pair
    return result

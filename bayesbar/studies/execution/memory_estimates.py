"""Memory estimates for a study, and their validation against the available memory."""

import math
from typing import NamedTuple

from bayesbar.studies.design.crossing import MAX_FITS
from bayesbar.studies.design.external_scenarios import get_scenario_model
from bayesbar.studies.design.study_file import Design
from bayesbar.support.errors import InputError
from bayesbar.support.resources import count_available_threads, get_memory_limit, get_shared_memory_limit

_BYTES_PER_FIT = 4_000  # its rows while metrics are computed
_WORKER_BYTES = 0.4e9  # Python and the libraries
_BYTES_PER_STEP = 60  # the population count, and an estimator's sums over it


class PeakMemory(NamedTuple):
    """A worker's peak memory, and the job that reaches it."""

    n_bytes: float
    description: str


def validate_fit_count(design: Design) -> None:
    """Refuse a study whose table of results would not fit."""
    fit_count = sum(
        len(block.scenarios) * design.count_block_cells(block) * block.replicates for block in design.blocks
    )
    max_fit_count = min(MAX_FITS, get_memory_limit() // _BYTES_PER_FIT)
    if fit_count > max_fit_count:
        raise InputError(
            f"This study has {fit_count:,} fits, whose rows need about "
            f"{fit_count * _BYTES_PER_FIT / 1e9:,.0f} GB, and the limit on this machine is "
            f"{max_fit_count:,} fits. Use fewer replicates, lengths or methods, or split the study."
        )


def estimate_peak_memory(design: Design) -> PeakMemory:
    """An estimate of the largest job."""
    peak = PeakMemory(0, "")
    for block in design.blocks:
        scenario = max(block.scenarios, key=lambda scenario: scenario.n_nodes)
        n = max(scenario.observed_count for scenario in block.scenarios)
        graph_bytes = get_scenario_model(scenario).bytes_per_pair * scenario.n_nodes**2
        for n_steps, label in design.iterate_block_cells(block):
            method, steps = design.methods[label], n_steps if math.isfinite(n_steps) else 0
            n_bytes = _WORKER_BYTES + graph_bytes + _BYTES_PER_STEP * steps
            if method.spec:
                n_bytes += method.spec.estimate_memory(n, steps)
            if method.select_input_kind(n, n_steps) == "raster":
                n_bytes += 2 * n * steps
            if n_bytes > peak.n_bytes:
                peak = PeakMemory(
                    n_bytes, f"{label} at n_nodes = {scenario.n_nodes:,}, n_steps = {block.n_steps[-1]:,}"
                )
    return peak


def validate_worker_memory(peak: PeakMemory, available_bytes: float) -> None:
    """Refuse a job that does not fit in the memory of one worker."""
    if peak.n_bytes > available_bytes:
        raise InputError(
            f"This study needs about {peak.n_bytes / 1e9:,.1f} GB per worker ({peak.description}), and "
            f"each has {available_bytes / 1e9:,.1f} GB. Use smaller sizes, fewer workers or a larger machine."
        )


def choose_worker_count(peak: PeakMemory, requested_count: int | None) -> int:
    """`requested_count`, or else one per core as far as memory allows."""
    shared_bytes = get_shared_memory_limit()
    worker_count = requested_count or max(
        1, min(count_available_threads(), int(shared_bytes // peak.n_bytes))
    )
    validate_worker_memory(
        peak, min(shared_bytes / worker_count, get_memory_limit())
    )  # ulimit -v applies to each process
    return worker_count

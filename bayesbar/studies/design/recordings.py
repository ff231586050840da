"""Reading the file of a recording scenario, with its true graph if it has one."""

import hashlib
import zlib
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from bayesbar.simulation.protocols import Truth
from bayesbar.simulation.raster_process import RasterProcess
from bayesbar.studies.design.user_processes import as_single_trial, build_truth
from bayesbar.support.errors import InputError
from bayesbar.support.sections import prefix_errors


@dataclass(frozen=True, eq=False)
class Recording:
    """A recording, compressed, since every batch carries it to a worker."""

    truth: Truth
    n_steps: int
    digest: str  # of the raster and the truth
    compressed_rows: bytes

    def __call__(self) -> RasterProcess:
        packed_rows = np.frombuffer(_decompress_rows(self.compressed_rows), np.uint8)
        return RasterProcess(packed_rows.reshape(self.n_steps, -1), self.truth)


_decompress_rows = lru_cache(maxsize=1)(zlib.decompress)


def load_recording(path: Path, bin_width: float | None) -> Recording:
    """The binned file. It is read again only if it has changed."""
    if not path.is_file():
        raise InputError(
            f"There is no file {path}. A relative path starts at the study file's directory, or at the "
            "working directory for a dict or a loaded study."
        )
    status = path.stat()
    return _read_recording(
        path.resolve(), bin_width, (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    )


@lru_cache(maxsize=16)
def _read_recording(path: Path, bin_width: float | None, file_status: object) -> Recording:
    # The readers are slow to import.
    from bayesbar.io.reading.numpy_files import load_npz
    from bayesbar.io.reading.read import read

    with prefix_errors(path.name):
        arrays = load_npz(path) if path.suffix.lower() == ".npz" else {}
        graph = arrays.pop("truth", None)
        raster = as_single_trial(read(path if graph is None else arrays, bin_width, quiet=True))
        values = {} if graph is None else _select_true_values(np.asarray(graph), raster.nodes.to_numpy())
    truth = build_truth(values, raster.n_nodes)
    settings = {"process": "recording", **truth.settings} | ({"bin_width": bin_width} if bin_width else {})
    packed_rows = np.packbits(raster.x, axis=1).data
    digest = hashlib.sha256(packed_rows)
    digest.update(repr(raster.x.shape).encode() + np.asarray(values.get("adjacency", 0)).tobytes())
    compressed_rows = zlib.compress(packed_rows, level=1)
    return Recording(
        replace(truth, settings=settings), raster.n_steps, digest.hexdigest()[:16], compressed_rows
    )


def _select_true_values(graph: np.ndarray, nodes: np.ndarray) -> dict[str, object]:
    """The graph among `nodes`, which lack any unit that has no spikes, and its density."""
    if graph.ndim != 2 or graph.shape[0] != graph.shape[1] or graph.dtype.kind not in "fiub":
        raise InputError(
            f"truth must be a square matrix of numbers, not {graph.dtype} of shape {graph.shape}."
        )
    if nodes.dtype.kind not in "iu" or nodes.min() < 0 or nodes.max() >= len(graph):
        raise InputError(
            f"truth has {len(graph):,} rows, so the ids must be integers from 0 to {len(graph) - 1:,}, but "
            f"they run from {nodes.min()} to {nodes.max()}. Renumber them."
        )
    graph = graph[np.ix_(nodes, nodes)].astype(float)
    known = graph[~np.isnan(graph)]
    return {"adjacency": graph} | ({"p": np.mean(known != 0)} if known.size else {})

"""A given raster with its truth, as a process."""

from dataclasses import dataclass

import numpy as np

from bayesbar.simulation.protocols import Truth
from bayesbar.support.errors import InputError


@dataclass(frozen=True, eq=False)
class RasterProcess:
    """Every run is a prefix of the same rows, whatever its seed."""

    packed_rows: np.ndarray  # `np.packbits(x, axis=1)`
    truth: Truth

    @property
    def n_nodes(self) -> int:
        return self.truth.n_nodes

    def create_simulator(self, seed: int) -> _RowReader:
        return _RowReader(self.packed_rows)

    def get_truth(self) -> Truth:
        return self.truth


class _RowReader:
    def __init__(self, packed_rows: np.ndarray) -> None:
        self._packed_rows, self._position = packed_rows, 0

    def start_trial(self, trial: int, first_state: np.ndarray | None) -> None:
        self._position = 0

    def fill(self, out: np.ndarray) -> None:
        start, self._position = self._position, self._position + len(out)
        if self._position > len(self._packed_rows):
            raise InputError(
                f"The raster has only {len(self._packed_rows):,} rows. Make it longer, or lower n_steps."
            )
        out[:] = np.unpackbits(self._packed_rows[start : self._position], axis=1, count=out.shape[1])

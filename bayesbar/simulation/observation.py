"""Faults of observation, which change the raster and leave the process as it is."""

from dataclasses import asdict, dataclass, fields

import numpy as np

from bayesbar.support.errors import validate_fraction, validate_integer
from bayesbar.support.kernels import compile_kernel
from bayesbar.support.randomness import compute_word_threshold, generate_random_word

MAX_STEP_STRIDE = 1_000


@dataclass(frozen=True)
class ObservationFaults:
    """Every `step_stride`-th step is kept. Then each 1 may be missed, and then each site may be flipped."""

    step_stride: int = 1
    miss_probability: float = 0.0
    flip_probability: float = 0.0

    def __post_init__(self) -> None:
        stride = validate_integer("step_stride", self.step_stride, maximum=MAX_STEP_STRIDE)
        object.__setattr__(self, "step_stride", stride)
        for name in "miss_probability", "flip_probability":
            object.__setattr__(self, name, validate_fraction(name, getattr(self, name)))

    def get_settings(self) -> dict[str, float]:
        """The faults that are present, as results record them."""
        return {name: value for name, value in asdict(self).items() if value != getattr(NO_FAULTS, name)}

    def corrupt_rows(
        self, rows: np.ndarray, key: np.uint64, first_row: int, nodes: np.ndarray, n_nodes: int
    ) -> None:
        """Miss and flip in place. A site's fault depends on its row and node, not on the other `nodes`."""
        if self.miss_probability or self.flip_probability:
            miss, flip = map(compute_word_threshold, (self.miss_probability, self.flip_probability))
            _corrupt_sites(rows, key, first_row * n_nodes, nodes, n_nodes, miss, flip)


NO_FAULTS = ObservationFaults()
FAULT_NAMES = tuple(field.name for field in fields(ObservationFaults))


@compile_kernel()
def _corrupt_sites(
    rows: np.ndarray,
    key: np.uint64,
    first_site: int,
    nodes: np.ndarray,
    n_nodes: int,
    miss_threshold: np.uint64,
    flip_threshold: np.uint64,
) -> None:
    for t in range(len(rows)):
        row, offset = rows[t], first_site + t * n_nodes
        for k in range(len(nodes)):
            word = generate_random_word(key, offset + nodes[k])
            is_kept = np.uint8((word & np.uint64(0xFFFFFFFF)) >= miss_threshold)
            row[k] = (row[k] & is_kept) ^ np.uint8((word >> np.uint64(32)) < flip_threshold)

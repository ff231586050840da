"""A scenario: one process with its values, and the seeds that follow from them."""

import hashlib
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import pydantic

from bayesbar.simulation.observation import FAULT_NAMES, MAX_STEP_STRIDE, ObservationFaults
from bayesbar.simulation.protocols import Process
from bayesbar.simulation.simulate import Trajectory
from bayesbar.support.errors import validate_integer
from bayesbar.support.limits import MAX_NODES
from bayesbar.support.sections import Fraction, Pairs, Section, build_integer_validator


class Prediction(NamedTuple):
    """One point of a theory curve."""

    name: str
    kind: Literal["upper bound", "lower bound", "asymptotic value", "heuristic"]
    value: float
    has_constant: bool  # if not, it is defined up to a constant factor
    has_nodes: bool = True  # whether it says how the error depends on N

    @property
    def label(self) -> str:
        return f"{self.kind}: {self.name}"


def derive_seed(*parts: object) -> int:
    """A seed that depends on these values and nothing else. 48 bits survive a trip through a float."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:6])


class Scenario(Section, frozen=True):
    """The keys that every [[scenario]] has. A family's subclass adds its own, and `draw`."""

    EXTENSIONS: ClassVar[tuple[str, ...]] = ()  # the keys under which reference values are undefined

    process: str
    n_nodes: Annotated[int, build_integer_validator(1, MAX_NODES)]
    n_observed: Annotated[int, build_integer_validator(1)] | None = None
    step_stride: Annotated[int, build_integer_validator(1, MAX_STEP_STRIDE)] = 1
    miss_probability: Fraction = 0.0
    flip_probability: Fraction = 0.0

    @pydantic.model_validator(mode="after")
    def _check_observed_count(self) -> Self:
        validate_integer("n_observed", self.observed_count, maximum=self.n_nodes)
        return self

    @pydantic.field_validator("priors", check_fields=False)
    @classmethod
    def _sort_priors(cls, priors: Pairs) -> Pairs:
        return dict(sorted(priors.items()))

    @cached_property
    def label(self) -> str:
        """The scenario's identity in results. Seeds follow from it."""
        return self._format_label("process")

    def _format_label(self, *omitted_keys: str) -> str:
        values = self.get_non_default_values().items()
        return " ".join(
            [self.process, *(f"{key}={value}" for key, value in values if key not in omitted_keys)]
        )

    @cached_property
    def family(self) -> str:
        """What scenarios that differ only in their number of nodes share."""
        return self.label.replace(f" n_nodes={self.n_nodes}", "")

    @property
    def observed_count(self) -> int:
        """The number of nodes in the data."""
        return self.n_observed or self.n_nodes

    @property
    def has_reference_values(self) -> bool:
        """Whether the papers' limits and bounds hold for this scenario's data."""
        return self.observed_count == self.n_nodes and not self.extensions

    @property
    def extensions(self) -> dict[str, Any]:
        """The values by which this differs from the papers' model."""
        keys = (*self.EXTENSIONS, *FAULT_NAMES)
        return {key: value for key, value in self.get_non_default_values().items() if key in keys}

    @property
    def has_random_data(self) -> bool:
        """Whether replicates differ. If not, a study runs one, since more would claim an error of 0."""
        return True

    @property
    def from_prior(self) -> bool:
        """Whether calibration ranks should be uniform."""
        return False

    def seed(self, study_seed: int, replicate: int) -> int:
        """The seed of one replicate's truth, graph and raster. Observation does not change it."""
        return derive_seed(study_seed, self._format_label("process", "n_observed", *FAULT_NAMES), replicate)

    @abstractmethod
    def draw(self, seed: int) -> Process:
        """One replicate's process."""

    def start_trajectory(self, study_seed: int, replicate: int) -> Trajectory:
        """One replicate's data. Workers and `Results.replay` both take them from here."""
        seed = self.seed(study_seed, replicate)
        faults = ObservationFaults(self.step_stride, self.miss_probability, self.flip_probability)
        return Trajectory(self.draw(seed), seed, n_observed=self.n_observed, faults=faults)

    def select_true_scalars(self, scalars: Mapping[str, float]) -> Mapping[str, float]:
        """The scalars that a study scores, given those of the process."""
        return scalars

    def compute_known_graph_sd(self) -> float | None:
        """The standard error of p given the graph: a lower bound for unbiased estimators."""
        return None

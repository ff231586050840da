"""Scenarios whose data come from outside the model families: a user's generator, or a recording."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Literal, Self

import pydantic

from bayesbar.families.registry import MODELS
from bayesbar.families.specs import ModelSpec
from bayesbar.simulation.protocols import Process
from bayesbar.simulation.scenario import Scenario
from bayesbar.studies.design.recordings import Recording, load_recording
from bayesbar.studies.design.user_processes import call_generator
from bayesbar.support.errors import InputError
from bayesbar.support.lazy import get_signature
from bayesbar.support.sections import Positive

RECORDING = "recording"

type Source = Callable[..., object]  # a generator, or a `Recording`


class ExternalScenario(Scenario, frozen=True):
    """Results store its values and not its source, so `bind` must precede `draw`."""

    _source: Source | None = None
    _n_steps: float = 0

    @property
    def has_reference_values(self) -> bool:
        return False

    def bind(self, source: Source, n_steps: float) -> Self:
        """A copy that draws from `source`, for data of `n_steps` rows."""
        bound = self.model_copy()
        bound._source, bound._n_steps = source, n_steps  # type: ignore[misc]  # private ones are not frozen
        return bound

    def _get_source(self) -> Source:
        if self._source is None:
            raise RuntimeError(f"{self.label} has no source. Call bind before draw.")
        return self._source


class UserScenario(ExternalScenario, frozen=True, extra="allow"):
    """Its other keys are the generator's keywords."""

    @classmethod
    def parse_values(cls, values: Mapping[str, object], generator: Source) -> Self:
        """Validate a table against the generator's signature."""
        shared = cls.parse_table({key: value for key, value in values.items() if key in cls.model_fields})
        # Sorted, so that the label and the seeds do not depend on the order of the keys.
        own = {
            key: _validate_plain_value(key, values[key]) for key in sorted(values.keys() - cls.model_fields)
        }
        scenario = cls.model_validate(shared.model_dump() | own)
        try:
            get_signature(generator).bind(**scenario._build_keywords(generator, 0))
        except TypeError as error:
            raise InputError(
                f"processes[{scenario.process!r}] must take `seed` and the scenario's values as "
                f"keywords: {error}."
            ) from None
        return scenario

    def _build_keywords(self, generator: Source, seed: int) -> dict[str, object]:
        sizes = {"n_nodes": self.n_nodes} if accepts_keyword(generator, "n_nodes") else {}
        if takes_length(generator):
            sizes["n_steps"] = int(self._n_steps) * self.step_stride
        # A dump is a copy, so that a generator cannot change the scenario.
        return sizes | self.model_dump(exclude=set(UserScenario.model_fields)) | {"seed": seed}

    def draw(self, seed: int) -> Process:
        generator = self._get_source()
        generate = partial(generator, **self._build_keywords(generator, seed))
        return call_generator(self.process, generate, self.n_nodes, seed)


class RecordingScenario(ExternalScenario, frozen=True):
    """A file. Its `n_nodes` is the file's, and a replicate is a sample of `n_observed` nodes."""

    process: Literal["recording"]
    file: pydantic.StrictStr
    bin_width: Positive | None = None

    @classmethod
    def parse_values(cls, values: Mapping[str, object], directory: Path, max_steps: int) -> Self:
        """Validate a table against its file."""
        given = {key: str(value) if isinstance(value, Path) else value for key, value in values.items()}
        recording = cls.parse_table(given | {"n_nodes": 1, "n_observed": None}).load_file(directory)
        if given.setdefault("n_nodes", n_nodes := recording.truth.n_nodes) != n_nodes:
            raise InputError(
                f"{given['file']} has {n_nodes:,} nodes. Remove n_nodes, and give n_observed for a sample."
            )
        scenario = cls.parse_table(given)
        if max_steps > (available_steps := recording.n_steps // scenario.step_stride):
            raise InputError(
                f"n_steps must be at most {available_steps:,} for {scenario.file}, not {max_steps:,}."
            )
        return scenario

    def load_file(self, directory: Path) -> Recording:
        return load_recording(directory / Path(self.file).expanduser(), self.bin_width)

    @property
    def has_random_data(self) -> bool:
        return self.observed_count < self.n_nodes or bool(self.miss_probability or self.flip_probability)

    def draw(self, seed: int) -> Process:
        process = self._get_source()()
        assert isinstance(process, Process)
        return process


def accepts_keyword(function: Source, name: str) -> bool:
    parameters = get_signature(function).parameters
    return name in parameters or any(item.kind is item.VAR_KEYWORD for item in parameters.values())


def takes_length(source: Source) -> bool:
    """Whether it is called for each length. Its longest raster need not begin with its shorter ones."""
    return "n_steps" in get_signature(source).parameters


def validate_generators(processes: object) -> Mapping[str, Source]:
    """Check the `processes` argument of `compare`."""
    if not isinstance(processes, Mapping):
        raise InputError('processes must be a dict of functions by name, such as {"mine": create_process}.')
    for name, generator in processes.items():
        if not isinstance(name, str) or not callable(generator):
            raise InputError(f"processes must map names to functions, but {name!r} maps to {generator!r}.")
        if name in (*MODELS, RECORDING):
            raise InputError(f"{name!r} is a built-in process. Give your function another name.")
    return processes


def list_generator_keys(generator: Source, given: Mapping[str, object]) -> list[str]:
    """The keys that a scenario may pass to `generator`."""
    names = (*get_signature(generator).parameters, *given)
    return [name for name in names if name not in ("seed", "n_steps") and accepts_keyword(generator, name)]


def _validate_plain_value(key: str, value: object) -> object:
    """Only plain values have a label that is the same in every run, and can be stored."""
    value = value.tolist() if hasattr(value, "tolist") else value
    match value:
        case None | bool() | int() | float() | str():
            return value
        case list() | tuple():
            return [_validate_plain_value(key, item) for item in value]
        case Mapping() if all(isinstance(name, str) for name in value):
            return {name: _validate_plain_value(key, value[name]) for name in sorted(value)}
    raise InputError(
        f"{key} must hold numbers, text, lists or tables, not {type(value).__name__}. Bind other objects "
        "to the generator with functools.partial."
    )


def get_scenario_model(scenario: Scenario) -> ModelSpec:
    """The scenario's family. External data belong to none, and get the parameters of all."""
    if not isinstance(scenario, ExternalScenario):
        return MODELS[scenario.process]
    models = MODELS.values()
    return ModelSpec(
        scenario.process,
        scenario.process,
        type(scenario),
        scenario.draw,
        parameters={name: parameter for model in models for name, parameter in model.parameters.items()},
        scored_parameters=tuple(dict.fromkeys(name for model in models for name in model.scored_parameters)),
        known_parameters=tuple(dict.fromkeys(name for model in models for name in model.known_parameters)),
        bytes_per_pair=10,
    )


def get_known_values(scenario: Scenario, process: Process) -> dict[str, object]:
    """The values that a study passes to the methods that take them."""
    names = get_scenario_model(scenario).known_parameters
    if not isinstance(scenario, ExternalScenario):
        return {"n_population": process.n_nodes} | {name: getattr(process, name) for name in names}
    truth = process.get_truth()
    values = {**scenario.get_non_default_values(), **truth.settings, **truth.scalars}
    # The size of the network that a recording samples is unknown.
    size = None if isinstance(scenario, RecordingScenario) else values.get("n_population", process.n_nodes)
    return {"n_population": size} | {name: values[name] for name in names if name in values}

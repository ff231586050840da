"""A [[scenario]] table: its crossed scenarios, and the methods that are fitted to them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pydantic

from bayesbar.families.registry import MODELS
from bayesbar.simulation.scenario import Scenario
from bayesbar.studies.design.crossing import as_list, cross_lists
from bayesbar.studies.design.external_scenarios import (
    RECORDING,
    RecordingScenario,
    UserScenario,
    get_scenario_model,
    list_generator_keys,
)
from bayesbar.studies.methods import Functions, Method
from bayesbar.support.errors import InputError, validate_choice, validate_integer
from bayesbar.support.lazy import resolve

MAX_SCENARIOS = 5_000
MAX_STEPS = 10**9
_BLOCK_KEYS = ("name", "n_steps", "replicates", "methods")


def _get_scenario_type(process: object) -> type[Scenario]:
    name = validate_choice("process", process, [*MODELS, RECORDING])
    return RecordingScenario if name == RECORDING else resolve(MODELS[name].scenario_type)


def _restore_scenario(values: Scenario | Mapping[str, object], info: pydantic.ValidationInfo) -> Scenario:
    """A stored scenario, as its own class."""
    if isinstance(values, Scenario):
        return values
    schema = UserScenario if info.data["has_generator"] else _get_scenario_type(values["process"])
    return schema.model_validate(values)


class Block(pydantic.BaseModel, frozen=True):
    """A [[scenario]] table, with its lists crossed."""

    name: str
    has_generator: bool = False  # stored, since a later release may have a process of the same name
    scenarios: list[Annotated[pydantic.SerializeAsAny[Scenario], pydantic.BeforeValidator(_restore_scenario)]]
    n_steps: list[int]
    replicates: int
    methods: list[str]


class BlockParser(NamedTuple):
    """What the rest of a study contributes to each [[scenario]] table."""

    replicates: int
    methods: Mapping[str, Method]
    method_groups: Mapping[str, Sequence[str]]  # the labels that an entry of `methods` stands for
    generators: Functions
    directory: Path

    def parse_table(self, table: Mapping[str, Any], scenario_count: int) -> Block:
        """Check a table that follows `scenario_count` scenarios."""
        keys = dict.fromkeys([*self._list_scenario_keys(table), *_BLOCK_KEYS])
        lists = {validate_choice("key", key, keys): as_list(key, value) for key, value in table.items()}
        for key in "process", "n_steps":
            if key not in lists:
                raise InputError(f"The key {key!r} is missing. Add it.")
        n_steps = sorted({validate_integer("n_steps", value, 2, MAX_STEPS) for value in lists["n_steps"]})
        crossed = {key: values for key, values in lists.items() if key not in _BLOCK_KEYS}
        combinations = cross_lists(crossed, MAX_SCENARIOS, "scenarios", scenario_count)
        parse_values = self._select_parser(table["process"], n_steps[-1])
        scenarios = list({scenario.label: scenario for scenario in map(parse_values, combinations)}.values())
        return Block(
            name=str(table.get("name", "")),
            has_generator=table["process"] in self.generators,
            scenarios=scenarios,
            n_steps=n_steps,
            replicates=validate_integer("replicates", table.get("replicates", self.replicates)),
            methods=self._select_methods(scenarios, lists.get("methods")),
        )

    def _list_scenario_keys(self, table: Mapping[str, Any]) -> Iterable[str]:
        names = [*MODELS, RECORDING, *self.generators]
        if "process" in table:
            try:
                names = [validate_choice("process", table["process"], names)]
            except InputError as error:
                raise InputError(f"{error} Pass your own to compare, in `processes`.") from None
        for name in names:
            if name in self.generators:
                yield from (*UserScenario.model_fields, *list_generator_keys(self.generators[name], table))
            else:
                yield from _get_scenario_type(name).model_fields

    def _select_parser(self, process: str, max_steps: int) -> Callable[[Mapping[str, object]], Scenario]:
        if process in self.generators:
            return partial(UserScenario.parse_values, generator=self.generators[process])
        if process == RECORDING:
            return partial(RecordingScenario.parse_values, directory=self.directory, max_steps=max_steps)
        return _get_scenario_type(process).parse_table

    def _select_methods(self, scenarios: Sequence[Scenario], requested: Sequence[object] | None) -> list[str]:
        process = scenarios[0].process
        labels = [label for label, method in self.methods.items() if method.applies_to(process)]
        if requested is not None:
            names = (validate_choice("method", name, self.method_groups) for name in requested)
            labels = list(dict.fromkeys(label for name in names for label in self.method_groups[name]))
        if not labels:
            raise InputError(
                f"None of the methods is for {process} scenarios. Add one, or list some in `methods`."
            )
        known_names = get_scenario_model(scenarios[0]).known_parameters
        if process == RECORDING:  # a generator's values are known only when it has run
            known_names = tuple(scenarios[0].get_non_default_values())
        for label in labels:
            self.methods[label].require_options(process, known_names)
            if self.methods[label].is_reference:
                _validate_reference(self.methods[label], scenarios)
        return labels


def _validate_reference(method: Method, scenarios: Sequence[Scenario]) -> None:
    for scenario in scenarios:
        if not method.applies_to(scenario.process):
            raise InputError(
                f"{method.name} is not defined for {scenario.process} scenarios. Take it out of `methods`."
            )
        if not scenario.has_reference_values:
            causes = [f"{key} = {value}" for key, value in scenario.extensions.items()] or ["hidden nodes"]
            raise InputError(
                f"{method.label} is not defined with {causes[0]}. List the other methods in `methods`."
            )

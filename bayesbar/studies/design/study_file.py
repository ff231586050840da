"""Reading a study file into a checked design."""

import itertools
import math
import pprint
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from bayesbar.families.registry import METHODS
from bayesbar.families.specs import FOLD_LIMITS
from bayesbar.io.manifest import ResultIdentity
from bayesbar.simulation.scenario import Scenario
from bayesbar.studies.design.blocks import Block, BlockParser
from bayesbar.studies.design.external_scenarios import RecordingScenario, Source, UserScenario
from bayesbar.studies.methods import Functions, Method, parse_methods
from bayesbar.support.errors import InputError, validate_choice
from bayesbar.support.sections import Flag, Positive, Section, build_integer_validator, prefix_errors

_MAX_FILE_BYTES = 10**6


class ReportOptions(Section, frozen=True):
    """The [report] table."""

    error: Literal["rmse", "median_abs_error"] = "rmse"
    parameter: pydantic.StrictStr = ""
    target_error: Positive | None = None
    math_labels: Flag = False


class _TopLevel(Section, frozen=True):
    title: str = "Study"
    description: str = ""
    seed: Annotated[int, build_integer_validator(0)]
    replicates: Annotated[int, build_integer_validator(1)]
    n_folds: Annotated[int, build_integer_validator(*FOLD_LIMITS)] = 0
    scenario: object = None
    method: object = None
    report: object = None


class Design(pydantic.BaseModel, frozen=True):
    """Everything that a study file says. Results store it."""

    title: str
    description: str
    seed: int
    blocks: list[Block]
    methods: dict[str, Method]
    report: ReportOptions
    source: str  # the bundled name or the file's name; empty for a dict
    text: str
    recording_digests: dict[str, str] = {}  # by scenario
    directory: Path = pydantic.Field(default=Path(), exclude=True)  # of the study file, for relative paths

    @cached_property
    def scenarios(self) -> dict[str, Scenario]:
        """The distinct scenarios by label, in the file's order."""
        return {scenario.label: scenario for block in self.blocks for scenario in block.scenarios}

    def get_source(self, label: str, generators: Functions) -> Source | None:
        """A scenario's generator or recording. None if it belongs to a family."""
        match scenario := self.scenarios[label]:
            case UserScenario(process=name):
                if name not in generators:
                    raise InputError(
                        f"Results do not store a generator. Pass processes={{{name!r}: function}}."
                    )
                return generators[name]
            case RecordingScenario():
                if (recording := scenario.load_file(self.directory)).digest != self.recording_digests[label]:
                    raise InputError(
                        f"{scenario.file} has changed since the study read it. Run the study again."
                    )
                return recording
        return None

    def count_cell_replicates(self) -> dict[str, dict[tuple[float, str], int]]:
        """For each scenario, the number of replicates at each (n_steps, method)."""
        cells: dict[str, dict[tuple[float, str], int]] = {label: {} for label in self.scenarios}
        for block in self.blocks:
            for scenario, cell in itertools.product(block.scenarios, self.iterate_block_cells(block)):
                counts = cells[scenario.label]
                counts[cell] = max(counts.get(cell, 0), block.replicates if scenario.has_random_data else 1)
        return cells

    def count_block_cells(self, block: Block) -> int:
        """The length of `iterate_block_cells`, without enumerating them."""
        return sum(1 if self.methods[label].is_reference else len(block.n_steps) for label in block.methods)

    def iterate_block_cells(self, block: Block) -> Iterator[tuple[float, str]]:
        """The (n_steps, method) of each fit to one replicate."""
        for label in block.methods:
            for n_steps in [math.inf] if self.methods[label].is_reference else block.n_steps:
                yield float(n_steps), label


def identify_study(design: Design) -> ResultIdentity:
    """What an output directory records about a study."""
    method_names = (method.name for method in design.methods.values())
    return ResultIdentity.from_study(design.seed, design.scenarios, method_names, design.text)


def find_bundled_studies() -> dict[str, Path]:
    """The study files of `comparisons/`, which is inside an installed package and beside a checkout's."""
    package = Path(__file__).parents[2]
    root = package if (package / "comparisons").is_dir() else package.parent
    return {path.parent.name: path for path in sorted(root.glob("comparisons/*/study.toml"))}


def read_design(
    study: str | Path | Mapping[str, Any], functions: Functions, processes: Functions | None = None
) -> Design:
    """Check a study file, a bundled study or a dict with a study file's keys."""
    if isinstance(study, Mapping):
        text = pprint.pformat(study, width=100, sort_dicts=False)
        return _parse_design(study, functions, processes or {}, Path.cwd(), "", text)
    if not isinstance(study, str | Path):
        raise InputError(
            f"study must be a path, a bundled study's name or a dict, not {type(study).__name__}."
        )
    path, source = Path(study), Path(study).name
    if not path.is_file():
        bundled = find_bundled_studies()
        with prefix_errors(f"There is no file {study}"):
            path = bundled[validate_choice("bundled study", str(study), bundled)]
    with prefix_errors(source):
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise InputError("A study file is at most 1 MB of TOML. Check that this is one.")
        try:
            text = path.read_text(encoding="utf-8-sig")
            values = tomllib.loads(text)
        except UnicodeDecodeError:
            raise InputError("This is not UTF-8 text. Save the study file as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"This is not valid TOML: {error}.") from None
        return _parse_design(values, functions, processes or {}, path.parent.absolute(), source, text)


def _parse_design(
    values: Mapping[str, Any],
    functions: Functions,
    processes: Functions,
    directory: Path,
    source: str,
    text: str,
) -> Design:
    top_level = _TopLevel.parse_table(values)
    methods, groups = _parse_methods(_validate_tables("method", top_level.method), functions)
    methods = {
        label: method if method.is_reference else method.model_copy(update={"n_folds": top_level.n_folds})
        for label, method in methods.items()
    }
    parser = BlockParser(top_level.replicates, methods, groups, processes, directory)
    blocks: list[Block] = []
    for number, table in enumerate(_validate_tables("scenario", top_level.scenario), 1):
        with prefix_errors(f"[[scenario]] {number}"):
            blocks.append(parser.parse_table(table, sum(len(block.scenarios) for block in blocks)))
    if not blocks:
        raise InputError("The study has no [[scenario]]. Add one.")
    used_labels = {label for block in blocks for label in block.methods}
    for label in methods:
        if label not in used_labels:
            raise InputError(f"No scenario uses the method {label!r}. List it in a scenario's `methods`.")
    with prefix_errors("[report]"):
        report = ReportOptions.parse_table(top_level.report or {})
    metadata = top_level.model_dump(include={"title", "description", "seed"})
    metadata |= {"source": source, "text": text, "directory": directory}
    digests = {
        scenario.label: scenario.load_file(directory).digest
        for block in blocks
        for scenario in block.scenarios
        if isinstance(scenario, RecordingScenario)
    }
    return Design(**metadata, blocks=blocks, methods=methods, report=report, recording_digests=digests)


def _validate_tables(key: str, tables: object) -> list[Mapping[str, Any]]:
    if tables is None:
        return []
    if not isinstance(tables, list) or not all(isinstance(table, Mapping) for table in tables):
        raise InputError(f"{key} must be a list of tables. Write [[{key}]], with two brackets, above each.")
    return tables


def _parse_methods(
    tables: list[Mapping[str, Any]], functions: Functions
) -> tuple[dict[str, Method], dict[str, list[str]]]:
    """The methods by label, and the labels that a table's label or name stands for."""
    for name, function in functions.items():
        if not isinstance(name, str) or not callable(function):
            raise InputError(f"methods must map names to functions, but {name!r} maps to {function!r}.")
        if name in METHODS:
            raise InputError(f"{name!r} is a built-in method. Give your function another name.")
    counts = Counter(str(table.get("name")) for table in tables)
    methods: dict[str, Method] = {}
    groups: dict[str, list[str]] = {}
    for number, table in enumerate([*tables, *({"name": name} for name in functions if not counts[name])], 1):
        with prefix_errors(
            f"[[method]] {number}" if number <= len(tables) else f"methods[{table['name']!r}]"
        ):
            group, crossed = parse_methods(table, functions, counts[str(table.get("name"))] > 1)
            for method in crossed:
                if method.label in methods:
                    raise InputError(f"Another method is labelled {method.label!r}. Give this one a `label`.")
                methods[method.label] = method
                groups.setdefault(group, []).append(method.label)
    if not methods:
        raise InputError("The study has no [[method]]. Add one.")
    return methods, groups | {label: [label] for label in methods}

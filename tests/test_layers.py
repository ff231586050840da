"""Imports run one way, and only to packages that the project declares."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
from pathlib import Path

import pytest

from bayesbar.families.registry import METHODS, MODELS

ROOT = Path(__file__).parents[1]
LAYERS = ["support", "data", "io", "simulation", "inference", "families", "studies", "reports", "cli"]


def iterate_imports(source, package):
    """The full name of everything that `source` imports, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def find_upward_imports(source, package):
    """The imports from later layers. The public names reach all layers, so only the last may use them."""
    later = LAYERS[LAYERS.index(package.split(".")[1]) + 1 :]
    allowed = tuple(f"bayesbar.{layer}." for layer in LAYERS if layer not in later)
    own = [name for name in iterate_imports(source, package) if name.partition(".")[0] == "bayesbar"]
    return [name for name in own if later and not f"{name}.".startswith(allowed)]


def iterate_modules():
    for path in sorted((ROOT / "bayesbar").glob("*/**/*.py")):
        yield path.relative_to(ROOT), path.read_text("utf-8"), ".".join(path.parent.relative_to(ROOT).parts)


def normalise_name(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def test_every_module_is_in_a_layer():
    assert {package.split(".")[1] for _, _, package in iterate_modules()} == set(LAYERS)
    assert [path.name for path in (ROOT / "bayesbar").glob("*.py")] == ["__init__.py"]


def test_no_layer_imports_a_later_one():
    found = {
        path: names
        for path, source, package in iterate_modules()
        if (names := find_upward_imports(source, package))
    }
    assert found == {}


def test_no_family_imports_another():
    for path, source, package in iterate_modules():
        if path.parts[1] == "families" and path.name != "registry.py":
            others = tuple(f"bayesbar.families.{name}." for name in MODELS if name != path.parts[2])
            assert not [name for name in iterate_imports(source, package) if f"{name}.".startswith(others)], (
                path
            )


def find_family_names(text):
    """The names of models and methods in `text`. An error bar is not the model "bar"."""
    names = [*METHODS, *(model.title for model in MODELS.values())]
    names += [pattern for name in MODELS for pattern in (f'"{name}"', f"'{name}'", f"families.{name}")]
    pattern = "|".join(re.sub("[-_]", "[-_]", name) for name in names)
    return re.findall(rf"(?<!\w)(?:{pattern})(?!\w)", text)


def test_studies_reports_and_commands_name_no_family():
    paths = [
        path
        for layer in ("studies", "reports", "cli")
        for path in (ROOT / "bayesbar" / layer).rglob("*")
        if path.suffix in (".py", ".html")
    ]
    assert not {path: names for path in paths if (names := find_family_names(path.read_text("utf-8")))}


@pytest.mark.parametrize(
    "text", ['model == "bar"', "bb.BAR", "from bayesbar.families.bar import spec", "--method direct-ml"]
)
def test_a_family_name_is_found(text):
    assert find_family_names(text)


@pytest.mark.parametrize(
    "source",
    [
        "import bayesbar",
        "from bayesbar import simulate",
        "from bayesbar import reports",
        "from ..studies.compare import compare",
        "def late():\n    import bayesbar.inference.fit",
    ],
)
def test_an_upward_import_is_found(source):
    assert find_upward_imports(source, "bayesbar.data")


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = set(map(normalise_name, project["dependencies"] + project["optional-dependencies"]["nwb"]))
    used = {
        name.partition(".")[0]
        for _, source, package in iterate_modules()
        for name in iterate_imports(source, package)
    }
    providers = packages_distributions()
    outside = used - sys.stdlib_module_names - {"bayesbar"}
    assert not {name for name in outside if declared.isdisjoint(map(normalise_name, providers.get(name, [])))}

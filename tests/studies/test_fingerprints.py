"""A method's key changes with anything that its results depend on, and otherwise stays."""

import functools
import os
import subprocess
import sys

import pytest

import bayesbar as bb
from bayesbar.studies.execution import fingerprints
from bayesbar.studies.methods import Method

SOURCE = """
import abc, collections, contextlib, dataclasses, enum, functools, logging, numba, numpy as np, pandas as pd
from math import floor as rounding
SHRINK = np.array([0.5])
TABLE = pd.DataFrame({"name": ["first"], "value": [0.125]})
LOGGER = logging.getLogger("mine")
class Kind(enum.Enum):
    LOW = 11
@dataclasses.dataclass(frozen=True, slots=True)
class Options:
    gain: float = 1.5
Pair = collections.namedtuple("Pair", "a b")
class Rule(abc.ABC):
    shift: int = 4
    def apply(self, value): return value * 2 + self.shift
    @functools.cached_property
    def offset(self): return 13
    @staticmethod
    def scale(): return 14
@functools.cache
def cached(): return 15
@numba.njit
def compiled(): return 16
@contextlib.contextmanager
def context(): yield 17
OPTIONS, DEFAULTS = Options(2.5), collections.defaultdict(lambda: 18)
def helper(x):
    print(TABLE, LOGGER, Kind.LOW, OPTIONS, DEFAULTS, Pair, cached, compiled, context, x in {"a", "b", "c"})
    return rounding(Rule().apply(x.mean()) * SHRINK[0] * helper.factor)
helper.factor = 19
def build(offset):
    def mine(data, scale=1): return scale * helper(data.x) + offset
    return mine
mine = build(0.25)
"""


def trace_source(source, wrap=lambda function: function):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    methods = {"a": Method(label="a", name="a", options={})}
    return fingerprints.compute_fingerprints(methods, {"a": wrap(namespace["mine"])}, 1)


def compute_key(source, wrap=lambda function: function):
    traced = trace_source(source, wrap)
    assert not traced.untracked
    return traced.keys["a"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[("[0.5]", "[0.6]"), ("* 2", "* 3"), ("= 4", "= 5"), ("mean", "std"), ("scale=1", "scale=2")],
        *[("0.25", "0.3"), ("0.125", "0.3"), ("2.5", "3.5"), ("floor", "ceil")],
        *[(f" {number}", " 99") for number in (11, 13, 14, 15, 16, 17, 18, 19)],
    ],
)
def test_a_change_anywhere_in_a_users_code_changes_its_key(old, new):
    assert compute_key(SOURCE) != compute_key(SOURCE.replace(old, new))


def test_moving_code_keeps_its_key_and_binding_an_option_changes_it():
    assert compute_key(SOURCE) == compute_key(f"# a comment\n\nunused = 1\n{SOURCE}")
    assert len({compute_key(SOURCE, lambda f, k=k: functools.partial(f, scale=k)) for k in (1, 2, 2)}) == 2


def test_a_key_is_the_same_in_another_process():
    code = f"import runpy; names = runpy.run_path({__file__!r}); print(names['compute_key'](names['SOURCE']))"
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    assert subprocess.check_output(
        [sys.executable, "-c", code], env=environment, text=True
    ).strip() == compute_key(SOURCE)


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Writes a file under one of two import directories, and unloads the modules as a new process would."""
    for name in "project", "site-packages":
        (tmp_path / name).mkdir()
        monkeypatch.syspath_prepend(tmp_path / name)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def unload_modules():
        for name in [name for name in sys.modules if name.startswith("lab_")]:
            del sys.modules[name]
        sys.path_importer_cache.clear()

    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        unload_modules()

    yield write
    unload_modules()


@pytest.mark.parametrize(
    ("directory", "source"),
    [
        ("project", "import lab_tools.rules\ndef mine(data): return lab_tools.rules.estimate()"),
        ("project", "from lab_tools.rules import estimate as mine"),
        ("project", "def mine(data):\n from lab_tools import rules\n return rules.estimate()"),
        ("site-packages", "from lab_tools.rules import estimate as mine"),
    ],
)
def test_an_edit_in_another_module_changes_the_key(write_module, directory, source):
    rules = "def estimate(data=None):\n import lab_values\n return lab_values.P * {}"
    write_module(f"{directory}/lab_tools/__init__.py", "")
    keys = []
    for factor, value in (1, "0.5"), (1, "0.5"), (2, "0.5"), (2, "0.25"):
        if len(keys) != 1:
            write_module(f"{directory}/lab_tools/rules.py", rules.format(factor))
            write_module(f"{directory}/lab_values.py", f"P = {value}")
        keys.append(compute_key(source))
    assert keys[0] == keys[1] and len(set(keys)) == 3


def test_a_value_assigned_to_a_module_changes_the_key(write_module):
    write_module("project/lab_values.py", "P = 0.5")
    source = "import lab_values\nlab_values.P = {}\ndef mine(data): return lab_values.P"
    assert compute_key(source.format(0.1)) != compute_key(source.format(0.2))


@pytest.mark.parametrize(
    "source",
    [
        "import importlib\ndef mine(data): return importlib.import_module('lab_values').P",
        "import lab_loader\ndef mine(data): return lab_loader.P",
        "def mine(data):\n import lab_only_on_workers",
    ],
)
def test_code_that_cannot_be_traced_is_never_reused(write_module, source):
    write_module("project/lab_loader.py", "P = __import__('math').pi")
    first, second = trace_source(source), trace_source(source)
    assert first.untracked and first.keys != second.keys


def test_a_worker_that_loaded_an_older_module_is_refused(write_module):
    source = "import lab_stale\ndef mine(data): return lab_stale.P"
    write_module("project/lab_stale.py", "P = 0.5")
    fingerprints.validate_worker_code(trace_source(source)._replace(process=("the caller", 0)))
    write_module("project/lab_stale.py", "P = 0.25")
    with pytest.raises(bb.InputError, match="copy of lab_stale differs"):
        fingerprints.validate_worker_code(trace_source(source)._replace(process=("the caller", 0)))


def test_the_code_digest_covers_every_directory_and_the_environment(tmp_path, monkeypatch):
    compute_digest = fingerprints.compute_code_digest.__wrapped__
    monkeypatch.setattr(fingerprints, "__file__", str(tmp_path / "studies/execution/fingerprints.py"))
    digests = [compute_digest()]
    (tmp_path / "new_package").mkdir()
    (tmp_path / "new_package/module.py").write_text("x = 1")
    digests.append(compute_digest())
    monkeypatch.setattr("platform.python_version", lambda: "4.0.0")
    digests.append(compute_digest())
    for library in "numpy", "pytensor", "arviz":
        monkeypatch.setattr(fingerprints, "version", lambda name, library=library: str(name == library))
        digests.append(compute_digest())
    assert len(set(digests)) == len(digests)

"""What a fresh process imports, and where it caches kernels."""

import importlib
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import bayesbar
from bayesbar.support import kernels


def run_python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def copy_package(directory):
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(bayesbar.__file__).parent, directory / "bayesbar", ignore=ignored)


def test_importing_loads_no_numerical_library():
    loaded = run_python("import sys, bayesbar; print(*sys.modules)")
    assert "bayesbar" in loaded
    assert not {"numpy", "numba", "xarray", "pymc"} & set(loaded)


def test_the_frequentist_path_loads_no_sampler():
    loaded = run_python(
        "import sys, bayesbar as bb\n"
        "data = bb.simulate(bb.MeanField(6, 0.25, 0.5, 0.5, 0.5), 500, seed=1)\n"
        "bb.moments(data, 0.5, bootstrap=20), bb.communities(data), bb.indirect_ml(data)\n"
        "bb.direct_ml, bb.BAR, bb.read, bb.save, bb.required_steps\n"
        "print(*sys.modules)"
    )
    assert "bayesbar.families.mean_field.estimators.moments" in loaded
    assert not {"pymc", "pytensor", "nutpie", "arviz"} & set(loaded)


@pytest.mark.skipif(sys.platform != "linux", reason="places the user's cache by XDG_CACHE_HOME")
@pytest.mark.parametrize("user_cache_works", [True, False])
def test_a_read_only_install_works(tmp_path, user_cache_works):
    # A file in a directory's place cannot be written into, even by root, who ignores permissions.
    install = copy_package(tmp_path)
    for module in install.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    cache = tmp_path / "cache"
    if not user_cache_works:
        cache.touch()
    environment = {**os.environ, "XDG_CACHE_HOME": str(cache), "HOME": str(cache)}
    environment.pop("NUMBA_CACHE_DIR", None)
    code = (
        "import numpy as np; from bayesbar.data import counting\n"
        "ones = counting.count_ones(np.eye(3, dtype=np.uint8))[0].sum()\n"
        "print(counting.__file__, ones, len(counting.count_ones.stats.cache_hits))"
    )
    expected = [str(install / "data" / "counting.py"), "3"]
    assert run_python(code, cwd=tmp_path, env=environment) == [*expected, "0"]
    if user_cache_works:
        assert run_python(code, cwd=tmp_path, env=environment) == [*expected, "1"]


def test_a_cached_kernel_notices_that_its_callee_changed(tmp_path):
    install = copy_package(tmp_path)
    (install / "support" / "caller.py").write_text(
        "from bayesbar.support.callee import answer\n"
        "from bayesbar.support.kernels import compile_kernel\n"
        "@compile_kernel()\ndef ask(): return answer()\n"
    )
    callee = (
        "from bayesbar.support.kernels import compile_kernel\n@compile_kernel()\ndef answer(): return {}\n"
    )
    for value in "1", "22":
        (install / "support" / "callee.py").write_text(callee.format(value))
        assert run_python("from bayesbar.support.caller import ask; print(ask())", cwd=tmp_path) == [value]


def test_an_edited_kernel_is_recompiled_after_a_failed_cache_write(tmp_path, monkeypatch):
    def call_kernel():
        kernels._compute_source_digest.cache_clear()  # as in a new process
        sys.modules.pop("edited_kernel", None)
        return importlib.import_module("edited_kernel").answer()

    def fill_the_disk(*arguments):
        raise OSError("No space left on device")

    source = (
        "from bayesbar.support.kernels import compile_kernel\n@compile_kernel()\ndef answer(): return {}\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_kernel.py").write_text(source.format(1))
    assert call_kernel() == 1
    (tmp_path / "edited_kernel.py").write_text(source.format(22))
    with monkeypatch.context() as patch, suppress(OSError):
        patch.setattr("numba.core.caching.IndexDataCacheFile._save_data", fill_the_disk)
        call_kernel()
    assert call_kernel() == 22

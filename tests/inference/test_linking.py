"""Seeded fits must not depend on the state of the compilation caches."""

import os
import subprocess
import sys

import numba
import pytest
import xarray as xr
from numba.core.registry import cpu_target

import bayesbar as bb
from bayesbar.inference.linking import load_isolated

FIT_SCRIPT = """
import sys
import bayesbar as bb
data = bb.simulate(bb.MeanField(15, 0.25, 0.5, 0.5, 0.75), 8000, seed=1)
bb.save(bb.fit_mean_field(data, 0.75, draws=200, chains=2, seed=1, progress=False), sys.argv[1])
"""


def test_numba_still_links_into_the_selected_engine():
    default_engine = cpu_target.target_context.codegen()
    kernel = load_isolated(numba.njit(lambda x: x + 1), (numba.int64,))
    engine = kernel.overloads[numba.int64,].library.codegen
    assert engine is not default_engine, "Numba selects its engine differently: update inference/linking.py."
    assert cpu_target.target_context.codegen() is default_engine and kernel(1) == 2


@pytest.mark.calibration  # it compiles every kernel of a fit again
def test_cold_caches_give_the_fit_of_warm_caches(tmp_path):
    caches = {"NUMBA_CACHE_DIR": str(tmp_path), "PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    paths = [tmp_path / "cold.nc", tmp_path / "warm.nc"]
    for path in paths:
        subprocess.run([sys.executable, "-c", FIT_SCRIPT, path], env=os.environ | caches, check=True)
    xr.testing.assert_equal(*map(bb.load, paths))

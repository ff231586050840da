"""The internals of nutpie and Numba on which compiled_density.py and likelihood_op.py depend."""

from dataclasses import MISSING, fields

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from nutpie import compile_pymc

import bayesbar as bb
from bayesbar.families.mean_field.posterior.inputs import prepare_fit_inputs
from bayesbar.families.mean_field.posterior.likelihood_op import LogLikelihood
from bayesbar.inference import compiled_density

NUTPIE_CHANGED = "nutpie's internals have changed: update compiled_density.py."


def test_nutpie_still_takes_the_same_fields():
    required = {field.name for field in fields(compile_pymc.CompiledPyMCModel) if field.default is MISSING}
    assert required == {
        *("compiled_logp_func", "compiled_expand_func", "initial_point_func", "logp_func", "expand_func"),
        *("shared_data", "shared_var_keys", "user_data", "n_expanded", "shape_info"),
        *("dims", "_n_dim", "_shapes", "_coords"),
    }, NUTPIE_CHANGED


def test_nutpie_still_has_the_same_callbacks():
    """The last argument is a void pointer in nutpie, and a pointer to doubles here."""
    density = compile_pymc._make_c_logp_func(1, None, np.empty(1), [], {})[1]
    expand = compile_pymc._make_c_expand_func(1, 1, None, np.empty(1), [], {})[1]
    for expected, actual in (density, compiled_density._DENSITY), (expand, compiled_density._EXPAND):
        assert expected.return_type == actual.return_type, NUTPIE_CHANGED
        assert expected.args[:-1] == actual.args[:-1], NUTPIE_CHANGED


def test_compiled_code_still_finds_the_kernel_by_its_symbol():
    data = bb.simulate(bb.MeanField(10, 0.1, 0.4, 0.5, 0.7), 200, seed=1)
    inputs = prepare_fit_inputs(data, 0.7, "collapsed", False, None, None)
    summary, x = inputs.build_approximation("collapsed", np.random.default_rng(0)).summary, pt.dvector()
    expected, actual = (
        pytensor.function([x], LogLikelihood(3)(x, summary), mode=mode)(np.array([0.1, 0.6, 0.5, 0.7]))[0]
        for mode in ("FAST_COMPILE", "NUMBA")
    )
    assert actual == pytest.approx(expected), "The exported symbol is wrong: update likelihood_op.py."

"""Hands a PyMC model's density to nutpie.

`nutpie.compile_pymc_model` does the same, but spends seconds in every process on general wrappers
that Numba cannot cache. A model with one free vector and two data vectors needs none of them.
"""

import math

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numba import types
from numba.core.dispatcher import Dispatcher
from nutpie.compile_pymc import CompiledPyMCModel
from pytensor.graph import graph_replace, rewrite_graph

from bayesbar.inference.linking import link_isolated
from bayesbar.support.kernels import Pointer

_DOUBLES = types.CPointer(types.float64)
# nutpie's two callbacks. The last argument is the data: both vectors' lengths, then their entries.
_DENSITY = types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, _DOUBLES)
_EXPAND = types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, _DOUBLES)
_NOT_FINITE = 4  # a positive code makes nutpie count a divergence and go on


class CompiledDensity:
    """The log density of `model`, compiled once for any values and lengths of its two data vectors."""

    def __init__(self, model: pm.Model) -> None:
        (free,) = model.value_vars
        self._name, self._size = free.name, free.type.shape[0]
        self._data_names = [variable.name for variable in model.data_vars]
        inputs = [variable.type() for variable in model.data_vars]
        logp = graph_replace(model.logp(), dict(zip(model.data_vars, inputs, strict=True)))
        logp = rewrite_graph(logp, include=("canonicalize", "stabilize"))
        joined = pt.concatenate([pt.grad(logp, free), logp[None]])
        link_isolated(lambda: self._compile_density([free, *inputs], joined))
        self._expand = numba.cfunc(_EXPAND)(_copy_draw)

    def _compile_density(self, inputs: list[pt.TensorVariable], output: pt.TensorVariable) -> Dispatcher:
        """Set nutpie's density callback, and return the function of PyTensor's that it calls."""
        function = pm.pytensorf.compile(inputs, [output], mode="NUMBA").vm.jit_fn

        def compute_density(size: int, x: Pointer, gradient: Pointer, value: Pointer, data: Pointer) -> int:
            middle = 2 + int(data[0])
            packed = numba.carray(data, middle + int(data[1]))
            (out,) = function(numba.carray(x, size), packed[2:middle], packed[middle:])
            total = value[0] = out[size]
            for k in range(size):
                gradient[k] = out[k]
                total += out[k]
            return 0 if math.isfinite(total) else _NOT_FINITE

        self._density = numba.cfunc(_DENSITY)(compute_density)
        return function

    def with_data(self, **data: np.ndarray) -> CompiledPyMCModel:
        """What `nutpie.sample` takes. Chains start within 1 of the origin."""
        first, second = (data[name] for name in self._data_names)
        shape = (self._size,)
        return CompiledPyMCModel(
            compiled_logp_func=self._density,
            compiled_expand_func=self._expand,
            initial_point_func=lambda seed: np.random.default_rng(seed).uniform(-1, 1, shape),
            user_data=np.concatenate([[len(first), len(second)], first, second]),
            n_expanded=self._size,
            shape_info=([self._name], [slice(self._size)], [shape]),
            _n_dim=self._size,
            _shapes={self._name: shape},
            _coords={},
            dims={},
            shared_data={},
            shared_var_keys={},
            logp_func=None,
            expand_func=None,
        )


def _copy_draw(size: int, n_expanded: int, x: Pointer, out: Pointer, data: Pointer) -> int:
    for k in range(size):
        out[k] = x[k]
    return 0

"""The approximate likelihoods' kernels as PyTensor operations, with first derivatives only."""

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar

import llvmlite.binding
import numba
import numpy as np
import pytensor.tensor as pt
from numba import types
from numba.core.dispatcher import Dispatcher
from pytensor.gradient import disconnected_type, undefined_grad
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op, OutputStorageType
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from bayesbar.families.mean_field.posterior.lagged.coordinates import N_OUTPUTS, transform_with_jacobian
from bayesbar.families.mean_field.posterior.likelihood import compute_value_and_gradient
from bayesbar.inference.linking import load_isolated
from bayesbar.support.kernels import Pointer, compile_kernel

type _Tensors = Sequence[Any]  # PyTensor declares `Variable`, which cannot be indexed

_DOUBLES = types.CPointer(types.float64)
_SIGNATURE = types.void(_DOUBLES, types.int64, _DOUBLES, types.int64, _DOUBLES)


class _KernelOp(Op):
    """Maps a vector, of which `n_free` entries vary, and a vector of data to values and their slopes.

    Compiled models call the kernel by its `symbol`. Linking it in would optimise it again in every process,
    and leave stale copies in PyTensor's cache.
    """

    __props__ = ("n_free",)
    symbol: ClassVar[str]
    output_size: int

    def __init__(self, n_free: int) -> None:
        self.n_free = n_free

    def __setstate__(self, state: dict[str, int]) -> None:
        self.__dict__.update(state)
        _export_kernel(self.symbol)  # a chain in another process loads compiled code that calls it

    def make_node(self, parameters: pt.TensorLike, data: pt.TensorLike) -> Apply:
        inputs = [pt.as_tensor(value, dtype="float64", ndim=1) for value in (parameters, data)]
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=(self.output_size,))])

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False]]


class LogLikelihood(_KernelOp):
    """Maps a point's `kernel_arguments` and a summary to the log-likelihood, followed by its four slopes."""

    symbol = "bayesbar_mean_field_likelihood"
    output_size = 5

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: OutputStorageType) -> None:
        outputs[0][0] = np.empty(self.output_size)
        compute_value_and_gradient(np.array(inputs[0]), self.n_free, np.array(inputs[1]), outputs[0][0])

    def pullback(self, inputs: _Tensors, outputs: _Tensors, cotangents: _Tensors) -> list[Variable]:
        slopes = undefined_grad(outputs[0])[1:]  # so that a Hessian is refused, not wrong
        return [cotangents[0][0] * slopes, disconnected_type()]


class LaggedTransform(_KernelOp):
    """Maps whitened coordinates and their affine transform to a `LaggedPoint`, followed by its Jacobian.

    The same algebra as a PyTensor graph takes over a minute to compile.
    """

    symbol = "bayesbar_lagged_transform"

    def __init__(self, n_free: int) -> None:
        super().__init__(n_free)
        self.output_size = (n_free + 1) * N_OUTPUTS

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: OutputStorageType) -> None:
        outputs[0][0] = np.empty(self.output_size)
        transform_with_jacobian(np.array(inputs[0]), np.array(inputs[1]), outputs[0][0])

    def pullback(self, inputs: _Tensors, outputs: _Tensors, cotangents: _Tensors) -> list[Variable]:
        jacobian = undefined_grad(outputs[0])[N_OUTPUTS:].reshape((self.n_free, N_OUTPUTS))
        return [(jacobian * cotangents[0][:N_OUTPUTS]).sum(axis=1), disconnected_type()]


@compile_kernel()
def _call_likelihood(x: Pointer, n_free: int, summary: Pointer, length: int, out: Pointer) -> None:
    compute_value_and_gradient(
        numba.carray(x, 4), n_free, numba.carray(summary, length), numba.carray(out, 5)
    )


@compile_kernel()
def _call_transform(x: Pointer, n_free: int, affine: Pointer, length: int, out: Pointer) -> None:
    values = numba.carray(out, (n_free + 1) * N_OUTPUTS)
    transform_with_jacobian(numba.carray(x, n_free), numba.carray(affine, length), values)


@cache
def _export_kernel(symbol: str) -> None:
    entry = _call_likelihood if symbol == LogLikelihood.symbol else _call_transform
    wrapper = types.CompileResultWAP(load_isolated(entry, _SIGNATURE.args).get_compile_result(_SIGNATURE))
    llvmlite.binding.add_symbol(symbol, wrapper.__wrapper_address__())


@register_funcify_default_op_cache_key(_KernelOp)
def _compile_op(op: _KernelOp, **options: object) -> Dispatcher:
    _export_kernel(op.symbol)
    call, n_free, output_size = types.ExternalFunction(op.symbol, _SIGNATURE), op.n_free, op.output_size

    def call_kernel(parameters: np.ndarray, data: np.ndarray) -> np.ndarray:
        x, packed, out = parameters.copy(), np.ascontiguousarray(data), np.empty(output_size)
        call(x.ctypes, n_free, packed.ctypes, len(packed), out.ctypes)
        return out

    return numba_njit(call_kernel)

"""The Erdős–Rényi likelihood with edges and labels summed out, as a kernel and a PyTensor operation."""

import zlib
from collections.abc import Callable, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type, undefined_grad
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from bayesbar.support.kernels import compile_kernel

# The probability that an edge has the opposite sign to its source. Without it, one artefact or one
# merged unit would remove all of a source's true edges.
SIGN_ERROR = 0.01
_MAX_PRODUCT = 1e200

type LikelihoodResult = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@compile_kernel()  # no fast math: NUTS magnifies last digits, which must not depend on how this is linked
def compute_likelihood(
    p: np.ndarray, size_weights: np.ndarray, label_prior: np.ndarray, factors: np.ndarray
) -> LikelihoodResult:
    """The log likelihood against the empty graph, and its gradients in the first three arguments.

    `p` is (source, target) or (1, 1), `size_weights` is (sign, size), and `label_prior` holds each source's
    probability of being excitatory. `factors[source, sign, size, target]` are Bayes factors.
    Sizes of weight 0 are skipped, and get a gradient of 0.
    """
    n, _, n_sizes, _ = factors.shape
    p_gradient, size_gradient, label_gradient = np.empty((n, n)), np.zeros((2, n_sizes)), np.empty(n)
    by_sign, slopes = np.empty((2, n), np.float32), np.empty((2, n), np.float32)
    by_label, terms, row, logs = np.empty((2, n)), np.empty((2, n)), np.full(n, p[0, 0]), np.empty(2)
    size_slopes = np.zeros((2, n_sizes, n), np.float32)
    total = np.zeros(1)
    for source in range(n):
        for target in range(n if len(p) > 1 else 0):
            row[target] = p[source, target]
        by_sign[:] = 0
        for sign in range(2):
            for size in range(n_sizes):
                weight = np.float32(size_weights[sign, size])
                for target in range(n if weight else 0):
                    by_sign[sign, target] += weight * factors[source, sign, size, target]
        for label in range(2):
            for target in range(n):
                by_label[label, target] = (1 - SIGN_ERROR) * by_sign[label, target] + SIGN_ERROR * by_sign[
                    1 - label, target
                ]
                terms[label, target] = 1 + row[target] * (by_label[label, target] - 1)
        logs[:], first, second = 0.0, 1.0, 1.0
        for target in range(n):  # one log for many terms
            first, second = first * terms[0, target], second * terms[1, target]
            if target == n - 1 or min(first, second) < 1 / _MAX_PRODUCT or max(first, second) > _MAX_PRODUCT:
                logs[0], logs[1], first, second = logs[0] + np.log(first), logs[1] + np.log(second), 1.0, 1.0
        prior = label_prior[source]
        marginal = np.logaddexp(np.log(prior) + logs[0], np.log1p(-prior) + logs[1])
        total[0] += marginal
        excitatory, inhibitory = np.exp(min(logs[0] - marginal, 100)), np.exp(min(logs[1] - marginal, 100))
        label_gradient[source] = excitatory - inhibitory
        for target in range(n):
            first, second = prior * excitatory / terms[0, target], (1 - prior) * inhibitory / terms[1, target]
            p_gradient[source, target] = first * (by_label[0, target] - 1) + second * (
                by_label[1, target] - 1
            )
            slopes[0, target] = row[target] * ((1 - SIGN_ERROR) * first + SIGN_ERROR * second) + 1e-30
            slopes[1, target] = row[target] * ((1 - SIGN_ERROR) * second + SIGN_ERROR * first) + 1e-30
        for sign in range(2):
            for size in range(n_sizes):
                for target in range(n if size_weights[sign, size] else 0):
                    size_slopes[sign, size, target] += (
                        slopes[sign, target] * factors[source, sign, size, target]
                    )
    for sign in range(2):
        for size in range(n_sizes):
            for target in range(n):
                size_gradient[sign, size] += size_slopes[sign, size, target]
    return (
        total,
        p_gradient if len(p) > 1 else np.full((1, 1), p_gradient.sum()),
        size_gradient,
        label_gradient,
    )


class GraphLikelihood(Op):
    """`compute_likelihood` for PyTensor. Only the first output can be differentiated."""

    __props__ = ()

    def make_node(self, *arguments: Variable | np.ndarray) -> Apply:
        inputs = [pt.as_tensor(argument) for argument in arguments]
        gradients = [pt.tensor(dtype="float64", shape=value.type.shape) for value in inputs[:3]]
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=(1,)), *gradients])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[np.ndarray]]) -> None:
        for output, value in zip(outputs, compute_likelihood(*inputs), strict=True):
            output[0] = value

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True] * 4] * 3 + [[False] * 4]

    def pullback(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], cotangents: Sequence[Variable]
    ) -> list[Variable]:
        # undefined_grad makes a Hessian an error, where it would otherwise be wrong.
        return [
            *(cotangents[0][0] * undefined_grad(gradient) for gradient in outputs[1:]),
            disconnected_type(),
        ]


@register_funcify_default_op_cache_key(GraphLikelihood)
def _compile_likelihood(
    op: GraphLikelihood, **options: object
) -> tuple[Callable[..., LikelihoodResult], int]:
    def evaluate(
        p: np.ndarray, size_weights: np.ndarray, label_prior: np.ndarray, factors: np.ndarray
    ) -> LikelihoodResult:
        return compute_likelihood(
            p.copy(), size_weights.copy(), label_prior.copy(), np.ascontiguousarray(factors)
        )

    # The kernel's name holds a digest of its source, which keeps PyTensor's cache current.
    return numba_njit(evaluate), zlib.crc32(compute_likelihood.__qualname__.encode())

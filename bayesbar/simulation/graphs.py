"""Random graphs and the labels of their nodes."""

import math

import numpy as np

from bayesbar.support.errors import InputError
from bayesbar.support.kernels import VECTOR_MATH, compile_kernel
from bayesbar.support.randomness import (
    compute_word_threshold,
    create_generator,
    derive_stream_key,
    generate_random_word,
)
from bayesbar.support.resources import require_memory


def count_excitatory_nodes(n_nodes: int, r_plus: float) -> int:
    """⌈r₊ N⌉, robust to rounding: 0.28 × 100 is 28."""
    return math.ceil(round(r_plus * n_nodes, 9))


def validate_binary_array(name: str, values: object, shape: tuple[int, ...]) -> np.ndarray:
    """Check a graph or a set of labels, and return a read-only boolean copy."""
    array = np.asarray(values)
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {array.shape}.")
    ones = np.array(array == 1, order="C")
    if array.dtype != bool and not (ones | (array == 0)).all():
        raise InputError(f"{name} must hold only 0 and 1, or False and True.")
    ones.flags.writeable = False
    return ones


def validate_finite_array(name: str, values: object) -> np.ndarray:
    """Return `values` as a new C-ordered array of finite floats."""
    try:
        array = np.array(values, float, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers.") from error
    if not np.isfinite(array).all():
        raise InputError(f"{name} must hold only finite numbers.")
    array += 0.0  # turns −0 into 0
    return array


def validate_node_vector(name: str, values: object, n_nodes: int) -> np.ndarray:
    """Return one number, or one per node, as a new read-only (node,) array."""
    vector = validate_finite_array(name, values)
    if vector.shape not in ((), (n_nodes,)):
        raise InputError(
            f"{name} must be one number or {n_nodes}, one per node, not of shape {vector.shape}."
        )
    vector = np.broadcast_to(vector, n_nodes).copy()
    vector.flags.writeable = False
    return vector


def allocate_graph(n_nodes: int) -> np.ndarray:
    """An uninitialised boolean (target, source) matrix."""
    require_memory(2 * n_nodes**2, f"A graph of {n_nodes:,} nodes", "Use fewer nodes.")
    return np.empty((n_nodes, n_nodes), bool)


def erdos_renyi(n_nodes: int, p: float, seed: int, symmetric: bool = False) -> np.ndarray:
    """A boolean (target, source) matrix whose entries, loops included, are True with probability p."""
    graph = allocate_graph(n_nodes)
    _draw_edges(graph, derive_stream_key(seed, "graph"), compute_word_threshold(p), symmetric)
    return graph


def draw_bounded_degree_graph(n_nodes: int, max_in_degree: int, seed: int) -> np.ndarray:
    """A boolean (target, source) matrix whose in-degrees are uniform on 1 … min(max_in_degree, N)."""
    rng = create_generator(seed, "parents")
    degrees = rng.integers(1, min(max_in_degree, n_nodes) + 1, n_nodes)
    return rng.permuted(np.arange(n_nodes) < degrees[:, None], axis=1)


@compile_kernel()
def _draw_edges(graph: np.ndarray, key: np.uint64, edge_threshold: np.uint64, symmetric: bool) -> None:
    n = len(graph)
    for i in range(n):
        row = graph[i]
        for j in range(n):
            counter = j * n + i if symmetric and j < i else i * n + j
            row[j] = generate_random_word(key, counter) >> np.uint64(32) < edge_threshold


@compile_kernel(fastmath=VECTOR_MATH)
def multiply_graph(graph: np.ndarray, vector: np.ndarray, transpose: bool) -> np.ndarray:
    """`graph @ vector` for a graph of bytes, without converting it to floating point."""
    n = len(graph)
    product = np.zeros(n)
    for i in range(n):
        row = graph[i]
        if transpose:
            value = vector[i]
            for j in range(n):
                product[j] += np.int32(row[j]) * value
        else:
            total = 0.0
            for j in range(n):
                total += np.int32(row[j]) * vector[j]
            product[i] = total
    return product

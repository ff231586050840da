"""Seeds, and the counter-based generator behind graphs and rasters."""

import secrets

import numpy as np

from bayesbar.support.errors import validate_integer
from bayesbar.support.kernels import compile_kernel

WORD_RANGE = 2**32  # probabilities are compared with 32 random bits
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


def resolve_seed(seed: int | None) -> int:
    """Return the user's seed, or a fresh one that results can record."""
    return secrets.randbits(48) if seed is None else validate_integer("seed", seed, minimum=0)


def derive_stream_key(seed: int, purpose: str, index: int = 0) -> np.uint64:
    """A 64-bit key for one use of a seed. Different purposes and indices are independent."""
    sequence = np.random.SeedSequence(seed, spawn_key=(index, *purpose.encode()))
    return np.uint64(sequence.generate_state(1, np.uint64)[0])


def create_generator(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """A NumPy generator for one use of a seed."""
    return np.random.default_rng(int(derive_stream_key(seed, purpose, index)))


def compute_word_threshold(probability: float) -> np.uint64:
    """The value that 32 random bits fall below with this probability."""
    return np.uint64(round(probability * WORD_RANGE))


@compile_kernel(inline="always")
def generate_random_word(key: np.uint64, counter: int) -> np.uint64:
    """Output number `counter` (which may be negative) of SplitMix64 (Steele, Lea and Flood, 2014)."""
    return _mix(key + np.uint64(counter) * _INCREMENT)


@compile_kernel(inline="always")
def fill_random_words(key: np.uint64, first: int, stride: int, out: np.ndarray) -> None:
    """`generate_random_word` at evenly spaced counters. It adds, as AVX2 has no 64-bit multiply."""
    z, step = key + np.uint64(first) * _INCREMENT, np.uint64(stride) * _INCREMENT
    for k in range(len(out)):
        out[k] = _mix(z)
        z += step


@compile_kernel(inline="always")
def _mix(z: np.uint64) -> np.uint64:
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))

"""Runs a spiking network step by step. Only spikes touch edges."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesbar.support.kernels import compile_kernel
from bayesbar.support.randomness import create_generator

if TYPE_CHECKING:
    from bayesbar.families.spiking.process import SpikingNetwork

_BURST_TIME, _BURST_DURATION = 0.004, 0.03
_WARM_UP = 0.5  # seconds discarded before each trial


class _Parameters(NamedTuple):
    log_baselines: np.ndarray  # per step
    loadings: np.ndarray
    burst_hazards: np.ndarray  # (node,), times `burst_shape`
    burst_shape: np.ndarray  # by age; 0 at the last entry
    refractory_steps: int
    input_decay: float
    edge_offsets: np.ndarray
    edge_targets: np.ndarray
    edge_effects: np.ndarray


class _State(NamedTuple):
    drive: np.ndarray  # (step modulo its length, node): responses that are still to come
    ages: np.ndarray
    remaining: np.ndarray  # integrated hazard until each node's next spike
    shared_input: np.ndarray  # the two stages of the filter


class SpikingSimulator:
    """One run of a `SpikingNetwork`, generated in chunks of any number of rows."""

    _first_state: np.ndarray | None  # until it is written

    def __init__(self, network: SpikingNetwork, seed: int) -> None:
        width, self._seed = network.bin_width, seed
        sources, targets, effects = network.compute_edge_responses()
        refractory_steps = round(network.refractory_period / width)
        phase = np.arange(round(_BURST_DURATION / width)) * width / _BURST_TIME
        shape = np.r_[np.zeros(refractory_steps), phase * np.exp(-phase), 0]
        self._parameters = _Parameters(
            np.log(np.maximum(network.rates * width, 1e-300)) - network.loadings**2 / 2,
            network.loadings.copy(),
            -np.log1p(-network.burst_probability),
            shape / shape.sum(),
            refractory_steps,
            float(np.exp(-width / network.input_time_scale)),
            np.searchsorted(sources, np.arange(network.n_nodes + 1)),
            np.ascontiguousarray(targets),
            effects,
        )
        self._warm_up_steps = round(_WARM_UP / width)

    def start_trial(self, trial: int, first_state: np.ndarray | None) -> None:
        """Start again on the same network, with randomness independent of other trials."""
        parameters, self._rng = self._parameters, create_generator(self._seed, "raster", trial)
        n, decay = len(parameters.loadings), parameters.input_decay
        # The filter starts in its stationary law, which a slow input would not reach in the warm-up.
        first, correlation = self._rng.standard_normal(), 1 / np.sqrt(1 + decay**2)
        second = correlation * first + np.sqrt(1 - correlation**2) * self._rng.standard_normal()
        self._state = _State(
            np.zeros((parameters.edge_effects.shape[1], n)),
            np.full(n, len(parameters.burst_shape) - 1),
            self._rng.standard_exponential(n),
            np.array([first, second]),
        )
        self._time, self._first_state = 0, None
        self.fill(np.empty((self._warm_up_steps, n), np.uint8))
        self._first_state = first_state

    def fill(self, out: np.ndarray) -> None:
        """Write the next rows into a C-ordered uint8 (time, node) array."""
        if self._first_state is not None and len(out):
            is_spike, remaining, self._first_state = self._first_state != 0, self._state.remaining, None
            remaining[:] = np.where(is_spike, -1, np.inf)
            self.fill(out[:1])
            remaining[:], out = self._rng.standard_exponential(len(remaining)), out[1:]
        _run_steps(self._parameters, self._state, self._rng, self._time, out)
        self._time += len(out)


@compile_kernel()
def _run_steps(
    parameters: _Parameters, state: _State, rng: np.random.Generator, first_step: int, out: np.ndarray
) -> None:
    (
        log_baselines,
        loadings,
        burst_hazards,
        burst_shape,
        refractory_steps,
        decay,
        offsets,
        targets,
        effects,
    ) = parameters
    drive, ages, remaining, shared_input = state
    innovation_sd, coupling = np.sqrt(1 - decay**2), (1 - decay**2) / np.sqrt(1 + decay**2)
    for row in range(len(out)):
        step = first_step + row
        shared_input[0] = decay * shared_input[0] + innovation_sd * rng.standard_normal()
        shared_input[1] = decay * shared_input[1] + coupling * shared_input[0]
        current = drive[step % len(drive)]
        for node in range(len(ages)):
            age = ages[node] = min(ages[node] + 1, len(burst_shape) - 1)
            if age > refractory_steps:
                log_intensity = log_baselines[node] + loadings[node] * shared_input[1] + current[node]
                remaining[node] -= np.exp(np.float32(log_intensity)) + burst_hazards[node] * burst_shape[age]
            current[node], out[row, node] = 0, remaining[node] < 0
            if remaining[node] < 0:
                ages[node], remaining[node] = 0, rng.standard_exponential()
                for edge in range(offsets[node], offsets[node + 1]):
                    for lag in range(1, len(drive)):
                        drive[(step + lag) % len(drive), targets[edge]] += effects[edge, lag]

"""Argument checks that the spiking family shares."""

import math
import numbers
from collections.abc import Iterable, Mapping

from bayesbar.support.errors import InputError, validate_choice

MIN_BIN_WIDTH, MAX_BIN_WIDTH = 0.0005, 0.005
# Half a pseudo-edge keeps one chance coincidence from being called an edge in an empty graph.
DEFAULT_PRIORS = {"p": (0.5, 1.0), "r_plus": (1.0, 1.0)}
_TOLERANCE = 1e-6  # for widths that were computed or stored in single precision


def validate_range(name: str, value: object, minimum: float, maximum: float) -> float:
    """Return `value` as a float in [minimum, maximum]."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and minimum <= float(value) <= maximum:
        return float(value)
    raise InputError(f"{name} must be a number from {minimum:g} to {maximum:g}, not {value}.")


def is_supported_bin_width(value: object) -> bool:
    """Whether `value` is a number of seconds at which synapses can be resolved."""
    return isinstance(value, numbers.Real) and (
        MIN_BIN_WIDTH * (1 - _TOLERANCE) <= float(value) <= MAX_BIN_WIDTH * (1 + _TOLERANCE)
    )


def validate_bin_width(value: object) -> float:
    """Return `value` as a supported bin width in seconds."""
    if isinstance(value, numbers.Real) and is_supported_bin_width(value):
        return float(value)
    raise InputError(
        f"The spiking model needs a bin_width from {MIN_BIN_WIDTH} to {MAX_BIN_WIDTH} seconds, not {value}. "
        "Read the spike times with bin_width=0.001 (--bin-width 0.001), and with sample_rate (--sample-rate) "
        "if they are not in seconds. For wider bins, use the mean-field model."
    )


def validate_priors(priors: object) -> dict[str, tuple[float, float]]:
    """The Beta parameters of p and r_plus, with the defaults for those that `priors` leaves out."""
    if not isinstance(priors, Mapping | None):
        raise InputError("priors must map 'p' or 'r_plus' to two Beta parameters, as in {'p': (1, 9)}.")
    result = dict(DEFAULT_PRIORS)
    for name, values in (priors or {}).items():
        validate_choice("prior", name, result)
        pair = list(values) if isinstance(values, Iterable) else []
        if len(pair) != 2 or not all(
            isinstance(value, numbers.Real) and 0 < float(value) < math.inf for value in pair
        ):
            raise InputError(f"The prior of {name} must be two positive Beta parameters, not {values!r}.")
        result[name] = float(pair[0]), float(pair[1])
    return result

"""The priors of λ, β, p and r₊: symbolic for PyMC, and tabulated for NumPy and Numba."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pymc as pm
from pymc.printing import str_for_dist
from pymc.pytensorf import rvs_in_graph
from pytensor.tensor import TensorVariable
from scipy.special import expit, logit

from bayesbar.support.errors import InputError, validate_choice

NAMES = ("lam", "beta", "p", "r_plus")
# Tables are even in the logit, out to 1e-13 from either end, in steps of 0.001.
MAX_LOGIT = 30.0
_LOGITS = np.linspace(-MAX_LOGIT, MAX_LOGIT, 60_001)
_LOG_ZERO = -1e6  # stands for log 0, which cannot be interpolated
_MIN_MASS = 1e-6


@dataclass(frozen=True, eq=False)
class Prior:
    """One parameter's prior, truncated to (0, 1). `distribution` is None for the uniform."""

    distribution: TensorVariable | None
    text: str
    table: np.ndarray  # the log density at `_LOGITS`

    @cached_property
    def key(self) -> int:
        """Equal for equal priors, so that they share a compiled model."""
        return hash(self.table.tobytes())

    @cached_property
    def _cumulative(self) -> np.ndarray:
        density = np.exp(self.table - self.table.max())
        masses = np.diff(expit(_LOGITS)) * (density[1:] + density[:-1])
        return np.concatenate([[0], np.cumsum(masses)]) / masses.sum()

    def compute_log_density(self, values: np.ndarray) -> np.ndarray:
        if self.distribution is None:
            return np.zeros(np.shape(values))
        return np.asarray(np.interp(logit(values), _LOGITS, self.table))

    def compute_cdf(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(np.interp(logit(values), _LOGITS, self._cumulative))

    def compute_quantile(self, levels: np.ndarray) -> np.ndarray:
        return np.asarray(expit(np.interp(levels, self._cumulative, _LOGITS)))


type PriorLike = TensorVariable | tuple[float, float] | list[float]
type Priors = Mapping[str, Prior]


def resolve_priors(priors: Mapping[str, PriorLike] | None, infer_r_plus: bool) -> Priors:
    """Validate the user's priors, and fill in the uniform for each parameter that is inferred."""
    if not isinstance(priors, Mapping | None):
        raise InputError('priors must be a dict, such as {"p": pm.Beta.dist(2, 5)} or {"p": (2, 5)}.')
    given = dict(priors or {})
    if "mu" in given:
        raise InputError("mu cannot exceed lam, so it has no prior of its own. Give one for beta = mu/lam.")
    if "r_plus" in given and not infer_r_plus:
        raise InputError("r_plus is known, so it takes no prior. Leave out the prior or the value.")
    for name in given:
        validate_choice("prior", name, NAMES)
    names = NAMES if infer_r_plus else NAMES[:3]
    return {name: _parse_prior(name, given[name]) if name in given else _build_uniform() for name in names}


@cache
def _build_uniform() -> Prior:
    return Prior(None, "Uniform(0, 1)", np.zeros(len(_LOGITS)))


@cache
def _build_beta(alpha: float, beta: float) -> Prior:
    return _tabulate_prior("", pm.Beta.dist(alpha, beta), f"Beta({alpha:g}, {beta:g})")


def _parse_prior(name: str, given: PriorLike) -> Prior:
    if isinstance(given, tuple | list):
        if len(given) == 2 and all(isinstance(value, int | float) and 0 < value < np.inf for value in given):
            return _build_beta(*given)
    elif getattr(given, "owner", None) is not None and given.ndim == 0 and given.dtype.startswith("float"):
        if given.name is not None:
            raise InputError(
                f"The prior of {name} belongs to a model. Use .dist, as in pm.Beta.dist(2, 5), or pass the "
                "variable to add_mean_field_likelihood."
            )
        return _tabulate_prior(name, given, str_for_dist(given).split("~")[-1].strip())
    raise InputError(
        f"The prior of {name} must be one continuous PyMC distribution, such as pm.Beta.dist(2, 5), "
        f"or the two positive shapes of a Beta, not {given!r}."
    )


def _tabulate_prior(name: str, distribution: TensorVariable, text: str) -> Prior:
    values = expit(_LOGITS)
    try:
        log_density = pm.logp(distribution, values, warn_rvs=False)
        if rvs_in_graph(log_density):
            raise ValueError("its parameters are random")
        with np.errstate(all="ignore"):
            table = log_density.eval(mode="FAST_COMPILE")
    except (ValueError, NotImplementedError) as error:
        raise InputError(f"The prior of {name} has no fixed density: {error}.") from error
    table = np.maximum(np.nan_to_num(table, nan=_LOG_ZERO), _LOG_ZERO)
    if not np.trapezoid(np.exp(table), values) > _MIN_MASS:
        raise InputError(f"The prior {text} has no mass between 0 and 1, where the parameter {name} lies.")
    return Prior(distribution, text, table) if table.any() else _build_uniform()

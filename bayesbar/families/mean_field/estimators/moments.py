"""The moment estimator of Chevallier, Löcherbach and Ost (arXiv 2406.07066)."""

import math
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import xarray as xr

from bayesbar.data.input_types import RasterOrStatistics
from bayesbar.data.statistics import Statistics, statistics, validate_informative
from bayesbar.families.mean_field.estimators.moment_checks import CHECK_NAMES, run_moment_checks
from bayesbar.families.mean_field.estimators.sample_moments import (
    compute_population_autocorrelation,
    sample_moments,
)
from bayesbar.families.mean_field.options import MAX_BOOTSTRAP, MAX_POPULATION, MIN_BOOTSTRAP, PopulationSize
from bayesbar.families.mean_field.theory import compute_drive_power
from bayesbar.support.errors import InputError, validate_boolean, validate_fraction, validate_integer
from bayesbar.support.intervals import LEVEL
from bayesbar.support.limits import MAX_NODES
from bayesbar.support.options import Option
from bayesbar.support.provenance import build_provenance
from bayesbar.support.randomness import resolve_seed

PARAMETERS = ("mu", "lam", "p")
SAFEGUARDS = (
    "balanced",  # r₊ is within 0.0005 of ½, and treated as ½
    "degenerate_quadratic",  # equation 110 is nearly linear
    "discriminant_clipped",  # equation 110 has no real root
    "two_roots",  # the paper leaves the choice between two triples open
    "absolute_value",  # the estimate of γp, or of its square, was negative
    "negative_v",  # v̂ < 0, so p̂ is 1
    "clipped",  # the triple was moved into 0 ≤ μ ≤ λ ≤ 1, 0 ≤ p ≤ 1
)
# The tolerances of the paper's section 5.1.
_BALANCE_TOLERANCE, _DEGENERACY_TOLERANCE = 1e-3, 1e-4
# Built once: indexing these labels takes as long as a small estimate.
_COORDS = xr.Coordinates(
    {"safeguard": np.array(SAFEGUARDS), "parameter": np.array(PARAMETERS), "check": np.array(CHECK_NAMES)}
)


class Inversion(NamedTuple):
    """The chosen triple, the safeguards that it needed, and every candidate (chosen one first)."""

    mu: float
    lam: float
    p: float
    safeguards: frozenset[str]
    roots: list[tuple[float, float, float]]


def moments(
    data: RasterOrStatistics,
    r_plus: Annotated[float, Option("the fraction of excitatory nodes", from_scenario=True)],
    delta: Annotated[int | Literal["log"], Option("the block length, or log")] = 1,
    *,
    n_population: PopulationSize = None,
    bootstrap: Annotated[int, Option("rasters to simulate for intervals", limits=(0, None))] = 0,
    level: Annotated[float, Option("the intervals' level", in_studies=False, requires="bootstrap")] = LEVEL,
    symmetric: Annotated[
        bool, Option("bootstrap on symmetric graphs", from_scenario=True, requires="bootstrap")
    ] = False,
    seed: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Estimate (μ, λ, p) from the mean, the spatial variance and the temporal variance.

    This gives a number for any data, so read `adequate` first. Its checks cost O(N + T) and find gross
    departures from the model. They cannot find hidden nodes or slightly unequal baselines, which bias p.

    Parameters
    ----------
    data : Dataset, DataArray, DataFrame, (time, node) array or Statistics
    r_plus : float
        The fraction of excitatory nodes.
    delta : int or "log"
        The block length Δ. "log" is ⌊log T⌋, the paper's default; its figures use 1.
    n_population : int, optional
        The size N of the whole network, if the data hold a random sample of its nodes.
    bootstrap : int
        How many rasters to simulate for intervals; 100 are enough. The default gives none.
    level, symmetric, seed, progress
        The bootstrap's interval level, kind of graph, seed and progress bar.

    Returns
    -------
    Dataset
        `m`, `v`, `w` (equations 3 and 4); `mu`, `lam`, `p` (equations 109 to 113);
        `safeguards(safeguard)`; `roots(root, parameter)`, with the chosen root first; `adequate` and
        `passed(check)`; and, with `bootstrap`, `interval(parameter, bound)`. The interval corrects the
        bias of a short block, so it need not hold the estimate. The attribute `explanation` has one
        line for each failed check.
    """
    r_plus, level = validate_fraction("r_plus", r_plus), validate_fraction("level", level, strict=True)
    symmetric = validate_boolean("symmetric", symmetric)
    if validate_integer("bootstrap, the number of rasters to simulate,", bootstrap, minimum=0):
        bootstrap = validate_integer("bootstrap", bootstrap, MIN_BOOTSTRAP, MAX_BOOTSTRAP)
    counts = statistics(data, pairs=False)
    validate_informative(counts, min_nodes=2)
    block = _resolve_block_length(delta, counts)
    settings: dict[str, Any] = {"r_plus": r_plus, "delta": block}
    if n_population is None:
        n_population = counts.n_nodes
    else:
        n_population = settings["n_population"] = _validate_population(n_population, counts, bootstrap)
    observed = sample_moments(counts, block, n_population)
    autocorrelation = compute_population_autocorrelation(counts, n_population) if r_plus < 0.5 else 0.0
    estimate = invert_moments(*observed, r_plus, autocorrelation)

    names = ("m", "v", "w", *PARAMETERS)
    variables: dict[str, Any] = dict(zip(names, (*observed, *estimate[:3]), strict=True))
    variables["safeguards"] = ("safeguard", np.array([name in estimate.safeguards for name in SAFEGUARDS]))
    variables["roots"] = (("root", "parameter"), np.array(estimate.roots))
    failures = run_moment_checks(counts, r_plus, n_population)
    variables["adequate"] = not any(failures)
    variables["passed"] = ("check", np.array([not failure for failure in failures]))
    explanation = "\n".join(
        f"{name}: {text}" for name, text in zip(CHECK_NAMES, failures, strict=True) if text
    )
    coords = _COORDS
    if bootstrap:
        from bayesbar.families.mean_field.estimators.moment_intervals import (
            compute_bootstrap_intervals,  # loads the simulator
        )

        options: dict[str, Any] = {"level": level, "symmetric": symmetric, "seed": resolve_seed(seed)}
        bounds = compute_bootstrap_intervals(
            counts, r_plus, block, n_population, n_rasters=bootstrap, progress=progress, **options
        )
        variables["interval"] = (("parameter", "bound"), bounds)
        coords = coords.assign(bound=np.array(["lower", "upper"]))
        settings |= {"bootstrap": bootstrap, **options}
    attributes = build_provenance("estimate", method="moments", **settings) | {"explanation": explanation}
    return xr.Dataset(variables, coords, attributes)


def invert_moments(m: float, v: float, w: float, r_plus: float, autocorrelation: float) -> Inversion:
    """Solve equation 8 for (μ, λ, p), with the safeguards of the paper's section 5.1.

    Where two triples fit, the paper picks arbitrarily. This takes the one whose γp(r₊ − r₋) is
    nearer `autocorrelation`, the population's at lag 1.
    """
    r_minus, imbalance = 1 - r_plus, 2 * r_plus - 1
    triggered = set()
    if abs(imbalance) < _BALANCE_TOLERANCE:
        triggered.add("balanced")
        square = w / (m * (1 - m)) - 1
        signed = [math.copysign(math.sqrt(abs(square)), square)]
    else:
        mixing, kappa = 4 * r_plus * r_minus, imbalance**2 * w / (m * (1 - m))
        discriminant = mixing**2 - mixing + kappa
        if abs(kappa - mixing) < _DEGENERACY_TOLERANCE:
            triggered.add("degenerate_quadratic")
            dampings = [1 / (2 * max(mixing, _DEGENERACY_TOLERANCE))]
        elif discriminant < 0:
            triggered.add("discriminant_clipped")
            dampings = [mixing / (mixing - kappa)]
        else:
            dampings = [1 / (mixing + math.sqrt(discriminant))]
            other = (mixing + math.sqrt(discriminant)) / (mixing - kappa)
            if r_plus < 0.5 and kappa < mixing and other <= 2 * r_minus:
                triggered.add("two_roots")
                dampings.append(other)
        signed = [(1 - damping) / imbalance for damping in dampings]
    signed.sort(key=lambda a: abs(abs(a) * imbalance - autocorrelation))
    if signed[0] < 0:
        triggered.add("absolute_value")
    if v < 0:
        triggered.add("negative_v")

    raw, roots = [], []
    for a in map(abs, signed):
        b = v / compute_drive_power(m, r_plus)
        gamma = a + b / max(a, 1e-150)
        mu = m * (1 - imbalance * a) - r_minus * a
        # Past v̂ = 0 the paper's 1/φ₂ exceeds 1, then turns negative: it must not be clipped to 0.
        p = a / gamma if v > 0 else 1.0
        lam = min(max(1 - gamma, 0.0), 1.0)
        raw.append((mu, 1 - gamma, p))
        roots.append((min(max(mu, 0.0), lam), lam, p))
    if v < 0 or raw[0] != roots[0]:
        triggered.add("clipped")
    return Inversion(*roots[0], frozenset(triggered), roots)


def _validate_population(n_population: int, counts: Statistics, bootstrap: int) -> int:
    n_population = validate_integer("n_population", n_population, maximum=MAX_POPULATION)
    if n_population < counts.n_nodes:
        raise InputError(
            f"n_population = {n_population:,} is less than the {counts.n_nodes:,} observed nodes. "
            "Give the size of the whole network, observed nodes included."
        )
    if bootstrap and n_population > MAX_NODES:
        raise InputError(
            f"The bootstrap simulates at most {MAX_NODES:,} nodes, and n_population is {n_population:,}. "
            "Omit bootstrap."
        )
    return n_population


def _resolve_block_length(delta: int | str, counts: Statistics) -> int:
    max_trial_length = int(counts.trial_lengths.max())
    if delta == "log":
        return max(1, min(int(math.log(counts.n_steps)), max_trial_length // 2))
    block = validate_integer('delta, unless it is "log",', delta)
    if 2 * block > max_trial_length:
        rows = "rows" if len(counts.trial_lengths) == 1 else "rows of the longest trial"
        raise InputError(
            f"delta = {block:,} is more than half the {max_trial_length:,} {rows}. Use a smaller delta."
        )
    return block

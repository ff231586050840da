"""Comparing cells: paired ratios between methods, log-log slopes, and the rows needed for an error."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from operator import attrgetter

import numpy as np
import pandas as pd

from bayesbar.studies.analysis.cells import Cell
from bayesbar.studies.analysis.theory import is_bayes_estimator, predict_error
from bayesbar.studies.analysis.uncertainty import Linearised, combine_terms, compute_slope_weights
from bayesbar.studies.design.study_file import Design

_QUANTITIES = {"rmse": "error", "spread": "sd"}
_KEY_COLUMNS = ["scenario", "n_nodes", "n_steps", "method", "parameter"]
_BOUNDS = ["lower", "upper"]


def group_by[A](items: Iterable[A], key: Callable[[A], Hashable]) -> list[list[A]]:
    """The items that share a key, in order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _group_finite_lengths(cells: Sequence[Cell]) -> list[list[Cell]]:
    finite = (cell for cell in cells if math.isfinite(cell.n_steps))
    return group_by(finite, attrgetter("scenario.label", "method", "parameter"))


def compute_log_ratio(first: Cell, second: Cell) -> Linearised | None:
    """The log of one RMSE over another of the same scenario, on the replicates where both succeeded."""
    common = np.intersect1d(first.columns["replicate"], second.columns["replicate"])
    numerator, denominator = (cell.compute_log_rms("error", common) for cell in (first, second))
    return combine_terms([numerator, denominator], [1, -1]) if numerator and denominator else None


def build_ratios_table(cells: Sequence[Cell]) -> pd.DataFrame:
    """RMSE of `method` over RMSE of `against`, for each pair of methods."""
    rows = []
    for paired_cells in group_by(cells, lambda cell: (cell.scenario.label, cell.n_steps, cell.parameter)):
        for first, second in itertools.combinations(paired_cells, 2):
            if log := compute_log_ratio(first, second):
                pairs = log.degrees_of_freedom + 1
                rows.append([*first.get_key().values(), second.method, pairs, *np.exp(log.get_interval())])
    return pd.DataFrame(rows, columns=[*_KEY_COLUMNS, "against", "pairs", "ratio", *_BOUNDS])


def build_rates_table(cells: Sequence[Cell], design: Design) -> pd.DataFrame:
    """Slopes of log RMSE and log spread against log T and log N, with the theory's over the same sizes.

    Each is fitted over all sizes and, given four or more, also over the larger half.
    """
    lines = {
        "n_steps": _group_finite_lengths(cells),
        "n_nodes": group_by(cells, attrgetter("scenario.family", "n_steps", "method", "parameter")),
    }
    columns = ["family", "method", "parameter", "quantity", "along", "at", "span", "first", "last"]
    rows = [row for along in lines for line in lines[along] for row in _fit_slopes(along, line, design)]
    return pd.DataFrame(rows, columns=[*columns, "slope", *_BOUNDS, "theory", "theory_curve"])


def _fit_slopes(along: str, line: list[Cell], design: Design) -> Iterator[list[object]]:
    def get_size(cell: Cell) -> float:
        return cell.n_steps if along == "n_steps" else cell.scenario.n_nodes

    head = line[0]
    at = head.scenario.n_nodes if along == "n_steps" else head.n_steps
    for quantity, column in _QUANTITIES.items() if len(line) > 1 else ():
        points = [(cell, log) for cell in sorted(line, key=get_size) if (log := cell.compute_log_rms(column))]
        spans = {"all": points, "upper": points[len(points) // 2 :] if len(points) >= 4 else []}
        for span, subset in spans.items():
            if len(subset) < 2:
                continue
            sizes = [get_size(cell) for cell, _ in subset]
            coefficients = compute_slope_weights(sizes)
            slope = combine_terms([log for _, log in subset], coefficients).get_interval()
            key = [head.scenario.family, head.method, head.parameter, quantity, along, at, span]
            theory = _fit_theory_slope([cell for cell, _ in subset], along, coefficients, design)
            yield [*key, sizes[0], sizes[-1], *slope, *theory]


def _fit_theory_slope(
    cells: Sequence[Cell], along: str, coefficients: np.ndarray, design: Design
) -> tuple[float, str]:
    """The slope and the label of the method's own curve, if it declares one at every size."""
    logs = []
    for cell in cells:
        point = predict_error(cell.scenario, cell.n_steps, design.methods[cell.method], cell.parameter)
        if point is None or (along == "n_nodes" and not point.has_nodes):
            return math.nan, ""
        logs.append(math.log(point.value))
        label = point.label
    return round(float(coefficients @ logs), 12), label  # a flat curve has slope exactly 0


def build_bayes_risk_table(cells: Sequence[Cell], design: Design) -> pd.DataFrame:
    """Each method's RMSE over the root Bayes risk, where a posterior has the scenario's own prior.

    That risk is the posterior's mean variance. No estimator has a lower mean squared error over that prior,
    so it is also a lower bound on the minimax risk.
    """
    rows = []
    for paired_cells in group_by(cells, attrgetter("scenario.label", "n_steps", "parameter")):
        risks = (
            cell.compute_log_rms("sd")
            for cell in paired_cells
            if is_bayes_estimator(cell.scenario, design.methods[cell.method])
        )
        if not (risk := next(filter(None, risks), None)):
            continue
        bound = math.exp(risk.value)
        for cell in paired_cells:
            if error := cell.compute_log_rms("error"):
                ratio = np.exp(combine_terms([error, risk], [1, -1]).get_interval())
                rows.append([*cell.get_key().values(), bound, bound * risk.se, *ratio])
    return pd.DataFrame(rows, columns=[*_KEY_COLUMNS, "bound", "bound_se", "ratio", *_BOUNDS])


def build_required_steps_tables(cells: Sequence[Cell], error: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The T at which the RMSE last falls below `error`, and the power of N with which that T grows.

    T is interpolated on log-log axes between the two lengths around the crossing, never extrapolated.
    """
    lines = _group_finite_lengths(cells)
    crossings = [(line[0], log) for line in lines if (log := _interpolate_log_crossing(line, error))]
    steps = [
        [cell.scenario.label, cell.scenario.n_nodes, cell.method, cell.parameter, *np.exp(log.get_interval())]
        for cell, log in crossings
    ]
    powers = []
    get_group_key = attrgetter("scenario.family", "method", "parameter")
    for group in group_by(crossings, lambda item: get_group_key(item[0])):
        if len(group) > 1:
            head, sizes = group[0][0], [cell.scenario.n_nodes for cell, _ in group]
            power = combine_terms([log for _, log in group], compute_slope_weights(sizes)).get_interval()
            powers.append([head.scenario.family, head.method, head.parameter, min(sizes), max(sizes), *power])
    return (
        pd.DataFrame(steps, columns=["scenario", "n_nodes", "method", "parameter", "n_steps", *_BOUNDS]),
        pd.DataFrame(powers, columns=["family", "method", "parameter", "first", "last", "power", *_BOUNDS]),
    )


def _interpolate_log_crossing(line: Sequence[Cell], error: float) -> Linearised | None:
    target = math.log(error)
    points = [(math.log(cell.n_steps), log) for cell in line if (log := cell.compute_log_rms("error"))]
    points.sort(key=lambda point: point[0])
    above = [index for index, (_, log) in enumerate(points) if log.value > target]
    if not above or above[-1] == len(points) - 1:
        return None
    (left, high), (right, low) = points[above[-1] : above[-1] + 2]
    fraction = (high.value - target) / (high.value - low.value)
    inverse_slope = (right - left) / (high.value - low.value)
    shifted = combine_terms([high, low], [inverse_slope * (1 - fraction), inverse_slope * fraction])
    return shifted._replace(value=left + fraction * (right - left))

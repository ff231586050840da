"""Check results: limits, the largest statistic of each check, and the `checks` group."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

# The bound on each test's false positive rate. A fit runs about thirty tests, and the bounds
# are ten or more times too conservative, which keeps a fit's false positive rate well under 1%.
FALSE_POSITIVE_RATE = 1e-3


def compute_score_limit(n_scores: int = 1) -> float:
    """What the largest of `n_scores` sub-Gaussian scores exceeds with probability `FALSE_POSITIVE_RATE`."""
    return math.sqrt(2 * math.log(2 * n_scores / FALSE_POSITIVE_RATE))


@dataclass(frozen=True, eq=False)
class CheckStatistic:
    """The maximum of one family of scores."""

    score: float  # in standard errors, not negative
    limit: float
    observed: float  # the same departure in its natural unit, which `finding` names
    finding: str
    node_score: np.ndarray | None = None  # signed, where the family has a score for each node

    @property
    def severity(self) -> float:
        return self.score / self.limit


@dataclass(frozen=True, eq=False)
class Check:
    """One way in which data can depart from the model. It fails if any statistic exceeds its limit."""

    name: str
    meaning: str
    advice: str
    statistics: Sequence[CheckStatistic]
    remark: str = ""  # appended to the finding, whether or not the check passes

    @property
    def max_statistic(self) -> CheckStatistic:
        return max(self.statistics, key=lambda statistic: statistic.severity)

    @property
    def passed(self) -> bool:
        return bool(self.max_statistic.severity <= 1)


def select_max_statistic(
    scores: ArrayLike, effects: ArrayLike, nodes: pd.Index, finding: str
) -> CheckStatistic:
    """The largest in magnitude of a scalar, per-node or (target, source) array of signed scores.

    `finding` is formatted with `effect`, and with `node` and `other` where the shape has them.
    """
    scores = np.asarray(scores, float)
    index = np.unravel_index(np.abs(scores).argmax(), scores.shape)
    effect = float(np.asarray(effects)[index])
    names = dict(zip(("node", "other"), (nodes[position] for position in index), strict=False))
    node_score = scores if scores.ndim else None
    if scores.ndim == 2:
        node_score = scores[np.arange(len(scores)), np.abs(scores).argmax(axis=1)]
    text = finding.format(effect=effect, **names)
    return CheckStatistic(
        abs(float(scores[index])), compute_score_limit(scores.size), effect, text, node_score
    )


def build_checks_dataset(checks: Sequence[Check], nodes: pd.Index) -> xr.Dataset:
    """The `checks` group of a fit."""
    maxima = [check.max_statistic for check in checks]
    default = CheckStatistic(0, compute_score_limit(len(nodes)), 0, "", np.zeros(len(nodes)))
    by_node = [
        max(
            (d for d in check.statistics if d.node_score is not None),
            key=lambda d: d.severity,
            default=default,
        )
        for check in checks
    ]
    columns: dict[str, Sequence[float | str]] = {
        "passed": [check.passed for check in checks],
        "score": [float(statistic.score) for statistic in maxima],
        "limit": [float(statistic.limit) for statistic in maxima],
        "observed": [float(statistic.observed) for statistic in maxima],
        "finding": [f"{check.max_statistic.finding} {check.remark}".strip() for check in checks],
        "meaning": [check.meaning for check in checks],
        "advice": [check.advice for check in checks],
        "node_limit": [float(statistic.limit) for statistic in by_node],
    }
    return xr.Dataset(
        {
            **{name: ("check", np.array(values)) for name, values in columns.items()},
            "node_score": (("check", "node"), np.array([statistic.node_score for statistic in by_node])),
            "adequate": all(columns["passed"]),
        },
        {"check": [check.name for check in checks], "node": nodes},
    )

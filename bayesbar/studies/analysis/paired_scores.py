"""Paired differences between the methods' held-out log scores."""

import itertools

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bayesbar.studies.analysis.held_out import GAIN_NAME
from bayesbar.studies.analysis.uncertainty import CONFIDENCE, estimate_mean

REFERENCE_LABEL = "independent nodes"
_SETTING = ["scenario", "n_nodes", "n_steps"]


def build_log_scores_table(estimates: pd.DataFrame) -> pd.DataFrame:
    """A row per method and rival in a setting, over the replicates that both have.

    With one such replicate, the pairs are its batches of consecutive steps.
    """
    rows = []
    for setting, group in estimates[estimates["parameter"] == GAIN_NAME].groupby(_SETTING, sort=False):
        gains = [
            (label, part.set_index("replicate")[["estimate", "batch_gains"]])
            for label, part in group.groupby("method", sort=False)
        ]
        pairs = [(label, REFERENCE_LABEL, table) for label, table in gains]
        pairs += [
            (label, rival, table.loc[shared] - rival_table.loc[shared])
            for (label, table), (rival, rival_table) in itertools.combinations(gains, 2)
            if len(shared := table.index.intersection(rival_table.index))
        ]
        for label, rival, table in pairs:
            differences = table["estimate"].to_numpy()
            samples = differences if len(table) > 1 else np.asarray(table["batch_gains"].iloc[0])
            value = differences.mean()
            margin = stdtrit(len(samples) - 1, (1 + CONFIDENCE) / 2) * estimate_mean(samples).se
            rows.append([*setting, label, rival, len(table), value, value - margin, value + margin])
    return pd.DataFrame(
        rows, columns=[*_SETTING, "method", "rival", "replicates", "difference", "lower", "upper"]
    )

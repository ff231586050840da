"""Phy and Kilosort output directories."""

import ast
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bayesbar.io.reading.binning import Spikes
from bayesbar.io.reading.cells import encode_labels
from bayesbar.io.reading.numpy_files import load_npy
from bayesbar.io.reading.options import ReadOptions, format_option, translate_errors
from bayesbar.io.reading.roles import normalize_name
from bayesbar.io.reading.unit_tables import merge_quality_labels, select_by_quality
from bayesbar.support.errors import InputError

# In order of precedence: Phy 2, Phy 1, Phy's table of all properties, SpikeInterface, Bombcell, Kilosort.
_LABEL_FILES = (
    "cluster_group.tsv",
    "cluster_groups.csv",
    "cluster_info.tsv",
    "cluster_quality.tsv",
    "cluster_bc_unitType.tsv",
    "cluster_KSLabel.tsv",
)


def load_phy(directory: Path, options: ReadOptions) -> Spikes:
    """Spike times in samples, of the clusters that `quality` selects. Sets `options.sample_rate`."""
    cluster_path = directory / "spike_clusters.npy"
    if not cluster_path.is_file() and (directory / "spike_templates.npy").is_file():
        cluster_path = directory / "spike_templates.npy"  # before curation, each template is a cluster
    samples, clusters = _load_vector(directory / "spike_times.npy"), _load_vector(cluster_path)
    if len(samples) != len(clusters):
        raise InputError(
            f"spike_times.npy has {len(samples):,} entries and {cluster_path.name} has {len(clusters):,}. "
            "They must come from one sorting."
        )
    if options.sample_rate is None:
        sample_rate = _read_sample_rate(directory / "params.py")
        options.sample_rate = replace(options, sample_rate=sample_rate).sample_rate  # validates it
    codes, names = encode_labels(pd.Series(clusters, name="spike_clusters", copy=False))
    tables = [_read_labels(path, names) for name in _LABEL_FILES if (path := directory / name).is_file()]
    labels = merge_quality_labels(pd.concat(tables, axis=1)) if tables else None
    return Spikes(samples, codes, names).select_units(select_by_quality(names, labels, options))


def _load_vector(path: Path) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"A directory is read as Phy or Kilosort output, but this has no {path.name}.")
    try:
        array = load_npy(path)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error
    is_integral = array.dtype.kind in "iu" or (array.dtype.kind == "f" and not (array % 1).any())
    if array.shape not in ((array.size,), (array.size, 1)) or not is_integral:
        raise InputError(
            f"{path.name} must be a column of integers, but it is {array.dtype} of shape {array.shape}."
        )
    return array.ravel().astype(np.int64, copy=False)


def _read_sample_rate(path: Path) -> float:
    """Only this one line is parsed: the others often hold Windows paths that are not valid Python."""
    text = path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
    try:
        return float(ast.literal_eval(re.findall(r"^sample_rate\s*=(.*)", text, re.MULTILINE)[-1].strip()))
    except (IndexError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(
            "There is no params.py with a plain number for sample_rate. "
            f"Give {format_option('sample_rate')} in Hz."
        ) from error


def _read_labels(path: Path, clusters: pd.Index) -> pd.DataFrame:
    """A row for each of `clusters`. Phy's `group` column becomes `quality`, as in SpikeInterface."""
    with translate_errors(f"Phy output, whose {path.name} has a column cluster_id and one of labels"):
        with path.open("rb") as file:
            delimiter = "\t" if b"\t" in file.readline() else ","  # phylib's rule, whatever the suffix
        table = pd.read_csv(path, sep=delimiter, dtype=str, index_col=False).dropna(how="all")
        table = table.rename(columns=normalize_name).rename(columns={"group": "quality"})
        table.index = table["clusterid" if "clusterid" in table else "id"].astype(int)
        if path.stem != "cluster_info" and merge_quality_labels(table) is None:
            raise KeyError("group")
        return table[~table.index.duplicated(keep="last")].reindex(clusters)

"""The user's recordings and covariates, validated, and the regression's design matrix."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesbar.support.errors import InputError, format_names

MAX_RECORDINGS, MAX_COEFFICIENTS = 2000, 50
_MIN_RESIDUAL_DEGREES = 2  # with fewer, the spread between recordings is its prior

type Covariates = pd.DataFrame | pd.Series | Mapping[str, ArrayLike]


def name_recordings(recordings: object) -> dict[str, object]:
    """A dict's keys as text, or a list's indices."""
    if isinstance(recordings, Mapping) and not hasattr(recordings, "data_vars"):
        named = {str(name): data for name, data in recordings.items()}
        if len(named) < len(recordings):
            raise InputError("Two keys of recordings are equal as text. Give each recording its own name.")
    elif isinstance(recordings, list | tuple):
        named = {str(index): data for index, data in enumerate(recordings)}
    else:
        raise InputError(f"recordings must be a list or a dict of rasters, not {type(recordings).__name__}.")
    if len(named) > MAX_RECORDINGS:
        raise InputError(f"There can be at most {MAX_RECORDINGS:,} recordings, not {len(named):,}.")
    return named


def expand_setting(name: str, value: object, names: Sequence[str]) -> list[object]:
    """One value per recording, from a single value, a list, or a dict or Series by name. NaN is None."""
    if isinstance(value, Mapping):
        value = pd.Series(value, dtype=object)
    if np.ndim(value) == 0:  # type: ignore[arg-type]
        return [value] * len(names)
    column = _align_rows(name, pd.DataFrame({name: value}), names)[name]
    return [None if pd.isna(entry) else entry for entry in column.tolist()]


def align_covariates(covariates: Covariates | None, names: Sequence[str]) -> pd.DataFrame:
    """A row per recording. Each column is float, or categorical with its reference level first."""
    if covariates is None:
        return pd.DataFrame(index=list(names))
    try:
        if not isinstance(covariates, pd.DataFrame | pd.Series | Mapping):
            raise TypeError(f"it is a {type(covariates).__name__}")
        table = pd.DataFrame(covariates).rename(columns=str)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"covariates must be a DataFrame, or a dict of columns with one value per recording: {error}."
        ) from error
    if not table.columns.is_unique:
        repeated = table.columns[table.columns.duplicated()][0]
        raise InputError(f"Two covariates are named {repeated!r}. Rename one.")
    table = _align_rows("covariates", table, names)
    return pd.DataFrame({name: _convert_column(name, table[name]) for name in table.columns}, table.index)


def build_design(table: pd.DataFrame) -> pd.DataFrame:
    """A column per coefficient: each number, and an indicator `name[level]` of each level but the first."""
    columns = []
    for name, column in table.items():
        if column.nunique() == 1 and len(column) > 1:
            raise InputError(
                f"The covariate {name!r} is {column.iloc[0]} in every recording, so its effect cannot be "
                "estimated. Leave it out, or add recordings with another value."
            )
        if isinstance(column.dtype, pd.CategoricalDtype):
            levels = column.cat.remove_unused_categories().cat.categories
            columns += [(column == level).rename(f"{name}[{level}]") for level in levels[1:]]
        else:
            columns.append(column)
    design = pd.concat([table[[]], *columns], axis=1).astype(float)
    n_recordings, n_columns = design.shape
    if n_recordings < (minimum := n_columns + 1 + _MIN_RESIDUAL_DEGREES):
        terms = f"the coefficients of {format_names(design.columns.tolist())}, " * bool(n_columns)
        raise InputError(
            f"Estimating {terms}the intercept and the spread needs at least {minimum} recordings, not "
            f"{n_recordings}. Add recordings{', or leave out a covariate' * bool(n_columns)}."
        )
    if n_columns > MAX_COEFFICIENTS:
        raise InputError(
            f"The covariates give {n_columns} coefficients; the limit is {MAX_COEFFICIENTS}. Leave some out."
        )
    scaled = ((design - design.mean()) / design.std()).to_numpy()
    for count in range(2, n_columns + 1):
        if np.linalg.matrix_rank(scaled[:, :count], rtol=1e-8) < count:
            raise InputError(
                f"The covariate {design.columns[count - 1]!r} is a linear function of "
                f"{format_names(design.columns[: count - 1].tolist())}, so their effects cannot be "
                "separated. Leave one out."
            )
    return design


def _align_rows(label: str, table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Match rows by name if the recordings have names, and otherwise by order."""
    if len(table) != len(names):
        raise InputError(f"{label} has {len(table)} rows for {len(names)} recordings. Give one row for each.")
    index, has_names = table.index.map(str), list(names) != [str(k) for k in range(len(names))]
    if not has_names or (isinstance(table.index, pd.RangeIndex) and set(index) != set(names)):
        return table.set_axis(list(names))
    if missing := [name for name in names if name not in index]:
        raise InputError(
            f"The index of {label} lacks the recordings {format_names(missing)}. Index it by the keys of "
            "recordings, or call reset_index(drop=True) to match rows by order."
        )
    return table.set_axis(index).loc[list(names)]


def _convert_column(name: str, column: pd.Series) -> pd.Series:
    column = column.infer_objects()
    is_missing = column.isna() | column.astype(str).str.strip().isin(["", "inf", "-inf"])
    if is_missing.any():
        raise InputError(
            f"The covariate {name!r} is missing or infinite for the recordings "
            f"{format_names(column.index[is_missing].tolist())}. Fill it in, or leave them out."
        )
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    if column.dtype.kind in "biuf":
        return column.astype(float)
    if column.dtype.kind in "mMc":
        raise InputError(
            f"The covariate {name!r} has type {column.dtype}. Convert it to numbers, such as days."
        )
    text = column.astype(str).str.strip()
    is_number = pd.to_numeric(text.str.replace(",", "."), errors="coerce").notna()
    if is_number.any():
        raise InputError(
            f"The covariate {name!r} holds the number {text[is_number].iloc[0]!r} as text. Make every value "
            "a number with a decimal point, or give every level a name (or use a pandas Categorical)."
        )
    return text.astype(pd.CategoricalDtype(text.unique()))

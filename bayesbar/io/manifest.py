"""The record of which result an output directory holds, and which of its files bayesbar wrote."""

import hashlib
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesbar.io.parquet import read_parquet
from bayesbar.io.storage import ESTIMATES_FILE, FIT_FILE, write_atomically
from bayesbar.support.provenance import FORMAT_VERSION, validate_format_version

MANIFEST_FILE, REPORT_PAGE = ".bayesbar.json", "report.html"
RESULT_FILES = {"fit": (FIT_FILE,), "study": (ESTIMATES_FILE, "metrics.csv", "timings.csv")}

_PAGE_SIGNATURE = b"content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">"
_PAGE_LINK = re.compile(rb"<code>((figures|tables)/[\w-]+)\.(?:pdf|csv)</code>")
_LINKED_SUFFIXES = {b"figures": (".pdf", ".png"), b"tables": (".csv", ".tex")}
_UNREADABLE = (OSError, ValueError, KeyError, TypeError)


@dataclass(frozen=True)
class ResultIdentity:
    """What a result was computed from.

    Attributes
    ----------
    kind
        "fit" or "study".
    inputs
        The values of each property of the input. Two results have the same input if they share a value
        of every property that both record.
    settings
        A digest that distinguishes results of the same input.
    """

    kind: str
    inputs: dict[str, list[str]]
    settings: str = ""

    @classmethod
    def from_data(cls, constant_data: xr.Dataset, source: Path | None = None) -> Self:
        """The identity of a fit. An unmodified `source` file is the same input under any reading options."""
        arrays = [constant_data[name].values.tolist() for name in ("rate", "trial_length", "activity")]
        shared = [] if source is None else [_compute_source_digest(source)]
        inputs = {
            "rates": [_compute_rates_digest(arrays[0]), *shared],
            "data": [compute_digest(arrays), *shared],
        }
        return cls("fit", inputs)

    @classmethod
    def from_fit(cls, fit: xr.DataTree) -> Self:
        return cls.from_data(fit["constant_data"].to_dataset()).with_settings(fit.attrs["settings"])

    @classmethod
    def from_study(cls, seed: int, scenarios: Iterable[str], methods: Iterable[str], text: str) -> Self:
        """The identity of a study, from its scenarios' labels and its methods' names."""
        inputs = {"seed": [str(seed)], "scenarios": sorted({*scenarios}), "methods": sorted({*methods})}
        return cls("study", inputs).with_settings(text)

    def with_settings(self, settings: str) -> Self:
        return replace(self, settings=compute_digest(settings))

    def has_same_input(self, other: ResultIdentity) -> bool:
        names = self.inputs.keys() & other.inputs.keys()
        return self.kind == other.kind and all({*self.inputs[name]} & {*other.inputs[name]} for name in names)


@dataclass(frozen=True)
class Manifest:
    """`files` maps relative paths to digests. During an update a path has its old and its new digest."""

    identity: ResultIdentity
    files: dict[str, list[str]]

    def write(self, directory: Path) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=1)
        with write_atomically(directory / MANIFEST_FILE) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")


def read_manifest(directory: Path, kind: str) -> Manifest | None:
    """The manifest, with only the files that are still as bayesbar wrote them. None if there are none.

    Without a manifest, as in release 0.1.0, it is inferred from the files. A result of `kind` takes
    precedence in a directory that holds both kinds.
    """
    try:
        stored = json.loads((directory / MANIFEST_FILE).read_bytes())
        identity, digests = ResultIdentity(**stored["identity"]), dict(stored["files"])
    except _UNREADABLE:
        return _infer_manifest(directory, kind)
    validate_format_version(stored, directory / MANIFEST_FILE)
    existing = compute_file_digests(directory, filter(list_output_paths(directory).__contains__, digests))
    files = {name: [digest] for name, (digest,) in existing.items() if digest in digests[name]}
    return Manifest(identity, files) if files else None


def list_output_paths(directory: Path) -> set[str]:
    """The relative paths of the entries of `directory`, `figures/` and `tables/`."""
    paths = (path for pattern in ("*", "figures/*", "tables/*") for path in directory.glob(pattern))
    return {path.relative_to(directory).as_posix() for path in paths}


def compute_file_digests(directory: Path, names: Iterable[str]) -> dict[str, list[str]]:
    """The SHA-256 digest of each of `names` that is a file, in the form of `Manifest.files`."""
    digests = {}
    for name in names:
        if (directory / name).is_file():
            with (directory / name).open("rb") as file:
                digests[name] = [hashlib.file_digest(file, "sha256").hexdigest()]
    return digests


def compute_digest(*parts: object) -> str:
    """A short digest of values whose `repr` is complete."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _compute_rates_digest(rates: Iterable[float]) -> str:
    return compute_digest([f"{rate:.8g}" for rate in rates])  # the precision of tables/nodes.csv


def _compute_source_digest(source: Path) -> str:
    """From paths, sizes and modification times, since a recording can be too large to hash."""
    source = source.expanduser().resolve()
    files = sorted(filter(Path.is_file, source.iterdir())) if source.is_dir() else [source]
    return compute_digest([(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files])


def _infer_manifest(directory: Path, kind: str) -> Manifest | None:
    names = _list_report_files(directory)
    identity = _infer_report_identity(directory, names, kind) if names else None
    for stored_kind in sorted(RESULT_FILES, key=kind.__ne__):
        with suppress(*_UNREADABLE):
            stored = _read_result_identity(directory, stored_kind)
            # A report of other data beside the result file takes precedence: that file is then not adopted.
            if identity is None or identity.has_same_input(stored):
                identity, names = stored, [*names, *RESULT_FILES[stored_kind]]
                break
    return None if identity is None else Manifest(identity, compute_file_digests(directory, names))


def _list_report_files(directory: Path) -> list[str]:
    """`report.html`, if bayesbar wrote it, and the files that it names."""
    path = directory / REPORT_PAGE
    if not path.is_file() or _PAGE_SIGNATURE not in (page := path.read_bytes()):
        return []
    links = _PAGE_LINK.findall(page)
    return [
        REPORT_PAGE,
        *(stem.decode() + suffix for stem, kind in links for suffix in _LINKED_SUFFIXES[kind]),
    ]


def _infer_report_identity(directory: Path, names: list[str], default_kind: str) -> ResultIdentity:
    with suppress(*_UNREADABLE):
        if "tables/nodes.csv" in names:
            rates = pd.read_csv(directory / "tables/nodes.csv")["rate"].to_numpy(np.float64)
            return ResultIdentity("fit", {"rates": [_compute_rates_digest(rates)]})
        scenarios = pd.read_csv(directory / "tables/timings.csv")["scenario"]
        return ResultIdentity("study", {"scenarios": sorted({*scenarios})})
    return ResultIdentity(default_kind, {})


def _read_result_identity(directory: Path, kind: str) -> ResultIdentity:
    if kind == "study":
        table, metadata = read_parquet(directory / ESTIMATES_FILE, ["scenario"])
        design = json.loads(metadata["design"])
        methods = (method["name"] for method in design["methods"].values())
        scenarios = table["scenario"].unique().to_pylist()
        return ResultIdentity.from_study(design["seed"], scenarios, methods, design["text"])
    if not (directory / FIT_FILE).is_file():  # xarray would import HDF5 to find that out
        raise FileNotFoundError(directory / FIT_FILE)
    with xr.open_datatree(directory / FIT_FILE, engine="h5netcdf") as fit:
        if "reading_settings" not in fit.attrs:
            raise ValueError("The file was saved by the user, and not written by the fit command.")
        return ResultIdentity.from_fit(fit)

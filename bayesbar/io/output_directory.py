"""An output directory holds one result, and no file in it that bayesbar did not write is deleted."""

import re
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bayesbar.io.manifest import (
    REPORT_PAGE,
    RESULT_FILES,
    Manifest,
    ResultIdentity,
    compute_file_digests,
    list_output_paths,
    read_manifest,
)
from bayesbar.io.storage import OVERWRITE_REMEDY
from bayesbar.support.errors import InputError, format_names

# The files that a report may write, so that a conflict is found before the work starts. A name that is
# missing here is still protected, when the files are written.
REPORT_PATTERNS = {
    "fit": (
        r"report\.html|tables/(checks|diagnostics|edges|estimates|nodes|pairs)\.(csv|tex)"
        r"|tables/(coefficients|recordings)\.(csv|tex)|figures/recordings\.(pdf|png)"
        r"|figures/(borderline|checks|network|posterior|raster|strongest|weights)\.(pdf|png)"
    ),
    "study": (
        r"report\.html"
        r"|tables/(accuracy|bayes_risks|coverage|failures|powers|ranking|rates|ratios|required|scores|timings"
        r"|log_scores|trouble)\.(csv|tex)"
        r"|figures/((posterior|rates|required|robustness|sweeps)(-\d+)?"
        r"|calibration|contraction|cost|coverage|edges|labels|observed|parameters|winners)\.(pdf|png)"
    ),
}
_SUBDIRECTORIES = ("figures", "tables")


@dataclass(frozen=True)
class OutputDirectory:
    """Writes a result's files, or its report, into `path`.

    Files of the same input are replaced. Anything else is replaced only with `overwrite`.
    """

    path: Path
    identity: ResultIdentity
    overwrite: bool = False

    def validate(self, *, result: bool = False, report: bool = False) -> None:
        """Refuse, before the work starts, to write the result files or the report. Creates nothing."""
        kind = self.identity.kind
        names = [*RESULT_FILES[kind]] if result else []
        if report:
            existing = list_output_paths(self.path)
            names += [REPORT_PAGE, *(name for name in existing if re.fullmatch(REPORT_PATTERNS[kind], name))]
        self._validate_paths({*names}, read_manifest(self.path, kind))

    @contextmanager
    def stage_files(self) -> Iterator[Path]:
        """Yield an empty directory. If the block succeeds, its files replace those of `path`."""
        self.path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".bayesbar-", dir=self.path) as staging_directory:
            yield Path(staging_directory)
            self._commit_files(Path(staging_directory))

    def _commit_files(self, staging_directory: Path) -> None:
        new_files = compute_file_digests(staging_directory, sorted(list_output_paths(staging_directory)))
        previous = read_manifest(self.path, self.identity.kind)
        self._validate_paths(new_files, previous)
        old_files = previous.files if previous else {}
        manifest = self._update_manifest(previous, new_files)
        # Until the last step the manifest lists both versions, so an interrupted update can be repeated.
        merged = {name: old_files.get(name, []) + new_files.get(name, []) for name in old_files | new_files}
        Manifest(manifest.identity, merged).write(self.path)
        for name in new_files:
            (self.path / name).parent.mkdir(exist_ok=True)
            shutil.move(staging_directory / name, self.path / name)
        for name in old_files.keys() - manifest.files.keys():
            (self.path / name).unlink(missing_ok=True)
            if (parent := Path(name).parent).name in _SUBDIRECTORIES:
                with suppress(OSError):  # it is not empty
                    (self.path / parent).rmdir()
        manifest.write(self.path)

    def _update_manifest(self, previous: Manifest | None, new_files: dict[str, list[str]]) -> Manifest:
        """A report keeps its result files. Result files keep their report only if they are unchanged."""
        if previous is None or self._holds_other_result(previous, new_files):
            return Manifest(self.identity, new_files)
        if REPORT_PAGE not in new_files:
            unchanged = new_files.items() <= previous.files.items()
            return Manifest(self.identity, previous.files if unchanged else new_files)
        result_files = self._select_result_files(previous)
        if not result_files:
            return Manifest(self.identity, new_files)
        inputs = self.identity.inputs | previous.identity.inputs
        return Manifest(replace(previous.identity, inputs=inputs), result_files | new_files)

    def _select_result_files(self, manifest: Manifest) -> dict[str, list[str]]:
        names = RESULT_FILES[self.identity.kind]
        return {name: digests for name, digests in manifest.files.items() if name in names}

    def _holds_other_result(self, previous: Manifest, names: Collection[str]) -> bool:
        if not self.identity.has_same_input(previous.identity):
            return True
        # A report that is written alone must describe the result file beside it.
        result_file = RESULT_FILES[self.identity.kind][0]
        keeps_result = result_file in previous.files and result_file not in names
        return keeps_result and previous.identity.settings != self.identity.settings

    def _validate_paths(self, names: Collection[str], previous: Manifest | None) -> None:
        for path in (self.path / name for name in names):
            if path.is_dir():
                raise InputError(f"{path} is a directory, so it cannot be written. Choose another output.")
        for path in (self.path, *{(self.path / name).parent for name in names}):
            if path.exists() and not path.is_dir():
                raise InputError(f"{path} is a file, so it cannot be written in. Choose another output.")
        if self.overwrite:
            return
        if previous and self._holds_other_result(previous, names):
            raise InputError(
                f"{self.path} holds a different {previous.identity.kind} "
                f"({format_names(sorted(previous.files), 3)}). {OVERWRITE_REMEDY}"
            )
        tracked = previous.files if previous else {}
        if untracked := sorted(name for name in names if name not in tracked and (self.path / name).exists()):
            raise InputError(
                f"{self.path} holds {format_names(untracked, 3)}, which was edited or is not part of a "
                f"result that bayesbar wrote there. {OVERWRITE_REMEDY}"
            )

"""Input past a limit is refused before it is parsed or allocated."""

import gzip
import io
import zipfile

import numpy as np
import pytest
from recording_files import create_cell_array, write_matlab_73
from scipy.io import savemat

import bayesbar as bb


def fail_if_called(*_arguments, **_options):
    pytest.fail("The input was parsed.")


def test_a_wide_table_is_refused_unparsed_and_reads_transposed(tmp_path, monkeypatch):
    x = np.random.default_rng(0).integers(0, 2, (3, 40_000))
    np.savetxt(tmp_path / "a.csv", x, "%d", ",")
    with monkeypatch.context() as patch:
        patch.setattr("csv.reader", fail_if_called)
        for source in tmp_path / "a.csv", x:
            with pytest.raises(bb.InputError, match=r"40,000 columns.*--time-axis columns"):
                bb.read(source)
    np.testing.assert_array_equal(bb.read(tmp_path / "a.csv", time_axis="columns").x, x.T)


@pytest.mark.parametrize("row_count", [0, 300])
def test_a_long_line_is_refused_wherever_it_is(tmp_path, monkeypatch, row_count):
    monkeypatch.setattr("bayesbar.io.reading.text_stream.MAX_LINE_LENGTH", 1000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"1,1\n" * row_count + b"0" * 10**6))
    with pytest.raises(bb.InputError, match="longer than the limit of 1,000"):
        bb.read(tmp_path / "a.csv.gz")


def test_an_archive_whose_header_exceeds_its_contents(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "|u1", "fortran_order": False, "shape": (10**9, 100)}
    )
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    with pytest.raises(bb.InputError, match="declares 100,000,000,000 bytes"):
        bb.read(tmp_path / "a.npz")


@pytest.mark.parametrize("version", ["6", "7", "7.3"])
def test_a_matlab_file_is_measured_before_it_is_loaded(tmp_path, monkeypatch, version):
    def require_one_megabyte(n_bytes, what, remedy):
        if n_bytes > 10**6:
            raise bb.InputError(f"{what}. {remedy}")

    monkeypatch.setattr("bayesbar.io.reading.matlab.require_memory", require_one_megabyte)
    monkeypatch.setattr("bayesbar.io.reading.matlab._MAX_LABEL_BYTES", 1000)
    variables = {"waveforms": create_cell_array([np.zeros(10**5), np.zeros(3)]), "x": np.eye(50, 3)}
    if version == "7.3":
        write_matlab_73(tmp_path / "a.mat", **variables | {"waveforms": list(variables["waveforms"])})
    else:
        savemat(tmp_path / "a.mat", variables, do_compression=version == "7")
    np.testing.assert_array_equal(bb.read(tmp_path / "a.mat", variable="x").x, variables["x"])
    monkeypatch.setattr("bayesbar.io.reading.matlab.loadmat", fail_if_called)
    with pytest.raises(bb.InputError, match=r"This MATLAB file.*--variable"):
        bb.read(tmp_path / "a.mat")


def test_too_many_rows_for_nodes_read_as_steps(tmp_path, monkeypatch):
    monkeypatch.setattr("bayesbar.io.reading.text.MAX_NODES", 5)
    np.savetxt(tmp_path / "a.csv", np.eye(9, 3), "%d", ",")
    with pytest.raises(bb.InputError, match="--time-axis rows"):
        bb.read(tmp_path / "a.csv", time_axis="columns")
    np.testing.assert_array_equal(bb.read(tmp_path / "a.csv", time_axis="rows").x, np.eye(9, 3))

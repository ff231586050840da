"""Run the notebooks, and store their outputs: `python models/refresh.py [NOTEBOOK ...] [--out DIR]`."""

import argparse
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient


def run_notebook(path: Path, out: Path) -> None:
    """Run one notebook in an empty directory. If a cell fails, nothing is written."""
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as directory:
        client = NotebookClient(notebook, record_timing=False, store_widget_state=False)
        client.create_kernel_manager().transport_encryption = "auto"  # or the kernel warns at each start
        client.execute(cwd=directory)
    nbformat.write(notebook, out / path.name)


def main() -> None:
    models_directory = Path(__file__).parent
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, default=sorted(models_directory.glob("*.ipynb")))
    parser.add_argument("--out", type=Path, default=models_directory)
    arguments = parser.parse_args()
    for path in arguments.notebooks:
        start = time.perf_counter()
        run_notebook(path, arguments.out)
        print(f"{path.name}: {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()

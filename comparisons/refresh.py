"""Run a bundled comparison, and replace the tables and main figures that are kept beside its study file.

    python comparisons/refresh.py headline [--workers N] [--out DIR] [--no-fits]

The full results and the report go to out/NAME, where an interrupted run resumes.
"""

import argparse
import shutil
from pathlib import Path

import bayesbar as bb

COMPARISONS = Path(__file__).parent
# For each study, the figures and then the tables to keep.
TRACKED_FILES = {
    "demo": (["rates"], ["accuracy", "ranking", "ratios", "trouble"]),
    "mean-field-paper": (["parameters", "sweeps"], ["accuracy", "trouble"]),
    "bar-paper": (["sweeps", "required"], ["accuracy", "required", "powers", "trouble"]),
    "headline": (
        ["rates", "rates-2", "rates-3", "winners", "coverage"],
        ["accuracy", "ratios", "rates", "coverage", "trouble"],
    ),
    "optimality": (
        ["rates", "rates-2", "rates-3", "contraction"],
        ["accuracy", "bayes_risks", "rates", "trouble"],
    ),
    "robustness": (["robustness"], ["accuracy", "coverage", "trouble"]),
    "partial-observation": (["observed", "rates"], ["accuracy", "rates", "coverage", "trouble"]),
    "sparse": (["rates", "rates-2"], ["accuracy", "rates", "coverage", "trouble"]),
    "calibration": (["calibration", "labels"], ["coverage", "scores", "trouble"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=TRACKED_FILES)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--out", type=Path)
    parser.add_argument("--no-fits", action="store_true", help="only redraw, from the results in DIR")
    arguments = parser.parse_args()
    name = arguments.name
    out = arguments.out or COMPARISONS.parent / "out" / name
    if not arguments.no_fits:
        bb.compare(name, out, workers=arguments.workers)
    print(bb.report(out))
    for subdirectory, suffix, stems in zip(
        ("figures", "tables"), (".png", ".csv"), TRACKED_FILES[name], strict=True
    ):
        destination = COMPARISONS / name / subdirectory
        destination.mkdir(exist_ok=True)
        for stem in stems:
            shutil.copyfile(out / subdirectory / f"{stem}{suffix}", destination / f"{stem}{suffix}")


if __name__ == "__main__":
    main()

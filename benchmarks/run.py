"""Time bayesbar, and write the tables into docs/performance.md. Needs Linux or macOS."""

import argparse
import os
import platform
import re
import time
from datetime import date
from pathlib import Path

from suite import commands, functions, limits, scale, threads, yardsticks
from suite.harness import Options, Row

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
SECTIONS = {
    "yardsticks": yardsticks.generate_rows,
    "functions": functions.generate_rows,
    "commands": commands.generate_rows,
    "demo": commands.generate_demo_rows,
    "scale": scale.generate_rows,
    "threads": threads.generate_rows,
    "limits": limits.generate_rows,
}


def format_markdown(rows: list[Row]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def replace_section(page: str, name: str, text: str) -> str:
    """Put `text` between the section's markers."""
    before, start, rest = page.partition(f"<!-- {name} -->")
    _, end, after = rest.partition(f"<!-- end of {name} -->")
    if not end:
        raise SystemExit(f"{PAGE} has lost the markers of the section {name}.")
    return f"{before}{start}\n\n{text}\n\n{end}{after}"


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, load average "
        f"{os.getloadavg()[0]:.1f}, {platform.system()}, Python {platform.python_version()}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}")
    parser.add_argument("--only", default="", metavar="REGEX", help="run matching cases, and write nothing")
    parser.add_argument("--quick", action="store_true", help="use small inputs only, and write nothing")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(unknown)}")
    options = Options(arguments.quick, arguments.only)
    for name in arguments.sections or SECTIONS:
        print(f"\n{name}", flush=True)
        start, rows = time.perf_counter(), []
        for row in SECTIONS[name](options):
            rows.append(row)
            print(
                format_markdown(rows).splitlines()[-1] if len(rows) > 1 else format_markdown(rows), flush=True
            )
        print(f"({time.perf_counter() - start:.0f} s)")
        if not (options.quick or options.only):
            caption = f"`python benchmarks/run.py {name}` on {date.today()}: {describe_machine()}."
            text = replace_section(PAGE.read_text("utf-8"), name, f"{format_markdown(rows)}\n\n{caption}")
            PAGE.write_text(text, "utf-8")


if __name__ == "__main__":
    main()

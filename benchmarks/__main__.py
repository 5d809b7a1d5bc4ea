"""Run the benchmarks, and write their tables into the manual."""

import argparse
import platform
import re
import warnings
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks import accuracy, command, speed
from benchmarks.datasets import LOADERS
from benchmarks.peers import THREADS
from coembed import NotOptimalWarning

PARTS = {"accuracy": accuracy.run, "speed": speed.run, "command": command.run}
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def _markdown(table: accuracy.Table) -> str:
    rows = [list(table[0]), ["---"] * len(table[0]), *(row.values() for row in table)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _machine() -> str:
    details = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    kernels = next((p["architecture"] for p in threadpool_info() if "architecture" in p), "default")
    packages = ", ".join(
        f"{n} {version(n)}" for n in ("numpy", "numba", "implicit", "lightfm-next")
    )
    return (
        f"Measured with {THREADS} threads on {named[1] if named else platform.machine()} "
        f"({kernels} BLAS kernels); Python {platform.python_version()}, {packages}."
    )


def _publish(name: str, text: str) -> None:
    opening, closing = f"<!-- {name} -->\n", f"\n<!-- /{name} -->"
    page = PAGE.read_text(encoding="utf-8")
    before, after = page[: page.index(opening)], page[page.index(closing) :]
    PAGE.write_text(before + opening + text + after, encoding="utf-8")


def main() -> None:
    """Run the chosen parts on the data sets that the folder has."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("folder", type=Path, help=f"holds any of: {', '.join(LOADERS)}")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    found = {
        name: arguments.folder / name for name in LOADERS if (arguments.folder / name).is_dir()
    }
    if not found:
        parser.error(f"{arguments.folder} has none of the folders {', '.join(LOADERS)}")
    splits = {name: LOADERS[name](folder) for name, folder in found.items()}
    warnings.simplefilter("ignore", NotOptimalWarning)  # The tables give each status.
    with threadpool_limits(THREADS):
        for part in arguments.only:
            for name, table in PARTS[part](splits).items():
                if table:
                    machine = f"\n\n{_machine()}" if name == part else ""
                    _publish(name, _markdown(table) + machine)


main()

"""Run the benchmarks, and write their results into the manual and the README."""

import argparse
import platform
import re
import sys
import time
import traceback
import warnings
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks import (
    accuracy,
    auto,
    backtest,
    cluster,
    command,
    envelope,
    features,
    graphs,
    item_peers,
    kernels,
    label_growth,
    life,
    log_fitting,
    log_reading,
    paper,
    paper_tags,
    readme,
    scale,
    series,
    serving,
    shop,
    speed,
    tagging,
    tensors,
    text,
    triples,
)
from benchmarks.peers import THREADS
from benchmarks.results import markdown, publish
from coembed import NotOptimalWarning

PARTS = {
    "accuracy": accuracy.run,
    "certified": accuracy.certified,
    "implicit": accuracy.implicit,
    "lightfm": accuracy.lightfm,
    "item-peers": item_peers.run,
    "retail": shop.retail,
    "sequences": shop.sequences,
    "backtest": backtest.run,
    "log-reading": log_reading.run,
    "log-fitting": log_fitting.run,
    "speed": speed.run,
    "auto": auto.run,
    "kernels": kernels.run,
    "tagging": tagging.accuracy,
    "tagging-speed": tagging.speed,
    "text": text.emotions,
    "many-labels": text.many_labels,
    "label-growth": label_growth.run,
    "features": features.run,
    "tensors": tensors.accuracy,
    "tensor-speed": tensors.speed,
    "series": series.gaps,
    "series-growth": series.growth,
    "imputer": series.imputer,
    "components": series.components,
    "envelope": envelope.run,
    "scale": tensors.scale,
    "tags": triples.tags,
    "context": triples.context,
    "graphs": graphs.run,
    "paper": paper.run,
    "paper-tags": paper_tags.run,
    "life": life.run,
    "serving": serving.run,
    "growth": scale.growth,
    "large-optimum": scale.optimum,
    "cluster": cluster.run,
    "command": command.run,
}


def _machine() -> str:
    details = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    kernels = next((p["architecture"] for p in threadpool_info() if "architecture" in p), "default")
    names = (
        "numpy",
        "numba",
        "scikit-learn",
        "cvxpy",
        "implicit",
        "irspack",
        "lightfm-next",
        "tensorly",
    )
    packages = ", ".join(f"{name} {version(name)}" for name in names)
    return (
        f"Measured with {THREADS} threads on {named[1] if named else platform.machine()} "
        f"({kernels} BLAS kernels); Python {platform.python_version()}, {packages}."
    )


def _run(part: str, folder: Path) -> None:
    began = time.perf_counter()
    tables = {name: table for name, table in PARTS[part](folder).items() if table}
    if not tables:
        print(f"Skipped {part}: {folder} has none of its data sets.")
    for name, table in tables.items():
        publish(name, markdown(table) + (f"\n\n{_machine()}" if name == part else ""))
    print(f"{part} took {(time.perf_counter() - began) / 60:.1f} min.", flush=True)


def main() -> None:
    """Run the chosen parts on the data sets that the folder has."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("folder", type=Path, help="laid out as docs/benchmarks.md says")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", NotOptimalWarning)  # The tables give each status.
    failed = []
    with threadpool_limits(THREADS):
        for part in arguments.only:
            try:
                _run(part, arguments.folder)
            except Exception:  # The other parts take hours, and need not wait for this one.
                traceback.print_exc()
                failed.append(part)
    readme.main()
    if failed:
        sys.exit(f"These parts failed, and their tables are as they were: {', '.join(failed)}.")


if __name__ == "__main__":
    main()

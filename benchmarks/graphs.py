"""Knowledge graphs from the command."""

import resource
import tempfile
from pathlib import Path

from benchmarks.command import measure
from benchmarks.peers import THREADS
from benchmarks.results import Table
from benchmarks.triples import find_file
from coembed import load

GRAPHS = "kinships", "nations", "wn18rr", "fb15k-237"


def _files(folder: Path) -> list[Path]:
    return [find_file(folder, f"{part}.txt").resolve() for part in ("train", "valid", "test")]


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _row(name: str, files: list[Path], folder: str) -> dict[str, str]:
    train, valid, test = files
    began = _cpu_of_children()
    run = measure(name, f"fit link {train} --validation {valid} -o model", folder)
    cost = {"CPU seconds": f"{_cpu_of_children() - began:.0f}", "Peak memory": run["Peak memory"]}
    model = load(Path(folder) / "model").set_params(n_jobs=THREADS)
    result, status = model.evaluate(test, known=valid), model.certificate_.status
    row = {"Data": name, "MRR": f"{result['mrr']:.3f}"}
    row |= {f"Hits@{k}": f"{result[f'hits@{k}']:.3f}" for k in (1, 3, 10)}
    row |= {"Popularity's MRR": f"{result['baseline']['mrr']:.3f}"}
    choice = f"`{model.penalty_}` of rank {model.rank_}, `paths={model.paths_}`, `{status}`"
    row |= {"Its choice": choice} | cost
    print(row, flush=True)
    return row


def run(data: Path) -> dict[str, Table]:
    """Return filtered ranks on each graph's own split, on both sides and with ties averaged."""
    if not (names := [name for name in GRAPHS if (data / name).is_dir()]):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        train = _files(data / min(names, key=lambda name: name != "nations"))[0]
        measure("Compiling", f"fit link {train} -o model", folder)
        return {"graphs": [_row(name, _files(data / name), folder) for name in names]}

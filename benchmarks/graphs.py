"""Knowledge graphs from the command, and the large ones beside PyKEEN."""

import tempfile
from pathlib import Path

from benchmarks.command import measure
from benchmarks.peers import THREADS
from benchmarks.results import Table
from benchmarks.triples import find_file
from coembed import load

_LARGE = "wn18rr", "fb15k-237"
GRAPHS = "kinships", "nations", *_LARGE
_PEERS_TIME = 3  # As a multiple of coembed's.


def _files(folder: Path) -> list[Path]:
    return [find_file(folder, f"{part}.txt").resolve() for part in ("train", "valid", "test")]


def _row(name: str, files: list[Path], folder: str) -> dict[str, str]:
    train, valid, test = files
    run = measure(name, f"fit link {train} --validation {valid} -o model", folder)
    cost = {"Seconds": f"{float(run['Seconds']):.0f}", "Peak memory": run["Peak memory"]}
    model = load(Path(folder) / "model").set_params(n_jobs=THREADS)
    result, status = model.evaluate(test, known=valid), model.certificate_.status
    row = {"Data": name, "MRR": f"{result['mrr']:.3f}"}
    row |= {f"Hits@{k}": f"{result[f'hits@{k}']:.3f}" for k in (1, 3, 10)}
    row |= {"Popularity's MRR": f"{result['baseline']['mrr']:.3f}"}
    choice = f"`{model.penalty_}` of rank {model.rank_}, `paths={model.paths_}`, `{status}`"
    row |= {"Its choice": choice} | cost
    print(row, flush=True)
    return row


def _beside_pykeen(ours: dict[str, str], files: list[Path]) -> dict[str, str]:
    from benchmarks.graph_peer import complex_within  # Importing PyTorch starts its threads.

    seconds = _PEERS_TIME * int(ours["Seconds"])
    mrr, epochs = complex_within(files, seconds)
    row = {"Data": ours["Data"], "coembed": f"{ours['MRR']} in {ours['Seconds']} s"}
    row |= {"PyKEEN's ComplEx": f"{mrr:.3f} in {seconds} s", "Its epochs": f"{epochs:.1f}"}
    print(row, flush=True)
    return row


def run(data: Path) -> dict[str, Table]:
    """Return filtered ranks on each graph's own split, on both sides and with ties averaged."""
    if not (names := [name for name in GRAPHS if (data / name).is_dir()]):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        train = _files(data / min(names, key=lambda name: name != "nations"))[0]
        measure("Compiling", f"fit link {train} -o model", folder)
        rows = [_row(name, _files(data / name), folder) for name in names]
    large = (row for row in rows if row["Data"] in _LARGE)
    peers = [_beside_pykeen(row, _files(data / row["Data"])) for row in large]
    return {"graphs": rows, "graph-peer": peers}

"""Single answers and a cold start beside implicit's, and requests a second over HTTP.

`python -m benchmarks.serving DATA --models FOLDER` keeps the fitted models in that folder, or takes
those that are there, and only prints the tables.
"""

import argparse
import compileall
import json
import re
import selectors
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from threadpoolctl import threadpool_limits

import coembed
from benchmarks.command import MEASURE
from benchmarks.datasets import LOADERS
from benchmarks.peers import THREADS, als
from benchmarks.results import Table, markdown
from benchmarks.shop import retail_events

_QUESTIONS, _ROUNDS, _CART, _COLD_RUNS = 1000, 5, 5, 5
_CONNECTIONS, _LOAD_SECONDS = 16, 0.8

_OURS_COLD = "import sys, coembed; coembed.load_predictor(sys.argv[1]).recommend(int(sys.argv[2]))"
_PEERS_COLD = """
import sys
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import load_npz
AlternatingLeastSquares.load(sys.argv[1]).recommend(0, load_npz(sys.argv[2])[0])
"""


def _online_retail(folder: Path) -> tuple[pl.DataFrame, dict[str, Any]]:
    rows = retail_events(folder.parent).filter(pl.col("time") < pl.datetime(2011, 11, 10))
    return rows, {"basket": "order", "repeats": True}


def _gowalla(folder: Path) -> tuple[pl.DataFrame, dict[str, Any]]:
    pairs = pl.DataFrame(list(LOADERS["gowalla"](folder).train.nonzero()), ["user", "item"])
    return pairs, {"item_to_item": 1, "lam": 200, "confidence": 24, "frequency_exponent": 0.75}


_DATA = {"online-retail": _online_retail, "gowalla": _gowalla}


@dataclass(frozen=True)
class Case:
    """A saved model, implicit's at the same rank, and the same questions for both."""

    about: dict[str, str]
    file: Path
    peer: Any
    likes: sparse.csr_matrix
    users: list[Any]  # The id of each row of `likes`, and of each column.
    items: list[Any]
    asked: list[int]  # Rows, and for each some of that user's own columns.
    carts: list[np.ndarray]


def _case(name: str, data: Path, models: Path) -> Case:
    rows, settings = _DATA[name](data / name)
    if not (file := models / f"{name}.coembed").exists():
        coembed.Recommender(n_jobs=THREADS, **settings).fit(rows).save(file)
    rank = coembed.load_predictor(file).rank_
    (users, row), (items, column) = (
        np.unique(rows[role].to_numpy(), return_inverse=True) for role in ("user", "item")
    )
    likes = sparse.csr_matrix((np.ones(len(row), np.float32), (row, column))).sign()
    peer = als(likes, factors=rank, iterations=2, alpha=8, regularization=30)  # Only timed.
    random = np.random.default_rng(0)
    asked = random.choice(np.flatnonzero(np.diff(likes.indptr) >= _CART), _QUESTIONS).tolist()
    carts = [np.sort(random.choice(likes[user].indices, _CART, replace=False)) for user in asked]
    about = {"Data": f"{name}, {len(items):,} items, rank {rank}"}
    return Case(about, file, peer, likes, users.tolist(), items.tolist(), asked, carts)


def _spread(seconds: Sequence[float]) -> str:
    return "{:.3f}, {:.3f}".format(*1000 * np.percentile(seconds, [50, 99]))


def _timed(ask: Callable[[int], object], questions: Sequence[int]) -> Iterator[float]:
    for question in questions:
        began = time.perf_counter()
        ask(question)
        yield time.perf_counter() - began


def _answers(case: Case) -> Table:
    """Time the top 10. Ours take and give ids; implicit's sparse rows are made beforehand."""
    ours, peer = coembed.load_predictor(case.file), case.peer
    users, seen = [case.users[u] for u in case.asked], [case.likes[u] for u in case.asked]
    carts = [[case.items[i] for i in cart] for cart in case.carts]
    ones, shape = np.ones(_CART, np.float32), (1, len(case.items))
    cart_rows = [sparse.csr_matrix((ones, cart, [0, _CART]), shape) for cart in case.carts]

    def folded(n: int) -> object:
        return peer.recommend(0, cart_rows[n], recalculate_user=True)

    pairs = {
        "A known user": (
            lambda n: ours.recommend(users[n]),
            lambda n: peer.recommend(case.asked[n], seen[n]),
        ),
        f"A `history` of {_CART}": (lambda n: ours.recommend(history=carts[n]), folded),
        f"`complete_basket` of {_CART}": (lambda n: ours.complete_basket(carts[n]), folded),
        "Similar items": (
            lambda n: ours.similar_items(carts[n][0]),
            lambda n: peer.similar_items(int(case.carts[n][0]), N=11),  # The first is itself.
        ),
    }
    table = []
    for question, sides in pairs.items():
        times: list[dict[int, list[float]]] = [{1: [], THREADS: []} for _ in sides]
        for turn in np.array_split(np.arange(_QUESTIONS), _ROUNDS):
            for ask, by_threads in zip(sides, times, strict=True):
                for threads, own in by_threads.items():
                    peer.num_threads = threads
                    with threadpool_limits(threads):
                        ask(0)
                        own += _timed(ask, turn.tolist())
        own, other = (min(by_threads.values(), key=np.median) for by_threads in times)
        row = {"Question": question, "coembed": _spread(own), "implicit": _spread(other)}
        table.append(case.about | row | {"Ratio": f"{np.median(own) / np.median(other):.2f}"})
    return table


def _cold_start(case: Case) -> Table:
    with tempfile.TemporaryDirectory() as folder:
        factors, likes = f"{folder}/factors.npz", f"{folder}/likes.npz"
        case.peer.save(factors)
        sparse.save_npz(likes, case.likes, compressed=False)
        programs = ([_OURS_COLD, str(case.file), str(case.users[0])], [_PEERS_COLD, factors, likes])
        start = [sys.executable, "-c", MEASURE, sys.executable, "-c"]
        runs = [
            [subprocess.check_output([*start, *program]).split() for program in programs]
            for _ in range(_COLD_RUNS)
        ]
    unit = 1 if sys.platform == "darwin" else 1024
    ours, peers = np.median(np.array(runs, float), axis=0) * [1, unit / 1e6]
    shown = "{:.2f} s, {:.0f} MB".format
    row = {"coembed": shown(*ours), "implicit": shown(*peers)}
    return [case.about | row | {"Ratios": "{:.2f}, {:.2f}".format(*ours / peers)}]


@contextmanager
def _server(file: Path) -> Iterator[int]:
    command = [sys.executable, "-m", "coembed", "serve", file, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            if not (ready := re.search(r"http://127\.0\.0\.1:(\d+)", line)):
                raise RuntimeError(f"The server did not start: {line}")
            time.sleep(2)  # It says so just before it listens.
            yield int(ready[1])
        finally:
            process.terminate()


def _request(route: str, body: dict[str, Any] | None) -> bytes:
    if body is None:
        return f"GET {route} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    text = json.dumps(body)
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(text)}"
    return f"POST {route} HTTP/1.1\r\n{headers}\r\n\r\n{text}".encode()


def _load(port: int, requests: list[bytes]) -> tuple[float, list[float]]:
    """Keep every connection busy, and return the requests a second and the time of each.

    It works on bare sockets, since an HTTP library would be slower than the empty route.
    """
    waits, upcoming = [], cycle(requests)
    with ExitStack() as opened, selectors.DefaultSelector() as selector:
        address, sent, received = ("127.0.0.1", port), {}, {}
        lines = [
            opened.enter_context(socket.create_connection(address)) for _ in range(_CONNECTIONS)
        ]
        for line in lines:  # So that no timed request waits for its connection to be accepted.
            line.sendall(_request("/health", None))
            while (part := line.recv(1 << 16)) and not part.endswith(b"}"):
                pass
        began = time.perf_counter()
        for line in lines:
            selector.register(line, selectors.EVENT_READ)
            sent[line], received[line] = time.perf_counter(), b""
            line.sendall(next(upcoming))
        while selector.get_map():  # To the last reply, or its work would count for the next route.
            for key, _ in selector.select():
                line = key.fileobj
                reply = received[line] = received[line] + (part := line.recv(1 << 16))
                if not part or not reply.startswith(b"HTTP/1.1 200"):
                    raise RuntimeError(f"A request failed: {reply!r}")
                if not reply.endswith((b'"fallback":false}', b'"ready"}', b'."]}')):
                    continue
                waits.append((now := time.perf_counter()) - sent[line])
                if now - began > _LOAD_SECONDS:
                    selector.unregister(line)
                else:
                    sent[line], received[line] = now, b""
                    line.sendall(next(upcoming))
        return len(waits) / (time.perf_counter() - began), waits


def _over_http(case: Case) -> Table:
    carts = [[case.items[i] for i in cart] for cart in case.carts]
    routes = {
        "`/health`, the empty route": [_request("/health", None)],
        "`/recommend`, a user": [
            _request("/recommend", {"user": case.users[u]}) for u in case.asked
        ],
        "`/recommend`, a `history`": [_request("/recommend", {"history": cart}) for cart in carts],
        "`/basket`": [_request("/basket", {"items": cart}) for cart in carts],
        "`/similar`": [_request("/similar", {"item": cart[0]}) for cart in carts],
    }
    with _server(case.file) as port:
        rounds = [[_load(port, each) for each in routes.values()] for _ in range(_ROUNDS)]
    rates = np.median([[rate for rate, _ in turn] for turn in rounds], axis=0)
    return [
        {
            **case.about,
            "Route": route,
            "Requests a second": f"{rates[place]:,.0f}",
            "Share of the empty route's": f"{rates[place] / rates[0]:.2f}",
            "Wait": _spread([wait for turn in rounds for wait in turn[place][1]]),
        }
        for place, route in enumerate(routes)
    ]


_TABLES = {"serving": _answers, "cold-start": _cold_start, "http": _over_http}


def run(data: Path, models: Path | None = None) -> dict[str, Table]:
    """Return the tables of docs/serving.md."""
    compileall.compile_dir(Path(coembed.__file__).parent, quiet=1)  # As pip does on installing.
    with tempfile.TemporaryDirectory() as folder:
        names = (name for name in _DATA if (data / name).is_dir())
        cases = [_case(name, data, models or Path(folder)) for name in names]
        return {key: [row for case in cases for row in of(case)] for key, of in _TABLES.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", type=Path)
    print(*map(markdown, run(**vars(parser.parse_args())).values()), sep="\n\n")

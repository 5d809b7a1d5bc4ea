"""Getting a Dask client, and putting one to work. Dask itself is imported only when needed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from coembed.core.errors import InputError
from coembed.core.parallel import thread_count, use_threads
from coembed.core.remote import Workers
from coembed.objective.executor import use_workers

_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 10
_LOCAL_SETTINGS: dict[str, Any] = {
    # Dask would set OMP_NUM_THREADS=1 in this process too, and so slow the driver.
    "distributed.nanny.pre-spawn-environ": {},
    # Dask always opens a port for HTTP. Leave nothing behind it.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Watching themselves would take time from the work.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


def _distributed() -> Any:
    try:
        import distributed
    except ImportError:
        raise InputError(
            "A cluster needs Dask, which is not installed. Run: pip install 'coembed[cluster]'"
        ) from None
    return distributed


@contextmanager
def local_cluster(n_workers: int) -> Iterator[Any]:
    """Start worker processes that share this machine's cores, and yield a Dask client of them.

    Use it in a `with` statement, at whose end the workers stop. Everything listens on loopback
    alone, and there is no dashboard. It needs the extra `cluster`. The workers import the main
    script, so a script must start them under `if __name__ == "__main__":`.

    Parameters
    ----------
    n_workers : int
        The number of processes, from 1.

    Yields
    ------
    distributed.Client
        What an estimator takes as its `client`.

    Raises
    ------
    InputError
        If `n_workers` is below 1, or Dask is not installed.

    Examples
    --------
    >>> from coembed import Recommender, local_cluster
    >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
    >>> with local_cluster(1) as client:
    ...     model = Recommender(lam=0.5, client=client).fit(likes)
    """
    if n_workers < 1:
        raise InputError(f"A cluster cannot have {n_workers} workers. Give 1 or more.")
    distributed = _distributed()
    import dask

    with (
        dask.config.set(_LOCAL_SETTINGS),
        distributed.LocalCluster(
            n_workers=n_workers,
            threads_per_worker=max(thread_count(None) // n_workers, 1),
            processes=True,
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,  # Every shard is needed in every pass, so spilling cannot help.
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False, direct_to_workers=True) as client,
    ):
        yield client


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yield a client of the Dask scheduler at `address`."""
    if address.startswith("inproc:") or not address.rpartition(":")[2].isdecimal():
        raise InputError(f"{address!r} is no scheduler's address. Write it as tcp://HOST:PORT.")
    distributed = _distributed()
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Check the address that "
            "`dask scheduler` printed."
        ) from None
    with client:
        yield client


def workers_of(client: Any) -> Workers | None:
    """Return the workers behind an estimator's `client`."""
    if client is None:
        return None
    if not isinstance(client, _distributed().Client) or client.asynchronous:
        raise InputError(
            f"client={client!r} cannot be used. Give a distributed.Client that is not "
            "asynchronous, such as Client('tcp://HOST:PORT'), or None."
        )
    if client.status != "running":
        raise InputError(f"The client is {client.status}. Connect again, or set client=None.")
    from coembed.cluster.tasks import DaskWorkers

    return DaskWorkers(client)


@contextmanager
def use_machines(n_jobs: int | None, client: Any) -> Iterator[None]:
    """Work on `n_jobs` threads of this machine, and on the workers of `client` if there is one."""
    with use_threads(n_jobs), use_workers(workers_of(client)):
        yield

"""`coembed serve`."""

from importlib.util import find_spec
from typing import Annotated

from typer import Option

from coembed.cli import options
from coembed.core.errors import InputError


def serve(
    model: options.Model,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. 0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="The port. 0 takes a free one.")
    ] = 8000,
    processes: Annotated[
        int, Option(metavar="N", min=1, max=256, help="Workers, which share one mapped model.")
    ] = 1,
) -> None:
    """Answer over HTTP, and move on to the new model whenever the file is replaced.

    GET /openapi.json describes the routes. If COEMBED_TOKEN is set, all but /health want it as a
    bearer token.
    """
    if not all(map(find_spec, ("fastapi", "prometheus_client", "uvicorn"))):
        raise InputError(
            "Serving needs FastAPI, Uvicorn and prometheus-client. Install the extra: "
            "pip install 'coembed[server]'"
        )
    if not host.strip():  # To the system, that would mean every address.
        raise InputError("--host is empty. Give an address, such as 127.0.0.1.")
    from coembed.server import supervisor

    supervisor.serve(model.expanduser(), host, port, processes)

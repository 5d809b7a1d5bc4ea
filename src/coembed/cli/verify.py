"""`coembed verify`."""

from pathlib import Path
from typing import Annotated

import typer

from coembed.cli import cluster, options, saved
from coembed.cli.summary import print_summary
from coembed.cli.terminal import busy, note
from coembed.core.certificate import flattened


@options.with_options(options.JOBS, cluster.OPTIONS, options.READING)
def verify(
    context: typer.Context,
    model: options.Model,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="The training data.")],
    mask: options.Mask = None,
    as_json: options.Json = False,
) -> None:
    """Recompute the certificate from the data. Exits with 1 if it does not hold."""
    estimator = saved.open_model(model, context)
    with busy("verifying"):
        file = options.table_file(context.params, data)
        result = estimator.verify(file, **saved.features_for(estimator, context))
    claimed = flattened(result.claimed)
    found = dict.fromkeys(claimed) if result.recomputed is None else flattened(result.recomputed)
    summary = {"holds": result.holds, **found, "rank": estimator.rank_, "lam": estimator.lam_}
    more = {"claimed": claimed, "reason": result.reason} if as_json else {}
    print_summary(summary | more, as_json)
    note(result.reason)
    if not result:
        raise typer.Exit(1)

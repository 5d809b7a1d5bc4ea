"""`coembed evaluate`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Context

from coembed.cli import cluster, options, rules, saved
from coembed.cli.measuring import measure
from coembed.cli.output import write_table
from coembed.cli.terminal import note, say, say_json


@options.with_options(
    options.MEASURING, rules.FILTERS, rules.RULES, cluster.OPTIONS, options.READING
)
def evaluate(
    context: Context,
    model: options.Model,
    test: Annotated[Path, Argument(metavar="TEST", help="Data that the model was not fitted on.")],
    as_json: options.Json = False,
) -> None:
    """Measure a model on held-out data, beside simple baselines."""
    from coembed.cli.comparison import write_groups, write_methods
    from coembed.evaluation.table import metric_table

    estimator = saved.open_model(model, context)
    result = measure(estimator, test, context)
    if "n_unknown_rows" in result:
        filtered = f" Filtered by: {', '.join(result['filter'])}." if "filter" in result else ""
        note(
            f"Read {result['n_rows']:,} rows and ranked for {result['n_queries']:,} queries. "
            f"{result['n_unknown_rows']:,} rows have an unknown id.{filtered}"
        )
    if "n_pairs" in result:
        role, other = saved.summary_of(estimator).id_columns
        note(
            f"Read {result['n_pairs']:,} pairs and ranked for {result[f'n_{role}s']:,} {role}s. "
            f"{result[f'n_unknown_{role}_pairs']:,} pairs have an unknown {role}, and "
            f"{result[f'n_unknown_{other}_pairs']:,} an unknown {other}, which counts as a miss."
        )
    if as_json:
        say_json(result)
        return
    if "baselines" in result:
        # Programs that read the pipe get the table that they always did.
        write = say if sys.stdout.isatty() else note
        write(result["verdict"])
        write_methods(write, result)
        write_groups(write, result)
        write("")
    write_table(metric_table(result), None)

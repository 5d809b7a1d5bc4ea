"""`coembed demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coembed.cli import options
from coembed.cli.fit import fit_with_progress
from coembed.cli.output import check_table_destination, show_table, write_table
from coembed.cli.terminal import note, say

_SHOWN_USERS = 3
_SHOWN_ITEMS = 5


def demo(
    data: Annotated[
        Path | None, Argument(metavar="[DATA]", help="Your own file. By default a generated shop.")
    ] = None,
    write_data: Annotated[
        Path | None, Option(metavar="FILE", help="Only write the generated shop, to try things on.")
    ] = None,
    n_jobs: options.Jobs = None,
) -> None:
    """Fit a small shop, or your file, and print some recommendations."""
    from coembed.data.shop import generate_shop
    from coembed.estimators.recommender import Recommender

    if write_data is not None:
        check_table_destination(write_data, data)
        note("This shop is generated: its customers and purchases are not real.")
        write_table(generate_shop(), write_data)
        return
    if data is None:
        say("Fitting a generated shop: its customers and purchases are not real.")
    model = Recommender(n_jobs=n_jobs)
    fit_with_progress(model, generate_shop() if data is None else data)
    certificate, fitted = model.certificate_, model._fitted
    say(
        f"Found rank {model.rank_} at lam={model.lam_:g}, with status {certificate.status!r}: the "
        f"optimum is between {certificate.lower_bound:.7g} and this model's "
        f"{certificate.objective:.7g} (gap {certificate.gap:.2g})."
    )
    for row in range(min(_SHOWN_USERS, len(fitted.users))):
        seen = fitted.seen.columns[fitted.seen.starts[row] : fitted.seen.starts[row + 1]]
        names = ", ".join(map(str, fitted.items.ids.gather(seen[:8])))
        say()
        say(f"{fitted.users.ids[row]} has {names}{', ...' if seen.size > 8 else ''}")
        show_table(model.recommend([fitted.users.ids[row]], _SHOWN_ITEMS))

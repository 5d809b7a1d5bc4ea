"""`coembed demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coembed.cli import options
from coembed.cli.fitting import with_progress
from coembed.cli.guard import Use, check_destination
from coembed.cli.output import check_table_format, show_table, write_table
from coembed.cli.photograph import restore_photograph
from coembed.cli.saved import summary_of
from coembed.cli.terminal import note, say
from coembed.core.errors import InputError

_SHOWN_USERS = 3
_SHOWN_ITEMS = 5


def demo(
    data: Annotated[
        Path | None, Argument(metavar="[DATA]", help="Your own file. By default a generated shop.")
    ] = None,
    write_data: Annotated[
        Path | None,
        Option(metavar="FILE", help="Only write the generated shop, to try things on."),
        Use.WRITE,
    ] = None,
    write_export: Annotated[
        Path | None,
        Option(metavar="FILE", help="Only write a generated shop's raw export of its orders."),
        Use.WRITE,
    ] = None,
    picture: Annotated[
        str, Option(metavar="FILE", help="Where the restored photograph goes.")
    ] = "coembed-demo.png",
    n_jobs: options.Jobs = None,
) -> None:
    """Recommend for a small shop and restore a photograph; or recommend for your file."""
    from coembed.data.shop import generate_export, generate_shop
    from coembed.estimators.recommender import Recommender

    if write_data or write_export:
        for path in (write_data, write_export):
            check_table_format(path)
        note("This shop is generated: its customers and purchases are not real.")
        for path, generate in ((write_data, generate_shop), (write_export, generate_export)):
            if path is not None:
                write_table(generate(), path)
        return
    image = Path(picture).expanduser()  # It is written only without DATA.
    if data is None:
        if image.suffix.lower() != ".png":
            raise InputError(f"{picture}: its extension must be .png.")
        check_destination(image)
        say("Fitting a generated shop: its customers and purchases are not real.")
    model = Recommender(n_jobs=n_jobs)
    with_progress("Fitted", False, model.fit, generate_shop() if data is None else data)
    pairs = summary_of(model).state.data
    certificate, users = model.certificate_, pairs.queries.ids
    say(
        f"Found rank {model.rank_} at lam={model.lam_:g}, with status {certificate.status!r}: the "
        f"optimum is between {certificate.lower_bound:.7g} and this model's "
        f"{certificate.objective:.7g} (gap {certificate.gap:.2g})."
    )
    for row in range(min(_SHOWN_USERS, len(users))):
        seen = pairs.pairs.marks[[row]].indices
        names = ", ".join(map(str, pairs.targets.ids.gather(seen[:8])))
        say()
        say(f"{users[row]} has {names}{', ...' if seen.size > 8 else ''}")
        show_table(model.recommend([users[row]], _SHOWN_ITEMS))
    if data is None:
        say()
        restore_photograph(image, n_jobs)

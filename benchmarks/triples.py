"""Tags and context, each beside what it has to beat."""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.command import measure
from benchmarks.peers import THREADS
from benchmarks.results import Table
from coembed import (
    ContextRecommender,
    Recommender,
    core_at_level,
    leave_one_post_out,
    load,
)

LASTFM = "hetrec2011-lastfm-2k"
_N_SPLITS = 3
_LEAST_LIKED = 4
_SITUATION = ["Time", "Location", "Companion"]


def find_file(folder: Path, name: str) -> Path:
    """Return the file of that name, or else its gzipped form."""
    return folder / name if (folder / name).exists() else folder / f"{name}.gz"


def lastfm_tags(folder: Path) -> pl.DataFrame:
    """Return every (user, item, tag)."""
    table = pl.read_csv(find_file(folder, "user_taggedartists.dat"), separator="\t")
    return table.select(user="userID", item="artistID", tag="tagID")


def _choice(model: ContextRecommender) -> str:
    ranks, certificate = " and ".join(map(str, model.ranks_)), model.certificate_
    return f"`{model.penalty_}`, `{model.loss_}`, ranks {ranks}, `{certificate.status}`"


def _shown(row: dict[str, str]) -> dict[str, str]:
    print(row, flush=True)
    return row


def _tags_row(data: str, results: list[dict], choice: str, cost: str) -> dict[str, str]:
    ours, mix = np.mean([(each["f1"], each["baseline"]["f1"]) for each in results], axis=0)
    scores = {"coembed": f"{ours:.3f}", "Popularity mix": f"{mix:.3f}", "Lead": f"{ours - mix:.3f}"}
    return _shown({"Data": data} | scores | {"Its choice": choice, "Cost": cost})


def _core(events: pl.DataFrame) -> dict[str, str]:
    core, results, began = core_at_level(events, 20), [], time.perf_counter()
    for seed in range(_N_SPLITS):
        train, test = leave_one_post_out(core, random_state=seed)
        model = ContextRecommender(n_jobs=THREADS).fit(train)
        results.append(model.evaluate(test))
    cost = f"{(time.perf_counter() - began) / _N_SPLITS:.0f} s"
    return _tags_row(f"Core at level 20, {len(core):,} triples", results, _choice(model), cost)


def _unpruned(events: pl.DataFrame) -> dict[str, str]:
    train, test = leave_one_post_out(events)
    with tempfile.TemporaryDirectory() as folder:
        train.write_csv(Path(folder) / "tags.csv")
        run = measure("", "fit context tags.csv -o model", folder)
        model = load(Path(folder) / "model")
    cost = f"{float(run['Seconds']):.0f} s and {run['Peak memory']} from the command"
    about = f"Unpruned, {len(events):,} triples"
    return _tags_row(about, [model.evaluate(test)], _choice(model), cost)


def tags(data: Path) -> dict[str, Table]:
    """Return F1@5 on one held-out post of each Last.fm user."""
    if not (data / LASTFM).is_dir():
        return {}
    events = lastfm_tags(data / LASTFM)
    return {"tags": [_core(events), _unpruned(events)]}


def _ndcg(ranked: pl.DataFrame, test: pl.DataFrame, query: list[str]) -> float:
    """Return the mean over the queries of `test` of NDCG@10, for lists made for `query`."""
    whole, gains = ["userid", *_SITUATION], 1 / np.log2(np.arange(10) + 2)
    hits = test.join(ranked, on=[*query, "itemid"], how="left", nulls_equal=True)
    each = hits.group_by(whole).agg(gain=(1 / (pl.col("rank") + 1).log(2)).sum(), size=pl.len())
    ideal = np.cumsum(gains)[np.minimum(each["size"].to_numpy(), 10) - 1]
    return float(np.mean(each["gain"].to_numpy() / ideal))


def context(data: Path) -> dict[str, Table]:
    """Return NDCG@10 of the films that a user likes in a situation, with and without knowing it."""
    if not (path := data / "depaulmovie" / "ratings.txt").exists():
        return {}
    ratings, query = pl.read_csv(path, null_values="NA"), ["userid", *_SITUATION]
    liked = ratings.filter(pl.col("rating") >= _LEAST_LIKED).drop("rating").unique()
    liked, table = liked.sort(pl.all()), []
    for name, unit in (
        ("Single rows", [*query, "itemid"]),
        ("A user's film", ["userid", "itemid"]),
    ):
        units = liked.select(unit).unique(maintain_order=True)
        hidden = liked.join(
            units.filter(np.random.default_rng(0).random(len(units)) < 0.2),
            on=unit,
            nulls_equal=True,
        )
        train = liked.join(hidden, on=liked.columns, how="anti", nulls_equal=True)
        test = hidden.filter(pl.col("userid").is_in(train["userid"].implode()))
        pairs = train.select("userid", "itemid")
        # What is known not to be in the test is blocked, for both models alike.
        known = train if "Time" in unit else pairs
        asked = test.select(query).unique(maintain_order=True)
        aware = ContextRecommender(context=query, metric="ndcg@10", n_jobs=THREADS).fit(train)
        blind = Recommender(user="userid", item="itemid", n_jobs=THREADS).fit(pairs)
        cells = asked.join(pairs.select("itemid").unique().sort("itemid"), how="cross")
        cells = cells.join(known, on=known.columns, how="anti", nulls_equal=True)
        plain = blind.score_pairs(cells.select(pairs.columns))
        counts = pairs.group_by(pl.all()).len()
        repeats = cells.join(counts, on=pairs.columns, how="left", maintain_order="left")["len"]
        scores = {
            "`ContextRecommender`": aware.score_pairs(cells),
            "`Recommender`, without context": plain,
            "The same, most liked films first": plain + 100 * repeats.fill_null(0).to_numpy(),
        }
        row = {"Held out": name}
        for label, own in scores.items():
            ranked = cells.with_columns(score=own).with_columns(
                rank=pl.col("score").rank("ordinal", descending=True).over(query)
            )
            row[label] = f"{_ndcg(ranked.filter(pl.col('rank') <= 10), test, query):.3f}"
        table.append(_shown(row))
    return {"context": table}

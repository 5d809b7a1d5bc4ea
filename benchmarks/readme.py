"""Write the README's figures from the results. `python -m benchmarks.readme` needs no peer.

Figures are copied as they were measured, and these rules choose them:

- Recommending shows every data set and every tuned peer.
- Each other job shows on how many data sets coembed beats every peer, baseline and published
  figure, and the one where its relative lead over the best of them is the (lower) median.
- Speed shows every race of a fit or a batch of lists.
- "Where a peer still wins" lists every one of these comparisons that coembed loses, and every
  search, single answer and fit of sensors in which a peer is quicker.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.results import ROOT, Table, markdown, read, with_block

README = ROOT / "README.md"

# Published figures, as the manual quotes them.
PUBLISHED = {
    "LightGCN": {"gowalla": "0.155"},  # NDCG@20 on the same split.
    "ChebyCF": {"gowalla": "0.162"},
    "SLEEC": {"bibtex": "0.656", "delicious": "0.684"},  # Precision at 1.
    "BERT": {"goemotions": "0.503"},  # Macro-F1.
    "WEARec": {"Beauty": "0.0614", "Sports": "0.0367", "LastFM": "0.0465"},  # NDCG@10.
    "ConvE": {"kinships": "0.83", "nations": "0.82"},  # MRR.
    "ComplEx": {"kinships": "0.882", "nations": "0.780", "wn18rr": "0.488", "fb15k-237": "0.388"},
    "NBFNet": {"wn18rr": "0.551", "fb15k-237": "0.415"},
}

_TUNED = "implicit", "LightFM", "EASE", "RP3beta"
_DECAY = "implicit with decay"
_ERRORS = "Hamming loss", "RMSE"
_REGRESSIONS = "school", "restaurant-consumer"
# For each race: its table, how its row starts there, and the work and the peer in a few words.
_RACES = (
    ("speed", "ml-100k", "Recommending on ml-100k, with the certificate", "implicit"),
    ("speed", "The same", "The same", "irspack"),
    ("speed", "Gowalla .* implicit", "Recommending on gowalla", "implicit"),
    ("speed", "Gowalla .* irspack", "The same", "irspack"),
    ("speed", "coembed's whole fit", "The same, run on to the certificate", "implicit"),
    ("speed", "Top 20", "The top 20 for every gowalla user", "implicit"),
    ("speed", "With coembed's item", "The same, with the item-to-item term", "implicit"),
    ("tagging-speed", "emotions", "Tagging emotions, with the certificate", "CVXPY"),
    ("tagging-speed", "The same, with CVXPY", "The same, at CVXPY's default tolerance", "CVXPY"),
    ("tagging-speed", "delicious", "Tagging delicious", "one-vs-rest"),
    ("tagging-speed", "The same, each", "The same, at default tolerances", "one-vs-rest"),
    ("tensor-speed", "hangzhou-metro", "Filling hangzhou-metro", "TensorLy's `robust_pca`"),
)


@dataclass(frozen=True)
class Comparison:
    """coembed's score on one data set, and the scores of others by their names."""

    job: str
    data: str
    metric: str
    ours: str
    measured: dict[str, str]

    @property
    def peers(self) -> dict[str, str]:
        """The measured scores and the published ones."""
        return self.measured | {
            f"{name} as published": scores[self.data]
            for name, scores in PUBLISHED.items()
            if self.data in scores
        }

    def lead_over(self, peer: str) -> float:
        """Return how much better coembed is, as a share of the peer's score."""
        lead = float(self.ours) / float(self.peers[peer]) - 1
        return -lead if self.metric in _ERRORS else lead

    @property
    def best_peer(self) -> str:
        """The name of the one that coembed leads least."""
        return min(self.peers, key=self.lead_over)

    @property
    def lead(self) -> float:
        """The lead over the best peer."""
        return self.lead_over(self.best_peer)


def _score(cell: str) -> str:
    """Return the score of a cell such as "0.1881 in 1 s"."""
    return cell.split()[0]


def _seconds(cell: str) -> float:
    return float(cell.split()[2])


def _named_scores(cell: str) -> dict[str, str]:
    """Split a cell such as "cosine 0.82; LightFM, tuned, 0.14"."""
    entries = (entry.rpartition(" ") for entry in cell.split("; "))
    return {name.rstrip(","): score for name, _, score in entries}


def _recommending() -> Iterator[Comparison]:
    tables = dict(zip(_TUNED, ("implicit", "lightfm", "item-peers", "item-peers"), strict=True))
    tuned = {
        peer: {
            r["Data"]: r[f"{peer}, tuned"] for r in read(name) if r[f"{peer}, tuned"] != "Not run"
        }
        for peer, name in tables.items()
    }
    for row in read("accuracy"):
        data = row["Data"]
        peers = {name: scores[data] for name, scores in tuned.items() if data in scores}
        yield Comparison("Recommending", data, row["Metric"], row["coembed, no tuning"], peers)


def _columns(row: dict[str, str], first: str, end: str) -> dict[str, str]:
    """Return the cells from the column `first` up to the column `end`."""
    names = list(row)
    return {name: row[name] for name in names[names.index(first) : names.index(end)]}


def _dated() -> Iterator[Comparison]:
    for row in read("retail"):
        data, peers = f"online-retail ({row['Job'].lower()})", _columns(row, _DECAY, "Status")
        yield Comparison("A shop's next month", data, "NDCG@10", row["coembed"], peers)
    for row in read("sequences"):
        peers = _columns(row, _DECAY, "Status")
        yield Comparison("The next item", row["Job"], "NDCG@10", row["coembed"], peers)
    for row in read("series"):
        data = f"{row['Data']} ({row['Hidden']})"
        peers = _columns(row, "Same-slot mean", "Within the 90% interval")
        yield Comparison("Gaps in sensor data", data, "RMSE", row["coembed"], peers)


def _texts() -> Iterator[Comparison]:
    job, (ours, peer) = "Tagging text", (row["Macro-F1"] for row in read("text")[-2:])
    yield Comparison(job, "goemotions", "macro-F1", ours, {"one-vs-rest": peer})
    mine, tuned, *_ = read("many-labels")
    for metric in "P@1", "P@5":
        yield Comparison(
            job, "citeulike-t's tags", metric, mine[metric], {"Omikuji": tuned[metric]}
        )


def _other_jobs() -> Iterator[Comparison]:
    yield from _dated()
    for row in read("tagging"):
        ours, peers = _score(row["coembed, no tuning"]), _score(row["One-vs-rest, tuned"])
        metric = row["Metric"].replace("Precision", "precision")
        yield Comparison("Tagging", row["Data"], metric, ours, {"one-vs-rest": peers})
    yield from _texts()
    for row in read("features"):
        data, job, metric, *setting = re.split(", |(?<=^cora) |(?<=^citeulike-t) ", row["Job"])
        job = "Predicting links" if job == "links" else "Recommending new items"
        data += "".join(f" with {each}" for each in setting)
        yield Comparison(job, data, metric, row["coembed"], _named_scores(row["Peers"]))
    for row in read("tags"):
        data, peers = f"Last.fm ({row['Data'].lower()})", {"popularity": row["Popularity mix"]}
        yield Comparison("Tags for a user and an item", data, "F1", row["coembed"], peers)
    for row in read("graphs"):
        peers = {"popularity": row["Popularity's MRR"]}
        yield Comparison("Knowledge graphs", row["Data"], "MRR", row["MRR"], peers)
    # `robust_pca` is only timed to an error, which is lower than that of TensorLy's CP.
    races = (row["Work"] for row in read("tensor-speed"))
    reached = dict(re.findall(r"^(\S+) to RMSE ([\d.]+)", "\n".join(races), re.M))
    for row in read("tensors"):
        data, peers = row["Data"], _named_scores(row["Peers"])
        peers |= {"TensorLy's `robust_pca`": reached[data]} if data in reached else {}
        job = "Related regressions" if data.startswith(_REGRESSIONS) else "Filling in a tensor"
        yield Comparison(job, data, "RMSE", _score(row["coembed"]), peers)


def _accuracy(comparisons: list[Comparison]) -> Table:
    return [
        {"Data": c.data, "Metric": c.metric, "coembed": c.ours}
        | {peer: c.measured.get(peer, "") for peer in _TUNED}
        for c in comparisons
    ]


def summary_by_job(comparisons: list[Comparison]) -> Table:
    """Return each job's count of wins, and its data set of median lead."""
    table = []
    for job in dict.fromkeys(each.job for each in comparisons):
        own = sorted((each for each in comparisons if each.job == job), key=lambda each: each.lead)
        median = own[(len(own) - 1) // 2]
        direction = " (lower is better)" if median.metric in _ERRORS else ""
        table.append(
            {
                "Job": job,
                "Best on": f"{sum(each.lead > 0 for each in own)} of {len(own)}",
                "Median case": f"{median.data}, {median.metric}{direction}",
                "coembed": median.ours,
                "Best other": f"{median.peers[median.best_peer]}, {median.best_peer}",
            }
        )
    return table


def _speed() -> Table:
    table = [
        {"Work": f"From a file of {r['Data']} to a tuned model", "Peer": "implicit's grid search"}
        | {"Speed-up": r["Speed-up"]}
        for r in read("auto")
    ]
    for name, start, work, peer in _RACES:
        (row,) = (row for row in read(name) if re.match(start, row["Work"]))
        table.append({"Work": work, "Peer": peer, "Speed-up": row["Speed-up"]})
    return table


def lost(comparisons: list[Comparison]) -> Iterator[str]:
    """Yield a sentence for each data set on which some other score is better."""
    for each in comparisons:
        better = (name for name in each.peers if each.lead_over(name) < 0)
        if scores := " and ".join(f"{each.peers[name]} for {name}" for name in better):
            yield f"On {each.data}, coembed's {each.metric} is {each.ours}, against {scores}."


def _behind_in_parts() -> Iterator[str]:
    shares = [[float(cell[:-1]) for cell in list(row.values())[2:]] for row in read("components")]
    if leads := [theirs - ours for ours, theirs in shares if theirs > ours]:
        yield (
            f"TensorLy's best of five starts explains more with its rank-one parts in {len(leads)} "
            f"of {len(shares)} cases, by up to {max(leads):.1f}% of the sum of squares."
        )


def _slower() -> Iterator[str]:
    for row in _speed():
        if float(row["Speed-up"].rstrip("x")) < 1:
            yield f"Against {row['Peer']}, one race above ends at {row['Speed-up']}, a slowdown."
    times = {
        row["Data"]: (_seconds(row["One-vs-rest, tuned"]), _seconds(row["coembed, no tuning"]))
        for row in read("tagging")
    }
    if quicker := [f"{d} ({a:g} s against {b:g} s)" for d, (a, b) in times.items() if a < b]:
        yield f"One-vs-rest is quicker to tune on these: {', '.join(quicker)}."
    mine, _, once, _ = (int(row["CPU seconds"]) for row in read("many-labels"))
    if once < mine:
        yield f"Omikuji at its defaults takes {once} CPU seconds, and coembed's search {mine}."
    ratios = [float(row["Ratio"]) for row in read("serving")]
    if n_slower := sum(ratio > 1 for ratio in ratios):
        yield (
            f"implicit answers {n_slower} of {len(ratios)} single questions sooner. "
            f"coembed takes up to {max(ratios):.1f} times as long."
        )
    costs = [float(row["Time, in CP fits"]) for row in read("series")]
    if min(costs) > 1:
        span = f"{min(costs):.0f} to {max(costs):.0f}"
        yield f"On sensor data, coembed's search and fit take {span} times a fit of TensorLy's CP."
    fits = math.ceil(max(float(row["Cost in fits"]) for row in read("auto")))
    ours = {row["Data"]: float(row["coembed, no tuning"]) for row in read("accuracy")}
    shares = [float(row["implicit, defaults"]) / ours[row["Data"]] for row in read("implicit")]
    yield (
        f"The automatic search costs up to {fits} fits on the two files above, and more where it "
        "tunes the item-to-item term. So implicit at its defaults is ready sooner. "
        f"It then reaches {min(shares):.0%} to {max(shares):.0%} of coembed's NDCG."
    )


def updated(readme: str) -> str:
    """Return the README with the figures that follow from the results."""
    recommending, others = list(_recommending()), list(_other_jobs())
    losses = [*lost(recommending + others), *_behind_in_parts(), *_slower()]
    blocks = {
        "recommending": markdown(_accuracy(recommending)),
        "other-jobs": markdown(summary_by_job(others)),
        "speed-ups": markdown(_speed()),
        "peer-wins": "\n".join(f"- {sentence}" for sentence in losses),
    }
    for name, text in blocks.items():
        if f"<!-- {name} -->" not in readme:
            raise LookupError(f"The README has no block <!-- {name} -->.")
        readme = with_block(readme, name, text)
    return readme


def main() -> None:
    """Rewrite the README's figures."""
    README.write_text(updated(README.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()

"""How a recommender compares with its baselines, in words. Bad news comes first."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

MODEL = "model"
LABELS = {
    MODEL: "model",
    "popularity": "popularity",
    "trending": "trending",
    "buy_again": "buy-again",
    "co_occurrence": "co-occurrence",
}


class Verdict(NamedTuple):
    """A finding in words. Beside the best baseline, its `tone` is ahead, level or behind."""

    tone: str
    headline: str
    sentences: list[str]

    def __str__(self) -> str:
        return " ".join([f"{self.headline}.", *self.sentences])


def percent(share: float, signed: bool = False) -> str:
    """Format a share, with a decimal only if it is small."""
    number = 100 * share if signed else 100 * abs(share)
    return f"{number:{'+' * signed},.{int(abs(number) < 9.95)}f}%"


def _standing(name: str, own: float, other: float) -> str:
    if own == other:
        return f"level with {LABELS[name]}"
    by = f" by {percent(own / other - 1)}" if other else ", which found nothing"
    return f"{'better' if own > other else 'worse'} than {LABELS[name]}{by}"


def _best(scores: Mapping[str, float]) -> str:
    return max((name for name in scores if name != MODEL), key=scores.__getitem__)


def _headline(scores: Mapping[str, float]) -> str:
    """Name the best baseline, and the list that a shop has without any model."""
    own, best = scores[MODEL], _best(scores)
    usual = "trending" if "trending" in scores else "popularity"
    names = dict.fromkeys([usual, best] if own > scores[best] else [best, usual])
    joint = ", but " if scores[best] >= own > scores[usual] else ", and "
    text = joint.join(_standing(name, own, scores[name]) for name in names)
    return text[0].upper() + text[1:]


def _scores(result: Mapping[str, Any]) -> dict[str, float]:
    return {MODEL: result["ndcg"]} | {name: b["ndcg"] for name, b in result["baselines"].items()}


def verdict_of(result: Mapping[str, Any]) -> Verdict:
    """Judge what `evaluate` returned."""
    scores, n_users = _scores(result), result["n_users"]
    own, best = scores[MODEL], _best(scores)
    rival, sentences = result["baselines"][best], []
    if not rival["clear"] and own != scores[best]:
        sentences.append(f"The difference from {LABELS[best]} could be chance.")
    for group, found in result["by_activity"].items():
        leader = _best(ndcg := found["ndcg"])
        if found["clear"] and ndcg[leader] > ndcg[MODEL] and own >= scores[best]:
            standing = _standing(leader, ndcg[MODEL], ndcg[leader])
            sentences.append(f"For the {found['n_users']:,} {group} users it is {standing}.")
    ends = [percent(each, True) for each in rival["lift_interval"] or ()]
    interval = f" (95% interval of the difference: {' to '.join(ends)})" if ends else ""
    sentences.append(
        f"NDCG@{result['k']} for {n_users:,} user{'s' * (n_users != 1)} is {own:.4f}, against "
        f"{scores[best]:.4f} for {LABELS[best]}, the best baseline{interval}."
    )
    tone = "behind" if own < scores[best] else "ahead" if rival["clear"] else "level"
    return Verdict(tone, _headline(scores), sentences)


def _some(periods: Sequence[int]) -> str:
    *first, last = periods
    return f"periods {', '.join(map(str, first))} and {last}" if first else f"period {last}"


def verdict_of_periods(rows: Sequence[Mapping[str, Any]]) -> Verdict:
    """Judge the rows of what `backtest` returned."""
    periods: dict[int, dict[str, Mapping[str, Any]]] = {}
    for row in rows:
        periods.setdefault(row["period"], {})[row["method"]] = row
    every, n = list(periods.values()), len(periods)
    shared = [name for name in every[0] if all(name in each for each in every)]
    means = {name: sum(each[name]["ndcg"] for each in every) / n for name in shared}
    lost, unclear = dict[str, list[int]](), []
    for number, methods in periods.items():
        best = _best(scores := {name: row["ndcg"] for name, row in methods.items()})
        if scores[best] > scores[MODEL]:
            lost.setdefault(best, []).append(number)
        elif not methods[best]["clear"]:
            unclear.append(number)
    headline, best = _headline(means), _best(means)
    sentences = [f"The model is beaten by {LABELS[name]} in {_some(lost[name])}." for name in lost]
    if lost and means[MODEL] > means[best]:
        n_lost = sum(map(len, lost.values()))
        headline = f"Beaten in {n_lost} of {n} periods; on average {headline.lower()}"
    if unclear:
        sentences.append(f"Its lead could be chance in {_some(unclear)}.")
    elif not lost:
        sentences.append("The model is clearly ahead of every baseline in each period.")
    sentences.append(
        f"Its mean NDCG@{rows[0]['k']} over {n} period{'s' * (n != 1)} is {means[MODEL]:.4f}, "
        f"against {means[best]:.4f} for {LABELS[best]}, the best baseline."
    )
    tone = "behind" if means[MODEL] < means[best] else "level" if lost or unclear else "ahead"
    return Verdict(tone, headline, sentences)

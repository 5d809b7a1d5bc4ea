"""What the commands say about a model."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from coembed.cli.terminal import say_fields, say_json

if TYPE_CHECKING:
    from coembed.estimators.recommender import Recommender


def describe(model: "Recommender") -> dict[str, Any]:
    """Return the certificate, the settings and the sizes."""
    fitted = model._fitted
    return {
        **asdict(model.certificate_),
        "tol": fitted.outcome.tol,
        "rank": model.rank_,
        "lam": model.lam_,
        **asdict(fitted.outcome.settings),
        "positive_threshold": fitted.source.rules.positive_threshold,
        "n_trials": len(fitted.outcome.trials),
        "n_users": len(fitted.users),
        "n_items": len(fitted.items),
        "n_pairs": fitted.liked.size,
        "n_liked": int(fitted.liked.sum()),
        "duplicates": fitted.source.rules.duplicates,
        "n_duplicates": model.n_duplicates_,
        "columns": model.columns_,
    }


def columns_in_words(columns: dict[str, str]) -> str:
    """Return the choice of columns as one phrase."""
    return ", ".join(f"{role} = {name}" for role, name in columns.items()) or "none (a matrix)"


def print_summary(summary: dict[str, Any], as_json: bool) -> None:
    """Print a description as JSON or for reading."""
    if as_json:
        say_json(summary)
        return
    readable = {name: value for name, value in summary.items() if value is not None}
    if "gap" in readable:
        readable["gap"] = f"{readable['gap']:.3g}"
    if "columns" in readable:
        readable["columns"] = columns_in_words(readable["columns"])
    say_fields(readable)

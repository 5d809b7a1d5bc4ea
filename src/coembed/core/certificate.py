"""What a fit says about itself, while it runs and when it ends."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias

from coembed.core.codec import saved_as

Status: TypeAlias = Literal["optimal", "rank_limit", "budget", "local"]
Bound: TypeAlias = Literal["exact", "probabilistic"]


def relative_gap(objective: float, lower_bound: float) -> float:
    """Return (objective - lower_bound) / objective, or 0 for an objective of 0."""
    return (objective - lower_bound) / objective if objective > 0 else 0.0


@saved_as("objective lower_bound gap status bound violation parts?")
@dataclass(frozen=True, slots=True)
class Certificate:
    """How far a fitted model can be from the global optimum.

    The optimum lies between `lower_bound` and `objective`.

    Attributes
    ----------
    objective : float
        Loss plus penalty at the returned model.
    lower_bound : float or None
        No solution has a smaller objective; under a trace norm, that is none of any rank. It is
        None, like `gap` and `bound`, for a non-convex model that has no bound.
    gap : float or None
        `(objective - lower_bound) / objective`. Of several `parts` it is the worst one's gap.
    status : {'optimal', 'rank_limit', 'budget', 'local'}
        `"optimal"` if the gap is at most `tol`; otherwise what stopped the fit: `"rank_limit"`,
        `"budget"`, or `"local"` if a non-convex fit came to rest.
    bound : {'exact', 'probabilistic'} or None
        The kind of lower bound. A probabilistic one is false with a chance below one in a million.
    violation : float
        By how much the worst hard constraint is broken, as a share of its margin. It is at most
        `tol` in an optimal fit. While it is above 0, `objective` can undercut the optimum.
    parts : dict of str to Certificate
        One for each problem that was solved apart, such as `"low_rank"` and `"item_to_item"`.
        `objective` and `lower_bound` are their sums, and the status is `"optimal"` only if every
        part's is.

    Examples
    --------
    >>> from coembed import Recommender
    >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
    >>> certificate = Recommender(lam=0.5).fit(likes).certificate_
    >>> certificate.status, certificate.bound, round(certificate.objective, 2)
    ('optimal', 'exact', 1.51)
    """

    objective: float
    lower_bound: float | None
    gap: float | None
    status: Status
    bound: Bound | None
    violation: float = 0.0
    parts: dict[str, "Certificate"] = field(default_factory=dict, compare=False, repr=False)


LOW_RANK = "low_rank"


def flattened(certificate: Certificate) -> dict[str, Any]:
    """Return a certificate's fields for printing, with each part's gap as ``part.gap``."""
    own = {name: value for name, value in asdict(certificate).items() if name != "parts"}
    return own | {f"{name}.gap": part.gap for name, part in certificate.parts.items()}


def joined(parts: Mapping[str, Certificate]) -> Certificate:
    """Return the certificate of problems that were solved apart. One alone stands for itself."""
    every = list(parts.values())
    if len(every) == 1:
        return every[0]
    worst = max(every, key=lambda part: (part.status != "optimal", part.gap or 0.0))
    objective, violation = sum(p.objective for p in every), max(p.violation for p in every)
    if any(part.lower_bound is None for part in every):
        return Certificate(objective, None, None, worst.status, None, violation, dict(parts))
    lower_bound, gap = sum(p.lower_bound or 0.0 for p in every), max(p.gap or 0.0 for p in every)
    bound: Bound = "exact" if all(part.bound == "exact" for part in every) else "probabilistic"
    return Certificate(objective, lower_bound, gap, worst.status, bound, violation, dict(parts))


@dataclass(frozen=True, slots=True)
class Progress:
    """One report from a running fit, as the `progress` callback of `fit` and `update` gets it.

    Attributes
    ----------
    stage : str
        `"trial 1"`, `"trial 2"` and so on during the search. Then `"fit"`, or the name of a
        `solver` other than `"auto"`.
    lam : float
        The `lam` that is being fitted.
    rank : int
        The rank so far.
    objective : float
        The objective so far.
    gap : float or None
        A rough guide to the relative gap, and no proof. It is None while the rank grows.

    Examples
    --------
    >>> from coembed import Recommender
    >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
    >>> steps = []
    >>> model = Recommender(lam=0.5).fit(likes, progress=steps.append)
    >>> steps[-1].stage, steps[-1].lam
    ('fit', 0.5)
    """

    stage: str
    lam: float
    rank: int
    objective: float
    gap: float | None

    def __str__(self) -> str:
        gap = "?" if self.gap is None else f"{self.gap:.1e}"
        return (
            f"{self.stage}: lam {self.lam:g}, rank {self.rank}, "
            f"objective {self.objective:.7g}, gap {gap}"
        )


ProgressCallback: TypeAlias = Callable[[Progress], None]


@dataclass(frozen=True, slots=True)
class Verification:
    """A stored certificate beside one recomputed from the data, as `verify` returns them.

    The object itself is true if the certificate holds.

    Attributes
    ----------
    holds : bool
        Whether the certificate holds.
    claimed : Certificate
        The certificate that the model has.
    recomputed : Certificate or None
        The one that follows from the data. It is None for data other than the training data, such
        as data with other pairs.
    reason : str
        The verdict in words.

    Examples
    --------
    >>> from coembed import Recommender
    >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
    >>> model = Recommender(lam=0.5).fit(likes)
    >>> result = model.verify(likes)
    >>> bool(result), result.reason
    (True, 'The certificate holds.')
    >>> bool(model.verify(likes[:3]))
    False
    """

    holds: bool
    claimed: Certificate
    recomputed: Certificate | None
    reason: str

    def __bool__(self) -> bool:
        return self.holds

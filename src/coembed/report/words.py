"""A certificate in plain words."""

from decimal import ROUND_CEILING, Context

from coembed.core.certificate import Certificate
from coembed.evaluation.verdict import Verdict

_LEAST_SHARE = 1e-8  # More zeros would tell a reader nothing.
_STOPPED = {
    "rank_limit": "The optimum needs a higher rank than max_rank allows. The model is usable; to "
    "close the gap, raise max_rank or lam.",
    "budget": "The fit stopped first: its time or its rounds ran out, or rounding allowed no more. "
    "The model is usable; to go on, raise max_time or tol.",
    "local": "The fit came to rest, but a better model may exist elsewhere.",
}
_BOUNDS = {
    "exact": "The bound is exact, up to rounding.",
    "probabilistic": "The bound rests on a randomised test, wrong less than once in a million.",
}


def percent(share: float) -> str:
    """Format a share with two digits, rounded up, since "within" must stay true."""
    rounded = Context(2, ROUND_CEILING).create_decimal(f"{100 * max(share, _LEAST_SHARE):.12g}")
    return f"{rounded.normalize():f}%"


def verdict(certificate: Certificate, tol: float) -> Verdict:
    """Say what is proved, and what is not. The tone is certified, bounded or uncertified."""
    objective = (
        f"This model's objective, its training loss plus penalty, is {certificate.objective:,.7g}."
    )
    stopped = [_STOPPED[certificate.status]] if certificate.status in _STOPPED else []
    if certificate.lower_bound is None or certificate.gap is None:
        unknown = "The problem is not convex, so nothing is proved about how far the best one lies."
        return Verdict("uncertified", "Not certified", [objective, unknown, *stopped])
    gap = percent(certificate.gap)
    sentences = [
        f"{objective} No solution of the problem that these data and settings pose can go below "
        f"{certificate.lower_bound:,.7g}, so more training could gain at most {gap}.",
    ]
    if len(certificate.parts) > 1:
        sentences = [
            f"The model has {len(certificate.parts)} parts, each a problem of its own. On the "
            f"same data and settings, more training could gain at most {gap} in any of them. "
            "How the parts are mixed is not covered."
        ]
    if certificate.status != "optimal":
        sentences += [f"That is more than the {100 * tol:g}% that tol asks for.", *stopped]
    sentences.append(_BOUNDS[certificate.bound or "exact"])
    if certificate.violation:
        sentences.append(
            f"The worst constraint is broken by {percent(certificate.violation)} of its margin, so "
            "the objective may undercut the optimum."
        )
    if certificate.status == "optimal":
        return Verdict("certified", f"Certified: within {gap} of the best possible fit", sentences)
    return Verdict("bounded", f"Not proved optimal: the gap is at most {gap}", sentences)

"""Which score model each `penalty` is."""

from coembed.objective.triples.events import Events
from coembed.objective.triples.frame import TripleFrame
from coembed.objective.triples.settings import TripleSettings
from coembed.solvers.triples.base import TripleProblem
from coembed.solvers.triples.factored import Pairwise, Translation
from coembed.solvers.triples.latent import Latent
from coembed.solvers.triples.nuclear import Nuclear
from coembed.solvers.triples.overlapped import Overlapped


def problem_of(events: Events, settings: TripleSettings) -> TripleProblem:
    """Return the problem, with the solver that suits it."""
    kinds: dict[str, type[TripleProblem]] = {
        "pairwise": Pairwise,
        "translation": Translation,
        "latent": Latent,
        "scaled_latent": Latent,
        "overlapped": Overlapped,
        "nuclear": Nuclear,
    }
    return kinds[settings.penalty](TripleFrame(events, settings))

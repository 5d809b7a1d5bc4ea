"""Which score model each `penalty` is."""

from coembed.tasks.triples.objective.assembly import TripleObjective
from coembed.tasks.triples.objective.events import Events
from coembed.tasks.triples.objective.settings import TripleSettings
from coembed.tasks.triples.problems.base import TripleProblem
from coembed.tasks.triples.problems.factored import Pairwise, Translation
from coembed.tasks.triples.problems.latent import Latent
from coembed.tasks.triples.problems.nuclear import Nuclear
from coembed.tasks.triples.problems.overlapped import Overlapped
from coembed.tasks.triples.problems.unfolding import Unfolding


def problem_of(events: Events, settings: TripleSettings) -> TripleProblem:
    """Return the problem, with the solver that suits it."""
    kinds: dict[str, type[TripleProblem]] = {
        "pairwise": Pairwise,
        "translation": Translation,
        "latent": Latent,
        "scaled_latent": Latent,
        "overlapped": Overlapped,
        "nuclear": Nuclear,
        "unfolding": Unfolding,
    }
    return kinds[settings.penalty](TripleObjective(events, settings))

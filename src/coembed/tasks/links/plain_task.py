"""Links without relations as the driver fits them: pairs, and within one set their paths."""

from dataclasses import replace

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.core.certificate import Certificate, ProgressCallback
from coembed.core.errors import InputError
from coembed.models.parameters import Parameters
from coembed.ranking.scorer import Scorer
from coembed.solvers.options import Options
from coembed.solvers.problem import Solution
from coembed.solvers.small_regression import SmallRegression
from coembed.tasks.links.plain_graph import FittedPlainGraph
from coembed.tasks.links.plain_paths import PlainPaths, even_mix, graph_of
from coembed.tasks.pairs.dataset import Dataset
from coembed.tasks.pairs.fitted import FittedPairs
from coembed.tasks.pairs.objective import PairSettings
from coembed.tasks.pairs.search_space import PairFit, PairSpace
from coembed.tasks.pairs.task import PairTask
from coembed.tasks.pairs.validation import Validation
from coembed.tasks.triples.paths.settings import paths_asked
from coembed.tasks.triples.paths.term import PathTerm
from coembed.training.parameters import Arguments
from coembed.training.record import FitRecord
from coembed.training.search import beats
from coembed.training.task import advise

_MOST_LINKS, _RIVALS_EACH = 5000, 50
_RANK_BESIDE_PATHS = 64


class PlainTask(PairTask):
    """The search judges the low-rank part alone. Paths are then kept if they add to its winner."""

    def __init__(self, data: Dataset, arguments: Arguments, previous: FittedPairs | None) -> None:
        super().__init__(data, arguments, previous)
        self._longest = self._paths_asked(searched=False)
        self._mix: FloatArray | None = None  # That validation chose.
        self._term: PathTerm | None = None  # The search's, which stands in if time runs out.
        self._paths: tuple[PlainPaths, Certificate] | None = None

    def _paths_asked(self, searched: bool) -> int:
        pairs = self.data.pairs
        if pairs.one_set:
            size = pairs.links.size
            return paths_asked(self.arguments, searched, pairs.unlisted_are_negative, size, 2)
        if self.arguments.paths not in ("auto", 0):
            raise InputError(
                "Paths need links within one set. Give --same-entities or --symmetric "
                "(same_entities=True or symmetric=True in Python), or a column of relations."
            )
        return 0

    def search_space(self, options: Options) -> PairSpace | None:
        space = super().search_space(options)
        if space is None or not space.within_rank or space.fixed.loss != "squared":
            return space
        if not self._paths_asked(searched=True):
            return space
        # Each local fact would take a direction of its own, and the paths hold those cheaply.
        rank = min(space.options.max_rank, _RANK_BESIDE_PATHS)
        return replace(space, options=replace(space.options, max_rank=rank))

    def adopt(
        self, space: PairSpace, winner: PairFit, settings: PairSettings, options: Options
    ) -> Parameters:
        start, validation = super().adopt(space, winner, settings, options), space.validation
        longest = self._paths_asked(searched=True)
        if longest and validation.among is None and not options.late:
            graph = graph_of(validation.rest, self.data.targets.codes)
            paths = PlainPaths.of(
                graph, longest, PathTerm.fit(graph, longest, options)[0], even_mix(settings.loss)
            )
            alone = space.scorer(winner)
            mix = _best_mix(validation, alone, paths, options.seed)
            mixed = replace(paths, mix=mix).mixed(alone)
            scores, rival = (validation.scores(each, *space.metric) for each in (mixed, alone))
            if self._longest or beats(scores, rival, errors=1.0):
                # The last fit's margins come with their own threshold subtracted.
                mix[-1] = mix[0] * (self._cut or 0.0) - validation.best_cut(mixed)
                self._longest, self._mix, self._term = longest, mix, paths.term
        return start

    def solve(
        self,
        settings: PairSettings,
        lam: float,
        start: Parameters | None,
        options: Options,
        report: ProgressCallback,
    ) -> Solution[Parameters]:
        solution = super().solve(settings, lam, start, options, report)
        if self._longest:
            self._paths = fit_paths(self.data, self._longest, settings.loss, options, self._term)
        return solution

    def fitted(
        self, solution: Solution[Parameters], record: FitRecord[PairSettings]
    ) -> FittedPairs:
        low_rank = super().fitted(solution, record)
        return low_rank if self._paths is None else with_paths(low_rank, *self._paths, self._mix)


def fit_paths(
    data: Dataset, longest: int, loss: str, options: Options, earlier: PathTerm | None
) -> tuple[PlainPaths, Certificate]:
    """Solve for the paths of all the links, and warn if that is not optimal. The mix is even."""
    graph = graph_of(data.pairs, data.targets.codes)
    term, certificate = PathTerm.fit(graph, longest, options, earlier)
    advise(Solution(term, certificate, out_of_time=options.late), options)
    return PlainPaths.of(graph, longest, term, even_mix(loss)), certificate


def with_paths(
    low_rank: FittedPairs, paths: PlainPaths, certificate: Certificate, mix: FloatArray | None
) -> FittedPlainGraph:
    """Add the paths by `mix`: by default evenly, with the training links' cut."""
    fitted = FittedPlainGraph.of(low_rank, paths, certificate)
    if mix is None:
        mix = np.append(paths.mix[:-1], fitted.training_constant())
    return replace(fitted, paths=replace(paths, mix=mix))


def _best_mix(validation: Validation, alone: Scorer, paths: PlainPaths, seed: int) -> FloatArray:
    """Tell held-out links from their sources' other targets, by logistic regression."""
    held_out, random = validation.held_out, np.random.default_rng([seed, 2])
    relevant = held_out.relevant
    chosen = random.permutation(relevant.size)[:_MOST_LINKS]
    rows = relevant.rows[chosen].repeat(_RIVALS_EACH)
    targets = random.integers(relevant.n_columns, size=rows.size)
    rivals = ~held_out.excluded.union(relevant).contains(rows, targets)
    rows = np.append(relevant.rows[chosen], rows[rivals])
    cells = held_out.who[rows], np.append(relevant.columns[chosen], targets[rivals])
    units = np.eye(paths.mix.size)
    signals = np.column_stack([replace(paths, mix=u).mixed(alone).pairs(*cells) for u in units])
    scales = np.sqrt(np.mean(np.square(signals, dtype=np.float64), axis=0)).clip(1e-9)
    linked = 1.0 * (np.arange(rows.size) < chosen.size)
    found: FloatArray = SmallRegression(signals / scales, linked, "logistic").solve() / scales
    return found

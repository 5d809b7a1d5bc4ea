"""Pairs as the driver fits them."""

from dataclasses import replace
from typing import Any

from coembed.core.arrays import DOUBLE, Arrays, FloatArray, IntArray
from coembed.core.certificate import LOW_RANK, ProgressCallback, joined
from coembed.core.errors import DataWarning, warn
from coembed.core.text import data_log
from coembed.evaluation.ranking import parse_metric
from coembed.models.embedding import Embedding
from coembed.models.parameters import Parameters
from coembed.objective.assembly import ModelSpec
from coembed.objective.catalogue import LOSSES
from coembed.solvers.factored import FactoredProblem
from coembed.solvers.options import Options, certified_ranks
from coembed.solvers.problem import Solution
from coembed.tasks.pairs.basket_search import basket_settings
from coembed.tasks.pairs.dataset import Dataset
from coembed.tasks.pairs.fitted import FittedPairs
from coembed.tasks.pairs.hold_out import hold_out
from coembed.tasks.pairs.later_events import LaterEvents
from coembed.tasks.pairs.later_space import LaterSpace, faded
from coembed.tasks.pairs.objective import PairObjective, PairSettings
from coembed.tasks.pairs.search_space import PairFit, PairSpace
from coembed.tasks.pairs.settings import past_of, settings_of
from coembed.tasks.pairs.terms import TERMS
from coembed.tasks.pairs.terms.base import ScoreTerm
from coembed.tasks.pairs.validation import on_training_pairs
from coembed.tasks.pairs.whitening import whitened
from coembed.training.factored import factored_problem, rank_cap, restored_parameters
from coembed.training.parameters import Arguments
from coembed.training.record import FitRecord
from coembed.training.search import Candidate, Choice, RankBudget
from coembed.training.task import Task, advise, solve_within_rank

_KEPT = (
    "term_weights",
    "term_settings",
    "new_target_gain",
    "searched_half_life",
    "whitening",
    "whitened_gain",
)
# Beside a log's terms the score is nearly flat in `lam`, and noise would lead to costly ranks.
_RANK_IN_A_MIX, _RANK_BESIDE_ORDER = 256, 128
_RAISE_OF_LAM = 1.15  # It takes about a third off the rank.


class PairTask(Task[PairSettings, Parameters, FittedPairs]):
    """A recommender's pairs, or links without relations."""

    unit = "pairs"

    def __init__(self, data: Dataset, arguments: Arguments, previous: FittedPairs | None) -> None:
        super().__init__(arguments, previous)
        self.data = data
        self._cut: float | None = None  # A threshold for links that validation chose.
        self._kept: dict[str, Any] = {}  # The terms' settings, of a model that is updated.
        self._terms: dict[str, ScoreTerm] = {}
        self._max_rank = self._trial_rank = 0
        self._searched = arguments.is_auto("lam")

    @property
    def fingerprint(self) -> tuple[Any, ...]:
        log = {} if self.data.log is None else self.data.log.to_arrays()
        return self.data.pairs, self.data.ledger, log

    @property
    def _keeps_to_budget(self) -> bool:
        """Whether `lam` is the search's, and may be raised for the sake of the certificate."""
        own = self.arguments
        wanted = own.certified or self.data.source.of_links
        return self._searched and wanted and own.one_rank is None and own.solver == "auto"

    def _settings(self) -> tuple[PairSettings, list[str]]:
        fixed, searched = settings_of(self.data, self.arguments)
        model = PairObjective(self.data.pairs, fixed).model
        self._max_rank = self._trial_rank = rank_cap(self.arguments, model)
        if self._keeps_to_budget:  # Otherwise the cap may be part of what validation chose.
            (block,) = model.zero(DOUBLE).blocks
            self._trial_rank, self._max_rank = certified_ranks(len(block.left), len(block.right))
        return replace(fixed, **self._kept), searched

    def settings(self, options: Options) -> PairSettings:
        return self._settings()[0]

    def keep_choices(self, previous: FittedPairs) -> None:
        own = previous.record.settings
        settled = {
            name: value for name, value in vars(own).items() if hasattr(self.arguments, name)
        }
        settled |= {"biases": "auto", "feature_weight": own.feature_weights}
        if not LOSSES[own.loss].uses_pair_weights:
            del settled["weight_exponent"]  # So that new weights are refused.
        self.arguments = replace(self.arguments, **settled)
        self._kept = {name: vars(own)[name] for name in _KEPT}
        if "basket" in own.term_weights and not TERMS["basket"].suits(self.data, own.loss, False):
            self._kept["term_weights"] = own.term_weights | {"basket": 0.0}  # None are left.
        optimal = previous.record.certificate.status == "optimal"
        self._searched = bool(previous.record.trials) and optimal
        self._cut = previous.cut if previous.record.trials else None

    def search_space(self, options: Options) -> PairSpace | None:
        (fixed, searched), data = self._settings(), self.data
        if (validation := hold_out(data, self.arguments.validation, options.seed)) is None:
            return None
        growth = float(data.pairs.counts[0].sum() / validation.rest.counts[0].sum())
        metric, cut = parse_metric(self.arguments.metric), 0.0 if data.source.of_links else None
        fixed, rank = _without_basket(fixed), self._trial_rank  # That term is searched apart.
        if self._keeps_to_budget and isinstance(validation, LaterEvents):
            rank = min(rank, _RANK_BESIDE_ORDER if data.source.rules.sequential else _RANK_IN_A_MIX)
        how = metric, cut, growth, replace(options, max_rank=rank), self._keeps_to_budget
        if isinstance(validation, LaterEvents):
            return LaterSpace(validation, fixed, searched, *how)
        return PairSpace(validation, fixed, searched, *how)

    def rank_budget(self, space: PairSpace) -> RankBudget | None:
        return space.rank_budget

    def conclude(
        self, space: PairSpace, choice: Choice[PairSettings, PairFit]
    ) -> Candidate[PairSettings]:
        last, gain = super().conclude(space, choice), space.new_target_gain(choice.state)
        settings = replace(last.settings, new_target_gain=gain)
        if TERMS["basket"].suits(self.data, settings.loss, False):
            own = {"basket": basket_settings(past_of(self.data), space.options)}
            weights = settings.term_weights | {"basket": 1.0}
            settings = replace(
                settings, term_weights=weights, term_settings=settings.term_settings | own
            )
        if isinstance(space, LaterSpace):
            data_log.info(space.in_words(settings))
        self.data = faded(self.data, settings)
        if (new := space.new_items(choice.state)) is not None:
            settings = new.whitened(settings, space.metric)
        elif self._keeps_to_budget and not self.data.source.of_links:
            winner = Candidate(settings, choice.best.lam)
            settings = whitened(self.data.pairs, winner, space.metric, space.options)
        return Candidate(settings, last.lam)

    def lam_divisor(self, settings: PairSettings) -> float:
        return 30 if settings.thresholded else 4  # The first direction only sets a threshold.

    def adopt(
        self, space: PairSpace, winner: PairFit, settings: PairSettings, options: Options
    ) -> Parameters:
        # Links still to be found were trained on as negatives, so a learned threshold is too high.
        pairs = self.data.pairs
        if self.data.source.of_links and (pairs.unlisted_are_negative or not settings.thresholded):
            self._cut = space.validation.best_cut(space.scorer(winner))
        return PairObjective(pairs, settings).parameters_for(winner.embedding, options.deadline)

    def warm_start(
        self, previous: FittedPairs, settings: PairSettings, options: Options
    ) -> Parameters | None:
        if (embedding := _carried(previous, self.data, settings)) is None:
            return None
        return PairObjective(self.data.pairs, settings).parameters_for(embedding, options.deadline)

    def restored(self, arrays: Arrays, settings: PairSettings) -> Parameters:
        return restored_parameters(arrays, PairObjective(self.data.pairs, settings).model)

    def problem(self, settings: PairSettings) -> FactoredProblem:
        objective = PairObjective(self.data.pairs, settings).objective()
        return factored_problem(objective, self.arguments)

    def max_rank(self, settings: PairSettings) -> int:
        return self._max_rank

    def solve(
        self,
        settings: PairSettings,
        lam: float,
        start: Parameters | None,
        options: Options,
        report: ProgressCallback,
    ) -> Solution[Parameters]:
        past, parts = past_of(self.data), {}
        for name in (name for name, weight in settings.term_weights.items() if weight):
            self._terms[name] = TERMS[name].fit(past, settings.term_settings.get(name, {}), options)
            parts[name] = self._terms[name].certify(past, options.tol)
        problem = self.problem(settings)
        if self._keeps_to_budget:
            solution = solve_within_rank(problem, lam, start, options, report, _RAISE_OF_LAM)
            lam = solution.raised_lam or lam
        else:
            solution = problem.solve(lam, start, options, report)
        if solution.raised_lam and not self.arguments.is_auto("lam"):
            warn(
                f"With the new data, lam={self.arguments.lam:g} needs too high a rank to certify, "
                f"so it was raised to {lam:g}. Fit again to choose all settings anew.",
                DataWarning,
            )
        certificate = joined({LOW_RANK: solution.certificate, **parts})
        late = solution.out_of_time or options.late
        solution = replace(solution, certificate=certificate, out_of_time=late)
        advise(solution, options)
        if solution.certificate.status == "optimal" and not (solution.point.rank or self._terms):
            _explain_rank_zero(lam, problem.lam_max(options.seed, options.deadline))
        return solution

    def fitted(
        self, solution: Solution[Parameters], record: FitRecord[PairSettings]
    ) -> FittedPairs:
        pairs, of_links = self.data.pairs, self.data.source.of_links
        data, cut = (
            replace(self.data, pairs=pairs.in_model),
            (self._cut or 0.0) if of_links else None,
        )
        fitted = FittedPairs(data, solution.point, record, cut, self._terms)
        if not of_links or self._cut is not None or record.settings.thresholded:
            return fitted
        cut = on_training_pairs(pairs, record.seed).best_cut(fitted.view.scorer)
        return replace(fitted, cut=cut)


def _without_basket(settings: PairSettings) -> PairSettings:
    weights = {name: each for name, each in settings.term_weights.items() if name != "basket"}
    own = {name: each for name, each in settings.term_settings.items() if name != "basket"}
    return replace(settings, term_weights=weights, term_settings=own)


def _carried(previous: FittedPairs, data: Dataset, settings: PairSettings) -> Embedding | None:
    """Return an earlier fit's embedding in the new numbering, with zeros for new ids."""

    def shape_of(spec: ModelSpec) -> tuple[object, ...]:
        return spec.geometry, spec.embeds_null, spec.frees_threshold, spec.biases

    def moved(array: FloatArray, places: IntArray) -> FloatArray:
        return (array[places].T * (places >= 0)).T if len(array) else array

    if shape_of(previous.record.settings) != shape_of(settings):
        return None
    old, before = previous.embedding, previous.data
    rows, columns = before.queries.find(data.queries.ids), before.targets.find(data.targets.ids)
    targets = moved(previous.assembly.unwhitened(previous.parameters, old.targets), columns)
    return Embedding(moved(old.queries, rows), targets, old.null, moved(old.biases, columns))


def _explain_rank_zero(lam: float, lam_max: float) -> None:
    remedy = f"Use a lam below {lam_max:.3g}, or lam='auto'."
    if not 0 < lam_max <= lam:
        remedy = "Either ridge is too large, or the pairs hold nothing to learn."
    problem = f"At lam={lam:g} the model has rank 0, so scores reflect popularity alone."
    warn(f"{problem} {remedy}", DataWarning)

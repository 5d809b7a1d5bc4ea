"""From indexed pairs and the user's arguments to a fitted state."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from coembed.core.arrays import FloatArray, SparseRows
from coembed.core.certificate import ProgressCallback
from coembed.core.errors import DataWarning, InputError, NotOptimalWarning, warn
from coembed.data.header import Expectation
from coembed.data.interactions import Interactions, Rules, expectation_from, read_interactions
from coembed.estimators.answers import check_test
from coembed.estimators.arguments import check_arguments, parse_metric
from coembed.estimators.fitted import Fitted, Outcome, Source
from coembed.evaluation.ranking import HeldOut, by_query
from coembed.evaluation.splits import align_test, random_split
from coembed.linalg.sparse import Pattern
from coembed.objective.catalogue import LOSSES, pair_objective
from coembed.selection.search import Choice, search
from coembed.selection.space import FIXED, Candidate, Space, fixed_settings, rounded
from coembed.serving.scorer import Scorer, popularity
from coembed.solvers.factored import FactoredProblem, Solution
from coembed.solvers.options import Options, affordable_rank

_LEAST_VALIDATION_PAIRS = 20
_SEARCH_SHARE_OF_TIME = 0.7
_LARGEST_EXACT_SIDE = 15_000  # Its Gram matrix and two copies take 5 GB.

Vectors = tuple[FloatArray, FloatArray]


def train(
    pairs: Interactions,
    arguments: Mapping[str, Any],
    previous: Fitted | None,
    report: ProgressCallback | None,
) -> Fitted:
    """Settle whatever is "auto", and solve. A numeric `lam` starts from `previous`."""
    began, rules = time.monotonic(), _rules(arguments)
    weights, options = pairs.liked(), _options(arguments, pairs.seen.shape, began)
    given = {name: float(arguments[name]) for name in FIXED if arguments[name] != "auto"}
    space = Space(weights, arguments["loss"], float(arguments["ridge"]), given)
    choice = None
    if arguments["lam"] == "auto":
        candidate, choice = _choose(pairs, rules, space, arguments, options, report)
        vectors = None if choice is None else choice.vectors
    else:
        settings = fixed_settings(space.loss, space.ridge, given)
        candidate = Candidate(settings, float(arguments["lam"]))
        vectors = None if previous is None else _carried_vectors(previous, pairs)
    trials = [] if choice is None else choice.trials
    problem = FactoredProblem(pair_objective(weights, candidate.settings))
    start = None if vectors is None else problem.objective.model.from_vectors(*vectors)
    del choice, vectors
    solution = problem.solve(candidate.lam, start, options, report)
    _advise(solution, options, candidate.lam, problem)
    return Fitted(
        pairs.users,
        pairs.items,
        pairs.seen,
        pairs.weights > 0,
        solution.parameters.blocks[0],
        Source(rules, pairs.layout, pairs.backend, pairs.n_merged),
        Outcome(
            candidate.settings,
            candidate.lam,
            options.tol,
            options.seed,
            solution.certificate,
            trials,
        ),
    )


def _check_combination(arguments: Mapping[str, Any]) -> None:
    loss = arguments["loss"]
    if not LOSSES[loss].uses_confidence and arguments["confidence"] not in ("auto", 1):
        raise InputError(f"loss={loss!r} has no confidence. Leave it out, or use loss='squared'.")
    if arguments["value"] is not None and arguments["positive_threshold"] is None:
        raise InputError(
            "value= names the ratings that positive_threshold applies to. Set positive_threshold "
            "too, or name the column as weight= to weigh pairs by it."
        )


def _rules(arguments: Mapping[str, Any]) -> Rules:
    threshold = arguments["positive_threshold"]
    return Rules(
        arguments["weight"] is not False,
        None if threshold is None else float(threshold),
        arguments["duplicates"],
    )


def read_training_data(data: Any, arguments: Mapping[str, Any]) -> Interactions:
    """Check the arguments, and read the pairs as they say."""
    check_arguments(arguments)
    _check_combination(arguments)
    rules = _rules(arguments)
    asked = {
        role: column
        for role in ("user", "item", "weight", "value")
        if (column := arguments[role]) is not None and column is not False
    }
    names = tuple(c for c in asked.values() if isinstance(c, str) and not c.isdecimal())
    pairs = read_interactions(data, "interactions", rules, asked, Expectation(names))
    if asked and pairs.layout is None:
        raise InputError(f"A sparse matrix has no named columns. Leave out {', '.join(asked)}.")
    if rules.positive_threshold is not None and pairs.lacks_values:
        raise InputError(
            f"{pairs.source}: positive_threshold needs a column of ratings, and none has a usual "
            "name. Choose one with --value (value= in Python)."
        )
    if not np.any(pairs.weights > 0):
        raise InputError(
            f"{pairs.source}: no pair is liked, so there is nothing to learn. Check that it has "
            "entries, that not all weights are 0, and that positive_threshold is low enough."
        )
    return pairs


def _options(arguments: Mapping[str, Any], shape: tuple[int, int], began: float) -> Options:
    if arguments["bound"] == "exact" and min(shape) > _LARGEST_EXACT_SIDE:
        raise InputError(
            f"bound='exact' needs the eigenvalues of a matrix with {min(shape):,} rows, and the "
            f"limit is {_LARGEST_EXACT_SIDE:,}. Use bound='auto'."
        )
    max_rank, max_time = arguments["max_rank"], arguments["max_time"]
    return Options(
        tol=float(arguments["tol"]),
        max_rank=affordable_rank(*shape) if max_rank in ("auto", None) else int(max_rank),
        deadline=math.inf if max_time is None else began + max_time,
        bound=arguments["bound"],
        seed=int(arguments["random_state"] or 0),
    )


def _hold_out(
    pairs: Interactions, rules: Rules, validation: Any, seed: int
) -> tuple[SparseRows, HeldOut | None]:
    """Return the weights to run trials on, and the pairs to judge them by if there are enough."""
    if isinstance(validation, str) and validation == "random":
        rest, held_out = random_split(pairs.liked(), pairs.seen, seed)
        return rest, held_out if held_out.n_relevant.sum() >= _LEAST_VALIDATION_PAIRS else None
    if isinstance(validation, str) and validation.isalpha() and not Path(validation).exists():
        raise InputError(f"validation={validation!r} cannot be used. Give 'random' or a table.")
    expected = expectation_from(pairs.layout, pairs.users, pairs.items)
    rules = replace(rules, duplicates="max")
    test = read_interactions(validation, "validation", rules, pairs.layout or {}, expected)
    aligned = align_test(test, pairs.users, pairs.items, pairs.seen, exclude_seen=True)
    if aligned.n_pairs and (aligned.n_seen == aligned.n_pairs or np.all(aligned.held_out.who < 0)):
        raise InputError(
            f"{test.source}: validation needs pairs of known users that are not in the training "
            "data, and has none. Give other pairs, or use validation='random'."
        )
    check_test(aligned, test.source, exclude_seen=True)
    return pairs.liked(), aligned.held_out


def _choose(
    pairs: Interactions,
    rules: Rules,
    space: Space,
    arguments: Mapping[str, Any],
    options: Options,
    report: ProgressCallback | None,
) -> tuple[Candidate, Choice | None]:
    rest, held_out = _hold_out(pairs, rules, arguments["validation"], options.seed)
    if held_out is None:
        settings = fixed_settings(space.loss, space.ridge, space.given)
        lam_max = FactoredProblem(pair_objective(space.weights, settings)).lam_max(options.seed)
        lam = rounded(lam_max / 4) or 1.0
        warn(f"There are too few pairs to choose settings by, so lam={lam:g}.", DataWarning)
        return Candidate(settings, lam), None
    name, k = parse_metric(arguments["metric"])
    popular = popularity(Pattern.of(rest))

    def judge(queries: FloatArray, targets: FloatArray) -> FloatArray:
        return by_query(Scorer(queries, targets, popular), held_out, k, name)

    now = time.monotonic()
    deadline = now + _SEARCH_SHARE_OF_TIME * (options.deadline - now)
    choice = search(
        replace(space, weights=rest), judge, replace(options, deadline=deadline), report
    )
    if choice.cut_short:
        message = "max_time ended the search for settings early. Raise it for a better choice."
        warn(message, NotOptimalWarning)
    # lam stands at the level of the noise, which grows as the root of the amount of data.
    lam = rounded(choice.best.lam * math.sqrt(space.weights.nnz / rest.nnz))
    return Candidate(choice.best.settings, lam), choice


def _carried_vectors(previous: Fitted, pairs: Interactions) -> Vectors:
    """Return an earlier fit's embeddings in the new numbering, with zeros for new ids."""
    scorer = previous.scorer
    users, items = previous.users.find(pairs.users.ids), previous.items.find(pairs.items.ids)
    return (
        scorer.queries[users] * (users >= 0)[:, None],
        scorer.targets[items] * (items >= 0)[:, None],
    )


def _advise(solution: Solution, options: Options, lam: float, problem: FactoredProblem) -> None:
    """Warn about a fit that is not what the user asked for, and say what to change."""
    certificate = solution.certificate
    if certificate.status == "optimal":
        if solution.parameters.rank == 0:
            lam_max = problem.lam_max(options.seed)
            remedy = f"Use a lam below {lam_max:.3g}, or lam='auto'."
            if not 0 < lam_max <= lam:
                remedy = "Either ridge is too large, or the pairs hold nothing to learn."
            problem_text = f"At lam={lam:g} the model has rank 0, so every user gets popular items."
            warn(f"{problem_text} {remedy}", DataWarning)
        return
    if certificate.status == "rank_limit":
        advice = (
            f"The optimum needs a rank above max_rank={options.max_rank}. The model is usable; "
            "to close the gap, raise max_rank or lam."
        )
    elif solution.stalled:
        advice = "Rounding or the bound's own slack allows no less. Raise tol"
        advice += "." if certificate.bound == "exact" else ", or set bound='exact'."
    elif solution.out_of_time:
        advice = "The time ran out. Raise max_time, or raise tol."
    else:
        advice = "The solver used all its rounds. Raise tol, or raise lam or ridge."
    gap = f"The gap is {certificate.gap:.2g}, above tol={options.tol:g}."
    warn(f"{gap} {advice}", NotOptimalWarning)

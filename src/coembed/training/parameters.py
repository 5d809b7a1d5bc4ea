"""The parameter table: each argument's type, default, check and help.

It yields the typed `Arguments` that training reads, the options of `coembed fit`, the estimators'
Parameters sections and the reference page. `coembed --help` reads it, so it imports nothing slow.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from numbers import Integral
from typing import Any, Literal

from coembed.training.checks import (
    COLUMN,
    COLUMN_OR_FALSE,
    COLUMNS,
    PATH,
    SWITCH,
    TEXT,
    Type,
    also,
    as_list,
    auto_or,
    checked_later,
    is_word,
    mapping,
    number,
    only,
    or_list,
    or_pair,
    registered,
    whole,
    word,
)
from coembed.training.table import Kind, Parameter, ParameterTable, on, parameter

Auto = Literal["auto"]
Column = str | int | None
OptionalColumn = str | int | Literal[False] | None
Columns = str | int | Sequence[str | int] | None

RECOMMEND, LABELS, LINKS = Kind.Recommender, Kind.MultiLabelClassifier, Kind.LinkPredictor
CONTEXT, COMPLETE, REGRESS = Kind.ContextRecommender, Kind.TensorCompleter, Kind.TensorRegressor
PAIRS, EVENTS, TENSORS = RECOMMEND | LINKS, LINKS | CONTEXT, COMPLETE | REGRESS
RANKERS = PAIRS | CONTEXT
EMBEDDERS = RANKERS | LABELS
ALL = EMBEDDERS | TENSORS


def _losses(of_queries: bool = False) -> Collection[str]:
    from coembed.objective.catalogue import LOSSES

    return ["auto", *(name for name, kind in LOSSES.items() if kind.family or not of_queries)]


def _element_losses() -> Collection[str]:
    from coembed.losses.elements import ELEMENT_LOSSES

    return ELEMENT_LOSSES


def _is_duration(value: Any) -> bool:
    from coembed.data.ages import is_half_life

    return is_half_life(value)


_DURATION = Type(
    _is_duration,
    "a duration such as '30d', '12h' or '2w', or a number above 0 in the unit of the times",
    "number",
    "AGE",
)
_SHARE = only(number(0, 1), "a number between 0 and 1", lambda v: 0 < v < 1)
_KERNEL = word("auto", "linear", "rbf", "polynomial", "precomputed")
_RANK = also(whole(1), "auto", None)
_AUTO_SWITCH = also(SWITCH, "auto")
VALIDATION_SCHEMES = "auto", "random", "time", "users", "items", "sources", "targets"
EVENT_PENALTIES = "pairwise", "overlapped", "latent", "scaled_latent", "nuclear"
TENSOR_PENALTIES = (
    *("overlapped", "envelope", "latent", "scaled_latent", "all_unfoldings", "kp_support"),
    *("nuclear", "tucker", "train", "ring"),
)


@dataclass(frozen=True, kw_only=True)
class Arguments(ParameterTable):
    """The checked arguments of one estimator's constructor."""

    # fmt: off
    # Columns
    user: Column = parameter(
        RECOMMEND, None, COLUMN,
        "The column of users, by name or by position from 0. Usual names are recognised.",
    )
    item: Column = parameter(RECOMMEND, None, COLUMN, "The column of items.")
    source: Column = parameter(
        LINKS, None, COLUMN,
        "The column of sources, by name or by position from 0. Usual names are recognised.",
    )
    relation: OptionalColumn = parameter(
        LINKS, None, COLUMN_OR_FALSE,
        "The column of relations. By default one with a usual name, or the middle one of three "
        "unnamed columns of text; False for none.",
    )
    context: Columns = parameter(
        CONTEXT, None, COLUMNS,
        "The columns of a query, such as user and item. Of exactly three columns, the first two.",
    )
    target: Column = parameter(
        EVENTS, None, COLUMN, "The column that is ranked, by name or by position from 0."
    )
    label: OptionalColumn = parameter(
        LINKS, None, COLUMN_OR_FALSE,
        'A column of yes, no, and nothing for unknown. By default one named "label"; False for '
        "none.",
    )
    weight: OptionalColumn = parameter(
        RANKERS, None, COLUMN_OR_FALSE,
        'A column of weights, where 0 means seen but not liked. By default one named "weight"; '
        "False for none.",
    )
    index: Columns = parameter(
        COMPLETE, None, COLUMNS,
        "The index columns of a long table, or the one that names a wide table's rows. By default "
        "all but the value.",
    )
    task_columns: Columns = parameter(
        REGRESS, None, COLUMNS, "The columns that say which task a row belongs to."
    )
    value: Column = parameter(
        RECOMMEND | CONTEXT | TENSORS, None, COLUMN,
        "The column of ratings that `positive_threshold` applies to.",
        on(TENSORS, help="The column of values, by name or by position from 0."),
    )
    time: OptionalColumn = parameter(
        RECOMMEND | CONTEXT, None, COLUMN, "A column of dates or numbers.",
        on(
            RECOMMEND, type=COLUMN_OR_FALSE,
            help='A column of dates or numbers. With lam="auto", by default one with a usual '
            "name; False for none.",
        ),
    )
    basket: Column = parameter(
        RECOMMEND, None, COLUMN,
        "The column of orders or sessions. A row with a basket and no user is a guest's.",
    )
    quantity: Column = parameter(
        RECOMMEND, None, COLUMN,
        "A column of signed amounts. Returns are netted against purchases, and a pair that nets "
        "to 0 or less is no like.",
    )

    # How rows are read
    positive_threshold: float | None = parameter(
        RECOMMEND | CONTEXT, None, also(replace(number(-1e300, 1e300), allowed="a number"), None),
        "The least rating that counts as liked. Lower ones count as seen.",
    )
    half_life: float | str | timedelta | None = parameter(
        RECOMMEND | CONTEXT, None, also(_DURATION, None),
        'The age at which an event weighs half, such as "30d". It may be a `timedelta`, or a '
        "number in the unit of the time column, which for dates is the day.",
    )
    sequential: bool = parameter(
        RECOMMEND, False, SWITCH,
        "Predict each user's next item. The order is that of the times, or else of the rows.",
    )
    repeats: bool = parameter(
        RECOMMEND, False, SWITCH,
        "Items are taken again, and validation counts those. Ask with `exclude_seen=False`.",
    )
    skip_incomplete: bool = parameter(
        RECOMMEND, False, SWITCH, "Drop the rows that lack an id, and count them."
    )
    duplicates: str = parameter(
        RANKERS, "max", word("max", "mean", "sum", "last", "error"),
        "How the weights and ratings of repeated rows merge: max, mean, sum, last or error. "
        "Ratings are never summed.",
    )
    missing_values: Any = parameter(
        CONTEXT | COMPLETE, None, checked_later("texts", "A,..."),
        "Spellings of a missing context value, besides an empty cell. By default NA, ? and the "
        "like, except in the columns of users and items.",
        on(
            COMPLETE,
            type=Type(
                lambda v: all(isinstance(each, int | float) for each in as_list(v)),
                "numbers", "numbers", "X,...",
            ),
            help="Numbers that mean missing, besides NaN.",
        ),
    )
    unlisted: str = parameter(
        EVENTS, "negative", word("auto", "negative", "unknown"),
        "Whether rows that are not listed are negative or unknown.",
        on(
            LINKS, default="auto",
            help='Whether pairs that are not listed are negative or unknown. "auto" is unknown if '
            "any pair is marked no.",
        ),
    )
    same_entities: bool = parameter(
        LINKS, False, SWITCH,
        "Sources and targets are one set, and no self-link is proposed. Only the squared loss "
        "trains on them, as negatives.",
    )
    symmetric: bool = parameter(
        LINKS, False, SWITCH, "Links have no direction. This implies `same_entities`."
    )
    shape: Sequence[int] | None = parameter(
        REGRESS, None, also(or_list(whole(1, 1e12), None), None),
        "The shape of the coefficients, where `X` is a `LinearOperator` on them in C order.",
    )

    # The objective
    lam: float | Auto = parameter(
        ALL, "auto", auto_or(1e-9, 1e15),
        'Weight of the low-rank penalty. "auto" chooses it on held-out data, together with every '
        'other "auto" setting, and then refits on everything. With a number nothing is searched.',
        on(
            TENSORS, type=auto_or(0, 1e100),
            help='Weight of the low-rank penalty. "auto" chooses it on held-out values, together '
            'with every other "auto" setting, and then refits on everything. With a number nothing '
            "is searched. 0 fits the values exactly, with the least overlapped norm.",
        ),
    )
    loss: str = parameter(
        ALL, "auto", registered(_losses),
        "squared, softmax, logistic, hinge, margin, owa_prediction, auc or owa. All but squared "
        'visit every pair, and are much slower. "auto" is squared, or softmax for distances.',
        on(
            LINKS,
            help="logistic, softmax, hinge, margin, owa_prediction, auc, owa or squared. "
            '"auto" is logistic, or for distances and relations softmax unless unlisted pairs are '
            "unknown. On large data it is squared, whose cost follows the links.",
        ),
        on(
            LABELS, type=registered(lambda: _losses(of_queries=True)),
            help="logistic, hinge, margin or owa_prediction, which learn a threshold; or softmax, "
            'auc or owa, which rank. "auto" is softmax if each row has one label, else logistic.',
        ),
        on(
            CONTEXT, type=registered(lambda: _losses(of_queries=True)),
            help='softmax, logistic, hinge, margin, owa_prediction, auc or owa. "auto" is softmax.',
        ),
        on(
            TENSORS, default="squared", type=registered(_element_losses),
            help="The loss of one value: squared; huber, against outliers; poisson, for counts; or "
            "logistic, for values from 0 to 1.",
        ),
    )
    delta: float | Auto = parameter(
        TENSORS, "auto", auto_or(1e-9, 1e100),
        "The error beyond which Huber's loss is straight, in standard deviations of the values. "
        "0.3 if not searched.",
    )
    penalty: str = parameter(
        EVENTS | TENSORS, "auto", word("auto", *EVENT_PENALTIES),
        "The score model of several columns: pairwise, latent, scaled_latent, overlapped or "
        'nuclear. "auto" compares those that fit in memory.',
        on(CONTEXT, default="pairwise"),
        on(
            LINKS, type=word("auto", *EVENT_PENALTIES, "unfolding"),
            help="The low-rank model of links with relations: pairwise, latent, scaled_latent, "
            'overlapped, nuclear or unfolding. "auto" compares those that suit the graph\'s size.',
        ),
        on(
            REGRESS, type=word("auto", *TENSOR_PENALTIES),
            help=f'One of {", ".join(TENSOR_PENALTIES)}. "auto" compares several.',
        ),
        on(
            COMPLETE, type=word("auto", *TENSOR_PENALTIES, "pairwise"),
            help=f'One of {", ".join(TENSOR_PENALTIES)}, pairwise. "auto" compares several.',
        ),
    )
    certified: bool = parameter(
        RECOMMEND | EVENTS | TENSORS, False, SWITCH,
        "Search only among convex models, whose fits can be certified.",
        on(
            RECOMMEND, default=True,
            help='Let "auto" choose only settings that it can solve to `tol`. False takes the '
            "most accurate, whatever its gap.",
        ),
        on(TENSORS, help="Search only among convex penalties, and do not rescale."),
    )
    ridge: float | Auto = parameter(
        EMBEDDERS, 0.0, replace(number(0, 1e12), spelling="number"), "Weight of the squared norm.",
        on(
            LABELS, default="auto", type=auto_or(0, 1e12),
            help="Weight of the squared norm. 0 if not searched.",
        ),
    )
    residual: float | Auto = parameter(
        LABELS, "auto", auto_or(0, 1e12),
        "How freely each label may depart from the low-rank model, like C in logistic regression. "
        "0, which is no residual, if not searched.",
    )
    per_label: bool | Auto = parameter(
        LABELS, "auto", _AUTO_SWITCH,
        "Fit each label apart, on shared directions and features of its own, and read text as word "
        'and character n-grams. "auto" does so for text, and for very many features or labels.',
    )
    decision: str = parameter(
        LABELS, "auto", word("auto", "hamming", "micro_f1", "macro_f1"),
        "What the thresholds of `predict` are tuned for: hamming, micro_f1 or macro_f1. "
        '"auto" is micro_f1 where a search is run on text, and otherwise hamming.',
    )
    geometry: str = parameter(
        EMBEDDERS, "auto", word("auto", "alignment", "distance"),
        'Scores are inner products (alignment) or minus squared distances (distance). "auto" is '
        "distance with `closer` or for links without direction, and otherwise alignment.",
        on(
            RECOMMEND, default="alignment",
            help="Scores are inner products (alignment) or minus squared distances (distance).",
        ),
        on(
            CONTEXT,
            help="alignment, or distance: minus the squared distance from the sum of the query's "
            "embeddings to the target's.",
        ),
    )
    threshold: str = parameter(
        EMBEDDERS, "null", word("null", "free"),
        "Where a loss's threshold comes from: null or free. The first embeds a null target, whose "
        "score is the threshold; the second learns a vector outside the trace norm.",
    )
    surrogate: str | None = parameter(
        EMBEDDERS, None, checked_later("text"),
        "hinge, smoothed_hinge or logistic, where the loss offers a choice.",
    )
    owa_weights: str | Sequence[float] | None = parameter(
        EMBEDDERS, None, checked_later("vector", "WEIGHTS"),
        "For the ordered losses: harmonic (the default), uniform, top1, top2, ..., or numbers.",
    )
    confidence: float | Auto = parameter(
        PAIRS, "auto", auto_or(1e-12, 1e6),
        "How much a liked pair outweighs another in the squared loss. It counts "
        "``confidence * weight ** weight_exponent`` times. 4 if not searched.",
    )
    frequency_exponent: float | Auto = parameter(
        RANKERS, "auto", auto_or(0, 2),
        "Penalise frequent ids more, as their count plus one to this power. 0 if not searched.",
    )
    weight_exponent: float | Auto = parameter(
        PAIRS, "auto", auto_or(0, 1),
        "From 0, which ignores weights, to 1, which takes them as they are. 1 if not searched.",
    )
    item_to_item: float | Auto = parameter(
        RECOMMEND, "auto", auto_or(0, 1e3),
        "Weight of a sparse item-to-item term in the scores, which helps on very sparse data. It "
        "needs the squared loss, and has one of its own in the objective. 0 if not searched.",
    )
    paths: int | Auto = parameter(
        LINKS, "auto", also(whole(0, 3), "auto"),
        "The longest path of relations that counts as evidence for a link, from 0 to 3. It needs "
        "relations or `same_entities`. 0 if not searched.",
    )
    frequency: bool | Auto = parameter(
        CONTEXT, "auto", _AUTO_SWITCH,
        "Score by how often a target went with each context value. Off if not searched.",
        absent=False,
    )
    recency: bool | Auto = parameter(
        CONTEXT, "auto", _AUTO_SWITCH,
        "Score by how lately it did, which needs a time column. Off if not searched.",
        absent=False,
    )
    negatives: int | str = parameter(
        EVENTS | LABELS, "auto", also(whole(1, 100_000), "auto", "all"),
        'How many targets are drawn, once, to stand for a query\'s negatives; or all. "auto" draws '
        "only beyond 30 million cells.",
        on(LABELS, help="With `per_label`, how many other rows a label lists for each of its own."),
    )
    mode_weights: Sequence[float] | Auto | None = parameter(
        EVENTS | TENSORS, "auto", or_list(auto_or(1e-6, 1e6)),
        "The weight of each pairwise block, or of each unfolding. 1 if not searched.",
        on(
            TENSORS, default=None, type=also(or_list(number(0, 1e12)), None),
            help="The weight of each unfolding in a convex penalty. One of 0 is left out.",
        ),
    )
    alpha: float | Auto = parameter(
        TENSORS, "auto", auto_or(1e-100, 1e100),
        "The radius of the envelope penalty. Estimated from the values if not searched.",
    )
    support_k: int = parameter(TENSORS, 3, whole(1), "k of the support norm.")
    support_p: float | None = parameter(
        TENSORS, 2.0, also(number(1), None), "p of the support norm."
    )
    smooth_modes: Columns = parameter(
        TENSORS, None, COLUMNS, "Ordered modes, such as time, along which neighbours are alike."
    )
    time_modes: Columns | Literal[False] = parameter(
        COMPLETE, None, replace(COLUMNS, allows=lambda v: v is False or COLUMNS.allows(v)),
        "The modes that are times, from coarse to fine, such as day and slot; or none. With "
        'lam="auto", a table\'s column of dates is recognised.',
    )
    period: int | str | timedelta | None = parameter(
        COMPLETE, "auto", checked_later("number", "PERIOD"),
        'Folds one time mode into cycles of this length, such as "1d" or 144 steps. "auto" takes '
        "a day, a week or a year where the times suit it, and else looks for a repeat; none folds "
        "nothing.",
    )
    nonnegative: bool = parameter(
        COMPLETE, False, SWITCH, "Constrain the estimate to be 0 or more, in the convex problem."
    )
    smoothness: float | Auto = parameter(
        TENSORS, "auto", auto_or(0, 1e6),
        "Weight of half the squared differences of those neighbours. 0.1 if not searched.",
    )
    scale: Column = parameter(
        TENSORS, "auto", replace(COLUMN, spelling="mode", metavar="MODE"),
        "The mode whose slices have units of their own, by name or position, or none. "
        '"auto" takes one whose slices differ greatly in size.',
    )
    biases: bool | Auto = parameter(
        TENSORS, "auto", _AUTO_SWITCH,
        "Give each index a bias; by default the search decides. True if not searched.",
    )
    rescale: bool = parameter(
        TENSORS, True, SWITCH,
        "Let the search undo the low-rank part's shrinkage by a factor, where that helps.",
    )
    clip: bool = parameter(
        TENSORS, False, SWITCH, "Hold predictions within the range of the observed values."
    )

    # Features
    standardize: bool = parameter(
        ALL, True, SWITCH,
        "Scale the features, and fit any biases. False takes them exactly as given.",
        on(
            TENSORS,
            help="Scale the values and features, and fit a mean, biases and any shared model. "
            "False takes them exactly as given.",
        ),
    )
    feature_weight: float | Auto | Sequence[float | Auto] = parameter(
        RANKERS, "auto", or_list(auto_or(0, 1)),
        "From 0, for ids alone, to 1, for features alone. One for all columns of ids, or one for "
        "each. 0.5 if not searched.",
        on(RECOMMEND, type=or_pair(auto_or(0, 1))),
    )
    feature_types: Mapping[Any, str] | None = parameter(
        EMBEDDERS | REGRESS, None,
        also(
            mapping(
                word("number", "category", "list", "text", "ignore"),
                "a dict from columns to 'number', 'category', 'list', 'text' or 'ignore'",
                "COLUMN=KIND",
            ),
            None,
        ),
        "Overrides a feature column's kind: number, category, list, text or ignore.",
    )
    label_separator: str | None = parameter(
        EMBEDDERS | REGRESS, None, also(TEXT, None),
        "Splits a cell such as a;b;c, of labels or of a list feature.",
    )
    kernel: str | Sequence[str] = parameter(
        EMBEDDERS | REGRESS, "auto", _KERNEL,
        'The kernel on features: linear, rbf, polynomial or precomputed. "auto" is precomputed '
        "for a table whose columns are named by its ids, and otherwise linear.",
        on(PAIRS, type=or_pair(_KERNEL)),
        on(LABELS, help="linear, rbf, polynomial or precomputed. Linear if not searched."),
        on(
            REGRESS, default="linear", type=or_list(word("linear", "rbf", "polynomial")),
            help="linear, rbf or polynomial, for all modes of features or for each.",
        ),
    )
    gamma: float | Auto = parameter(
        EMBEDDERS | REGRESS, 1.0, replace(number(1e-6, 1e6), spelling="number"),
        "The kernel's scale, in units of one over the mean squared distance between rows.",
        on(LABELS, default="auto", type=auto_or(1e-6, 1e6)),
    )

    # The search
    validation: Any = parameter(
        RANKERS | TENSORS, "random", checked_later("table", "WHAT"),
        "What the search holds out: random, time, users, items, or a table of pairs. Whole users "
        "or items are scored from their features.",
        on(
            RECOMMEND, default="auto",
            help="What the search holds out: random, time, users, items, or a table of pairs. "
            'Whole users or items are scored from their features. "auto" takes each user\'s last '
            "event with `sequential`, else time if there are times, else random.",
        ),
        on(LINKS, help="What the search holds out: random, sources, targets, or a table of links."),
        on(
            CONTEXT,
            help="What the search holds out: random, time, the name of a column that has "
            "features, or a table of events.",
        ),
        on(
            COMPLETE, default="auto", type=COLUMNS,
            help="What the search hides: random cells, or whole combinations of the modes named. "
            '"auto" follows the pattern in which data is missing.',
        ),
        on(
            REGRESS, default="auto", type=COLUMNS,
            help="What the search hides: random rows, whole tasks, or whole combinations of the "
            'task columns named. "auto" hides tasks if a tenth of their combinations have no rows.',
        ),
    )
    metric: str = parameter(
        ALL, "ndcg@50", checked_later("text"),
        "What the search maximises: ndcg, precision, recall or map with a cut-off, or auc. "
        "`score` returns it. A deep cut-off is less noisy, and so chooses better even for short "
        "lists.",
        on(
            LINKS, default="auto",
            help='What the search maximises, such as auc, mrr or ndcg@10. "auto" is auc, or with '
            "relations the filtered mrr.",
        ),
        on(
            CONTEXT, default="f1@5",
            help="What the search maximises: f1, precision, recall, ndcg, map or hits with a "
            "cut-off; mrr or auc.",
        ),
        on(
            LABELS, default="log_loss",
            help="What the search optimises: log_loss, hamming, exact_match, f1, precision@k or "
            "auc.",
        ),
        on(
            TENSORS, default="rmse", type=word("rmse", "mae"),
            help="What the search minimises: rmse or mae.",
        ),
    )

    # The solver
    solver: str = parameter(
        EMBEDDERS, "auto", word("auto", "alternating", "proximal", "variational"),
        "auto, which grows the rank; or alternating, proximal or variational. Those are slower "
        "ways to the same objective, for comparison.",
        on(
            CONTEXT, type=word("auto", "alternating"),
            help="auto, which grows the rank; or alternating, for pairwise blocks of fixed ranks.",
        ),
    )
    init: str = parameter(
        EMBEDDERS, "random", word("random", "zeros", "ones"),
        "Where alternating descent starts, at the rank `max_rank`: random, zeros or ones.",
    )
    max_rank: int | Sequence[int] | Auto | None = parameter(
        ALL, "auto", _RANK, 'The largest rank. "auto" falls as the data grows.',
        on(EVENTS, type=or_list(_RANK)),
        on(
            TENSORS, type=also(or_list(whole(1, 1e6)), "auto", None),
            help="The largest rank. For tucker, train and ring it is the rank, or a list of them.",
        ),
    )
    tol: float = parameter(ALL, 1e-3, _SHARE, "The relative gap at which a fit is optimal.")
    max_time: float | None = parameter(
        ALL, None, also(replace(number(0), allowed="a number of seconds", metavar="SECONDS"), None),
        "Seconds for search and fit together. The step in hand and the certificate still finish.",
    )
    bound: Literal["auto", "exact", "probabilistic"] = parameter(
        ALL, "auto", word("auto", "exact", "probabilistic"),
        'The kind of lower bound: exact or probabilistic. "auto" is exact wherever that is cheap.',
    )
    warm_start: bool = parameter(
        ALL, False, replace(SWITCH, spelling=None),
        "With a numeric `lam`, start from the previous fit.",
    )
    random_state: int | None = parameter(
        ALL, 0, also(replace(whole(0, 2**63), allowed="a whole number from 0 to 2**63"), None),
        "Seed of the validation split and the solver's probes."
    )

    # Running
    unknown: str = parameter(
        RANKERS, "fallback", word("fallback", "error"),
        "What an id without an embedding gets: fallback, with a warning, or error.",
    )
    n_jobs: int | None = parameter(
        ALL, None,
        also(only(whole(-1024, 1024), "a number of threads, or -1 for all", bool), None),
        "Threads; all by default. The result does not depend on it.",
    )
    client: Any = parameter(
        ALL, None, checked_later(None),
        "A Dask client, on whose workers the fit, `verify` and large rankings run.",
    )
    checkpoint: str | os.PathLike[str] | None = parameter(
        ALL, None, also(PATH, None),
        "A file that a fit keeps its progress in, goes on from if it was cut off, and removes.",
    )
    verbose: bool | int = parameter(
        ALL, False, checked_later(None),
        'Log each step to the logger "coembed", which shows on standard error unless configured.',
    )
    # fmt: on

    @property
    def seed(self) -> int:
        return int(self.random_state or 0)

    @property
    def one_rank(self) -> int | None:
        """`max_rank`, if it is one number."""
        return int(self.max_rank) if isinstance(self.max_rank, Integral) else None

    def is_auto(self, name: str) -> bool:
        """Say whether the search may choose this argument."""
        return is_word(getattr(self, name), "auto")

    def columns(self, *roles: str) -> dict[str, str | int]:
        """Return the columns that are given for any of these roles."""
        chosen = {role: getattr(self, role) for role in roles}
        return {
            r: column for r, column in chosen.items() if not (column is None or column is False)
        }


_OF_METHODS = {
    **dict.fromkeys(("k", "n", "p"), whole(1)),
    "test_size": _SHARE,
    "periods": whole(1, 1000),
    "length": _DURATION,
    "side": word("target", "source"),
    "by": word("pair", "time", "last", "user", "item"),
    "popularity_discount": number(0, 4),
    **dict.fromkeys(("exclude_seen", "replace", "allow_repeat"), SWITCH),
    **{name: row.type for name, row in Arguments.parameters(RECOMMEND).items()},
}


def check_arguments(**values: Any) -> None:
    """Raise `InputError` for the first argument of a method or function that cannot be used."""
    for name, value in values.items():
        Parameter(name, None, _OF_METHODS[name], "").check(value)

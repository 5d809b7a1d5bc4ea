"""Every convex model of events against CVXPY, written densely from the manual's formulas."""

import itertools
from dataclasses import dataclass, replace
from functools import cache, reduce

import cvxpy as cp
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import ALPHA, cvxpy_loss, distance_scores, minimum

from coembed import ContextRecommender, LinkPredictor
from coembed.models.network import Network
from coembed.objective.catalogue import LOSSES
from coembed.solvers.options import Options

LAM, FEATURE_WEIGHT, FREE_THRESHOLD_COST = 0.4, 0.3, 0.1


@dataclass(frozen=True)
class Case:
    penalty: str
    loss: str
    graph: bool = False
    biases: bool = False
    features: bool = False
    frequency: bool = False
    threshold: str = "null"
    ridge: float = 0.0
    weights: tuple = ()
    n_columns: int = 2

    def __str__(self):
        changed = [k for k, v in vars(self).items() if v != getattr(Case, k, v)]
        return ",".join([self.penalty, self.loss, *changed])

    @property
    def sizes(self):
        return (4, 2, 4) if self.graph else (*(3, 3, 2)[: self.n_columns], 4)

    @property
    def thresholded(self):
        return LOSSES[self.loss].family == "threshold"


CASES = [
    Case("pairwise", "softmax", biases=True, frequency=True, weights=(1, 2)),
    Case("pairwise", "auc", ridge=0.5, n_columns=3),
    Case("pairwise", "logistic", features=True),
    Case("pairwise", "margin", threshold="free", biases=True),
    Case("pairwise", "logistic", graph=True),
    Case("translation", "softmax", features=True),
    Case("translation", "logistic", biases=True, frequency=True),
    Case("translation", "softmax", graph=True),
    Case("latent", "softmax", biases=True, weights=(1, 0.7, 1.5)),
    Case("latent", "logistic", features=True, ridge=0.2),
    Case("scaled_latent", "logistic", graph=True),
    Case("overlapped", "softmax", biases=True, weights=(0.2, 0.5, 0.3)),
    Case("overlapped", "logistic", features=True, ridge=0.2, weights=(0.3, 0.3, 0.3)),
    Case("overlapped", "logistic", graph=True, weights=(0.3, 0.1, 0.3)),
]


@cache
def data_of(case):
    """Return rows, with -1 for a missing value, and each column's attributes."""
    random = np.random.default_rng(len(case.loss))
    rows = np.argwhere(random.random(case.sizes) < 0.3)
    every_value = np.arange(4)[:, None] % case.sizes
    gap = [] if case.graph else [[1, -1, *[0] * (case.n_columns - 1)]]
    rows = np.unique(np.vstack([rows, every_value, *gap]), axis=0)
    return rows, [random.normal(size=(n, 2 * case.features)) for n in case.sizes]


@cache
def fitted(case):
    rows, attributes = data_of(case)
    arguments = {"lam": LAM, "loss": case.loss, "ridge": case.ridge, "tol": 1e-5}
    arguments |= {"threshold": case.threshold, "standardize": case.biases}
    arguments |= {"mode_weights": list(case.weights) or "auto"}
    distance = case.penalty == "translation"
    arguments |= {"geometry": "distance"} if distance else {"penalty": case.penalty}
    names = ["source", "relation", "target"] if case.graph else list("abcd")[: rows.shape[1]]
    table = pl.DataFrame(rows, names, orient="row").select(pl.all().replace(-1, None))
    if case.graph:
        return LinkPredictor(**arguments).fit(table)
    if case.features:
        arguments |= {"feature_weight": FEATURE_WEIGHT, "kernel": "linear"}
    model = ContextRecommender(context=names[:-1], frequency=case.frequency, **arguments)
    return model.fit(
        table, features=dict(zip(names, attributes, strict=True)) if case.features else None
    )


def queries_of(case):
    """Return the keys of the queries, and their labels."""
    rows, n_targets = data_of(case)[0], case.sizes[-1]
    if case.graph:
        rows = np.vstack([rows * [1, 2, 1], rows[:, ::-1] * [1, 2, 1] + [0, 1, 0]])
    keys = sorted({tuple(row[:-1]) for row in rows})
    if case.graph and case.thresholded:
        keys = list(itertools.product(range(4), range(4)))
    labels = np.full((len(keys), n_targets + case.thresholded), -1.0)
    labels[:, n_targets:] = 0
    for *key, target in rows:
        labels[keys.index(tuple(key)), target] = 1
    return np.array(keys), labels


def features_of(case, keys):
    """Return the features of each query in each column, and those of the targets."""
    weight, sides = FEATURE_WEIGHT * case.features, []
    for column, (size, own) in enumerate(zip(case.sizes, data_of(case)[1], strict=True)):
        side = np.hstack([np.sqrt(weight) * own, np.sqrt(1 - weight) * np.eye(size)])
        sides.append(np.eye(2 * size) if case.graph and column == 1 else side)
    queries = [
        np.pad(side, ((0, 1), (0, 0)))[own] for side, own in zip(sides, keys.T, strict=False)
    ]
    if case.biases and case.penalty not in ("pairwise", "translation"):
        queries = [np.column_stack([own, np.ones(len(keys))]) for own in queries]
    targets = sides[-1]
    if case.thresholded:
        targets = np.pad(targets, (0, 1))
        targets[-1, -1] = case.threshold == "null"
    return queries, targets


def frequency_terms(keys, labels, turns):
    assert sorted(turns) == list(range(len(keys)))
    for values in keys.T:
        others = (values[:, None] == values) & (values >= 0) & (turns[:, None] > turns)
        counts = others * 1.0 @ (labels > 0)
        yield from (counts > 0, np.log(np.maximum(counts, 1)))
        yield counts / np.maximum(others.sum(axis=1, keepdims=True), 1)


def unfolded(flat, shape, mode):
    places = np.moveaxis(np.arange(flat.size).reshape(shape), mode, 0)
    return cp.reshape(flat[places.ravel()], (shape[mode], flat.size // shape[mode]), order="C")


def score_model(case, queries, targets):
    """Return the scores, the norm, and the variables that the ridge weighs."""
    weights = case.weights or (1,) * (len(queries) + (case.penalty != "pairwise"))
    if case.penalty == "pairwise":
        blocks = [cp.Variable((own.shape[1], targets.shape[1])) for own in queries]
        scores = sum(
            x @ m @ targets.T / w for x, m, w in zip(queries, blocks, weights, strict=True)
        )
        return scores, sum(map(cp.normNuc, blocks)), blocks
    if case.penalty == "translation":
        left = np.hstack(queries)
        n_own, n_other = left.shape[1], targets.shape[1]
        if case.graph:
            right = np.pad(targets, ((0, 0), (0, n_own - n_other)))
        else:
            left, right = (
                np.pad(left, ((0, 0), (0, n_other))),
                np.pad(targets, ((0, 0), (n_own, 0))),
            )
        gram = cp.Variable((left.shape[1],) * 2, PSD=True)
        return distance_scores(left, right, gram), cp.trace(gram), [gram]
    joint = np.array([reduce(np.kron, each) for each in zip(*queries, strict=True)])
    shape = tuple(own.shape[1] for own in (*queries, targets))
    parts = [
        cp.Variable(np.prod(shape)) for _ in (shape[:1] if "lat" not in case.penalty else shape)
    ]
    if case.penalty == "overlapped":
        whole = parts[0]
        norm = sum(w * cp.normNuc(unfolded(whole, shape, n)) for n, w in enumerate(weights))
    else:
        scales = np.array(shape) ** (-0.5 * (case.penalty == "scaled_latent")) * weights
        whole = sum(part / scale for part, scale in zip(parts, scales, strict=True))
        norm = sum(cp.normNuc(unfolded(part, shape, n)) for n, part in enumerate(parts))
    return joint @ cp.reshape(whole, (-1, shape[-1]), order="C") @ targets.T, norm, parts


@cache
def solved(case, eps=1e-9):
    """Return the optimum, and the keys of the queries with their scores there."""
    keys, labels = queries_of(case)
    queries, targets = features_of(case, keys)
    scores, norm, blocks = score_model(case, queries, targets)
    value = LAM * norm + case.ridge / 2 * sum(map(cp.sum_squares, blocks))
    terms = []
    if case.frequency:
        terms += frequency_terms(keys, labels, fitted(case)._fitted.data.events.turns)
    if case.biases and case.penalty in ("pairwise", "translation"):
        terms += [np.tile(own, (len(keys), 1)) for own in np.eye(4, labels.shape[1])]
    if case.threshold == "free":
        null = np.eye(labels.shape[1])[-1] / np.sqrt(FREE_THRESHOLD_COST)
        terms += [np.outer(feature, null) for feature in np.hstack(queries).T]
    for term in terms:
        weight = cp.Variable()
        scores, value = scores + weight * term, value + weight**2 / 2
    query_loss = LOSSES[case.loss].query_loss(None, ALPHA)
    return (
        minimum(value + cvxpy_loss(case.loss, labels, scores, query_loss=query_loss), eps=eps),
        keys,
        scores.value,
    )


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_certificate_brackets_the_optimum(case):
    certificate, optimum = fitted(case).certificate_, solved(case)[0]
    assert certificate.status == "optimal"
    assert certificate.lower_bound <= optimum * (1 + 1e-7)
    assert optimum * (1 - 1e-7) <= certificate.objective <= optimum * (1 + 2e-5)


@pytest.mark.parametrize(
    "case", [c for c in CASES if c.loss == "logistic" and not c.frequency], ids=str
)
def test_the_answers_are_the_optimum_s_margins(case):
    (_, keys, scores), model = solved(case), fitted(case)
    forwards = keys[:, 1] % 2 == 0 if case.graph else np.ones(len(keys), bool)
    rows = [(*key, t) for key in keys[forwards] // [1, 1 + case.graph] for t in range(4)]
    asked = pl.DataFrame(rows, list(model.columns_.values()), orient="row")
    margins = (scores[:, :-1] - scores[:, -1:])[forwards].ravel()
    found = model.score_pairs(asked.select(pl.all().replace(-1, None)))
    assert found == pytest.approx(margins, abs=0.05)


@settings(max_examples=120)
@given(
    st.sampled_from(CASES),
    st.sampled_from([0, 0.5, 0.98, 1, 1.3]),
    st.sampled_from([0, 0.003, 0.1, 2]),
    st.integers(0, 1000),
)
def test_the_bound_holds_at_any_iterate(case, scale, noise, seed):
    state, random, optimum = fitted(case)._fitted, np.random.default_rng(seed), solved(case)[0]
    fit = [
        scale * own + noise * random.normal(size=own.shape) if own.dtype.kind == "f" else own
        for own in state.fit
    ]
    certificate = state.problem.certify(LAM, fit, Options(seed=seed), "budget")
    assert certificate.lower_bound <= optimum * (1 + 1e-7)
    assert certificate.objective >= optimum * (1 - 1e-7)


def assert_is_gradient(function, point):
    direction = np.random.default_rng(1).normal(size=point.size)
    ahead, behind = (function(point + step * direction)[0] for step in (1e-6, -1e-6))
    assert function(point)[1] @ direction == pytest.approx((ahead - behind) / 2e-6, rel=1e-5)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_gradients_match_differences(case):
    state, random = fitted(case)._fitted, np.random.default_rng(0)
    if case.penalty == "overlapped":
        function, size = state.problem._problem(1e-6)._derivatives, state.fit[1].size
    else:
        at = state.problem.parameters(state.fit).astype(np.dtype(float))
        size = at.flatten().size

        def function(flat):
            value, gradient = state.problem.objective.value_and_gradient(at.unflatten(flat), LAM)
            return value, gradient.flatten()

    assert_is_gradient(function, random.normal(size=size) / 2)


NUCLEAR = Case("nuclear", "logistic", features=True, n_columns=3)


def test_the_gradient_in_cp_factors_matches_differences():
    state = fitted(NUCLEAR)._fitted
    heights, fit = [len(factor) for factor in state.fit], state.problem._terms.fit

    def function(flat):
        factors = np.split(flat.reshape(-1, 3), np.cumsum(heights)[:-1])
        value, gradients = fit.loss_gradient(Network("nuclear", factors))
        return value, np.vstack(gradients).ravel()

    assert_is_gradient(function, np.random.default_rng(0).normal(size=3 * sum(heights)))


def test_the_nuclear_norm_claims_no_more_than_it_knows():
    certificate = fitted(NUCLEAR).certificate_
    assert certificate.status == "local"
    # The trace norm of any one unfolding is at most the nuclear norm, and so is their mean.
    relaxed = replace(NUCLEAR, penalty="overlapped", weights=(0.25,) * 4)
    assert certificate.objective >= 1.001 * solved(relaxed, eps=1e-5)[0]  # Far above SCS's error.

"""Paths of relations: the walk against plain Python, and the problem against CVXPY."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise, product

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import approx_fprime

from coembed.linalg.keys import scrambled
from coembed.solvers.options import Options
from coembed.tasks.triples.paths import graph as graphs
from coembed.tasks.triples.paths.graph import Graph
from coembed.tasks.triples.paths.term import PathTerm, problem_of

EVERY_TYPE = [t for t in product(range(5), repeat=3) if t[0] and (t[1] or not t[2])]


def random_graph(seed, symmetric=False, size=9, n_facts=30):
    """Two relations, with self-links."""
    random = np.random.default_rng(seed)
    drawn = random.integers([size, 2, size], size=(n_facts, 3)) * [1, 2, 1]
    facts = np.unique(np.vstack([drawn, drawn[:, ::-1] + [0, not symmetric, 0]]), axis=0)
    weights = random.uniform(0.5, 2, len(facts))
    return Graph(facts, weights, scrambled(np.arange(size)), 4, symmetric)


def plain_paths(graph, source, without=()):
    """Return the fans of the paths that count, by their type and end."""
    onward, found = defaultdict(list), defaultdict(list)
    for fact in map(tuple, graph.facts.tolist()):
        if fact not in without:
            onward[fact[:2]].append(fact[2])

    def extend(stops, steps, fan):
        found[(*steps, -1, -1, -1)[:3], stops[-1]].append(fan)
        for relation in range(graph.n_relations * (len(steps) < 3)):
            ends = onward[stops[-1], relation]
            for end in ends:
                if end not in stops and fan * len(ends) <= graphs.CAP:
                    extend([*stops, end], [*steps, relation], fan * len(ends))

    extend([source], [], 1)
    return found


def features(paths):
    return {key: graphs.evidence_of(sum(1 / fan for fan in fans)) for key, fans in paths.items()}


def found_in(reach, query, types):
    cells = reach.evidence[reach.starts[query] : reach.starts[query + 1]].tocoo()
    ends = reach.targets[reach.starts[query] + cells.row]
    keys = zip(map(tuple, types[cells.col].tolist()), ends.tolist(), strict=True)
    return dict(zip(keys, cells.data, strict=True))


def both_ways(graph, fact):
    return {fact, (fact[2], graph.inverse(fact[1]), fact[0])}


@pytest.fixture(params=[(0, False, 1000), (1, True, 1000), (2, False, 6)], ids=str)
def graph(request, monkeypatch):
    monkeypatch.setattr(graphs, "CAP", request.param[2])
    return random_graph(*request.param[:2])


def test_the_walk_matches_plain_python(graph):
    types = graph._types(np.array([a * 25 + b * 5 + c for a, b, c in EVERY_TYPE]))
    sources = np.arange(graph.size)
    (reach,) = graph.reach(0, types, sources)
    for source in sources:
        assert found_in(reach, source, types) == pytest.approx(features(plain_paths(graph, source)))


def test_a_training_fact_is_left_out_of_its_own_paths_and_counts(graph):
    types = graph._types(np.array([a * 25 + b * 5 + c for a, b, c in EVERY_TYPE]))
    facts = graph.facts[graph.facts[:, 1] == 0]
    (reach,) = graph.reach(0, types, facts[:, 0], facts[:, 2])
    priors = graph.priors_without(0, facts).toarray()
    for row, fact in enumerate(map(tuple, facts.tolist())):
        others = set(facts[facts[:, 0] == fact[0], 2]) - {fact[2]}
        paths = plain_paths(graph, fact[0], both_ways(graph, fact))
        wanted = {key: value for key, value in features(paths).items() if key[1] not in others}
        assert found_in(reach, row, types) == pytest.approx(wanted)
        assert reach.targets[reach.starts[row]] == fact[2]
        kept = [own not in both_ways(graph, fact) for own in map(tuple, graph.facts.tolist())]
        without = replace(graph, facts=graph.facts[kept])
        assert priors[row] == pytest.approx(without.priors(0).toarray()[fact[2]])


@pytest.mark.parametrize("longest", [1, 2, 3])
def test_the_types_are_those_that_join_two_facts_or_more(graph, longest):
    support = Counter()
    for fact in map(tuple, graph.facts[graph.examples(2)].tolist()):
        paths = plain_paths(graph, fact[0], both_ways(graph, fact))
        support.update(kind for kind, end in paths if end == fact[2] and (*kind, -1)[longest] < 0)
    wanted = {kind for kind, count in support.items() if count > 1} | {(-1, -1, -1)}
    assert list(map(tuple, graph.likely_types(2, longest, 999).tolist())) == sorted(wanted)


def test_an_instance_is_a_path_of_the_graph(graph):
    facts = set(map(tuple, graph.facts.tolist()))
    for (kind, end), fans in list(plain_paths(graph, 0).items())[:30]:
        stops, count = graph.instance(0, np.array(kind), end)
        assert (stops[0], stops[-1], count) == (0, end, len(fans))
        assert set(zip(stops, kind, stops[1:], strict=False)) <= facts


def dense_objective(problem, weights):
    """The stated objective, from a full table of scores for each query."""
    first, terms = problem.priors.shape[1], []
    for query, (start, stop) in enumerate(pairwise(problem.starts)):
        rows = np.hstack([problem.priors.toarray(), np.zeros((9, problem.evidence.shape[1]))])
        answer = problem.targets[start]
        rows[answer, :first] = problem.answer_priors.toarray()[query]
        rows[problem.targets[start:stop], first:] = problem.evidence[start:stop].toarray()
        rivals = problem.known.toarray()[problem.groups[query]] == 0
        rivals[answer] = True
        terms.append(
            problem.weights[query] * cp.log_sum_exp((rows[rivals] - rows[answer]) @ weights)
        )
    return cp.sum(terms) + problem.ridges @ cp.square(weights) / 2


def test_the_bound_brackets_the_optimum_of_cvxpy(graph):
    problem = problem_of(graph, 0, graph.likely_types(0, 3, 20))
    weights = cp.Variable(problem.ridges.size)
    objective = dense_objective(problem, weights)
    optimum, random = cp.Problem(cp.Minimize(objective)).solve(), np.random.default_rng(0)
    best = problem.solve(1e-9)
    assert problem.certify(best).gap < 2e-9
    assert problem.certify(best).objective == pytest.approx(optimum, rel=1e-6)
    for scale in (1e-4, 1e-2, 0.1, 1, 30, 1e4):
        weights.value = best + scale * random.normal(size=best.size)
        bounds = problem.certify(weights.value)
        assert bounds.lower_bound <= optimum * (1 + 1e-7) <= bounds.objective * (1 + 1e-6)
        assert scale > 1 or bounds.objective == pytest.approx(objective.value)


def test_the_gradient_matches_differences(graph):
    problem = problem_of(graph, 2, graph.likely_types(2, 3, 20))
    at = np.random.default_rng(0).normal(size=problem.ridges.size) / 2
    wanted = approx_fprime(at, lambda weights: problem.linearise(weights)[0], 1e-7)
    assert problem.linearise(at)[1] == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_with_uneven_odds_the_objective_is_within_its_allowance_for_rounding(graph, seed):
    problem = problem_of(graph, 0, graph.likely_types(0, 3, 20))
    weights, first = cp.Variable(problem.ridges.size), problem.priors.shape[1]
    objective = dense_objective(problem, weights)
    at = np.random.default_rng(seed).normal(size=problem.ridges.size)
    at[:first] *= 12 / np.ptp(problem.priors @ at[:first])  # The odds span five powers of ten.
    wanted = approx_fprime(at, lambda weights: problem.linearise(weights)[0], 1e-6)
    assert problem.linearise(at)[1] == pytest.approx(wanted, abs=1e-3)
    for scale in (1, 3, 10):
        weights.value = scale * at
        value, _, size = problem.linearise(weights.value)
        assert value == pytest.approx(objective.value, abs=1e-12 * (value + size))


@pytest.mark.parametrize(("seed", "n_answers"), [(2, 4), (4, 8)])
def test_a_relation_whose_few_answers_nearly_all_have_is_certified(seed, n_answers):
    random, size = np.random.default_rng(seed), 300
    chances = np.append(np.full(n_answers - 2, 0.8), [3 / size, 2 / size])
    rows, answers = np.nonzero(random.random((size - n_answers, n_answers)) < chances)
    others = [random.integers(*ends, 3 * size) for ends in ((0, size), (1, 6), (0, size))]
    others = np.unique(np.column_stack(others) * [1, 2, 1], axis=0)
    drawn = np.vstack([np.column_stack([rows + n_answers, 0 * rows, answers]), others])
    facts = np.vstack([drawn, drawn[:, ::-1] + [0, 1, 0]])
    graph = Graph(facts, np.ones(len(facts)), np.arange(size), 12, False)
    problem = problem_of(graph, 0, graph.likely_types(0, 3, 30))
    assert problem.certify(problem.solve(5e-4)).gap < 1e-3


def test_a_hub_is_not_walked_through_and_batches_change_nothing(monkeypatch):
    spokes = np.arange(1, 1201)
    drawn = np.column_stack([spokes, 0 * spokes, 0 * spokes])
    facts = np.vstack([drawn, drawn[:, ::-1] + [0, 1, 0]])
    graph = Graph(facts, np.ones(2400), np.arange(1201), 4, False)
    types = np.array([[0, -1, -1], [0, 1, -1]])
    monkeypatch.setattr(graphs, "CAP", 1000)
    (whole,) = graph.reach(0, types, spokes)
    assert whole.targets.tolist() == [0] * 1200
    monkeypatch.setattr(graphs, "_LARGEST_BATCH", 100)
    parts = list(graph.reach(0, types, spokes))
    assert len(parts) > 5
    assert np.concatenate([part.evidence.data for part in parts]) == pytest.approx(
        whole.evidence.data
    )


def test_a_late_fit_has_a_true_certificate(graph):
    best = PathTerm.fit(graph, 3, Options(tol=1e-6))
    assert (best[1].status, best[1]) == ("optimal", best[0].certify(graph, 1e-6))
    term, certificate = PathTerm.fit(graph, 3, Options(deadline=0))
    assert (certificate.status, certificate) == ("budget", term.certify(graph, 1e-3))


def test_the_unit_of_the_weights_does_not_matter(graph):
    fits = (
        PathTerm.fit(replace(graph, weights=graph.weights * s), 2, Options()) for s in (1, 1024)
    )
    assert len({certificate for _, certificate in fits}) == 1

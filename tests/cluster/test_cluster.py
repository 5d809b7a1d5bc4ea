"""Fits on real worker processes, held against the same fits in this process."""

import gc
import pickle
import shutil
import sys
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np
import polars as pl
import psutil
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import sparse
from sklearn.base import clone

from coembed import (
    ContextRecommender,
    InputError,
    LinkPredictor,
    MultiLabelClassifier,
    NotOptimalWarning,
    Recommender,
    TensorCompleter,
    TensorRegressor,
    load,
    load_predictor,
)
from coembed.cli.main import run
from coembed.cluster import tasks
from coembed.cluster.session import connected, local_cluster, use_machines, workers_of
from coembed.cluster.tasks import DaskWorkers
from coembed.core import parallel
from coembed.data.shop import generate_shop
from coembed.linalg.blocks import RowBlocks
from coembed.linalg.sparse import SparseMatrix
from coembed.linalg.spread import SpreadRows
from coembed.linalg.stored import StoredRows
from coembed.models.parameters import Factors, Parameters
from coembed.objective.executor import equal_shares, use_workers
from coembed.objective.placement import placed
from coembed.solvers.factored import FactoredProblem
from coembed.solvers.options import Options
from coembed.solvers.refine import refine
from coembed.solvers.sparse_regression import RegressionSettings, SparseRegression
from coembed.storage.model_file import read_archive, write_archive
from coembed.tasks.pairs.distributed import folder as folders
from coembed.tasks.pairs.distributed import reading
from coembed.tasks.pairs.objective import PairObjective, Pairs, PairSettings
from coembed.tasks.pairs.reading import read_dataset
from coembed.tasks.pairs.validation import random_pairs
from coembed.tasks.predictor import summary_of
from coembed.tasks.triples.problems.catalogue import problem_of
from coembed.training.parameters import Arguments


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as client:
        yield client


@pytest.fixture
def calls(monkeypatch):
    """Every round of calls to the workers."""
    made, build = [], DaskWorkers._build

    def noted(workers, step, *how, **more):
        made.append(step.calls)
        return build(workers, step, *how, **more)

    monkeypatch.setattr(DaskWorkers, "_build", noted)
    return made


@contextmanager
def never_whole():
    """Fail if this process reads more than two thirds of the users' factors into one array."""

    def checked(read):
        def rows(self, which):
            assert which.size <= 400 or not self.size
            return read(self, which)

        return rows

    def nothing(self, *_, **__):
        assert not self.size
        return np.zeros(self.shape, self.dtype)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RowBlocks, "piece_rows", 128)
        patch.setattr(RowBlocks, "__array__", nothing)
        for kind in (SpreadRows, StoredRows):
            patch.setattr(kind, "_rows", checked(kind._rows))
        yield


@pytest.fixture(scope="module")
def events():
    """Rated and weighted rows with text ids, of which some repeat a pair."""
    random, rows = np.random.default_rng(0), generate_shop(n_customers=600)
    rows = pl.concat([rows, rows.sample(300, seed=0)]).sample(fraction=1, shuffle=True, seed=0)
    return pl.DataFrame(
        {
            "user": rows[:, 0],
            "item": rows[:, 1],
            "weight": random.uniform(0.1, 2, len(rows)),
            "rating": random.integers(1, 9, len(rows)),
            "day": random.integers(400, size=len(rows)),
        }
    )


def write_folder(rows, path):
    """Write parts that cut across users, as daily files do, and an empty one."""
    for k, part in enumerate([rows.clear(), *rows.iter_slices(len(rows) // 3 + 1)]):
        (path / f"batch={k}").mkdir(parents=True)
        part.write_parquet(path / f"batch={k}" / "part.parquet")
    return path


def assert_agree(spread, local):
    ours, theirs = spread.certificate_, local.certificate_
    assert ours.status == theirs.status == "optimal"
    assert max(ours.lower_bound, theirs.lower_bound) <= min(ours.objective, theirs.objective)
    assert min(spread.rank_, local.rank_) > 0


def tagged(random):
    rows = sparse.random_array((60, 12), density=0.4, rng=random, format="csr")
    return rows, ((rows @ random.normal(size=(12, 2)) @ random.normal(size=(2, 5))) > 0.1) * 1


def answered(random):
    cells = np.unique(random.integers(14, size=(150, 2)), axis=0)
    label = (cells.sum(axis=1) % 2 == 0) * 1
    return (pl.DataFrame({"source": cells[:, 0], "target": cells[:, 1] + 50, "label": label}),)


def gappy(random):
    tensor = np.einsum("a,b,c->abc", *(random.normal(size=size) for size in (8, 7, 6)))
    return (np.where(random.random(tensor.shape) < 0.4, np.nan, tensor),)


def tagging(random):
    users, items = random.integers(8, size=(2, 150))
    tags = users % 2 * 2 + items % 2 + 2 * (random.random(150) < 0.1)
    return (pl.DataFrame({"user": users, "item": items, "tag": tags}),)


def related(random):
    sources, targets = np.unique(random.integers(8, size=(2, 150)), axis=1)
    links = {"source": sources, "relation": (sources + targets) % 2, "target": targets}
    return (pl.DataFrame(links).cast(pl.String),)


def bought(_):
    return (generate_shop(n_customers=150),)


FITS = {
    "squared": (Recommender(lam=12, frequency_exponent=0.25, item_to_item=1, tol=0.02), bought),
    "resident features": (MultiLabelClassifier(lam=2, loss="hinge", residual=0.1, tol=0.2), tagged),
    "listed pairs": (LinkPredictor(lam=1, unlisted="unknown", tol=0.05), answered),
    "cells": (TensorCompleter(lam=3, penalty="latent", tol=0.05), gappy),
    "pairwise": (ContextRecommender(lam=3, penalty="pairwise", tol=0.05), tagging),
    "latent events": (ContextRecommender(lam=3, penalty="latent", tol=0.05), tagging),
    "latent relations": (LinkPredictor(lam=1, penalty="scaled_latent", tol=0.05), related),
    "translation": (ContextRecommender(lam=3, geometry="distance", tol=0.05), tagging),
}


@pytest.mark.parametrize(("model", "data"), FITS.values(), ids=FITS)
def test_a_fit_equals_that_of_one_machine_and_verifies(model, data, client, calls):
    data = data(np.random.default_rng(0))
    local = clone(model).fit(*data)
    assert calls == []
    spread = clone(clone(model).set_params(client=client)).fit(*data)
    assert len(calls) > 10
    assert {len(each) for each in calls} == {2}
    assert_agree(spread, local)
    here = pickle.loads(pickle.dumps(spread))
    assert here.client is None
    assert here.verify(*data)
    calls.clear()
    assert local.set_params(client=client).verify(*data)
    assert calls


@pytest.mark.parametrize("own", [{"loss": "softmax"}, {"loss": "logistic", "negatives": 2}])
def test_latent_events_are_cut_between_queries(own, client, calls):
    model = ContextRecommender(lam=1, penalty="latent", tol=0.5, **own)
    fitted = model.fit(*tagging(np.random.default_rng(0)))._fitted
    ours, theirs = (problem_of(fitted.data.events, fitted.record.settings) for _ in range(2))
    with use_workers(workers_of(client)):
        spread = ours.objective
    at = theirs.parameters(fitted.fit).astype(np.float64)
    (value, gradient), wanted = (o.value_and_gradient(at, 1) for o in (spread, theirs.objective))
    assert len(calls) == 1
    assert value == pytest.approx(wanted[0], rel=1e-12)
    assert_allclose(gradient.flatten(), wanted[1].flatten(), atol=1e-10)
    assert_allclose(*(o.curvature(at, 1).flatten() for o in (spread, theirs.objective)))


def test_a_local_optimum_of_relations_equals_that_of_one_machine(client, calls):
    (links,) = related(np.random.default_rng(0))
    local = LinkPredictor(lam=1, penalty="nuclear", max_rank=2, tol=0.05).fit(links)
    spread = clone(local).set_params(client=client).fit(links)
    assert len(calls) > 10
    assert spread.certificate_.objective == pytest.approx(local.certificate_.objective, rel=1e-3)
    assert spread.verify(links)


RATED = {"positive_threshold": 2, "duplicates": "mean", "time": "day", "half_life": 300}
RATED |= {"lam": 25, "frequency_exponent": 0.25, "tol": 0.02}


@pytest.fixture(scope="module")
def from_folder(client, events, tmp_path_factory):
    """The folder, and a model fitted by workers. This process may not read pairs or factors."""
    path = write_folder(events, tmp_path_factory.mktemp("events") / "parts")
    with pytest.MonkeyPatch.context() as patch, never_whole():
        patch.setattr(folders, "read_part", None)
        model = Recommender(client=client, **RATED).fit(path)
        model.save(path.parent / "model")
        model.save(path.parent / "shards", shards=3)
        opened = load(path.parent / "shards").set_params(client=client)
        assert opened.verify(path)
        assert_frame_equal(opened.recommend(k=3), model.recommend(k=3))
        assert model.verify(path)
        return path, model.recommend(k=3)


def test_workers_read_a_folder_as_one_machine_does(from_folder, events):
    path, ranked = from_folder
    local = Recommender(**RATED).fit(path)
    spread = load(path.parent / "model")
    assert_agree(spread, local)
    assert spread._fitted.sizes() == local._fitted.sizes()
    assert spread.n_duplicates_ >= 300
    assert "seen_items" not in np.load(path.parent / "model").files
    assert spread.verify(events)
    assert not spread.verify(events[1:].unique(["user", "item"])[1:])
    assert not spread.verify(events.with_columns(pl.col("weight") * 1.1))
    assert len(ranked) == 3 * 600
    assert ranked.join(events, on=["user", "item"]).is_empty()
    assert_frame_equal(spread.recommend(k=3), ranked)
    some = ranked["user"][[30, 0, 30]]
    assert spread.recommend(some, k=1)["item"].equals(ranked["item"][[30, 0, 30]])
    assert len(spread.recommend(k=1, exclude_seen=False).join(events, on=["user", "item"]))


def test_a_model_says_when_its_folder_is_gone(from_folder, tmp_path):
    moved = shutil.move(path := from_folder[0], tmp_path / "moved")
    try:
        user = (model := load(path.parent / "model")).user_ids_[0]
        with pytest.raises(InputError, match="missing or has changed"):
            model.recommend(user)
        assert len(model.recommend(user, exclude_seen=False)) == 10
        assert model.verify(moved)
    finally:
        shutil.move(moved, path)
    with pytest.raises(InputError, match="--replace"):
        model.update([(user, "new")])


def test_a_model_says_when_a_part_has_other_pairs_in_as_many_bytes(client, tmp_path):
    (part := tmp_path / "pairs" / "part.parquet").parent.mkdir()
    rows = pl.DataFrame({"user": [0, 0, 1, 1, 2, 2], "item": [0, 1, 1, 2, 2, 3]})
    rows.write_parquet(part, compression="uncompressed")
    Recommender(lam=0.5, client=client).fit(part.parent).save(tmp_path / "model")
    assert set(load(tmp_path / "model").recommend(0)["item"]) == {2, 3}
    size = part.stat().st_size
    rows.with_columns(pl.col("item").reverse()).write_parquet(part, compression="uncompressed")
    assert part.stat().st_size == size
    with pytest.raises(InputError, match="missing or has changed"):
        load(tmp_path / "model").recommend(0)
    with (tmp_path / "model").open("rb") as saved, (tmp_path / "older").open("wb") as older:
        header, arrays = read_archive(saved, "model")
        del header["folder"]["checksums"]
        write_archive(older, header, arrays)
    rows.write_parquet(part, compression="uncompressed")
    assert set(load(tmp_path / "older").recommend(0)["item"]) == {2, 3}


def test_a_folder_goes_with_features_and_rules(client, tmp_path):
    random = np.random.default_rng(0)
    users = np.arange(40).repeat(4)
    rows = pl.DataFrame({"user": users - 9, "item": 2 * random.integers(6, size=160) + users % 2})
    features = pl.DataFrame({"item": np.arange(-2, 14), "odd": np.arange(16) % 2 * 1.0})
    model, path = Recommender(lam=2, loss="softmax", tol=0.05), write_folder(rows, tmp_path)
    spread = clone(model).set_params(client=client).fit(path, item_features=features)
    assert_agree(spread, model.fit(rows, item_features=features))
    assert spread.recommend(k=16).join(rows, on=["user", "item"]).is_empty()


def test_validation_hides_pairs_from_the_workers_too(client, events, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_SAMPLED_USERS", 50)
    whole = read_dataset(events, (None, None), Arguments()).pairs
    with use_machines(None, client):
        folder = write_folder(events, tmp_path)
        sampled = read_dataset(folder, (None, None), Arguments(client=client)).pairs
    assert 50 <= np.count_nonzero(sampled.seen.counts) <= 54
    rest = random_pairs(sampled, 0).rest
    hidden = sampled.marks - rest.marks
    assert 0 < hidden.nnz < sampled.marks.nnz
    settings = PairSettings(loss="squared", confidence=3, frequency_exponent=0.5)
    ours, theirs = (PairObjective(each, settings) for each in (rest, Pairs(whole.marks - hidden)))
    vectors = [np.random.default_rng(0).normal(size=(size, 3)) for size in hidden.shape]
    assert ours.objective().strong_convexity == theirs.objective().strong_convexity
    wanted = pytest.approx(theirs.loss().value(*vectors), rel=1e-12)
    assert ours.loss().value(*vectors) == wanted


def test_a_search_leaves_the_factors_on_the_workers(client, events, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_SAMPLED_USERS", 200)
    model = Recommender(client=client, confidence=3, weight_exponent=1, tol=0.05)
    with never_whole(), pytest.warns(NotOptimalWarning, match="max_rank=2"):
        model.set_params(frequency_exponent=0.25, max_rank=2).fit(write_folder(events, tmp_path))
    assert len(model.path_) > 2
    assert model.set_params(client=None).verify(events)


def test_factors_on_disk_answer_as_those_in_memory(from_folder, events, tmp_path):
    whole, sharded = (load(from_folder[0].parent / name) for name in ("model", "shards"))
    assert isinstance(sharded._fitted.parameters.blocks[0].left, StoredRows)
    user, some = events[0, "user"], events[:200]

    def answers(model):
        yield model.user_embeddings_
        yield summary_of(model).spectra()["model"]
        yield model.score_pairs(some["user", "item"])
        yield model.recommend([user], history=some[:1], popularity_discount=0.3)["score"]
        yield model.recommend(some["user"], allow=some["user", "item"], exclude_seen=False)["score"]
        yield model.recommend(some["user"][:3], diversity=0.5)["score"]
        yield model.evaluate(some, exclude_seen=False)["auc"]
        yield pickle.loads(pickle.dumps(model)).user_embeddings_

    for ours, theirs in zip(answers(sharded), answers(whole), strict=True):
        assert np.size(ours)
        assert_allclose(ours, theirs, rtol=1e-6)
    copied = pickle.loads(pickle.dumps(load_predictor(from_folder[0].parent / "shards")))
    assert_frame_equal(copied.recommend(user), whole.recommend(user))
    sharded.save(tmp_path / "model")
    assert (tmp_path / "model").read_bytes() == (from_folder[0].parent / "model").read_bytes()
    assert sharded.update(events, replace=True).certificate_.status == "optimal"


def weighted_pairs(shape, **settings):
    random = np.random.default_rng(0)
    marks = np.where(random.random(shape) < 0.3, random.uniform(0.2, 3, shape), 0)
    settings = PairSettings(loss="squared", confidence=2, **settings)
    return marks, PairObjective(Pairs(sparse.csr_array(marks)), settings)


def here_and_there(assembly, client):
    with use_workers(workers_of(client)):
        there = FactoredProblem(assembly.objective())
    return FactoredProblem(assembly.objective()), there


@pytest.mark.parametrize("ridge", [0, 0.1])
@pytest.mark.parametrize("shape", [(40, 9), (9, 40)])
def test_sweeps_on_workers_are_those_of_one_machine(shape, ridge, client):
    assembly = weighted_pairs(shape, frequency_exponent=0.5, ridge=ridge)[1]
    sides = [np.random.default_rng(size).normal(size=(size, 3)) for size in shape]
    start, found = Parameters((Factors(*sides),), np.zeros(0)), []
    for objective in (each.objective for each in here_and_there(assembly, client)):
        gains, at = [], placed(objective, start)
        end = refine(objective, at, 2.0, lambda gain, own=gains: own.append(gain) or len(own) < 3)
        lost = objective.value(at, 2.0) - objective.value(end, 2.0)
        assert 0.9 * lost < sum(gains) <= lost  # The last rebalancing is not heard.
        found.append((gains, np.asarray(end.blocks[0].left) @ end.blocks[0].right.T))
    assert isinstance(at.blocks[0].left, SpreadRows) == (shape[0] > shape[1])
    for ours, theirs in zip(*found, strict=True):
        assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9)


@pytest.fixture(scope="module")
def known_optimum():
    """A problem with scaled indicators and a ridge, and CVXPY's value at lam = 2."""
    marks, assembly = weighted_pairs((30, 10), frequency_exponent=0.5, ridge=0.1)
    scales = np.outer(*(side.indicators.scale for side in assembly.sides))
    block, weights = cp.Variable(marks.shape), np.where(marks > 0, 2 * marks, 1)
    errors = cp.multiply(np.sqrt(weights), cp.multiply(scales, block) - (marks > 0))
    smooth = cp.sum_squares(errors) / 2 + 0.1 * cp.sum_squares(block) / 2
    return assembly, cp.Problem(cp.Minimize(smooth + 2 * cp.normNuc(block))).solve("SCS", eps=1e-9)


@pytest.mark.parametrize("bound", ["exact", "probabilistic"])
def test_the_certificate_is_that_of_one_machine_and_holds_cvxpys(bound, known_optimum, client):
    (assembly, optimum), iterates = known_optimum, []
    here, there = here_and_there(assembly, client)
    options = Options(tol=1e-4, bound=bound)
    here.solve(2.0, None, replace(options, keep=iterates.append))
    solution = there.solve(2.0, None, options)
    assert solution.certificate.status == "optimal"
    assert solution.certificate.objective == pytest.approx(optimum, rel=1e-4)
    for at in (iterates[0], iterates[len(iterates) // 2], solution.point):
        ours, theirs = (each.certify(2.0, at, options, "budget") for each in (there, here))
        assert ours.objective == pytest.approx(theirs.objective, rel=1e-12)
        assert ours.lower_bound == pytest.approx(theirs.lower_bound, rel=1e-9)
        assert ours.lower_bound <= optimum * (1 + 1e-7) <= ours.objective * (1 + 2e-7)
    assert ours == solution.certificate


@pytest.mark.parametrize("period", [17])
def test_stores_lost_at_any_time_leave_a_true_certificate(
    period, known_optimum, client, monkeypatch
):
    (assembly, optimum), ask_all, asked = known_optimum, DaskWorkers._ask_all, iter(range(1, 10**6))

    def losing(workers, method, arguments):
        if (number := next(asked)) % period == 0:  # As if a new worker had the old one's address.
            workers._shares[number % 2].actor = client.submit(int, pure=False)
        return ask_all(workers, method, arguments)

    monkeypatch.setattr(tasks, "_POLL_SECONDS", 0.01)
    monkeypatch.setattr(DaskWorkers, "_ask_all", losing)
    (here, there), options = here_and_there(assembly, client), Options(bound="probabilistic")
    solution = there.solve(2.0, None, options)
    ours, theirs = solution.certificate, here.certify(2.0, solution.point, options, "budget")
    assert there.objective.loss.held.workers.n_lost > 3
    assert ours.status == "optimal"
    assert ours.lower_bound <= optimum <= ours.objective
    assert ours.objective == pytest.approx(theirs.objective, rel=1e-12)
    assert ours.lower_bound == pytest.approx(theirs.lower_bound, rel=1e-9)


def test_a_driver_that_was_cut_off_resumes_from_the_items_alone(client, from_folder, tmp_path):
    path, file, steps = from_folder[0], tmp_path / "progress", []
    model = Recommender(client=client, checkpoint=file, **RATED)

    def cut_off(step):
        if file.exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.fit(path, progress=cut_off)
    users, items = (np.load(file)[f"iterate/array_{k}"] for k in (0, 1))
    assert users.size == 0 < items.size
    with never_whole(), connected(client.scheduler.address) as other:
        model.set_params(client=other).fit(path, progress=steps.append)
        gc.collect()
        other.nthreads()  # The client has then dealt with the futures that were dropped.
        assert not other.futures, "The fit left its stores on the workers."
    fresh = load(path.parent / "model")
    assert steps[0].rank == items.shape[1]
    assert steps[0].objective < 1.05 * fresh.certificate_.objective
    assert_agree(model, fresh)


def test_sparse_terms_are_split_by_target_and_change_no_bit(client, calls, monkeypatch):
    monkeypatch.setattr(parallel, "_MIN_CHUNK_WORK", 1000)
    likes = SparseMatrix.of(sparse.csr_array(weighted_pairs((60, 30))[0]))
    problem, settings, found = SparseRegression(likes, likes), RegressionSettings(ridge=2), []
    for workers in (None, workers_of(client)):
        with use_workers(workers):
            weights = problem.solve(settings, problem.nearest_sources(5), 1e-6)
            bounds = problem.certify(settings, weights)
        found.append((weights.to_scipy().toarray().tolist(), bounds))
    assert [len(each) for each in calls] == [2, 2, 2]
    assert found[0] == found[1]
    assert bounds.gap < 1e-5


def test_stores_trade_large_arrays_and_drop_what_is_not_needed(client):
    workers = workers_of(client)
    workers._shares.append(tasks._Share(workers._shares[0].worker))
    shared = np.arange(200_002.0).reshape(-1, 2)
    held = workers.hold([partial(np.multiply, shared, k) for k in (1, 2, 4)])
    assert np.array_equal(held.derive([np.negative] * 3).total(), -7 * shared)
    assert held.map([np.size] * 3) == [shared.size] * 3
    assert [len(share.present) for share in workers._shares] == [2] * 3
    del held
    workers.run([int] * 3)
    assert [len(share.present) for share in workers._shares] == [1] * 3


def test_a_workers_error_names_the_part(client, tmp_path):
    rows = pl.DataFrame({"user": [1, 2, 3, 4], "item": [1, 2, 3, None]})
    with pytest.raises(InputError, match=r"batch=2.*row 1.*the id is missing"):
        Recommender(lam=1, client=client).fit(write_folder(rows, tmp_path))
    with pytest.raises(InputError, match="only be 'random'"):
        Recommender(client=client, validation="users").fit(tmp_path)


def test_what_cannot_run_on_a_cluster_says_so(client, shop, monkeypatch):
    random = np.random.default_rng(0)
    with pytest.raises(InputError, match="cannot run on a cluster"):
        TensorCompleter(lam=1, penalty="overlapped", client=client).fit(*gappy(random))
    with pytest.raises(InputError, match="cannot run on a cluster"):
        TensorRegressor(lam=1, client=client).fit(
            random.normal(size=(30, 3)), random.normal(size=30), tasks=np.arange(30) % 3
        )
    with pytest.raises(InputError, match="cannot run on a cluster"):
        ContextRecommender(lam=1, penalty="overlapped", client=client).fit(*tagging(random))
    with pytest.raises(InputError, match=r"Give a distributed\.Client"):
        Recommender(client="somewhere").fit(shop)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"coembed\[cluster\]"):
        Recommender(client=client).fit(shop)


def test_the_command_uses_a_scheduler_or_its_own_workers(
    client, from_folder, calls, tmp_path, capsys
):
    (path, ranked), address = from_folder, ["--scheduler", client.scheduler.address]
    model, top = str(path.parent / "model"), tmp_path / "top.parquet"
    assert run(["predict", model, "-k", "3", "-o", str(top), *address]) == 0
    assert len(calls) == 1
    assert_frame_equal(pl.read_parquet(top), ranked)
    top.unlink()
    assert run(["predict", model, "-k", "3", "-o", str(top), "--workers", "1"]) == 0
    assert [len(each) for each in calls] == [2, 1]
    assert_frame_equal(pl.read_parquet(top), ranked, abs_tol=1e-5)
    assert run(["predict", model, "--workers", "2", *address]) == 2
    assert run(["predict", model, "--workers", "0"]) == 2
    assert run(["predict", model, "--scheduler", "no port"]) == 2
    assert capsys.readouterr().err.count("Error") == 3


def test_a_local_cluster_listens_on_loopback_alone(client):
    own = [psutil.Process(worker.pid) for worker in client.cluster.workers.values()]
    sockets = [each for one in (psutil.Process(), *own) for each in one.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_shares_cover_every_row_once():
    for costs, count in [([1] * 10, 3), ([100, 1, 1], 3), ([1, 1, 100], 2), ([5], 4)]:
        cuts = equal_shares(np.array(costs), count)
        assert np.concatenate([np.arange(len(costs))[cut] for cut in cuts]).tolist() == [
            *range(len(costs))
        ]
        assert 0 < len(cuts) <= count
        assert all(cut.stop > cut.start for cut in cuts)


def kill_a_worker(client):
    nanny = next(iter(client.cluster.workers.values()))
    psutil.Process(pid := nanny.pid).kill()
    return pid


def test_a_killed_worker_costs_only_time(client, from_folder):
    path, killed = from_folder[0], []

    def progress(step):
        if step.rank and not killed:
            killed.append(kill_a_worker(client))

    # These arrays are large enough to be sent as data, and the shared one in pieces.
    shared, own = np.arange(100_001.0), [np.full(100_001, 1.0), np.full(100_001, 2.0)]
    held = workers_of(client).hold([partial(np.copy, each) for each in own])
    scaled = held.derive([partial(np.multiply, shared)] * 2)
    products = [shared @ (shared * each) for each in own]
    assert scaled.map([partial(np.dot, shared)] * 2) == products
    model = Recommender(client=client, **RATED)
    model.fit(path, progress=progress)
    assert killed
    assert_agree(model, load(path.parent / "model"))
    assert model.set_params(client=None).verify(path)
    assert scaled.map([partial(np.dot, shared)] * 2) == products

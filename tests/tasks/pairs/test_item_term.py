"""The item-to-item term: its objective and bound, and every answer that includes it."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from problems import minimum
from scipy import sparse

from coembed import InputError, Recommender, load
from coembed.storage.model_file import read_model, write_model

pytestmark = pytest.mark.filterwarnings("ignore::coembed.NotOptimalWarning")


def random_likes(n_users, n_items, share):
    likes = np.random.default_rng(0).random((n_users, n_items)) < share
    likes[0, 0] = likes[-1, -1] = True
    likes[:, 3] = likes[2] = False
    return likes * 1.0


SMALL, WIDE = random_likes(14, 9, 0.3), random_likes(600, 1300, 0.01)


def ridges(likes):
    sizes = likes.sum(axis=0) + 1
    return 6 * np.outer(sizes**0.5, sizes**0.25)


def item_loss(weights):
    together = (SMALL.T @ SMALL > 0) & ~np.eye(9, dtype=bool)
    weights = cp.multiply(together, weights)
    penalty = cp.sum(cp.multiply(ridges(SMALL), cp.square(weights)))
    return (cp.sum_squares(SMALL - SMALL @ weights) + penalty) / 2


@pytest.mark.parametrize("bound", ["exact", "probabilistic"])
@pytest.mark.parametrize(("tol", "max_rank"), [(1e-7, 9), (1e-3, 1)])
def test_the_certificate_covers_both_terms(bound, tol, max_rank):
    scores = cp.Variable(SMALL.shape)
    loss = cp.sum(cp.multiply(1 + 3 * SMALL, cp.square(scores - SMALL))) / 2
    optima = {
        "low_rank": minimum(loss + 2 * cp.normNuc(scores)),
        "item_to_item": minimum(item_loss(cp.Variable((9, 9)))),
    }
    model = Recommender(lam=2, item_to_item=3, tol=tol, max_rank=max_rank, bound=bound)
    certificate = model.fit(sparse.csr_array(SMALL)).certificate_
    assert list(certificate.parts) == list(optima)
    assert certificate.gap == max(part.gap for part in certificate.parts.values())
    each = zip(certificate.parts.values(), optima.values(), strict=True)
    for part, optimum in (*each, (certificate, sum(optima.values()))):
        assert part.lower_bound <= optimum * (1 + 1e-7) <= part.objective * (1 + 2e-7)
    assert certificate.status == ("optimal" if max_rank > 1 else "rank_limit")
    assert model.verify(sparse.csr_array(SMALL))


@pytest.fixture(scope="module")
def model():
    return Recommender(lam=6, item_to_item=2, max_rank=8).fit(sparse.csr_array(WIDE))


def dense_scores(model, likes=WIDE):
    return model.user_embeddings_ @ model.item_embeddings_.T + likes @ model.item_weights_


def assert_best(table, scores, k):
    found = np.asarray(table["score"])
    np.testing.assert_allclose(found, scores[table["user"], table["item"]], atol=1e-5)
    np.testing.assert_allclose(
        found, -np.sort(-scores[np.unique(table["user"])])[:, :k].ravel(), atol=1e-5
    )


def test_rankings_and_scores_include_the_term(model):
    scores, users = dense_scores(model), np.flatnonzero(WIDE.any(axis=1))
    unseen, some = np.where(WIDE > 0, -np.inf, scores), np.arange(1300) % 7 > 0
    assert_best(model.recommend(users, 5), unseen, 5)
    allowed = model.recommend(users, 5, allow=np.flatnonzero(some))
    assert_best(allowed, np.where(some, unseen, -np.inf), 5)
    pairs = [(user, item) for user in (0, 5) for item in range(1300)]
    assert_best(model.recommend([0, 5], 5, allow=pairs), unseen, 5)
    np.testing.assert_allclose(model.score_pairs(pairs), scores[[0, 5]].ravel(), atol=1e-5)
    counts = WIDE.sum(axis=0)
    discounted = model.recommend(users, 5, popularity_discount=0.5)
    assert_best(discounted, unseen / (1 + counts / counts.mean()) ** 0.5, 5)


def test_evaluate_includes_the_term(model):
    unseen = np.where(WIDE > 0, -np.inf, dense_scores(model))
    measured = model.evaluate([(user, int(unseen[user].argmax())) for user in range(5, 50)], k=1)
    assert (measured["ndcg"], measured["auc"]) == (1, 1)


def test_a_history_brings_its_own_term_and_explain_names_its_items(model):
    plain = Recommender()
    plain._state = replace(model._fitted, terms={})
    history, weights = [(9000, 10), (9000, 20), (5, 20)], model.item_weights_.toarray()
    item, now = int(weights[20].argmax()), WIDE[5].copy()
    now[20] = 1
    for user, liked in ((9000, [10, 20]), (5, np.flatnonzero(now)), (6, np.flatnonzero(WIDE[6]))):
        ours, base = (m.score_pairs([(user, item)], history=history)[0] for m in (model, plain))
        assert ours - base == pytest.approx(weights[liked, item].sum(), abs=1e-5)
        top = model.recommend([user], 1, history=history, allow=[item], exclude_seen=False)
        assert top["score"][0] == pytest.approx(ours, abs=1e-5)
        tables = (m.explain(user, item, reasons=None, history=history) for m in (model, plain))
        with_term, without = (dict(zip(t["name"], t["contribution"], strict=True)) for t in tables)
        added = {name: with_term[name] - without[name] for name in with_term}
        expected = dict.fromkeys(added, 0) | {str(k): weights[k, item] for k in liked}
        assert added == pytest.approx(expected, abs=1e-5)


def test_the_term_serves_alone_at_rank_zero():
    model = Recommender(lam=1e3, item_to_item=1).fit(sparse.csr_array(SMALL))
    scores = SMALL @ model.item_weights_
    assert model.rank_ == 0
    assert_best(model.recommend([0], 2, exclude_seen=False), scores, 2)
    liked = np.flatnonzero(SMALL[0]).tolist()
    visitor = model.recommend(k=1, history=liked, exclude_seen=False)
    assert visitor["score"][0] == pytest.approx(scores[0].max())
    assert model.explain(0, int(scores[0].argmax()))["kind"][0] == "item"


def test_the_file_keeps_the_term_and_update_refits_it(model, tmp_path):
    model.save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    np.testing.assert_array_equal(dense_scores(loaded), dense_scores(model))
    assert loaded.verify(sparse.csr_array(WIDE))
    loaded.update([(600, 1300), (600, 7)])
    assert loaded.item_to_item_ == 2
    assert loaded.item_weights_[7, 1300] > 0


def test_altered_weights_do_not_verify_or_do_not_load(model, tmp_path):
    model.save(tmp_path / "m")
    header, arrays = read_model(tmp_path / "m")

    def altered(name, change):
        key = f"item_weights/{name}"
        write_model(tmp_path / "other", header, {**arrays, key: change(arrays[key])})
        return load(tmp_path / "other")

    assert not altered("data", lambda values: values * 1.01).verify(sparse.csr_array(WIDE))
    for name, change in (
        ("indices", np.flip),
        ("indices", lambda a: a + 1),
        ("data", lambda a: a * np.nan),
    ):
        with pytest.raises(InputError):
            altered(name, change)


def test_auto_takes_the_term_for_many_small_groups_and_only_when_searching():
    random = np.random.default_rng(0)
    groups = [random.choice(100, 2) for _ in range(400)]
    rows = [
        (u, 5 * g + i)
        for u, own in enumerate(groups)
        for g in own
        for i in range(5)
        if random.random() < 0.7
    ]
    searched = Recommender(max_rank=8).fit(rows)
    assert searched.item_to_item_ > 0
    assert searched.path_["item_to_item"][0] == 0
    assert Recommender(lam=5, max_rank=8).fit(rows).item_to_item_ == 0


def test_other_losses_refuse_the_term():
    with pytest.raises(InputError, match="item_to_item needs loss='squared'"):
        Recommender(loss="softmax", lam=1, item_to_item=1).fit(sparse.csr_array(SMALL))

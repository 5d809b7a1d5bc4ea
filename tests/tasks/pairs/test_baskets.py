"""What goes with an item or a cart, and what is like an item."""

import numpy as np
import polars as pl
import pytest
from fitted_models import pairs

from coembed import DataWarning, Recommender

# Everyone buys everything, but an order is for breakfast or for the garden.
ORDERS = pl.DataFrame(
    [
        (f"u{user}", item, f"{user}-{order}")
        for user in range(6)
        for order, items in enumerate([["tea", "jam", "bun"], ["hose", "rake"], ["ale"]])
        for item in items
    ]
    + [("u0", "pie", "0-3")],
    ["user", "item", "order"],
    orient="row",
)


def test_orders_say_what_goes_together_where_users_cannot():
    model = Recommender(lam=0.5, basket="order").fit(ORDERS)
    table = model.bought_together(["hose", "tea", "pie"], k=2)
    assert table.columns == ["item", "other", "rank", "score"]
    assert table["other"][0] == "rake" and set(table["other"][2:4]) == {"bun", "jam"}
    assert table["score"][4] > 0  # No order has it with another item, so the embeddings answer.
    cart = model.complete_basket(["tea", "jam"])
    assert cart["item"][0] == "bun" and cart["item"][-1] == "pie"  # Popularity breaks the ties.


def test_without_orders_a_cart_is_a_history_and_its_user_adds_a_share():
    model = Recommender(lam=4, item_to_item=1).fit(pairs())
    cart, everything = model.item_ids_[:2].tolist(), len(model.item_ids_)
    alone = model.complete_basket(cart, everything)
    assert alone.equals(model.recommend(history=cart, k=everything).drop("user"))
    personal, alone = model.complete_basket(cart, everything, user="u1"), alone.sort("item")
    added = personal.sort("item")["score"] - alone["score"]
    own = model.score_pairs([("u1", item) for item in alone["item"]])
    assert np.corrcoef(added, own)[0, 1] > 0.9999
    with pytest.warns(DataWarning, match="Unknown"):
        assert model.complete_basket(cart, everything, user="x").sort("item").equals(alone)
        unknown = model.complete_basket(["x"], user="u1")
    assert unknown.equals(model.recommend("u1", exclude_seen=False).drop("user"))


@pytest.mark.parametrize("lam", [4, 1e4], ids=["with embeddings", "rank 0"])
def test_similarity_is_the_mean_of_the_cosine_and_the_scaled_weight(lam):
    model = Recommender(lam=lam, item_to_item=1).fit(pairs())
    weights, points = model.item_weights_.toarray(), model.item_embeddings_
    expected = weights / np.sqrt(np.outer(abs(weights).max(axis=1), abs(weights).max(axis=0)))
    assert (model.rank_ == 0) == (lam > 4)
    if model.rank_:
        units = points / np.linalg.norm(points, axis=1)[:, None]
        expected = (expected + units @ units.T) / 2
    np.fill_diagonal(expected, -np.inf)
    scores = model.similar_items(k=5)["score"].to_numpy().reshape(-1, 5)
    np.testing.assert_allclose(scores, -np.sort(-expected)[:, :5], atol=1e-5)

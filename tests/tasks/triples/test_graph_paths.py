"""A link predictor with paths, as its users see it: with relations, and within one plain set."""

from copy import copy

import numpy as np
import polars as pl
import pytest
from fitted_models import rough
from scipy import sparse

from coembed import InputError, LinkPredictor, NotOptimalWarning, load, load_predictor
from coembed.storage.model_file import read_model, write_model
from coembed.tasks.pairs import settings
from coembed.training import memory

COLUMNS = ["source", "relation", "target"]


def family(k):
    """Three generations, which no other family is linked to."""
    a, b, c, d = (f"{name}{k}" for name in ("gran", "mum", "kid", "aunt"))
    parents = [(a, "parent", b), (a, "parent", d), (b, "parent", c)]
    return [*parents, (d, "sibling", b), (c, "niece", d), (a, "grandparent", c)]


FACTS = pl.DataFrame([fact for k in range(34) for fact in family(k)], COLUMNS, orient="row")
TEST = FACTS.filter(relation="grandparent")[:10]
TRAIN = FACTS.join(TEST, on=COLUMNS, how="anti", maintain_order="left")
# Groups of six, in which most know each other.
PAIRS = [(6 * g + a, 6 * g + b) for g in range(30) for a in range(6) for b in range(a)]
HIDDEN, LINKS = PAIRS[::8], [pair for k, pair in enumerate(PAIRS) if k % 8]


@pytest.fixture(scope="module")
def graph():
    return LinkPredictor().fit(TRAIN)


@pytest.fixture(scope="module", params=["symmetric", "same_entities"])
def plain(request):
    arguments = {"lam": 2, "loss": "squared", "paths": 3, request.param: True}
    return LinkPredictor(**arguments).fit(LINKS)


def test_paths_find_what_low_rank_alone_cannot(graph):
    assert (graph.paths_, graph.penalty_, graph.loss_) == (3, "unfolding", "squared")
    assert graph.certificate_.status == "optimal"
    assert list(graph.certificate_.parts) == ["low_rank", "paths"]
    assert graph.evaluate(TEST)["mrr"] == 1
    assert graph.path_.filter(paths=0)["score"].max() < 0.5 < graph.path_["score"].max()
    assert graph.query(FACTS).all()
    assert not graph.query(TEST.with_columns(pl.col("target").reverse())).any()


@pytest.mark.parametrize("fact", [TEST.row(0), TRAIN.row(0), ("kid1", "parent", "kid1")])
def test_an_explanation_adds_up_to_the_score(graph, fact):
    for reasons in (1, None):
        table = graph.explain(*fact, reasons=reasons)
        assert table["contribution"].sum() == pytest.approx(graph.score_pairs([fact])[0], abs=1e-4)


def test_an_explanation_names_each_path_with_an_instance(graph):
    paths = graph.explain("gran0", "grandparent", "kid0", reasons=None).filter(kind="path")
    wanted = "source -parent-> x -parent-> target", 1, "gran0 -parent-> mum0 -parent-> kid0"
    assert wanted in paths.select("name", "n_paths", "instance").rows()
    assert "gran0 -parent-> aunt0 <-niece- kid0" in paths["instance"]


def test_an_update_serves_new_entities_and_relations(graph, tmp_path):
    graph.save(tmp_path / "m")
    new = [*family("new")[:-1], ("kidnew", "admires", "gran3")]
    model = load(tmp_path / "m").update(new)
    assert model.rank([("grannew", "grandparent")], k=1)["target"].to_list() == ["kidnew"]
    assert model.certificate_.status == "optimal"
    assert model.verify([*new, *TRAIN.rows()][::-1])


def test_a_late_update_keeps_the_paths_that_it_had(graph):
    rest = TRAIN.filter(pl.col("relation") != "niece")  # So the relations are numbered anew.
    model = copy(graph).set_params(max_time=0)
    with pytest.warns(NotOptimalWarning):
        model.update(rest, replace=True)
    assert model.evaluate(TEST)["mrr"] == 1
    assert model.verify(rest)


def test_a_fact_with_an_unknown_entity_is_a_miss_on_both_sides(graph):
    result = graph.evaluate([*TEST.rows(), ("stranger", "parent", "mum0")])
    assert result["mrr"] == pytest.approx(10 / 11)


def altered(path, name):
    header, arrays = read_model(path)
    write_model(path, header, arrays | {name: arrays[name] * 1.5})
    return load(path)


def test_a_saved_graph_answers_alike_and_verifies(graph, tmp_path):
    graph.save(path := tmp_path / "m")
    predictor = load_predictor(path)
    assert predictor.rank(k=2).equals(graph.rank(k=2))
    assert predictor.explain(*TEST.row(0)).equals(graph.explain(*TEST.row(0)))
    assert predictor.verify(TRAIN)
    assert not predictor.verify(FACTS)
    assert not altered(path, "paths/weights").verify(TRAIN)


@pytest.mark.parametrize("name", ["types", "starts", "mix", "prior_weights"])
def test_a_file_with_unsound_paths_is_refused(graph, tmp_path, name):
    graph.save(path := tmp_path / "m")
    header, arrays = read_model(path)
    own = arrays[f"paths/{name}"]
    write_model(
        path,
        header,
        arrays | {f"paths/{name}": own[1:] if own.ndim > 1 and name != "types" else own + 9},
    )
    with pytest.raises(InputError, match="damaged"):
        load(path)


def test_a_numeric_lam_has_paths_only_if_they_are_asked_for():
    alone = LinkPredictor(lam=1, penalty="unfolding").fit(TRAIN)
    assert (alone.paths_, list(alone.certificate_.parts)) == (0, ["low_rank"])
    assert alone.explain(*TRAIN.row(0))["name"].to_list() == ["low rank"]
    short = LinkPredictor(lam=1, penalty="unfolding", paths=2).fit(TRAIN)
    assert short.certificate_.parts["low_rank"] == alone.certificate_
    names = short.explain(*TEST.row(0), reasons=None).filter(kind="path")["name"]
    assert len(names) and not names.str.contains(" y ").any()
    assert short.verify(TRAIN)


def test_bad_input_gets_a_cause_and_a_remedy(graph, monkeypatch):
    with pytest.raises(InputError, match="relation 'uncle' is unknown"):
        graph.explain("gran0", "uncle", "kid0")
    with pytest.raises(InputError, match="'relation': 'uncle'"):
        copy(graph).set_params(unknown="error").rank([("gran0", "uncle")])
    with pytest.raises(InputError, match="source, relation, target"):
        graph.explain("gran0", "kid0")
    with pytest.raises(InputError, match="paths=4"):
        LinkPredictor(paths=4).fit(TRAIN)
    with pytest.raises(InputError, match="--same-entities"):
        LinkPredictor(paths=2).fit(LINKS)
    with pytest.raises(InputError, match="unlisted='negative'"):
        LinkPredictor(paths=2).fit(TRAIN, np.arange(len(TRAIN)) % 2)
    with pytest.raises(InputError, match="loss='softmax'"):
        LinkPredictor(penalty="unfolding", loss="softmax").fit(TRAIN)
    monkeypatch.setattr(memory, "_machine_bytes", lambda: 1e9)
    with pytest.raises(InputError, match=r"needs about 2\.\d GB.*paths=0"):
        LinkPredictor(paths=3).fit({name: [f"{name}{k}" for k in range(4000)] for name in COLUMNS})


def test_a_plain_graph_has_one_score_for_a_pair(plain):
    assert list(plain.certificate_.parts) == ["low_rank", "paths"]
    assert plain.evaluate(HIDDEN)["auc"] > 0.98
    for side, ids in (("target", [1, 7]), ("source", [0, 6])):
        table = plain.rank(ids, k=3, side=side)
        scores = plain.score_pairs(table.select("source", "target"))
        assert scores == pytest.approx(table["score"].to_numpy(), abs=1e-5)
    everyone = plain.rank(k=999, exclude_seen=False)
    assert 0 < len(plain.predict()) == (everyone["score"] > 0).sum()
    if plain.symmetric:
        assert plain.score_pairs(HIDDEN) == pytest.approx(
            plain.score_pairs(np.fliplr(HIDDEN)), abs=1e-5
        )


def test_a_plain_graph_is_explained_saved_verified_and_updated(plain, tmp_path):
    table = plain.explain(1, 0, reasons=None)
    assert table["contribution"].sum() == pytest.approx(plain.score_pairs([(1, 0)])[0], abs=1e-5)
    assert table.filter(kind="path")["instance"].str.contains(r"^1 .* 0$").all()
    assert ("source - x - target" if plain.symmetric else "source <- x -> target") in table["name"]
    plain.save(path := tmp_path / "m")
    assert load_predictor(path).rank(k=2).equals(plain.rank(k=2))
    new = [(999, k) for k in range(5)]
    model = load(path).update(new)
    assert model.verify(LINKS + new)
    assert model.rank(999, k=1)["target"].to_list() == [5]
    assert "scores of paths" in altered(path, "paths/evidence/data").verify(LINKS).reason


def test_auto_keeps_the_paths_of_a_plain_graph_if_they_help():
    ring = [(k, (k + step) % 300) for k in range(300) for step in (1, 2, 3)]
    model = LinkPredictor(symmetric=True, loss="squared", confidence=4, max_rank=4)
    rough(model, [pair for k, pair in enumerate(ring) if k % 10])
    assert model.paths_ == 3
    assert model.query(ring[::10]).mean() > 0.7


def test_very_many_pairs_get_the_squared_loss():
    size = 10_001
    assert size**2 > settings._MOST_VISITED
    ring = sparse.eye_array(size, k=1, format="csr") + sparse.csr_array(
        ([1.0] * 99, ([0] * 99, range(2, 101))), (size, size)
    )
    model = LinkPredictor(lam=10, same_entities=True).fit(ring)
    assert (model.loss_, model.certificate_.status) == ("squared", "optimal")

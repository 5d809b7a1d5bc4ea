"""The link predictor on facts with relations."""

import numpy as np
import polars as pl
import pytest
from fitted_models import rough

from coembed import DataWarning, InputError, LinkPredictor

PEOPLE = [f"p{k}" for k in range(12)]
FACTS = pl.DataFrame(
    [(f"p{a}", f"r{(a - b) % 3}", f"p{b}") for a in range(12) for b in range(12) if a != b],
    ["source", "relation", "target"],
    orient="row",
).sample(fraction=1, shuffle=True, seed=0)
TEST, VALID, TRAIN = FACTS[:15], FACTS[15:30], FACTS[30:]


@pytest.fixture(scope="module")
def model():
    return LinkPredictor(lam=1, penalty="pairwise").fit(TRAIN)


def every_score(model, query, side):
    table = model.rank([query], k=99, side=side, exclude_seen=False)
    return dict(table.select(side, "score").rows())


def plain_ranks(model, known):
    ranks = []
    for source, relation, target in TEST.rows():
        for side, query, answer in (
            ("target", (source, relation), target),
            ("source", (relation, target), source),
        ):
            scores = every_score(model, query, side)
            facts = {who: (*query, who) if side == "target" else (who, *query) for who in PEOPLE}
            rivals = np.array([scores[who] for who in PEOPLE if facts[who] not in known])
            ranks.append(1 + np.sum(rivals > scores[answer]) + np.sum(rivals == scores[answer]) / 2)
    return np.array(ranks)


@pytest.mark.parametrize(
    ("arguments", "known", "words"),
    [
        ({}, [TEST, TRAIN], ["test", "training"]),
        ({"known": VALID}, [FACTS], ["test", "training", "known"]),
        ({"exclude_seen": False}, [TEST], ["test"]),
    ],
)
def test_filtered_ranks_match_plain_python(model, arguments, known, words):
    ranks, result = plain_ranks(model, pl.concat(known).rows()), model.evaluate(TEST, **arguments)
    assert result["filter"] == words
    assert result["mrr"] == pytest.approx(np.mean(1 / ranks))
    assert result["hits@3"] == pytest.approx(np.mean(ranks <= 3))


def test_a_model_that_ties_everything_gains_nothing_by_it():
    with pytest.warns(DataWarning, match="rank 0"):
        flat = LinkPredictor(lam=1e6, penalty="pairwise", standardize=False).fit(TRAIN)
    result = flat.evaluate(TEST, known=VALID)
    assert result["mrr"] == pytest.approx(np.mean(1 / plain_ranks(flat, FACTS.rows())))
    assert (result["hits@1"], result["auc"]) == (0, 0.5)


def test_the_race_picks_a_tensor_and_finds_the_missing_facts():
    model = rough(LinkPredictor(validation=VALID, frequency_exponent=0), TRAIN)
    assert model.penalty_ in ("overlapped", "nuclear", "latent")
    assert model.loss_ in ("logistic", "softmax")
    assert model.evaluate(TEST, known=VALID)["mrr"] > 0.8
    wrong = TEST.with_columns(pl.col("relation").replace(["r0", "r1", "r2"], ["r1", "r2", "r0"]))
    assert model.query(TEST).mean() > 0.7 > 0.1 > model.query(wrong).mean()


def test_the_three_answers_agree(model):
    scores = every_score(model, ("p0", "r1"), "target")
    asked = [("p0", "r1", who) for who in scores]
    assert model.score_pairs(asked) == pytest.approx([*scores.values()], abs=1e-5)
    linked = {who for who, yes in zip(scores, model.query(asked), strict=True) if yes}
    assert set(model.predict([("p0", "r1")])["target"]) == linked
    seen = set(TRAIN.filter(relation="r1", target="p0")["source"])
    assert set(model.rank([("r1", "p0")], k=99, side="source")["source"]) == set(PEOPLE) - seen


def test_a_headerless_file_is_head_relation_tail(model, write):
    text = TRAIN.write_csv(separator="\t", include_header=False)
    read = LinkPredictor(lam=1, penalty="pairwise").fit(write(text, "train.txt"))
    assert read.certificate_ == model.certificate_
    with pytest.raises(InputError, match="--relation"):
        LinkPredictor(lam=1, relation=1).fit(write(text.replace("\n", "\tx\n"), "spare.txt"))


def test_unknown_ids_get_no_and_count_as_misses(model):
    with pytest.warns(DataWarning, match="stranger"):
        assert not model.query([("stranger", "r0", "p1"), ("p1", "r0", "stranger")]).any()
    odd = pl.DataFrame([("stranger", "r0", "other")], TEST.columns, orient="row")
    plain, result = model.evaluate(TEST), model.evaluate(pl.concat([TEST, odd]))
    assert result["n_unknown_rows"] == 1
    assert result["mrr"] == pytest.approx(plain["mrr"] * 15 / 16)


def test_a_new_entity_is_scored_from_its_features():
    families = {"id": PEOPLE, "family": [f"f{k % 3}" for k in range(12)]}
    model = LinkPredictor(lam=0.3, penalty="latent").fit(TRAIN, source_features=families)
    new = {"id": ["baby"], "family": ["f1"]}
    top = model.rank([("baby", "r1")], k=4, source_features=new)
    assert set(top["target"]) == {"p0", "p3", "p6", "p9"}


def test_marked_negatives_are_the_only_ones():
    wrong = TRAIN.with_columns(pl.col("relation").replace(["r0", "r1", "r2"], ["r1", "r2", "r0"]))
    table = pl.concat([TRAIN.with_columns(label=1), wrong.with_columns(label=0)])
    model = LinkPredictor(lam=0.1, penalty="overlapped").fit(table)
    assert (model.query(table) == table["label"].to_numpy()).mean() > 0.95
    assert model.query(TEST).mean() > 0.8
    assert model.verify(table)


def test_an_unknown_relation_is_never_passed_over_in_silence():
    facts = [(f"a{k}", "parent of", f"b{k}") for k in range(9)]
    model, odd = LinkPredictor(penalty="unfolding", lam=1).fit(facts), [("a1", "parnet of", "b1")]
    for rule in "allow", "block":
        with pytest.warns(DataWarning, match=f"{rule} names unknown values of 'relation': 'parnet"):
            model.rank([("a1", "parent of")], **{rule: odd})
    with pytest.warns(DataWarning, match="block names unknown values of 'source': 'a99'"):
        model.rank([("a1", "parent of")], block=[("a99", "parent of", "b1")])
    for measure in model.evaluate, model.score:
        with pytest.warns(DataWarning, match="'parnet of'. Their facts count as misses"):
            measure([*odd, ("a1", "parent of", "b2")])
    table = pl.DataFrame(facts, ["source", "relation", "target"], orient="row")
    with pytest.warns(DataWarning, match="no relations, so 'relation' is not used"):
        LinkPredictor(lam=0.1).fit(table.drop("relation")).score_pairs(table)
    LinkPredictor(lam=0.1, relation=False).fit(table).score_pairs(table)


def test_faulty_features_of_a_graph_are_refused_in_words():
    facts = [(f"a{k}", "parent of", f"b{k}") for k in range(9)]
    first, second = ({"id": [f"a{k}" for k in range(9)], "x": np.arange(9.0) * n} for n in (1, 2))
    with pytest.raises(InputError, match="Give source_features alone"):
        LinkPredictor(lam=1).fit(facts, source_features=first, target_features=second)
    with pytest.raises(InputError, match="feature_types names 1"):
        LinkPredictor(lam=1, feature_types={1: "number"}).fit(facts, source_features=first)

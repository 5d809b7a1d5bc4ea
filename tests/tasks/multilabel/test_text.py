"""Tagging texts, as a user does."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import f1_score

from coembed import DataWarning, InputError, MultiLabelClassifier, load, load_predictor
from coembed.cli.main import run
from coembed.tables.ngrams import Ngrams

WORDS = {"food": "soup bread cheese", "sport": "goal match team", "travel": "train hotel beach"}
FILLERS = ["the", "a", "we", "saw", "liked", "today", "very", "good"]


def articles(n_rows, seed=0):
    random, texts, tags = np.random.default_rng(seed), [], []
    for _ in range(n_rows):
        tags.append(sorted({*random.choice(list(WORDS), 2, p=[0.6, 0.3, 0.1]).tolist()}))
        own = [random.choice(WORDS[tag].split()) for tag in tags[-1]]
        texts.append(" ".join(random.permutation([*own, *random.choice(FILLERS, 4)])))
    return texts, tags


TEXTS, TAGS = articles(120)


@pytest.fixture(scope="module")
def model():
    return MultiLabelClassifier().fit([*TEXTS, "", None], [*TAGS, ["food"], []])


def test_texts_are_tagged_and_certified(model):
    assert model.certificate_.status == "optimal" and model.per_label_
    assert model.decision_ == "micro_f1"
    assert model.evaluate(*articles(100, seed=1))["f1_macro"] > 0.95
    misspelt = model.predict_labels(["Very good CHEEESE", "we saw hotels"], k=1)
    assert misspelt["label"].to_list() == ["food", "travel"]


@pytest.mark.parametrize("kind", [iter, np.array, pl.Series, pd.Series])
def test_every_container_of_texts_gives_the_same_fit(kind):
    own, plain = (MultiLabelClassifier(lam=1).fit(each, TAGS) for each in (kind(TEXTS), TEXTS))
    assert own.certificate_ == plain.certificate_
    assert np.array_equal(own.predict_proba(kind(TEXTS)), plain.predict_proba(TEXTS))
    assert isinstance(
        own.predict_labels(TEXTS), pd.DataFrame if kind is pd.Series else pl.DataFrame
    )


def test_an_empty_text_keeps_its_row_and_gets_the_base_rates(model):
    rates = [(sum(name in tags for tags in TAGS) + (name == "food")) / 122 for name in WORDS]
    chances = model.predict_proba(["", "soup", None, " \n", "zzz"])
    np.testing.assert_allclose(chances[[0, 2, 3, 4]], [rates] * 4)
    assert chances[1, 0] > 0.9
    assert model.explain("", "food").rows() == [
        ("other", "base", model.decision_function([""])[0, 0])
    ]


@pytest.mark.parametrize(
    ("first", "second", "asked"),
    [
        ("今天天气很好", "这家餐厅很难吃", "明天天气怎么样"),
        ("วันนี้อากาศดีมาก", "ร้านนี้อาหารอร่อย", "พรุ่งนี้อากาศร้อน"),
        ("Прекрасная погода", "Ужасный ресторан", "жду погоды"),
        ("मौसम अच्छा है", "खाना खराब था", "कल का मौसम"),
        ("الطقس جميل", "المطعم سيء", "طقس"),
        ("😀🎉", "😡", "🎉"),
    ],
)
def test_any_script_is_read(first, second, asked):
    model = MultiLabelClassifier(lam=1).fit([first, second] * 3, ["a", "b"] * 3)
    assert model.predict_proba([asked])[0, 0] > 0.55
    assert model.explain(asked, "a")["name"][0].replace(" ", "") in asked


def test_terms_are_words_pairs_and_character_ngrams():
    cells = pl.Series(["It's ok ok!", "", "ok"])
    ngrams = Ngrams.of(cells)
    row = dict(zip(ngrams.terms, ngrams.encode(cells).toarray()[0], strict=True))
    words = {term: value for term, value in row.items() if term[0] != " "}
    rare, usual = 1 + np.log(4 / 2), (1 + np.log(2)) * (1 + np.log(4 / 3))
    expected = dict.fromkeys(["it's", "!", "it's ok", "ok ok", "ok !"], rare) | {"ok": usual}
    length = np.sqrt(2 * sum(value**2 for value in expected.values()))
    assert words == pytest.approx({term: value / length for term, value in expected.items()})
    assert {" <o", " ok", " k>", " <ok", " ok>", " <ok>", " <it's"} <= row.keys()
    assert np.linalg.norm(ngrams.encode(cells).toarray(), axis=1) == pytest.approx([1, 0, 1])
    assert Ngrams.of(cells.reverse()).terms == ngrams.terms


def test_explain_names_the_word_and_adds_up(model):
    text = "we liked the cheeses, the train and the team today"
    margin = model.decision_function([text])[0, 0]
    few, every = (model.explain(text, "food", reasons=n) for n in (2, None))
    assert few["name"].to_list()[::2] == ["cheeses", "everything else"] and len(few) == 4
    assert set(every["kind"]) == {"word", "pair", "other"}
    assert [t["contribution"].sum() for t in (few, every)] == pytest.approx([margin] * 2)
    assert every.row(-1) == pytest.approx(model.explain("soup", "food").row(-1))


@pytest.mark.parametrize("arguments", [{}, {"kernel": "rbf"}, {"geometry": "distance"}])
def test_explain_serves_a_table_under_any_score_model(arguments):
    random = np.random.default_rng(0)
    sizes, colours = random.normal(size=(60, 2)), random.choice(["red", "blue"], 60)
    table = pd.DataFrame({"size": sizes[:, 0], "noise": sizes[:, 1], "colour": colours})
    labels = np.column_stack([sizes[:, 0] > 0, colours == "red"])
    model = MultiLabelClassifier(lam=0.3, tol=0.01, **arguments).fit(table, labels)
    rows = [{"size": 1.5, "noise": 0.5, "colour": "red"}, {"size": 0, "noise": 0, "colour": "blue"}]
    found, other = (model.explain(row, 0, reasons=None) for row in (rows[0], pd.Series(rows[1])))
    assert found["name"][0] == "size" and "colour=red" in set(found["name"])
    assert found["contribution"].sum() == pytest.approx(model.decision_function(rows)[0, 0])
    assert found["contribution"].iloc[-1] == pytest.approx(other["contribution"].iloc[-1])


def test_vectors_serve_alone_or_beside_the_text(tmp_path):
    random = np.random.default_rng(0)
    urgent = random.random(120) < 0.5
    vectors = (random.normal(size=(120, 24)) + urgent[:, None]).astype(np.float32)
    tags = [own + ["urgent"] * int(flag) for own, flag in zip(TAGS, urgent, strict=True)]
    table = pl.DataFrame({"text": TEXTS, "vector": vectors})
    MultiLabelClassifier(lam=1, per_label=True).fit(table, tags).save(tmp_path / "m")
    model, frame = load(tmp_path / "m"), pd.DataFrame({"text": TEXTS, "vector": list(vectors)})
    assert model.score(frame, tags) > 0.95
    assert model.verify(frame, tags)
    assert model.explain({"text": "soup", "vector": [2.0] * 24}, "urgent")["name"][0] == "vector"
    assert model.update(frame[:5], tags[:5]).certificate_.status == "optimal"
    alone = MultiLabelClassifier(lam=1).fit(table.select("vector"), urgent)
    assert alone.score(frame, urgent) > 0.95
    with pytest.raises(InputError, match=r"row 0.*has 3 entries, and others have 24"):
        model.predict([{"text": "soup", "vector": [0.1, 0.2, 0.3]}])


def test_it_is_saved_verified_and_updated(model, tmp_path):
    model.save(path := tmp_path / "m")
    for opened in (load_predictor(path), loaded := load(path)):
        assert opened.predict_labels(TEXTS).equals(model.predict_labels(TEXTS))
        assert opened.explain(TEXTS[0], "food").equals(model.explain(TEXTS[0], "food"))
    texts, tags = [*TEXTS, "", None], [*TAGS, ["food"], []]
    assert loaded.verify(texts[::-1], tags[::-1])
    assert not loaded.verify(["soup", *texts[1:]], tags)
    new = [f"{filler} violin" for filler in FILLERS]
    loaded.update(new, [["music"]] * 8)
    assert loaded.predict_labels(["a violin"])["label"].to_list() == ["music"]
    assert loaded.thresholds_[[0, 2, 3]].tolist() == model.thresholds_.tolist()
    assert loaded.verify(texts + new, tags + [["music"]] * 8)


@pytest.mark.parametrize("per_label", [False, True])
def test_each_decision_is_best_by_its_own_measure(per_label):
    random = np.random.default_rng(0)
    rows = random.normal(size=(6000, 4))
    labels = (rows + random.logistic(size=rows.shape) > [1, 2, 3.5, 4]).astype(int)
    found = {}
    for decision in ("auto", "micro_f1", "macro_f1"):
        model = MultiLabelClassifier(lam=1, decision=decision, per_label=per_label)
        chosen = model.fit(rows[:2000], labels[:2000]).predict(rows[2000:])
        assert np.array_equal(chosen, model.predict_proba(rows[2000:]) > model.thresholds_)
        assert len(model.predict_labels(rows[2000:])) == chosen.sum()
        found[model.decision_] = result = model.evaluate(rows[2000:], labels[2000:])
        assert result["f1_macro"] == pytest.approx(f1_score(labels[2000:], chosen, average="macro"))
    assert min(found, key=lambda name: found[name]["hamming"]) == "hamming"
    assert max(found, key=lambda name: found[name]["f1_micro"]) == "micro_f1"
    assert max(found, key=lambda name: found[name]["f1_macro"]) == "macro_f1"


def test_macro_f1_favours_a_rare_class_and_needs_some_rows():
    random = np.random.default_rng(0)
    labels = random.choice(3, 4000, p=[0.9, 0.05, 0.05])
    rows = random.normal(size=(4000, 3)) + np.eye(3)[labels]
    scores = [
        MultiLabelClassifier(lam=1, decision=decision)
        .fit(rows[:2000], labels[:2000])
        .evaluate(rows[2000:], labels[2000:])["f1_macro"]
        for decision in ("micro_f1", "macro_f1")
    ]
    assert scores[1] > scores[0] + 0.03
    with pytest.warns(DataWarning, match="too few rows to tune"):
        model = MultiLabelClassifier(lam=1, decision="macro_f1").fit(TEXTS[:9], TAGS[:9])
    assert model.decision_ == "hamming"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: MultiLabelClassifier().fit(TEXTS, TAGS[1:]), "X has 120 rows and Y has 119"),
        (lambda m: MultiLabelClassifier().fit(["a", 3], ["x", "y"]), "row 1.*of type int"),
        (lambda m: MultiLabelClassifier().fit(["", " "], ["x", "y"]), "every text is empty"),
        (lambda m: MultiLabelClassifier().fit(TEXTS), "Give Y"),
        (lambda m: MultiLabelClassifier().fit(TEXTS, [[]] * 120), "nothing to learn"),
        (lambda m: m.predict("some soup " * 99), "no file.*texts in a list"),
        (lambda m: m.explain("soup", "fod"), "'fod' is not a label"),
        (lambda m: m.explain(TEXTS[:2], "food"), "one row and one label"),
        (lambda m: m.explain("soup", "food", reasons=0), "reasons=0"),
        (
            lambda m: MultiLabelClassifier(lam=1).fit([[0], [1]], [0, 1]).predict(["a"]),
            "not fitted on",
        ),
    ],
)
def test_what_cannot_be_used_is_named(model, call, message):
    with pytest.raises(InputError, match=message):
        call(model)


@pytest.mark.parametrize(("column", "mark"), [("labels", ","), ("topics", "|")])
def test_the_command_takes_a_csv_with_no_options(column, mark, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"review": TEXTS, column: map(mark.join, TAGS)}).write_csv("data.csv")
    assert run(["fit", "multilabel", "data.csv", "-o", "m"]) == 0
    printed = capsys.readouterr()
    assert "optimal" in printed.out and f"3 labels, in {column}, split at '{mark}'" in printed.err
    assert run(["verify", "m", "data.csv"]) == run(["evaluate", "m", "data.csv"]) == 0
    assert "psp@5" in capsys.readouterr().out
    assert run(["predict", "m", "--text", "good soup", "--text", "a hotel", "-k", "1"]) == 0
    assert [line[:8] for line in capsys.readouterr().out.split()[1:]] == ["0,food,1", "1,travel"]
    assert load("m").predict_labels(["a goal"], k=1)["label"].to_list() == ["sport"]
    pl.DataFrame({"review": ["good soup"]}).write_csv("one.csv")
    for row in ("good soup", "one.csv"):
        assert run(["explain", "m", row, "food", "--reasons", "1"]) == 0
        assert capsys.readouterr().out.split()[1].startswith("word,soup,")
    assert run(["explain", "m", "soup " * 99, "food", "-o", "why.csv"]) == 0
    assert run(["explain", "m", "good", "soup", "food"]) == 2


@pytest.mark.parametrize(
    ("texts", "labels", "arguments"),
    [
        (TEXTS, [" ".join(tags) for tags in TAGS], {"label_separator": " "}),
        (TEXTS, ["".join(f"<{tag}>" for tag in tags) for tags in TAGS], {}),
        (TEXTS[:30] * 4, TAGS[:30] * 4, {}),
        ([" ".join(text.split()[:2]) for text in TEXTS], TAGS, {}),
    ],
)
def test_a_column_of_text_is_known_in_spite_of_separators_repeats_or_brevity(
    texts, labels, arguments
):
    model = MultiLabelClassifier(lam=1, per_label=True, **arguments)
    model.fit(pl.DataFrame({"said": texts, "tags": labels}))
    assert (model.feature_types_, model.classes_.tolist()) == ({"said": "text"}, list(WORDS))


def test_gaps_joined_labels_and_other_containers_are_read(model, tmp_path):
    plain = MultiLabelClassifier(lam=1).fit(["", *TEXTS[1:]], [[], *TAGS[1:]]).certificate_
    texts = pd.Series([None, *TEXTS[1:]], dtype="string", name="body")
    joined = ["", *map(";".join, TAGS[1:])]
    column = np.array(["", *TEXTS[1:]])[:, None]
    for rows, labels in [(texts.array, [None, *TAGS[1:]]), (column, joined), (texts, joined)]:
        assert (own := MultiLabelClassifier(lam=1).fit(rows, labels)).certificate_ == plain
    assert own.feature_types_ == {"body": "text"}
    (tmp_path / "new.txt").write_text("soup, please\n\nthe train\n")
    expected = model.predict_proba(["soup, please", "", "the train"])
    assert np.array_equal(model.predict_proba(tmp_path / "new.txt"), expected)
    with pytest.raises(InputError, match=r"row 0.*'food' is no list"):
        MultiLabelClassifier(lam=1).fit(TEXTS, ["food", *TAGS[1:]])


def test_quantised_vectors_are_vectors():
    vectors = np.random.default_rng(0).integers(-9, 9, (120, 8), np.int8)
    table = pd.DataFrame({"v": [None] * 30 + list(vectors[30:])})
    kinds = MultiLabelClassifier(lam=1).fit(table, TAGS).feature_types_
    assert kinds == {f"v[{k}]": "number" for k in range(8)}
    assert MultiLabelClassifier(lam=1, feature_types=kinds).fit(table, TAGS).feature_types_ == kinds
    assert MultiLabelClassifier(lam=1).fit(pd.Series(list(vectors)), TAGS).n_features_in_ == 8


def test_two_classes_are_explained_by_their_log_odds():
    model = MultiLabelClassifier(lam=1).fit(TEXTS, ["yes" if "soup" in t else "no" for t in TEXTS])
    sums = [model.explain("a soup", label)["contribution"].sum() for label in ("yes", "no")]
    assert sums == pytest.approx(model.decision_function(["a soup"]) * [1, -1])


def test_repeated_texts_and_an_unknown_label_do_not_mislead_the_search():
    labels = (np.random.default_rng(0).random((60, 3)) < 0.3) * [1, 1, np.nan]
    texts = [f"{text} w{k}x{k}" for k, text in enumerate(TEXTS[:60])]
    model = MultiLabelClassifier().fit(texts * 3, np.tile(labels, (3, 1)))
    chances = model.predict_proba(TEXTS[60:])
    assert chances[:, :2].std() < 0.15  # The labels are noise.
    assert np.isfinite(chances).all()
    own = MultiLabelClassifier(lam=1).fit(texts, labels)
    assert own.predict_proba(TEXTS[60:])[:, 2].max() < 0.01


def test_the_baseline_gets_the_thresholds_too(model):
    result = model.evaluate(TEXTS, TAGS)["baseline"]
    usual = np.broadcast_to(model.predict([""]), (120, 3))
    truth = [[name in tags for name in WORDS] for tags in TAGS]
    assert result["f1_micro"] == pytest.approx(f1_score(truth, usual, average="micro"))

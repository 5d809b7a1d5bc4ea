"""A mapped model answers as its estimator does, and single questions as batches do."""

import mmap
import subprocess
import sys
import warnings
import zipfile
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fitted_models import pairs, rough
from polars.testing import assert_frame_equal
from released import MODELS, fitted_attributes, promised

from coembed import DataWarning, InputError, Recommender, load, load_predictor
from coembed.estimators.loading import single_answers_of
from coembed.storage.model_file import read_model, write_model

LIKES = pairs()
NUMBERED = LIKES.select(pl.all().rank("dense").cast(pl.Int32))
RATED = LIKES.with_columns(rating=pl.int_range(pl.len()) % 5 + 1)
USERS = LIKES.select(pl.col("user").unique().sort()).with_columns(age=pl.int_range(pl.len()) % 7)
ORDERS = pl.concat([NUMBERED, NUMBERED.gather_every(3)]).with_columns(time=pl.int_range(pl.len()))
ORDERS = ORDERS.with_columns(order=pl.col("time") // 4 * 100 + pl.col("user"))
FITS = {
    "plain": lambda: Recommender(lam=4, frequency_exponent=0.5, confidence=3).fit(LIKES),
    "term": lambda: Recommender(lam=4, item_to_item=0.5).fit(NUMBERED),
    "rank 0": lambda: Recommender(lam=1e4, item_to_item=1).fit(LIKES),
    "dislikes": lambda: Recommender(
        lam=4, item_to_item=1, value="rating", positive_threshold=3
    ).fit(RATED),
    "log": lambda: Recommender(
        lam=4, item_to_item=1, basket="order", sequential=True, repeats=True
    ).fit(ORDERS),
    "features": lambda: Recommender(lam=4, feature_weight=0.5).fit(LIKES, user_features=USERS),
    "distance": lambda: rough(
        Recommender(lam=2, loss="softmax", geometry="distance", max_rank=3, tol=0.1), LIKES
    ),
}


@cache
def fitted(name):
    return FITS[name]()


@pytest.fixture(params=FITS)
def both(request, tmp_path):
    fitted(request.param).save(tmp_path / "model")
    return fitted(request.param), load_predictor(tmp_path / "model")


def heard(ask, *arguments, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        table = ask(*arguments, **options)
    return table, sorted(str(each.message) for each in caught)


def test_single_questions_get_the_tables_and_warnings_of_a_batch(both):
    model, predictor = both
    user, items = model.user_ids_[3], model.item_ids_.tolist()
    stranger = "nobody" if isinstance(user, str) else 10**6
    histories = [items[5:8], items[::2], [items[0], items[0], stranger], [stranger], []]
    questions = [("recommend", who, {}) for who in (user, str(user), stranger, "x")]
    questions += [("recommend", who, {"history": h}) for who in (user, stranger) for h in histories]
    questions += [("recommend", user, {"exclude_seen": False, "popularity_discount": 0.5})]
    questions += [("recommend", user, {"allow": [*items[:30], stranger], "block": items[:20]})]
    for method in ("similar_items", "bought_together"):
        questions += [(method, item, {}) for item in (items[4], stranger)]
    for method, asked, options in questions:
        batch, said = heard(getattr(model, method), pl.Series([asked]), 4, **options)
        for each in (predictor, model):
            table, own = heard(getattr(each, method), asked, 4, **options)
            assert_frame_equal(table, batch, abs_tol=1e-5)
            assert own == said
    visitor = model.recommend(history=pl.Series(histories[0]))
    assert_frame_equal(predictor.recommend(history=histories[0]), visitor, abs_tol=1e-5)
    cart = model.complete_basket(histories[0], user=user)
    assert_frame_equal(predictor.complete_basket(histories[0], user=user), cart)
    assert predictor.recommend().equals(model.recommend())


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_released_file_answers_as_its_estimator_does(path, tmp_path):
    model, data = load(path), MODELS[path]
    model.save(tmp_path / "again")
    names = [name for name in promised("attributes.json")[path.stem] if "embeddings" in name]
    for predictor in (load_predictor(path), load_predictor(tmp_path / "again")):
        assert not any(hasattr(predictor, name) for name in ("fit", "update", "save"))
        assert predictor.certificate_ == model.certificate_
        assert fitted_attributes(predictor, names) == fitted_attributes(model, names)
        if hasattr(model, "score_pairs"):
            rows = data if len(model.columns_) == 3 and "a" in data.columns else data[:, :2]
            assert np.array_equal(predictor.score_pairs(rows), model.score_pairs(rows))
        else:
            rows = data.drop("value", strict=False)
            assert np.array_equal(predictor.predict(rows), model.predict(rows))
        if isinstance(model, Recommender):
            assert predictor.recommend("u1").equals(model.recommend("u1"))


def test_tables_are_of_the_kind_that_went_in(tmp_path):
    model = Recommender(lam=4).fit(NUMBERED.to_pandas())
    model.save(tmp_path / "model")
    table = load_predictor(tmp_path / "model").recommend(1, 3)
    pd.testing.assert_frame_equal(table, model.recommend([1, 2], 3)[:3], atol=1e-5)


def test_plain_answers_flag_the_fallback_and_take_no_id_for_a_file(tmp_path):
    (file := tmp_path / "users.csv").write_text("user\n1\n")
    single = single_answers_of(fitted("term"))
    assert not single.recommend(1).fallback
    assert single.recommend(1).items == fitted("term").recommend(file)["item"].to_list()
    with pytest.warns(DataWarning, match="Unknown"):
        assert single.recommend(str(file)).fallback
        assert single.similar("nothing").fallback
    with pytest.warns(DataWarning, match="took ids such as '1.0' for '1'"):
        assert single.recommend("1.0").items == single.recommend(1).items
    for bad in ({"k": 0}, {"history": "12"}, {"allow": [1.5]}, {"catalog": str(file)}):
        with pytest.raises(InputError):
            single.recommend(1, **bad)


def test_unknown_can_be_set_as_on_an_estimator(tmp_path):
    fitted("plain").save(tmp_path / "model")
    predictor = load_predictor(tmp_path / "model")
    predictor.unknown = "error"
    for users in ("x", ["x", "y"]):
        with pytest.raises(InputError, match="Unknown users"):
            predictor.recommend(users)


def test_arrays_stay_in_the_file_and_outlive_its_replacement(tmp_path):
    fitted("term").save(path := tmp_path / "model")
    for array in read_model(path, mapped=True)[1].values():
        assert isinstance(array.base, mmap.mmap) and array.ctypes.data % 64 == 0
    predictor = load_predictor(path)
    fitted("plain").save(path)
    assert predictor.recommend(1).equals(fitted("term").recommend(1))
    assert predictor.rank_ == fitted("term").rank_


def test_damage_is_noticed_and_verify_checks_each_derived_array(tmp_path):
    fitted("term").save(path := tmp_path / "model")
    header, arrays = read_model(path)
    with zipfile.ZipFile(path) as archive:
        content, entry = bytearray(path.read_bytes()), archive.getinfo("item_factors.npy")
    content[entry.header_offset + entry.file_size] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        load_predictor(path)
    derived = [name for name in arrays if name.startswith("answers/")]
    assert len(derived) > 5
    for name in derived:
        array = arrays[name]
        write_model(path, header, arrays | {name: ~array if array.dtype == bool else array + 1})
        assert "single answers" in load(path).verify(NUMBERED).reason, name


ASK = """
import sys
from coembed.estimators.loading import load_predictor
predictor = load_predictor(sys.argv[1])
predictor.recommend(1), predictor.similar_items(1)
print(*sys.modules)
predictor.recommend(1, history=[2, 3]), predictor.complete_basket([2, 3])
print(*sys.modules)
"""


def test_single_questions_import_nothing_that_fits_or_compiles(tmp_path):
    assert len(fitted("log").certificate_.parts) > 4
    fitted("log").save(tmp_path / "model")
    printed = subprocess.check_output([sys.executable, "-c", ASK, tmp_path / "model"], text=True)
    first, later = (set(line.split()) for line in printed.splitlines())
    assert not first & {"sklearn", "numba", "coembed.solvers", "scipy"}
    assert not later & {"sklearn", "numba", "coembed.solvers"}

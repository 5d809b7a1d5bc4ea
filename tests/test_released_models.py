"""Files saved by the released code open whole, answer as they did, and can go on being used."""

import polars as pl
import pytest
from released import DATED, MODELS, PRODUCTS, RELEASED, answers, fitted_attributes, promised
from scipy import sparse
from sklearn.base import clone

from coembed import MultiLabelClassifier, load

ANSWERS, ATTRIBUTES = promised("answers.json"), promised("attributes.json")
AISLES = PRODUCTS.select("product", aisle=pl.col("product").str.replace("/.*", ""))

each_model = pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)


def assert_holds(found, expected, where=""):
    """Compare to within float32 rounding. A mapping may have gained keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in found, f"{where}/{key}"
            assert_holds(found[key], value, f"{where}/{key}")
    elif isinstance(expected, list):
        for own, value in zip(found, expected, strict=True):
            assert_holds(own, value, where)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-4, abs=1e-5, nan_ok=True), where
    else:
        assert found == expected, where


def test_every_promised_model_is_there():
    assert {path.stem for path in MODELS} == set(ANSWERS) == set(ATTRIBUTES)


@each_model
def test_it_answers_as_it_did_even_after_saving_again(path, tmp_path):
    load(path).save(tmp_path / "again")
    for model in (load(path), load(tmp_path / "again")):
        assert_holds(answers(model, MODELS[path]), ANSWERS[path.stem])
        assert_holds(fitted_attributes(model, ATTRIBUTES[path.stem]), ATTRIBUTES[path.stem])
        assert model.verify(MODELS[path])


@pytest.mark.filterwarnings("ignore::coembed.NotOptimalWarning")
@each_model
def test_it_can_be_updated(path, tmp_path):
    model, fewer = load(path).set_params(max_time=0), MODELS[path][3:]
    before = model.certificate_
    # That file is older than the keeping of features as they were given.
    features = {"target_features": AISLES} if path.stem == "link-format-1" else {}
    model.update(fewer, replace=True, **features).save(tmp_path / "updated")
    assert model.certificate_.objective != before.objective
    assert load(tmp_path / "updated").verify(fewer)


@pytest.mark.filterwarnings("ignore::coembed.CoembedWarning")
@each_model
def test_a_new_fit_of_its_kind_has_the_same_attributes(path):
    old = load(path)
    model, data = clone(old).set_params(lam=old.lam_, max_time=0), MODELS[path]
    if isinstance(model, MultiLabelClassifier):
        model.fit(data, "tags")
    else:
        model.fit(data, **{"item_features": PRODUCTS} if data is DATED else {})
    for name, value in fitted_attributes(model, ATTRIBUTES[path.stem]).items():
        old_value = ATTRIBUTES[path.stem][name]
        assert isinstance(value, dict | list) == isinstance(old_value, dict | list), name


@pytest.mark.parametrize("name", ["light-confidence", "light-ridge"])
def test_a_saved_bound_holds_where_rounding_is_a_large_part_of_it(name):
    # With a wider allowance for rounding than the released one, these files would not verify.
    pairs = sparse.load_npz(RELEASED / f"{name}.npz")
    assert load(RELEASED / f"{name}.coembed").verify(pairs)

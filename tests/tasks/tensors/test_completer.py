"""`TensorCompleter` and its command, as their user sees them."""

import json
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image
from polars.testing import assert_frame_equal
from scipy import sparse
from scipy.io import savemat
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from coembed import DataWarning, InputError, TensorCompleter, load
from coembed.cli.main import run
from coembed.linalg.unfolding import unfold
from coembed.storage.array_files import write_array
from coembed.training.parameters import TENSOR_PENALTIES as PENALTIES

RANDOM = np.random.default_rng(0)
SHAPE = (14, 10, 8)
TRUTH = 50 + 5 * np.einsum("ar,br,cr->abc", *(RANDOM.normal(size=(n, 2)) for n in SHAPE))
SEEN = RANDOM.random(SHAPE) < 0.6
DATA, TEST = (np.where(m, TRUTH + RANDOM.normal(0, 0.2, SHAPE), np.nan) for m in (SEEN, ~SEEN))
LONG = pl.DataFrame(np.argwhere(SEEN), ["site", "day", "hour"], orient="row").with_columns(
    reading=DATA[SEEN]
)
FIXTURES = Path(__file__).parents[2] / "fixtures"


def fit(data=DATA, mask=None, **arguments):
    return TensorCompleter(**{"penalty": "overlapped", "lam": 0.1, **arguments}).fit(
        data, mask=mask
    )


@pytest.mark.parametrize("penalty", PENALTIES)
def test_every_penalty_completes_survives_saving_and_verifies(penalty, tmp_path):
    model = fit(penalty=penalty, max_rank=4 if penalty in ("tucker", "train") else "auto", lam=0.3)
    result, whole = model.evaluate(TEST), model.complete()
    assert result["rmse"] < 0.8 * result["baseline"]["rmse"]
    assert np.array_equal(whole[SEEN], DATA[SEEN])
    np.testing.assert_allclose(model.predict(np.argwhere(~SEEN)), whole[~SEEN], rtol=1e-5)
    model.save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert np.array_equal(loaded.complete(), whole)
    assert loaded.verify(DATA)
    assert not loaded.verify(DATA + 1)
    assert model.guarantee_.startswith("Certified") == (penalty in PENALTIES[:6])
    assert len(model.similar_levels(0, k=2, mode=1)) == 2


def test_the_objective_can_be_recomputed_by_hand():
    model = fit(lam=3, standardize=False)
    tensor = model.predict(np.argwhere(np.ones(SHAPE))).reshape(SHAPE)
    norms = sum(np.linalg.norm(unfold(tensor, (mode,)), "nuc") for mode in range(3))
    expected = np.nansum((tensor - DATA) ** 2) / 2 + 3 * norms
    assert model.certificate_.objective == pytest.approx(expected, rel=1e-10)


def test_the_noiseless_form_fits_exactly():
    model = fit(lam=0)
    np.testing.assert_allclose(model.predict(np.nonzero(SEEN)), DATA[SEEN])
    assert model.verify(DATA).recomputed.status == "optimal"


def test_the_race_is_shown_and_can_be_kept_convex():
    model = TensorCompleter().fit(DATA)
    assert set(model.race_["penalty"]) == {"nuclear", "tucker", "overlapped", "scaled_latent"}
    assert model.race_["penalty"][0] == model.penalty_
    assert model.evaluate(TEST)["rmse"] < 0.4
    convex = TensorCompleter(certified=True).fit(DATA)
    assert convex.race_["convex"].all()
    assert (convex.certificate_.status, convex.rescale_) == ("optimal", 1)


def test_shrinkage_is_undone_where_that_helps():
    few = np.where(RANDOM.random(SHAPE) < 0.4, DATA, np.nan)
    model, plain = (fit(few, lam="auto", rescale=each) for each in (True, False))
    assert model.rescale_ > 1
    assert "rescaled" in model.guarantee_
    assert model.score(TEST) > plain.score(TEST)


def test_validation_hides_whole_fibres_where_those_are_missing():
    gaps = np.where(RANDOM.random((*SHAPE[:2], 1)) < 0.3, np.nan, TRUTH)
    assert fit(gaps, lam="auto")._fitted.fit.held_out == ["mode_0", "mode_1"]
    assert fit(lam="auto")._fitted.fit.held_out == []


def test_every_way_to_say_missing_gives_the_same_completion(tmp_path, write):
    expected = fit().complete()
    np.save(tmp_path / "a.npy", DATA)
    np.savez_compressed(tmp_path / "a.npz", x=DATA, note=[1])
    savemat(tmp_path / "a.mat", {"tensor": DATA})
    frostt = LONG.with_columns(pl.exclude("reading") + 1).write_csv(
        separator=" ", include_header=False
    )
    models = [
        *(fit(np.where(SEEN, DATA, filler), SEEN) for filler in (0, 1e9, np.inf)),
        fit(np.nan_to_num(DATA, nan=99), missing_values=99),
        fit(np.ma.masked_invalid(DATA)),
        *(fit(tmp_path / name) for name in ("a.npy", "a.npz", "a.mat")),
        *map(fit, (LONG, LONG.to_pandas(), write(LONG.write_csv()), write(frostt, "a.tns"))),
    ]
    for model in models:
        np.testing.assert_allclose(model.complete(), expected)


def test_a_long_table_keeps_its_labels():
    table = LONG.with_columns(site=pl.format("s{}", "site")).to_pandas()
    model = fit(table)
    missing = model.predict()
    assert (list(missing), len(missing)) == (["site", "day", "hour", "reading"], np.sum(~SEEN))
    np.testing.assert_allclose(model.predict(missing[["hour", "site", "day"]]), missing["reading"])
    assert model.index_levels_[0][10] == "s10"
    assert model.verify(table[::-1])
    with pytest.warns(DataWarning, match="Unknown indices of 'site': 'new'"):
        assert model.predict([("new", 0, 0)])[0] == pytest.approx(50, abs=5)


MATRIX = pd.DataFrame(DATA.reshape(-1, 8)[:40, :5], columns=list("edcba")).fillna({"e": 50})


def test_an_index_or_a_counting_first_column_is_never_data(write):
    dated = MATRIX.set_index(pd.date_range("2024-01-01", periods=40, name="date"))
    numbered = MATRIX.set_index(pd.Index(range(101, 141), name="station"))
    doubly = MATRIX.set_index(pd.MultiIndex.from_product([range(8), range(5)], names=["i", "j"]))
    files = write(numbered.to_csv(), "n.csv"), write(dated.to_csv(), "d.csv")
    for form in (dated, numbered, doubly, *files):
        assert fit(form, smooth_modes=1).certificate_ == fit(MATRIX, smooth_modes=1).certificate_
    model = fit(files[1], smooth_modes="date")
    assert model.verify(dated)
    assert np.isfinite(model.predict([(pd.Timestamp("2024-01-02"), "a")])).all()
    with pytest.raises(InputError, match=r"row 40.*its own name"):
        fit(pd.concat([dated, dated[:1]]))
    with pytest.warns(DataWarning, match="smoothed in the order"):
        fit(dated.sample(frac=1, random_state=0), smooth_modes="date")


@pytest.mark.filterwarnings("ignore::coembed.DataWarning")
def test_later_columns_are_matched_by_name():
    table = (
        MATRIX.rename(columns={"e": "time"}).fillna({"time": 0}).assign(time=np.linspace(0, 1, 40))
    )
    model = TensorCompleter(lam=0.1)
    assert model.fit_transform(table).shape == (40, 5)
    assert np.array_equal(model.transform(table.iloc[:, ::-1]), model.transform(table))
    with pytest.raises(InputError, match="a column 'a'"):
        model.transform(table.rename(columns={"a": "z"}))
    assert model.fit_transform(LONG.rename({"reading": "value"})).shape == SHAPE


def test_fractions_are_found_whatever_else_is_asked():
    model = fit(LONG.with_columns(pl.col("site") / 2))
    assert model.predict([(1.0, 0, 0)])[0] == model.predict([(1.0, 0, 0), (0.5, 0, 0)])[0]


def test_a_frostt_file_counts_from_one_for_any_model(write):
    path = write(
        LONG.with_columns(pl.exclude("reading") + 1).write_csv(separator=" ", include_header=False),
        "a.tns",
    )
    model = fit()
    assert model.verify(path)
    assert np.array_equal(model.predict(path), model.predict(np.nonzero(SEEN)))


def test_markers_in_float32_and_deep_images(tmp_path):
    single = np.nan_to_num(DATA, nan=-999.9).astype(np.float32)
    assert fit(single, missing_values=-999.9).complete().min() > 0
    levels = np.arange(600).reshape(20, 30) * 100.0
    write_array(levels, tmp_path / "deep.png")
    assert np.array_equal(fit(tmp_path / "deep.png").complete(), levels)


def test_an_empty_slice_is_flagged_or_bridged_by_smoothness():
    ramp = np.broadcast_to(np.arange(8.0), SHAPE).copy()
    ramp[:, :, 6] = np.nan
    with pytest.warns(DataWarning, match="'mode_2' has no observed cell at 6"):
        assert fit(ramp).complete()[0, 0, 6] == pytest.approx(np.nanmean(ramp), abs=0.1)
    assert fit(ramp, lam=0.001, smooth_modes=2).complete()[0, 0, 6] == pytest.approx(6, abs=0.3)


def test_clipping_holds_predictions_in_range():
    capped = np.minimum(DATA, 52)
    assert fit(capped).complete().max() > 52 == fit(capped, clip=True).complete().max()


@pytest.mark.parametrize("penalty", ["overlapped", "nuclear", "tucker", "ring"])
def test_new_slices_are_filled_without_a_refit(penalty):
    filled = fit(DATA[:11], penalty=penalty).transform(DATA[11:])
    assert np.array_equal(filled[SEEN[11:]], DATA[11:][SEEN[11:]])
    assert np.sqrt(np.nanmean((filled - TEST[11:]) ** 2)) < 0.35 * TRUTH.std()


def test_a_matrix_is_certified_and_imputed_in_a_pipeline():
    rows, truth = pd.DataFrame(DATA.reshape(-1, 8)).add_prefix("x"), TRUTH.reshape(-1, 8)
    pipeline = make_pipeline(TensorCompleter(), Ridge()).fit(rows[:100], truth[:100, 0])
    assert pipeline[0].certificate_.status == "optimal"
    assert pipeline.score(rows[100:], truth[100:, 0]) > 0.8
    np.testing.assert_allclose(pipeline[0].transform(rows[:100]), pipeline[0].complete(), atol=1.5)
    listed = sparse.coo_array(np.nan_to_num(rows.to_numpy()))
    assert fit(listed).certificate_ == fit(rows).certificate_


@pytest.mark.parametrize("penalty", ["overlapped", "nuclear", "tucker", "train", "ring"])
def test_tensorly_tuples_hold_the_model(penalty):
    model = fit(DATA - 50, penalty=penalty, standardize=False, lam=1)
    parts = model.to_tensorly()
    if penalty in ("train", "ring"):
        whole = np.einsum("ras,sbt,tcr->abc", *parts)
    else:
        core = "r" if penalty == "nuclear" else "rst"
        factors = "ar,br,cr" if penalty == "nuclear" else "ar,bs,ct"
        whole = np.einsum(f"{core},{factors}->abc", parts[0], *parts[1], optimize=True)
    np.testing.assert_allclose(whole[~SEEN], model.complete()[~SEEN], atol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": np.full((3, 3), np.nan)}, "no cell is observed"),
        ({"data": np.ones(5)}, "two or more modes"),
        ({"data": np.where(SEEN, DATA, np.inf)}, r"cell \(0, 0, \d\): inf"),
        ({"data": {"at": "xyz", "a": ["1", "2", "#REF!"], "b": "456"}}, "'#REF!' is not"),
        ({"mask": SEEN[1:]}, "must have the shape"),
        ({"data": LONG.with_columns(reading=1, spare=2)}, "not clear which.*--value"),
        ({"data": LONG.with_row_index("n")}, "'n'.*hardly repeats"),
        ({"data": pl.concat([LONG, LONG.with_columns(reading=0.5)]), "lam": 0}, "exactly"),
        ({"penalty": "latent", "lam": 0}, "noiseless"),
        ({"penalty": "tucker", "certified": True}, "not convex"),
        ({"mode_weights": [1, 2]}, "3 numbers"),
        ({"smoothness": 1}, "needs smooth_modes"),
        ({"smooth_modes": "time"}, "is no mode"),
        ({"max_rank": [2, 2, 2]}, "list only for"),
    ],
)
def test_what_cannot_be_used_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        fit(**arguments)


def test_every_command_works(tmp_path, monkeypatch, capsys):
    def cli(line, status=0):
        assert run(line.split()) == status
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    LONG.write_csv("long.csv")
    np.save("test.npy", TEST)
    assert "Each penalty's best" in cli("fit complete long.csv -o m --certified --no-biases").out
    assert cli("predict m").out.startswith("site,day,hour,reading\n")
    assert len(cli("predict m long.csv").out.splitlines()) == len(LONG) + 1
    assert json.loads(cli("evaluate m test.npy --json").out)["r2"] > 0.8
    assert "Certified" in cli("inspect m").out
    assert cli("similar m 3 --mode day -k 1").out.startswith("level,similar_level,rank,score\n3,")
    cli("verify m long.csv")
    for name in ("o.npy", "o.npz", "o.mat", "o.tns"):
        cli(f"predict m -o {name}")
        assert np.array_equal(fit(name, lam=100).complete(), load("m").complete())
    assert "is no image" in cli("predict m -o o.png", status=2).err
    pixels = np.dstack([np.add.outer(np.arange(30), np.arange(20)) * 5] * 3).astype(np.uint8)
    Image.fromarray(np.dstack([pixels, np.uint8(255) * (RANDOM.random((30, 20)) < 0.7)])).save(
        "in.png"
    )
    fitted = cli("fit complete in.png -o m --penalty tucker --lam 0.01 --max-rank 2,2,1 --json").out
    assert json.loads(fitted)["gap"] is None
    cli("predict m -o out.png")
    assert np.abs(np.asarray(Image.open("out.png"), int) - pixels).max() <= 2


@pytest.mark.parametrize(
    ("penalty", "first"), [("overlapped", 10.089), ("latent", 10.007), ("nuclear", 10.042)]
)
def test_format_1_still_opens_and_verifies(penalty, first):
    model = load(FIXTURES / f"completer-{penalty}-format-1.coembed")
    assert model.verify(FIXTURES / "generated-readings.csv")
    assert model.predict([("s0", 0, 0)]) == pytest.approx([first], abs=1e-3)


def test_similar_levels_finds_fractions_and_dates_as_predict_does():
    random, days = np.random.default_rng(0), [datetime(2024, 1, day) for day in range(1, 6)]
    rows = [(dose, day, random.normal()) for dose in (0.5, 1.0, 1.5) for day in days]
    model = TensorCompleter(lam=0.1, index=["dose", "day"], value="value")
    model.fit(pl.DataFrame(rows, ["dose", "day", "value"], orient="row"))
    for mode, asked, level in (0, 0.5, "0.5"), (0, 1, "1.0"), (1, days[1], "2024-01-02"):
        expected = model.similar_levels(k=2, mode=mode).filter(level=level)
        assert len(expected) == 2
        assert_frame_equal(model.similar_levels(asked, k=2, mode=mode), expected)

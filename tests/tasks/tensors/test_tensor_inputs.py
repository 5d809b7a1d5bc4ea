"""Units, order, column roles and `.tns` files of the tensor estimators, and what `verify` sees."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from coembed import DataWarning, InputError, TensorCompleter, TensorRegressor, load
from coembed.models.measurements import Probes
from coembed.models.units import mode_with_units
from coembed.storage.model_file import read_model, write_model
from coembed.tasks.predictor import summary_of
from coembed.tasks.tensors.completion.fitting import read_cells
from coembed.tasks.tensors.dataset.observations import Reading, read_observations
from coembed.training.parameters import Arguments

RANDOM = np.random.default_rng(0)
UNITS = np.array([1e-3, 1, 40, 2e5])
TRUTH = (7 + RANDOM.normal(size=(50, 1)) + RANDOM.normal(0, 0.2, (50, 4))) * UNITS
HIDDEN = (np.arange(200).reshape(50, 4) % 7) == 0
MIXED = np.where(HIDDEN, np.nan, TRUTH)
ROWS = pd.DataFrame({"x": RANDOM.normal(size=60), "task": np.arange(60) % 3})
ROWS["y"] = (ROWS["x"] + RANDOM.normal(0, 0.1, 60)) * UNITS[ROWS["task"]]


def completer(**arguments):
    return TensorCompleter(**{"penalty": "overlapped", "lam": 0.3, "n_jobs": 1, **arguments})


def regressor(**arguments):
    return TensorRegressor(penalty="overlapped", lam=0.1, task_columns="task", **arguments)


def readings(times):
    table = pd.DataFrame({"time": times}).merge(pd.DataFrame({"site": ["a", "b"]}), how="cross")
    return table.assign(value=np.arange(len(table)) // 2 + 0.5)


def smoothed(table):
    return read_cells(table, None, Arguments(smooth_modes="time")).levels[0].ids.to_list()


def test_columns_keep_their_own_units(tmp_path):
    completer(clip=True).fit(MIXED).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert model.scale_ == "mode_1"
    for filled in (model.complete(), model.transform(MIXED)):
        assert np.sqrt(np.mean(((filled - TRUTH) / TRUTH.std(axis=0))[HIDDEN] ** 2)) < 0.5
    np.testing.assert_allclose(model.predict(np.nonzero(HIDDEN)), model.complete()[HIDDEN])
    assert model.evaluate(np.where(HIDDEN, TRUTH, np.nan))["baseline"]["r2"] > 0.9
    assert model.update(MIXED[:5] * 1.1).verify(np.vstack([MIXED, MIXED[:5] * 1.1]))
    assert completer(scale=None).fit(MIXED).scale_ is None


@pytest.mark.parametrize("turned", [False, True])
def test_exported_forms_are_in_the_units_of_the_data(turned):
    model = completer(biases=False).fit(MIXED.T if turned else MIXED)
    alone = model.predict(np.argwhere(np.ones(model.complete().shape)))
    queries, targets = summary_of(model).vectors(None, None)
    np.testing.assert_allclose((queries.vectors @ targets.vectors.T).ravel(), alone, rtol=1e-5)
    core, (left, right) = model.to_tensorly()
    whole = left @ core @ right.T + np.nanmean(MIXED, axis=0)[(slice(None), None)[: 1 + turned]]
    np.testing.assert_allclose(whole.ravel(), alone, rtol=1e-3)


def test_counts_and_images_have_one_unit():
    counts = RANDOM.poisson(np.outer(np.geomspace(1, 200, 20), np.ones(100))) * 1.0
    image = RANDOM.integers(0, np.linspace(4, 256, 60)[:, None], (60, 80)) / 255
    for array in (counts, image):
        places = np.nonzero(np.ones(array.shape))
        assert mode_with_units(Probes(places, array.shape), array[places], [0, 1]) is None


def test_tasks_keep_their_own_units_and_rows_their_weights():
    model = regressor().fit(ROWS)
    assert (model.scale_, model.columns_) == ("task", {"task 1": "task", "value": "y"})
    first = ROWS["task"] == 0
    assert model.score(ROWS, sample_weight=first) == pytest.approx(model.score(ROWS[first]))
    assert model.score(ROWS[first]) > 0.9
    assert "fit" in dir(model)


@pytest.mark.filterwarnings("ignore::coembed.DataWarning")
@pytest.mark.parametrize(
    ("model", "data"),
    [
        (completer(clip=True), MIXED),
        (completer(clip=True), MIXED / UNITS),
        (regressor(clip=True), ROWS),
    ],
)
def test_verify_sees_any_altered_member(model, data, tmp_path):
    model.fit(data).save(path := tmp_path / "m")
    assert load(path).verify(data)
    header, arrays = read_model(path)
    names = [name for name in arrays if arrays[name].dtype.kind == "f" and "tensor" not in name]
    changes = [(header, arrays | {name: arrays[name] * 1e-3 + 0.5}) for name in names]
    changes += [
        (header, arrays | {name: np.roll(arrays[name], 1, -1)})
        for name in arrays.keys() & {"places", "values", "rows/values", "rows/tasks_0"}
    ]
    for name, value in (("mean", 1e9), ("scale", 3.0), ("limits", [0, 1]), ("limits", None)):
        changes.append((header | {"fit": header["fit"] | {name: value}}, arrays))
    changes.append((header | {"fit": header["fit"] | {"gain": 3.0}}, arrays))
    for change in changes:
        write_model(path, *change)
        assert not load(path).verify(data)


@pytest.mark.parametrize(
    "times",
    [
        ["Jan", "February", "mar", "Apr"],
        ["Mon", "Tue", "Wed", "Thu"],
        ["30m", "1h", "90 min", "2 hours"],
        ["2h", "6h", "10h"],
        ["week 9", "week 10", "week 11"],
        [202311, 202312, 202401, 202402],
        [20240130, 20240131, 20240201, 20240202],
        ["2024-01-04", "2024-01-05", "2024-01-08", "2024-01-09"],
    ],
)
def test_levels_are_smoothed_in_the_order_of_their_meaning(times):
    assert smoothed(readings(times[::-1])) == times


def test_ordered_categories_keep_their_order_and_other_text_is_refused(tmp_path):
    grades = ["low", "mid", "high"]
    table = readings(grades)
    pl.DataFrame(table.to_dict("list")).cast({"time": pl.Enum(grades)}).write_parquet(
        path := tmp_path / "a.parquet"
    )
    ordered = table.astype({"time": pd.CategoricalDtype(grades, ordered=True)})
    assert smoothed(ordered) == smoothed(path) == grades
    model = completer(smooth_modes="time").fit(ordered[:-1]).update(table[-1:])
    assert model.index_levels_[0].tolist() == grades
    with pytest.raises(InputError, match="sorted as text"):
        smoothed(table)
    hours = readings(pd.to_timedelta([2, 14, 26], "h"))
    assert smoothed(hours) == smoothed(pl.from_pandas(hours))
    tasks = ROWS.assign(task=np.array(["Jan", "Feb", "Mar"])[ROWS["task"]])
    assert regressor(smooth_modes="task").fit(tasks).task_levels_[0][1] == "Feb"


def test_an_empty_day_is_filled_and_a_far_one_flagged():
    days = [f"2024-03-0{k}" for k in range(1, 8)]
    with pytest.warns(DataWarning, match="no rows at '2024-03-04'"):
        assert smoothed(readings(days[:3] + days[4:])) == days
    with pytest.warns(DataWarning, match="'2024-03-07' and '2204-03-08'"):
        assert len(smoothed(readings([*days, "2204-03-08"]))) == 8


def test_one_moment_is_one_level():
    table = readings(pd.date_range("2024-03-01", periods=3, freq="h", tz="Asia/Tokyo"))
    model = completer().fit(table[:-1])
    with pytest.raises(InputError, match="time zone"):
        model.update(table[-1:].assign(time="2024-03-01 02:00:00"))
    model.update(table[-1:].assign(time="2024-02-29T17:00:00.000Z"))
    assert model.complete().shape == (3, 2)
    assert model.verify(pl.from_pandas(table))
    mixed = readings(["2024-03-01T00:00:00Z", "2024-03-01 01:00+01:00", "2024-03-01T02:00:00Z"])
    assert read_observations(mixed, "", Reading()).shape == (2, 2)


def test_columns_get_roles_only_where_those_are_plain():
    grid = pd.DataFrame(np.argwhere(np.ones((5, 4))), columns=["a", "b"])
    for values in (RANDOM.normal(size=20), np.arange(20) % 3):
        read = read_observations(grid.assign(n=values)[["a", "n", "b"]], "", Reading())
        assert read.roles == {"index 1": "a", "index 2": "b", "value": "n"}
    doses = grid.assign(b=grid["b"] / 2, n=np.arange(20))
    assert read_observations(doses, "", Reading()).value_name == "n"
    with pytest.raises(InputError, match="could be 'a' or 'b' or 'n'"):
        read_observations(grid.assign(n=grid.sum(axis=1) % 5), "", Reading())
    with pytest.raises(InputError, match=r"'a'.*hardly repeats"):
        read_observations(grid.assign(a=np.arange(20), value=1), "", Reading())
    model = completer(index=["a", "b"]).fit(grid.assign(value=grid["a"], note="x"))
    assert model.unused_columns_ == ["note"]
    wide = pd.DataFrame(MIXED, columns=["p", "q", "r", "score"])
    assert completer().fit_transform(wide).shape == (50, 4)
    with pytest.warns(DataWarning, match="'index' counts up"):
        read_observations(wide.reset_index(), "", Reading())
    assert completer(index="index").fit(wide.reset_index()).columns_ == {"row names": "index"}


def test_a_wide_table_gains_a_day():
    table = pd.DataFrame(TRUTH[:3] / UNITS, [*"abc"], [f"2024-01-0{k}" for k in range(1, 5)])
    for batch in (table, table.iloc[:, 3:]):
        model = completer().fit(table.iloc[:, :3]).update(batch)
        assert np.array_equal(model.complete(), table)
    table.index = pd.Index([7, 3, 5], name="station")
    model = completer().fit(table[:2]).update(table[2:])
    assert (model.index_levels_[0].tolist(), model.complete().shape) == ([7, 3, 5], (3, 4))


def test_an_update_without_rows_changes_nothing(write):
    wide = pd.DataFrame(MIXED, columns=[*"pqrs"])
    for model, table in ((completer(), readings([1, 2])), (completer(), wide), (regressor(), ROWS)):
        state = model.fit(table)._state
        for empty in ([], table[:0], write("", "a.csv"), write(",".join(table) + "\n", "b.csv")):
            with pytest.warns(DataWarning, match="no rows"):
                assert model.update(empty)._state is state
            with pytest.raises(InputError):
                model.update(empty, replace=True)


def tns(shape, places, values, style):
    order, sizes, count = len(shape), " ".join(map(str, shape)), len(values)
    top = ["# a note\n", f"sptensor\n{order} \n{sizes} \n{count}\n", f"{order}\n{sizes}\n"]
    top.append(f"; extended FROSTT format\n{order} {count}\n{sizes}\n")
    rows = zip((places + 1).tolist(), values.tolist(), strict=True)
    return top[style] + "".join(f"{' '.join(map(str, at))}\t{value!r}\n" for at, value in rows)


def test_tns_files_give_back_what_was_written(write):
    random = np.random.default_rng(1)
    for turn in range(40):
        shape = random.integers(1, 6, random.integers(2, 5))
        places = random.integers(shape, size=(random.integers(1, 9), len(shape)))
        values = random.normal(size=len(places)) * 10.0 ** random.integers(-9, 9)
        path = write(tns(shape, places, values, turn % 4), "a.tns")
        read = read_observations(path, "", Reading())
        assert read.shape == tuple(shape if turn % 4 else places.max(axis=0) + 1)
        assert np.array_equal(np.transpose(read.places), places)
        assert np.array_equal(read.values, values)


def test_a_damaged_tns_file_gives_a_result_or_an_input_error(write):
    random, outcomes = np.random.default_rng(2), set()
    pieces = ["", " ", "\n", "#", ",", "0", "-1", "nan", "inf", "1e400", "9" * 30, "\x0c", "é", "."]
    for turn in range(400):
        text = list(tns((2, 3), np.array([[0, 1], [1, 2]]), np.array([1.5, 2]), turn % 4))
        for at in random.integers(len(text), size=2):
            text[at] = random.choice(pieces)
        try:
            outcomes.add(type(read_observations(write("".join(text), "a.tns"), "", Reading())))
        except InputError:
            outcomes.add(InputError)
    assert len(outcomes) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sptensor\n2\n60000000 3\n1\n1 1 1\n", "add up to 60,000,003"),
        ("2 3\n2 2\n1 1 1\n", "declares 3 cells"),
        ("2 1\n2 2\n# note\n1 3 1\n", "line 4.*from 1 to 2"),
        ("ktensor\n2\n2 2\n", "Tensor Toolbox ktensor"),
    ],
)
def test_a_tns_file_is_held_to_its_header(text, message, write):
    with pytest.raises(InputError, match=message):
        read_observations(write(text, "a.tns"), "", Reading())


@pytest.mark.parametrize(
    ("spreads", "mode"), [([3, 10, 8, 0.4, 1, 2], 1), ([1, 2, 1, 2, 1, 2], None)]
)
def test_columns_a_few_times_apart_have_their_own_units(spreads, mode):
    for seed in range(10):
        random = np.random.default_rng(seed)
        table = random.normal(size=(60, 6)) * spreads
        places = np.nonzero(random.random(table.shape) > 0.2)
        assert mode_with_units(Probes(places, table.shape), table[places], [0, 1]) == mode


@pytest.mark.parametrize(
    "times",
    [
        "2023-51 2023-52 2024-01",
        "2023M11 2023M12 2024M01",
        "2019/20 2020/21 2021/22",
        "5-9 10-19 20-29 30+",
        "01-30 01-31 02-01",
        "2024-01-01_00 2024-01-01_01 2024-01-01_02",
        "A B C",
    ],
)
def test_other_numbered_levels_are_ordered_with_a_warning(times):
    with pytest.warns(DataWarning, match="smoothed in the order"):
        assert smoothed(readings(times.split()[::-1])) == times.split()


def test_a_skipped_working_day_is_filled_but_no_weekend():
    days = pd.bdate_range("2024-01-01", periods=12).astype(str).tolist()
    with pytest.warns(DataWarning, match="no rows at '2024-01-08'. "):
        assert smoothed(readings(days[:5] + days[6:])) == days


def test_an_empty_row_of_a_matrix_is_flagged(write):
    with pytest.warns(DataWarning, match="line 3: skipped 1 empty"):
        read_observations(write("p,q,r\n1.5,2.5,3\n,,\n2.5,,4\n"), "", Reading())


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("time,north,south", [], "a header and no rows"),
        ("time,north,south,note", ["1.5,2,ok"], "'note': it holds text"),
        ("time,sensor,value,unit", ["a,1.5,C", "b,2.5,C"], "'unit': it has one value"),
    ],
)
def test_a_sensor_file_is_refused_for_its_real_fault(header, rows, message, write):
    lines = [f"2024-01-{day},{row}" for day in range(10, 30) for row in rows]
    with pytest.raises(InputError, match=message):
        read_observations(write("\n".join([header, *lines])), "", Reading())

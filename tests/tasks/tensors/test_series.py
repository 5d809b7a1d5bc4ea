"""Completing and forecasting series in time, as a user does."""

import subprocess
import sys
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from coembed import DataWarning, InputError, TensorCompleter, export, load
from coembed.cli.main import run
from coembed.report.completion import plot_series
from coembed.storage.model_file import read_model, write_model
from coembed.tasks.tensors.series.hiding import hidden_like_gaps

NOISE = 0.3


def readings(n_series=6, n_days=22, n_slots=24, seed=0):
    """A daily wave that is flatter at weekends, weather that all share, and each one's drift."""
    random = np.random.default_rng(seed)
    wave = np.sin(np.linspace(0, 2 * np.pi, n_slots, endpoint=False) + random.random((n_series, 1)))
    days = np.where(np.arange(n_days) % 7 < 5, 6.0, 2.0)
    drifts = random.normal(0, 0.25, (n_series + 1, n_days * n_slots))
    for step in range(1, drifts.shape[1]):
        drifts[:, step] += 0.9 * drifts[:, step - 1]
    drifts = (drifts[1:] + drifts[0]).reshape(n_series, n_days, n_slots)
    return 20 + wave[:, None] * days[:, None] + drifts + random.normal(0, NOISE, drifts.shape)


def rmse(found, truth):
    return np.sqrt(np.mean((found - truth) ** 2))


TRUTH = readings()
PAST, TOMORROW = TRUTH[:, :-1], TRUTH[:, -1:]
HIDDEN = np.random.default_rng(1).random((6, 21, 4)).repeat(6, 2) < 0.2
HIDDEN |= np.random.default_rng(2).random(PAST.shape) < 0.1
HIDDEN[:, 12] = True
DATA = np.where(HIDDEN, np.nan, PAST)


def table_of(tensor, times):
    sensors = np.repeat([f"s{k}" for k in range(len(tensor))], len(times))
    columns = {"timestamp": pl.concat([pl.Series(times)] * len(tensor)), "sensor": sensors}
    return pl.DataFrame(columns | {"value": tensor.ravel()}).filter(pl.col("value").is_not_nan())


def hours(n, start=datetime(2024, 1, 1)):
    return [start + timedelta(hours=k) for k in range(n)]


def quick(data, **arguments):
    return TensorCompleter(**{"lam": 3.0, "time_modes": 0} | arguments).fit(data)


@pytest.fixture
def _rough(monkeypatch):
    """For tests of where cells lie, which need no good variances."""
    monkeypatch.setattr("coembed.solvers.multilinear.time_variances._ROUNDS", 2)


@pytest.fixture(scope="module")
def model():
    return TensorCompleter(time_modes=[1, 2]).fit(DATA)


def test_gaps_and_a_missing_day_are_filled_better_than_by_the_simple_rules(model):
    whole, means = model.complete(), np.nanmean(DATA, 1, keepdims=True).repeat(21, 1)
    rows = [pd.Series(own.ravel()).interpolate(limit_direction="both") for own in DATA]
    for rule in means, np.reshape(rows, DATA.shape):
        assert rmse(whole[HIDDEN], PAST[HIDDEN]) < 0.5 * rmse(rule[HIDDEN], PAST[HIDDEN])
        assert rmse(whole[:, 12], PAST[:, 12]) < 0.6 * rmse(rule[:, 12], PAST[:, 12])
    assert np.array_equal(whole[~HIDDEN], PAST[~HIDDEN])
    assert np.array_equal(model.predict(np.nonzero(HIDDEN)), whole[HIDDEN])
    assert np.array_equal(model.predict()["value"], whole[HIDDEN])


def test_the_mix_never_validates_behind_a_method(model):
    scores = dict(model.race_.select("penalty", "score").rows())
    assert scores["mix"] <= min(scores[n] for n in ("time_term", "same_slot_mean", "interpolation"))
    for _, own in model.validation_.group_by("hidden"):
        assert own["score"][0] == own["score"].min()
        assert own["weight"][1:].sum() == pytest.approx(1)


def test_a_forecast_knows_the_weekday(model):
    values, lower, upper = model.forecast(7, level=0.9)
    assert rmse(values[:, :1], TOMORROW) < 0.8 * rmse(np.nanmean(DATA, 1, keepdims=True), TOMORROW)
    assert values[:, 5].std() < 0.5 * values[:, 4].std()
    assert np.all((lower < values) & (values < upper))
    assert model.predict([(2, 21, 5)]) == pytest.approx(model.forecast()[2, 0, 5], rel=1e-3)


def test_intervals_cover_and_widen_inside_long_gaps(model):
    lower, upper = model.complete_interval(0.9)
    assert 0.85 < np.mean(((lower <= PAST) & (upper >= PAST))[HIDDEN]) < 0.96
    before, after = np.roll(HIDDEN, 1, 2), np.roll(HIDDEN, -1, 2)
    single, inner = HIDDEN & ~before & ~after, HIDDEN & before & after
    assert (upper - lower)[inner].mean() > 1.1 * (upper - lower)[single].mean()
    assert np.all(model.complete_interval(0.5)[1][HIDDEN] < upper[HIDDEN])
    assert np.array_equal(lower[~HIDDEN], PAST[~HIDDEN])


def test_each_part_is_certified_and_verified_from_the_file(model, tmp_path):
    parts = model.certificate_.parts
    assert {name: part.status for name, part in parts.items()} == dict.fromkeys(
        ("low_rank", "time_term"), "optimal"
    )
    model.save(file := tmp_path / "m")
    loaded = load(file)
    assert np.array_equal(loaded.complete_interval(), model.complete_interval())
    assert loaded.verify(DATA)
    assert not loaded.verify(DATA * 1.01)
    header, arrays = read_model(file)
    write_model(file, header, {**arrays, "series/point_1": 1.5 * arrays["series/point_1"]})
    assert not load(file).verify(DATA)
    write_model(file, header, {**arrays, "series/drift": -arrays["series/drift"]})
    with pytest.raises(InputError, match="damaged"):
        load(file)


def test_answering_loads_no_solver(model, tmp_path):
    model.save(tmp_path / "m")
    code = (
        "import sys; from coembed.estimators.loading import open_file;"
        f"open_file({str(tmp_path / 'm')!r}, False).forecast(level=0.9);"
        "assert not [m for m in sys.modules if m.startswith(('sklearn', 'coembed.solvers.multi'))]"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_update_takes_a_new_day(model, tmp_path):
    model.save(tmp_path / "m")
    updated = load(tmp_path / "m").update(TOMORROW[:, 0])
    assert np.array_equal(updated.complete()[:, -1:], TOMORROW)
    assert updated.lam_ == model.lam_
    assert updated.verify(np.concatenate([DATA, TOMORROW], axis=1))
    assert updated.forecast(5)[:, 4].std() < 0.5 * updated.forecast(5)[:, 3].std()


def test_what_leaves_out_the_time_term_says_so(model):
    for ask in model.to_tensorly, lambda: model.transform(DATA[:1]), lambda: export(model):
        with pytest.warns(DataWarning, match="without the time term"):
            ask()


@pytest.mark.usefixtures("_rough")
def test_a_wide_table_may_repeat_the_hour_when_the_clocks_go_back():
    times = [f"{each:%Y-%m-%d %H:%M}" for each in hours(96, datetime(2024, 10, 25))]
    values = PAST[:2].reshape(2, -1)[:, :97]
    table = pl.DataFrame({"when": [*times[:51], *times[50:]], "a": values[0], "b": values[1]})
    model = quick(table)
    assert model.complete()[50] == pytest.approx(values[:, 50:52].mean(axis=1))
    assert np.array_equal(model.complete()[51:], values.T[52:])
    assert model.verify(table)
    assert model.update(table, replace=True).forecast()["when"][0] == "2024-10-29 00:00"
    with pytest.raises(InputError, match="its own name"):
        quick(table.with_columns(when=pl.Series([*times[:61], *times[60:]])), index="when")


@pytest.mark.usefixtures("_rough")
def test_a_sensor_with_one_reading_gets_a_wide_band():
    data = np.concatenate([DATA[:3, :8], np.full((1, 8, 24), np.nan)])
    data[3, 7, 3] = 20
    _, lower, upper = quick(data, time_modes=[1, 2]).forecast(level=0.9)
    assert (upper - lower)[3].min() > (upper - lower)[:3].max()


def test_the_report_draws_a_series_with_its_band(model):
    axes = plot_series(model, n_series=2).axes
    assert len(axes) == 2
    assert axes[0].collections


@pytest.mark.usefixtures("_rough")
def test_two_commands_take_a_csv_to_a_filled_table_and_a_forecast(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table_of(DATA[:3], [f"{each:%d/%m/%Y %H:%M}" for each in hours(21 * 24)]).write_csv("in.csv")
    assert run(["fit", "complete", "in.csv", "-o", "m"]) == 0
    assert "below interpolation's" in capsys.readouterr().err
    assert run("predict m --filled --forecast 1 --level 0.9 -o out.csv".split()) == 0  # noqa: SIM905
    out = pl.read_csv("out.csv")
    assert out.columns == ["timestamp", "sensor", "value", "lower", "upper", "source"]
    counts = {"observed": (~HIDDEN[:3]).sum(), "filled": HIDDEN[:3].sum(), "forecast": 72}
    assert dict(out["source"].value_counts().rows()) == counts
    assert out["timestamp"][-1] == "22/01/2024 23:00"
    assert rmse(out["value"].to_numpy().reshape(22, 24, 3).transpose(2, 0, 1), TRUTH[:3]) < 0.6
    assert run(["verify", "m", "in.csv"]) == 0
    assert run(["predict", "m", "--forecast", "0"]) == 2


@pytest.mark.parametrize(("start", "n_hours"), [((2024, 3, 17), 23), ((2024, 10, 13), 25)])
@pytest.mark.usefixtures("_rough")
def test_days_are_folded_by_the_local_clock(start, n_hours):
    ends = datetime(*start), datetime(*start) + timedelta(17)
    times = pl.datetime_range(*ends, "1h", closed="left", time_zone="Europe/Berlin", eager=True)
    values = np.outer([1, 2], times.dt.hour() == 8) + np.random.default_rng(0).normal(
        0, 0.01, (2, len(times))
    )
    table = table_of(values, times)
    early = table.filter(pl.col("timestamp") < times[14 * 24])
    model = quick(early)
    ahead = model.forecast(1)  # The day on which the clocks change.
    assert ahead.schema == table.schema
    assert (
        ahead["timestamp"]
        .unique()
        .sort()
        .equals(times[14 * 24 : 14 * 24 + n_hours], check_names=False)
    )
    ahead = model.update(table[:].filter(pl.col("timestamp") >= times[14 * 24])).forecast(1)
    assert ahead.filter(pl.col("value") > 0.5)["timestamp"].dt.hour().to_list() == [8, 8]
    assert model.verify(table)


@pytest.mark.usefixtures("_rough")
def test_a_wide_frame_keeps_its_rows_and_gets_a_wide_forecast():
    times = pd.date_range("2024-01-01", periods=240, freq="h", tz="Asia/Tokyo")
    frame = pd.DataFrame(DATA[:3, :8].reshape(3, -1).T, times[:192], [*"abc"]).drop(times[50:53])
    model = quick(frame[:-4])
    assert (model.complete().shape, model.period_) == ((185, 3), 24)
    assert {str(times[51]), str(times[191])} <= set(model.predict()["row"])
    ahead = model.forecast(2)
    assert [*ahead.columns] == ["row", "a", "b", "c"]
    assert ahead["row"].tolist() == times[192:].tolist()
    assert quick(frame[["a"]]).forecast().shape == (24, 2)
    assert model.evaluate(frame[-4:])["n_unknown_cells"] == 0


@pytest.mark.parametrize(
    ("times", "period", "following"),
    [
        (pd.bdate_range("2024-01-01", periods=40).date, 7, [date(2024, 2, 26), date(2024, 2, 27)]),
        (
            pd.date_range("2020-01-31", periods=37, freq="ME").astype(str),
            12,
            ["2023-02-28", "2023-03-31"],
        ),
        (range(1_700_000_000, 1_700_000_200, 5), None, [1_700_000_200, 1_700_000_205]),
        (np.arange(30) / 2, None, ["15.0", "15.5"]),
        ([f"week {k}" for k in range(30)], None, ["+1", "+2"]),
    ],
)
@pytest.mark.usefixtures("_rough")
def test_a_forecast_goes_on_in_the_steps_of_the_times(times, period, following):
    values = np.random.default_rng(0).normal(size=(2, len(times)))
    model = quick(table_of(values, list(times)))
    assert model.period_ == period
    assert model.forecast(2)["timestamp"].unique(maintain_order=True).to_list() == following


@pytest.mark.usefixtures("_rough")
def test_the_period_of_an_array_is_found_or_given():
    flat = DATA[:3].reshape(3, -1)
    found, given = quick(flat, time_modes=1), quick(flat[:, :-5], time_modes=1, period=24)
    assert (found.period_, found.forecast(3).shape, given.forecast(2).shape) == (
        24,
        (3, 3),
        (3, 48),
    )


def test_dates_stay_labels_with_a_numeric_lam_or_if_they_are_irregular():
    table = table_of(DATA[:3, :2], hours(48))
    assert TensorCompleter(lam=1).fit(table).time_modes_ == []
    odd = [datetime(2024, 1, 1) + timedelta(seconds=k**3) for k in range(48)]
    assert TensorCompleter().fit(table_of(PAST[:3, :2], odd)).time_modes_ == []


def test_a_silent_sensor_is_flagged_and_gets_a_wide_band():
    data = np.concatenate([DATA[:3, :8], np.full((1, 8, 24), np.nan), np.full((1, 8, 24), 7.0)])
    with pytest.warns(DataWarning, match="'mode_0' has no observed cell at 3"):
        model = quick(data, time_modes=[1, 2], scale=None)
    lower, upper = model.complete_interval()
    assert (upper - lower)[3].min() > (upper - lower)[:3].max()
    assert model.forecast()[4] == pytest.approx(7, abs=0.01)


def test_huber_finds_the_spikes_and_ignores_them():
    spikes = (np.random.default_rng(3).random(DATA.shape) < 0.02) & ~HIDDEN
    model = quick(DATA + 60 * spikes, time_modes=[1, 2], loss="huber")
    assert model.certificate_.status == "optimal"
    assert sorted(model.outliers(8)[:, :3].rows()) == [*map(tuple, np.argwhere(spikes))]
    assert rmse(model.complete()[HIDDEN], PAST[HIDDEN]) < 1.1


def test_counts_stay_positive():
    rates = np.exp((PAST[:4, :10] - 20) / 3)
    counts = np.where(HIDDEN[:4, :10], np.nan, np.random.default_rng(0).poisson(rates))
    for arguments in {"loss": "poisson"}, {"nonnegative": True}:
        model = quick(counts, time_modes=[1, 2], **arguments)
        assert model.certificate_.status == "optimal"
        assert model.verify(counts)
        assert min(model.complete_interval()[0].min(), model.forecast(level=0.9)[1].min()) >= 0
        assert rmse(model.complete()[np.isnan(counts)], rates[np.isnan(counts)]) < 0.5 * rates.std()


@pytest.mark.parametrize("shape", [(30, 20, 24), (30, 20, 4), (30, 20, 1), (1, 20, 4)])
def test_validation_hides_what_the_data_lacks(shape):
    random = np.random.default_rng(0)
    seen = np.broadcast_to((random.random(shape) > 0.25).repeat(24 // shape[2], 2), (30, 20, 24))
    hidden = hidden_like_gaps(seen, random)
    blocks = hidden.reshape(shape[0], -1, 20, shape[2], 24 // shape[2])
    assert np.array_equal(blocks.any(axis=(1, 4)), blocks.all(axis=(1, 4)))
    assert not np.any(hidden & ~seen)
    assert 0.07 < hidden.sum() / seen.sum() < 0.2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"period": "90min"}, "no whole number of the steps"),
        ({"period": "1w"}, "does not fit twice"),
        ({"period": "soon"}, "cannot be used"),
        ({"period": 24, "time_modes": False}, "folds a time mode"),
        ({"period": 24, "time_modes": [0, 1]}, "single time mode"),
        ({"time_modes": [0, 0]}, "twice"),
        ({"time_modes": "when"}, "is no mode"),
        ({"time_modes": "sensor"}, "too few times"),
        ({"standardize": False}, "standardize=True"),
    ],
)
def test_arguments_that_do_not_fit_the_times_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        quick(table_of(DATA[:2, :3], hours(72)), **arguments)


def test_bad_times_and_bad_questions_are_refused(model):
    for last, message in (
        (datetime(2204, 1, 1), "stray date"),
        (datetime(2024, 1, 3, 23, 25), "between"),
    ):
        with pytest.raises(InputError, match=message):
            quick(table_of(PAST[:2, :3], [*hours(71), last]))
    with pytest.raises(InputError, match="needs a time mode"):
        TensorCompleter(lam=1).fit(PAST[0]).forecast(1)
    for level in 0, 90, "high", 0.99999:
        with pytest.raises(InputError, match="level="):
            model.complete_interval(level)
    with pytest.raises(InputError, match="cycles ahead"):
        model.forecast(10**9)

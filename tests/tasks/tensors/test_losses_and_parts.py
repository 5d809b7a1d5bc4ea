"""Losses, the floor, pairs of modes, intervals and components, as a user meets them."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import multivariate_normal

from coembed import DataWarning, InputError, TensorCompleter, TensorRegressor, load
from coembed.cli.main import run
from coembed.losses.elements.linked import Poisson
from coembed.models.mixture import Mixture
from coembed.report.completion import plot_components
from coembed.storage.model_file import read_model, write_model

RANDOM = np.random.default_rng(0)
SIGNAL = np.outer(RANDOM.normal(size=50), RANDOM.normal(size=40)).clip(-2.5, 2.5)
SEEN = RANDOM.random(SIGNAL.shape) < 0.7


def rmse(found, truth):
    return np.sqrt(np.mean((found - truth)[~SEEN] ** 2))


@pytest.mark.parametrize("loss", ["poisson", "logistic"])
def test_a_linked_loss_predicts_rates_and_shares(loss, tmp_path):
    random = np.random.default_rng(0)
    means = np.exp(SIGNAL + 1) if loss == "poisson" else 1 / (1 + np.exp(-3 * SIGNAL))
    data = np.where(
        SEEN, random.poisson(means) if loss == "poisson" else random.binomial(1, means), np.nan
    )
    TensorCompleter(loss=loss, lam=12 if loss == "poisson" else 3).fit(data).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert model.verify(data)
    for whole in model.complete(), model.transform(data):
        assert rmse(whole, means) < 0.7 * means.std()
        assert whole[~SEEN].min() > 0
    with pytest.raises(InputError, match="negative value"):
        model.transform(data - 1)


def test_a_regressor_takes_counts():
    features = np.random.default_rng(0).normal(size=(300, 3, 2))
    rates = np.exp(features[:, 0, 0] - features[:, 1, 0])
    model = TensorRegressor(loss="poisson", penalty="overlapped", lam=1, tol=0.01)
    model.fit(features, np.random.default_rng(1).poisson(rates))
    assert np.abs(np.log(model.predict(features) / rates)).mean() < 0.1


def test_nonnegative_constrains_the_fit_itself():
    data = np.where(SEEN, SIGNAL.clip(min=0) * np.geomspace(1, 1e4, 40), np.nan)
    free, bounded = (
        TensorCompleter(lam=1, scale=1, nonnegative=own).fit(data) for own in (False, True)
    )
    assert free.complete().min() < 0 <= bounded.complete().min()
    assert bounded.certificate_.lower_bound > free.certificate_.objective
    assert bounded.certificate_.status == "optimal"
    assert bounded.verify(data)


def test_intervals_without_time_cover_and_outliers_are_listed():
    noisy = SIGNAL + np.random.default_rng(1).normal(0, 0.2, SIGNAL.shape)
    wild = SEEN & (np.random.default_rng(2).random(SEEN.shape) < 0.02)
    model = TensorCompleter(loss="huber", lam=2).fit(np.where(SEEN, noisy + 40 * wild, np.nan))
    lower, upper = model.complete_interval(0.9)
    assert 0.87 < np.mean(((lower <= noisy) & (noisy <= upper))[~SEEN]) < 0.95
    assert np.array_equal(model.predict(level=0.9)["upper"], upper[~SEEN])
    assert sorted(model.outliers(10)[:, :2].rows()) == [*map(tuple, np.argwhere(wild))]


def test_a_mode_of_noise_does_not_hurt_pairs_of_modes(tmp_path):
    rows, random = np.argwhere(SEEN), np.random.default_rng(1)
    table = pl.DataFrame(rows, ["user", "item"], orient="row").with_columns(
        mood=random.integers(9, size=len(rows)),
        value=SIGNAL[SEEN] + random.normal(0, 0.3, len(rows)),
    )
    train, test = table.sample(fraction=1, shuffle=True, seed=0).iter_slices(1000)
    TensorCompleter(penalty="pairwise", lam=2).fit(train[:-50]).save(tmp_path / "m")
    model = load(tmp_path / "m").update(train[-50:])
    matrix = TensorCompleter(lam=2).fit(train.drop("mood")).evaluate(test.drop("mood"))
    assert model.evaluate(test)["rmse"] < 1.02 * matrix["rmse"] < 0.6 * matrix["baseline"]["rmse"]
    assert model.verify(train)
    cells = np.argwhere(np.ones((50, 40, 9)))[::97]
    missing = ~np.isin(cells[:, 0] * 40 + cells[:, 1], train["user"] * 40 + train["item"])
    assert model.complete()[tuple(cells[missing].T)] == pytest.approx(
        model.predict(cells[missing]), abs=1e-5
    )
    assert len(model.similar_levels(3, k=2, mode="item")) == 2


def test_a_mixture_fills_a_row_by_its_clusters_conditional_means():
    random = np.random.default_rng(0)
    table = random.normal(size=(60, 4)) @ random.normal(size=(4, 4))
    table[random.random(table.shape) < 0.3] = np.nan
    own, row, seen = Mixture.of(table, 0), np.array([0.5, np.nan, -1, np.nan]), [0, 2]
    given, expected, logs = ((row - own.centres) / own.spreads)[seen], [], []
    for shares, means, covariances in zip(own.shares, own.means, own.covariances, strict=True):
        pairs = [(m, c, c[np.ix_(seen, seen)]) for m, c in zip(means, covariances, strict=True)]
        chances = shares * [multivariate_normal.pdf(given, m[seen], c) for m, _, c in pairs]
        rows = [m + c[:, seen] @ np.linalg.solve(part, given - m[seen]) for m, c, part in pairs]
        logs.append(np.log(chances.sum()))
        expected.append(np.average(rows, 0, chances))
    found = own.filled(np.vstack([row, table]))[0]
    assert found == pytest.approx(own.centres + own.spreads * np.mean(expected, axis=0))
    assert own.loss(row[None]) == pytest.approx(-np.mean(logs))


def test_a_narrow_table_gains_from_its_mixture(tmp_path):
    random = np.random.default_rng(0)
    first = random.normal(size=200)
    truth = np.column_stack([first, 100 * np.abs(first), 1e4 * first]) + random.normal(
        0, 0.1, (200, 3)
    )
    data = np.where(random.random(truth.shape) < 0.15, np.nan, truth)
    TensorCompleter().fit(data[:150]).save(tmp_path / "m")
    model, gaps = load(tmp_path / "m"), np.isnan(data[:, 1])
    assert model.guarantee_.startswith("Not certified")
    with pytest.warns(DataWarning, match="without the Gaussian mixture"):
        model.to_tensorly()
    assert model.race_["penalty"][-1] == "latent"
    for whole in model.transform(data), model.update(data[150:]).complete():
        assert np.std((whole - truth)[gaps, 1]) < 0.6 * truth[:, 1].std()  # No line could do that.
    assert model.predict(np.nonzero(np.isnan(data))) == pytest.approx(whole[np.isnan(data)], 1e-4)
    assert model.verify(data)
    own = model.certificate_
    assert (own.status, own.gap, own.parts["low_rank"].status) == ("local", None, "optimal")
    model.save(file := tmp_path / "m")
    header, arrays = read_model(file)
    write_model(file, header, {**arrays, "row_model/part_3": arrays["row_model/part_3"] + 1})
    assert "The objective is" in load(file).verify(data).reason


def test_a_narrow_matrix_of_low_rank_keeps_its_certificate():
    random = np.random.default_rng(0)
    data = random.normal(size=(60, 2)) @ random.normal(size=(2, 8))
    data[random.random(data.shape) < 0.3] = np.nan
    assert TensorCompleter().fit(data).certificate_.status == "optimal"


def test_components_find_planted_parts(tmp_path, capsys):
    random = np.random.default_rng(0)
    factors = [np.linalg.qr(random.normal(size=(size, 2)))[0] for size in (9, 7, 5)]
    tensor = np.einsum("r,ar,br,cr->abc", [4.0, 3.0], *factors)
    model = TensorCompleter(lam=0.1).fit(tensor)
    parts = model.components()
    assert parts.weights == pytest.approx([4, 3], rel=1e-3)
    assert parts.shares == pytest.approx([0.64, 0.36], rel=1e-3)
    found = [table[:, 1:].to_numpy() for table in parts.factors.values()]
    assert np.einsum("r,ar,br,cr->abc", parts.weights, *found) == pytest.approx(tensor, abs=1e-3)
    assert parts.factors["mode_1"].equals(model.components(2).factors["mode_1"])
    assert len(plot_components(model, 2).axes) == 6
    model.save(tmp_path / "m")
    assert run(["predict", str(tmp_path / "m"), "--components", "2"]) == 0
    assert pl.read_csv(capsys.readouterr().out.encode()).shape == (21, 4)
    assert run(["predict", str(tmp_path / "m"), "--components", "0"]) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"loss": "poisson"}, "the negative value"),
        ({"loss": "logistic"}, "from 0 to 1"),
        ({"delta": 1}, "belongs to loss='huber'"),
        ({"nonnegative": True, "penalty": "tucker"}, "nonnegative=True needs"),
        ({"penalty": "pairwise"}, "three or more modes"),
    ],
)
def test_what_cannot_be_fitted_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        TensorCompleter(lam=1, **arguments).fit(SIGNAL)


@pytest.mark.parametrize("count", [1e6, 1e10, 1e14])
def test_large_counts_do_not_cancel_in_the_poisson_loss(count):
    values, loss = np.array([count]), Poisson(np.log(count))
    score = np.array([count**-0.5])  # One standard deviation off.
    slope = loss.derivative(score, values)
    assert loss.value(score, values) == pytest.approx(0.5, 1e-3)
    assert loss.conjugate(slope, values) == pytest.approx(0.5, 1e-3)

"""The plots against what they claim to show, and the page as a file."""

import base64
import io
import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from fitted_models import NASTY, example, pairs, rough, tensor
from hypothesis import given
from hypothesis import strategies as st

from coembed import (
    Certificate,
    DataWarning,
    InputError,
    Progress,
    Recommender,
    TensorCompleter,
    load,
    report,
)
from coembed.cli.main import run
from coembed.core.trace import TraceRecorder
from coembed.report.words import percent, verdict

FIXTURES = Path(__file__).parents[1] / "fixtures"


def written(model, folder, **arguments):
    report.write_report(model, folder / "page.html", **arguments)
    return (folder / "page.html").read_text("utf-8")


def map_data(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def lines(axes):
    return {line.get_label(): line for line in axes.get_lines()}


def test_a_long_trace_stays_short_and_keeps_its_ends():
    heard = []
    recorder = TraceRecorder(2.0, heard.append)
    recorder(Progress("fit", 8.0, 1, 99.0, None))
    for step in range(3000):
        recorder(Progress("fit", 2.0, 3, 10 + 1 / (step + 1), 1 / (1 + step // 5)))
    numbers = [step.number for step in recorder.steps]
    assert len(heard) == 3001 and 40 < len(numbers) <= 128
    assert (numbers[0], numbers[-1], recorder.steps[0].objective) == (1, 3000, 11)
    assert np.diff(numbers).max() < 150
    assert all((step.gap is None) == (step.number % 5 != 1) for step in recorder.steps)


@pytest.mark.parametrize("kind", ["recommend", "multilabel", "context", "complete"])
def test_only_the_certificate_is_drawn_as_proved(kind, tmp_path):
    example(kind)[0].save(tmp_path / "m")
    model = load(tmp_path / "m")
    objective, gap, _ = map(lines, report.plot_convergence(model).axes)
    certificate = model.certificate_
    assert list(objective.pop("proved lower bound").get_ydata()) == [certificate.lower_bound] * 2
    assert list(gap.pop("proved gap").get_ydata()) == [certificate.gap]
    last = objective.pop("running objective").get_ydata()[-1]
    assert last == pytest.approx(certificate.objective, rel=2e-3)
    assert all(name.endswith("not proved") for name in {*objective, *gap} - {"tol"})


@given(st.floats(1e-17, 1))
def test_a_gap_is_never_rounded_down(gap):
    assert gap * (1 - 1e-9) <= float(percent(gap)[:-1]) / 100 <= 1.1 * max(gap, 1e-8)


def test_only_an_optimal_fit_is_called_certified():
    said = {
        status: verdict(Certificate(10.0, bound, gap, status, bound and "probabilistic"), 0.25)
        for status, bound, gap in [
            ("optimal", 8.0, 0.2),
            ("rank_limit", 5.0, 0.5),
            ("budget", 5.0, 0.5),
            ("local", None, None),
        ]
    }
    assert [name for name in said if said[name].headline.startswith("Certified")] == ["optimal"]
    assert "20%" in said["optimal"].headline and "million" in said["optimal"].sentences[1]
    assert "max_rank" in said["rank_limit"].sentences[2]


@pytest.mark.parametrize("penalty", ["overlapped", "latent", "nuclear", "tucker", "ring"])
@pytest.mark.parametrize("shape", [(12, 9), (8, 7, 5)], ids=str)
def test_a_tensors_spectrum_is_that_of_its_unfolding(penalty, shape):
    completer = TensorCompleter(penalty=penalty, lam=2, tol=0.05, standardize=False)
    model = rough(completer, tensor(shape)[1])
    cells = np.indices(shape).reshape(len(shape), -1).T
    exact = np.linalg.svd(model.predict(cells).reshape(shape[0], -1), compute_uv=False)
    drawn = report.plot_spectrum(model).axes[0].get_lines()[0].get_ydata()
    np.testing.assert_allclose(drawn, exact[: len(drawn)], atol=1e-4 * exact[0])
    assert exact[len(drawn) :].sum() < 1e-4 * exact[0]


def test_the_path_shows_errors_as_errors_and_rings_the_best():
    model = example("multilabel")[0]
    drawn = lines(report.plot_path(model).axes[0])
    assert drawn.pop("lam of the final fit").get_xdata()[0] == model.lam_
    errors = np.concatenate([line.get_ydata() for name, line in drawn.items() if name != "chosen"])
    assert sorted(errors) == sorted(-model.path_["score"])
    assert drawn["chosen"].get_ydata()[0] == errors.min() > 0


def test_slices_are_those_of_the_data_and_of_complete():
    model, gappy = example("complete")[0], tensor()[1]
    observed, completed, alone = report.plot_slices(model, [0, 2], n_slices=1).axes[:3]
    level = int(observed.get_title("left").split()[-1])
    np.testing.assert_array_equal(observed.images[0].get_array().filled(np.nan), gappy[:, level])
    np.testing.assert_allclose(completed.images[0].get_array(), model.complete()[:, level], 1e-6)
    assert not np.array_equal(alone.images[0].get_array(), completed.images[0].get_array())


def test_metrics_stand_beside_their_baseline():
    metrics = example("complete")[1]
    widths = [bar.get_width() for bar in report.plot_metrics(metrics).axes[0].patches]
    assert widths == [metrics["rmse"], metrics["baseline"]["rmse"]]


def test_the_map_is_bounded_and_its_neighbours_are_the_models(tmp_path):
    model = example("recommend")[0]
    ((users, items),) = (m["layers"] for m in map_data(written(model, tmp_path, max_points=20)))
    assert len(users["places"]) == len(items["places"]) == 10 < len(items["names"])
    counts = dict(pairs().unique()["item"].value_counts().iter_rows())
    assert items["counts"] == sorted(counts.values())[::-1][:10]
    for name, near in zip(items["names"], items["near"][1], strict=False):
        expected = model.similar_items([name], 8)
        np.testing.assert_allclose(near[1::2], expected["score"], atol=1e-3)
        assert items["names"][near[0]] == expected["similar_item"][0]
    unit = [
        v / np.linalg.norm(v, axis=1)[:, None]
        for v in (model.user_embeddings_, model.item_embeddings_)
    ]
    cosines = unit[1] @ unit[0][model.user_ids_.tolist().index(users["names"][0])]
    np.testing.assert_allclose(users["near"][1][0][1::2], np.sort(cosines)[:-9:-1], atol=1e-3)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_ids_and_column_names_stay_text_in_plots(tmp_path):
    gappy = tensor((8, 8, 3))[1]
    at = np.nonzero(~np.isnan(gappy))
    names = ["$\\oops{$", "_<b>", "\x1b[2J"]
    columns = {name: [NASTY[k] for k in own] for name, own in zip(names, at, strict=True)}
    model = TensorCompleter(lam=1).fit(pl.DataFrame(columns | {"value": gappy[at]}))
    page = written(model, tmp_path, title=NASTY[0])
    assert "<b>" not in page and "\x1b" not in page and page.count("<script") == 2
    images = [base64.b64decode(each) for each in re.findall(r"base64,([^\"]+)", page)]
    texts = {text.strip() for svg in images for text in ElementTree.fromstring(svg).itertext()}
    assert {"$\\oops{$", "_<b>", "\\x1b[2J"} <= texts
    report.plot_embedding(model).savefig(io.BytesIO(), format="png", dpi=20)


WITHOUT_TRACE = sorted(set(FIXTURES.glob("*-format-1.coembed")) - set(FIXTURES.glob("events-*")))


@pytest.mark.parametrize("file", WITHOUT_TRACE, ids=lambda f: f.stem)
def test_an_older_file_says_what_it_lacks(file):
    model = load(file)
    with pytest.raises(InputError, match="no record of its fit"):
        report.plot_convergence(model)
    assert report.plot_spectrum(model).axes[0].get_lines()


def test_a_model_of_rank_zero_has_a_page(tmp_path):
    with pytest.warns(DataWarning, match="rank 0"):
        model = Recommender(lam=1e4).fit(pairs())
    page = written(model, tmp_path)
    assert "no singular values" in page and "no embedding to map" in page


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Recommender(lam=4).fit(pairs()[::2]).save("m.coembed")
    pairs()[1::2].write_csv("test.csv")
    pairs().unique("item").select("item", name="The " + pl.col("item")).write_csv("names.csv")
    assert (
        run(["report", "m.coembed", "test.csv", "-k3", "--max-points=9", "--names=names.csv"]) == 0
    )
    page = Path("m.html").read_text("utf-8")
    assert f"{load('m.coembed').evaluate('test.csv', 3)['ndcg']:.4g}" in page and "ndcg@3" in page
    assert re.fullmatch(r"The (.+) \[\1\]", map_data(page)[0]["layers"][1]["names"][0])
    for rest, message in [
        ("-k 3", "without TEST"),
        ("-o m.coembed", "also an input"),
        ("--names test.csv", "names no item"),
        ("-o m.pdf", "ends in .html"),
        ("--max-points -1", "from 0 to"),
    ]:
        assert run(["report", "m.coembed", *rest.split()]) == 2
        assert message in capsys.readouterr().err
    assert Path("m.html").read_text("utf-8") == page


def test_without_the_extra_the_command_names_it():
    code = "import sys; sys.modules['matplotlib'] = None; from coembed.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "report", "m"], capture_output=True, text=True
    )
    assert done.returncode == 2 and "pip install 'coembed[report]'" in done.stderr
    assert "Traceback" not in done.stderr


def test_metrics_on_the_training_data_are_called_so(tmp_path):
    model, metrics = example("link")
    for n_seen, heading in ((metrics["n_pairs"], "On training data"), (1, "On held-out data")):
        report.write_report(
            model, tmp_path / "p.html", metrics=metrics | {"n_seen_pairs": n_seen}, max_points=0
        )
        assert heading in (tmp_path / "p.html").read_text("utf-8")


def test_a_recommenders_page_opens_with_the_comparison_and_named_examples(tmp_path):
    rows = pairs().with_row_index("day")
    train, test = rows[::2], rows[1::2]
    catalog = rows.unique("item").select("item", name="<i>The " + pl.col("item"))
    model = Recommender(lam=4, item_to_item=1, time="day").fit(train, catalog=catalog)
    result = model.evaluate(test)
    page = written(model, tmp_path, metrics=result, max_points=9)
    headings = re.findall(r"<h2>(.*?)</h2>", page)
    assert result["verdict"].startswith(headings[0]) and "than trending by" in headings[0]
    assert headings[1] == "Examples" and headings[3].startswith("Certified")
    assert (
        f"&lt;i&gt;The {result['examples']['poor']['offered'][0]}" in page and "<i>The" not in page
    )
    parts = re.search(r'id="parts">(.*?)</table>', page, re.S)[1]
    for name, part in model.certificate_.parts.items():
        assert f"{name.replace('_', ' ')}</th><td>{part.objective:,.7g}<" in parts
    assert "&lt;i&gt;The" not in written(model, tmp_path, metrics=result, max_points=0)
    with pytest.raises(InputError, match="backtest returns"):
        written(model, tmp_path, backtest=test)

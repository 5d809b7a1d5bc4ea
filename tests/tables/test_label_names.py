"""Names of several words, or in brackets, that are one label or category each."""

import polars as pl
import pytest

from coembed import DataWarning, InputError, MultiLabelClassifier
from coembed.tables.labels import labels_of


@pytest.mark.parametrize(
    "names",
    [
        "High School,Some High School,Some College,College",
        "rain,light rain,heavy rain,snow,heavy snow",
        "Sunny,Partly Sunny,Cloudy,Partly Cloudy",
        "Low,Medium,High,Medium High,Medium Low",
        "Arts,Crafts,Arts & Crafts",
        "Parent,Guardian,Parent/Guardian",
    ],
)
@pytest.mark.filterwarnings("ignore:.*taken for one:coembed.DataWarning")
def test_words_that_keep_their_order_are_one_label(names):
    labels = labels_of(names.split(","), None)
    assert (labels.single, labels.classes.tolist()) == (True, sorted(names.split(",")))


def test_a_doubt_is_voiced_and_words_that_move_are_refused():
    with pytest.warns(DataWarning, match="'folk jazz' could be one label or several"):
        labels_of(["folk jazz", "folk", "jazz"], None)
    with pytest.raises(InputError, match="one label or several"):
        labels_of(["folk jazz", "jazz pop", "folk", "pop"], None)


@pytest.mark.parametrize("names", [["[18-25]", "[26-35]", "50+"], ["[Bug]", "[Feature]", "Other"]])
def test_words_in_brackets_are_categories(names):
    table = pl.DataFrame({"kind": names * 4, "label": sorted(names * 4)})
    model = MultiLabelClassifier(lam=1).fit(table)
    assert model.classes_.tolist() == sorted(names)
    assert model.feature_types_ == {"kind": "category"}

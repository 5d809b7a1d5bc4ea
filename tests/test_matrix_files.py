"""Matrix Market files and labelled wide matrices."""

import gzip

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite

from coembed import InputError, LinkPredictor, MultiLabelClassifier, Recommender

MATRIX = (np.random.default_rng(0).random((12, 10)) < 0.4).astype(int)
FRAME = pd.DataFrame(MATRIX, [f"r{k}" for k in range(12)], [f"c{k}" for k in range(10)])
WIDE = FRAME.to_csv()


def fitted(data, kind=LinkPredictor):
    return kind(lam=0.8).fit(data).certificate_


@pytest.mark.parametrize("kind", [LinkPredictor, Recommender])
@pytest.mark.parametrize(
    "text",
    [
        WIDE,
        "protein" + WIDE,
        WIDE[1:],  # As R writes it.
        WIDE.replace(",", "\t").replace("\n", "\r\n"),
        WIDE.replace(",0", ","),
        FRAME.iloc[::-1, ::-1].to_csv(),
        FRAME.set_axis(range(10), axis=1).to_csv(),
    ],
)
def test_a_wide_matrix_is_its_entries(text, kind, write):
    assert fitted(write(text), kind) == fitted(sparse.csr_array(MATRIX), kind)


def test_a_wide_frame_keeps_its_ids():
    assert list(LinkPredictor(lam=0.8).fit(FRAME).target_ids_) == list(FRAME.columns)


def test_a_long_table_with_an_index_is_no_matrix(write):
    rows, columns = np.nonzero(MATRIX)
    long = pd.DataFrame({"user": rows, "item": columns, "rating": 1})
    assert fitted(write(long.to_csv()), Recommender) == fitted(long, Recommender)


@pytest.mark.parametrize("kind", [np.asarray, sparse.coo_array])
def test_matrix_market_is_the_matrix(kind, tmp_path, write):
    mmwrite(tmp_path / "m.mtx", kind(MATRIX), comment="as exported")
    packed = write(gzip.compress((tmp_path / "m.mtx").read_bytes().replace(b"\n", b"\r\n")), "m.gz")
    assert fitted(tmp_path / "m.mtx") == fitted(packed) == fitted(sparse.csr_array(MATRIX))
    tagger = MultiLabelClassifier(lam=0.1).fit(packed, MATRIX[:, :2])
    assert tagger.verify(kind(MATRIX), MATRIX[:, :2])


BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BANNER + "2 2 2\n1 1 1\n", "damaged"),
        (BANNER + "2 2 1\n3 1 1\n", "damaged"),
        (BANNER + "2 2 1\n1 1 1,5\n", "Line 3"),
        (BANNER + "2 2 99999999999\n1 1 1\n", "more entries"),
        (BANNER + "99999999999 2 1\n1 1 1\n", "declares a side"),
        (WIDE.replace("r3,1", "r3,l").replace("r3,0", "r3,o"), "line 5"),
        (WIDE.replace("c9", "c8"), "two columns are named 'c8'"),
    ],
)
def test_damage_is_named(text, message, write):
    with pytest.raises(InputError, match=message):
        fitted(write(text))

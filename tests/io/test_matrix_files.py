"""Matrix Market files, archives, images and labelled wide matrices."""

import gzip
import struct
import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse
from scipy.io import mmwrite, savemat

from coembed import (
    DataWarning,
    InputError,
    LinkPredictor,
    MultiLabelClassifier,
    Recommender,
    TensorCompleter,
    TensorRegressor,
)
from coembed.data.header import Expectation
from coembed.data.matrices import Cells, read_pairs_source
from coembed.io.array_files import chosen_array, read_variables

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
        (BANNER + "2 2 99999999999\n1 1 1\n", "declares 99,999,999,999 entries, and has 1"),
        (BANNER + "99999999999 2 1\n1 1 1\n", "sides of its shape add up"),
        (BANNER + "2 2 1\n1 1 1 5\n", "Line 3"),
        (BANNER + "2 2 1\n1 1.5 1\n", "Line 3"),
        (BANNER.replace("real", "pattern") + "2 2 1\n1 1 5\n", "Line 3"),
        (BANNER.replace("real", "complex") + "2 2 1\n1 1 5 1\n", "complex numbers"),
        (BANNER.replace("general", "symmetric") + "2 2 2\n1 2 1\n2 1 1\n", "both triangles"),
        ("%%MatrixMarket matrix array real symmetric\n2 2\n1\n2\n", "declares 3 entries"),
        (WIDE.replace("r3,1", "r3,l").replace("r3,0", "r3,o"), "line 5"),
        (WIDE.replace("c9", "c8"), "two columns are named 'c8'"),
    ],
)
def test_damage_is_named(text, message, write):
    with pytest.raises(InputError, match=message):
        fitted(write(text))


def array_in(content):
    return chosen_array(read_variables(content, "file"), None, "file")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_matrix_market_as_people_save_it(encoding):
    text = "\n%%matrixmarket MATRIX coordinate integer general\r\n% é\n\n1 2 1\n%\n 1\t2  1e3"
    assert array_in(text.encode(encoding)).toarray().tolist() == [[0, 1000]]


def test_a_completer_takes_the_entries_as_observed(write):
    model = TensorCompleter(lam=0.1).fit(write(BANNER + "2 3 4\n1 1 1\n1 2 0\n2 2 2\n2 3 1\n"))
    assert (model.complete().shape, len(model.predict())) == ((2, 3), 2)


@pytest.mark.parametrize(
    "kind", [Recommender, LinkPredictor, MultiLabelClassifier, TensorCompleter, TensorRegressor]
)
def test_a_huge_shape_with_few_entries_is_refused(kind, write, tmp_path):
    sparse.save_npz(tmp_path / "a.npz", sparse.coo_array(([1.0], ([0], [0])), (6 * 10**7,) * 2))
    savemat(tmp_path / "a.mat", {"X": sparse.csc_array(([1.0], ([0], [0])), (6 * 10**7, 2))})
    write(BANNER + "60000000 60000000 1\n1 1 1\n", "a.mtx")
    for name in ("a.npz", "a.mat", "a.mtx"):
        with pytest.raises(InputError, match=r"add up to.*17,000,000"):
            kind().fit(tmp_path / name)


def test_a_complex_array_is_not_passed_over(tmp_path):
    np.savez(tmp_path / "a.npz", data=MATRIX * 1j, mask=MATRIX)
    with pytest.raises(InputError, match="its arrays are 'data', 'mask'"):
        TensorCompleter().fit(tmp_path / "a.npz")
    with pytest.raises(InputError, match="complex numbers"):
        TensorCompleter().fit(f"{tmp_path}/a.npz:data")


def test_a_long_table_of_numbers_after_row_numbers_is_no_matrix(write):
    def read(frame, *names):
        return read_pairs_source(write(frame.to_csv()), "", Expectation(names))

    frame = pd.DataFrame(np.arange(125).reshape(5, 25)).add_prefix("f")
    assert isinstance(read(frame), Cells)
    assert not isinstance(read(frame.rename(columns={"f0": "user", "f1": "item"})), Cells)
    frame = frame.rename(columns={"f0": "who", "f1": "what"})
    assert not isinstance(read(frame, "who", "what"), Cells)
    with pytest.raises(InputError, match="could be a matrix, or a list of pairs"):
        read(frame)


def png(width, bits, colour, row, transparent=None):
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, 1, bits, colour, 0, 0, 0),
        **({} if transparent is None else {b"tRNS": transparent}),
        b"IDAT": zlib.compress(b"\0" + row),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + tag + body + struct.pack(">I", zlib.crc32(tag + body))
        for tag, body in chunks.items()
    )


@pytest.mark.parametrize(
    ("bits", "row", "level"),
    [(1, b"\x80", 0), (2, b"\x60", 170), (4, b"\x12", 34), (8, b"\1\2", 2), (16, b"\0\1\1\1", 257)],
)
def test_a_transparent_grey_is_missing_at_any_depth(bits, row, level):
    np.testing.assert_equal(array_in(png(2, bits, 0, row, b"\0\1")), [[np.nan, level]])


def test_what_an_image_loses_is_said(tmp_path):
    with pytest.warns(DataWarning, match="16-bit channels"):
        assert array_in(png(1, 16, 2, bytes(range(6)))).tolist() == [[[0, 2, 4]]]
    with pytest.raises(InputError, match="transparent colour"):
        array_in(png(1, 16, 2, bytes(6), bytes(6)))
    first, second = (Image.new("L", (1, 1), level) for level in (7, 9))
    first.save(tmp_path / "a.tif", save_all=True, append_images=[second])
    with pytest.warns(DataWarning, match="first frame"):
        assert array_in((tmp_path / "a.tif").read_bytes()).tolist() == [[7]]


def test_a_palette_gives_its_colours(tmp_path):
    image = Image.frombytes("P", (2, 1), b"\0\1")
    image.putpalette([9, 8, 7, 1, 2, 3])
    image.save(tmp_path / "a.png", transparency=0)
    np.testing.assert_equal(
        array_in((tmp_path / "a.png").read_bytes()), [[[np.nan] * 3, [1, 2, 3]]]
    )


def test_readings_with_a_cell_too_many_do_not_shift_the_names(write):
    rows = "".join(f"2024-01-0{day},{day}.5,7,3\n" for day in range(1, 9))
    with pytest.raises(InputError, match="line 1: this row has 3 cells where the table has 4"):
        TensorCompleter(lam=1).fit(write(f"time,north,south\n{rows}"))
    as_r_writes_it = TensorCompleter(lam=1).fit(write(f"north,south,west\n{rows}"))
    assert as_r_writes_it.index_levels_[1].tolist() == ["north", "south", "west"]
